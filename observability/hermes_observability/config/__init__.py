"""Settings and variables: reading, checking and editing them, and the destinations that they describe."""
