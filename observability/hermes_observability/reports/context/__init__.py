"""Where prompt tokens and dollars went, and what to change."""
