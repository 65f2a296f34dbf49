"""Small helpers that know nothing of spans, Hermes or a vendor."""
