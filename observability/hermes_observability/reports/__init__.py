"""Answers from the journal: what it cost, and why a turn was slow, costly or wrong."""
