"""Masking secrets, cutting content, and the view of a span that each destination gets."""
