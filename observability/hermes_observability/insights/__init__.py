"""Answers from the journal: what it cost, and why a turn was slow, costly or wrong."""

from hermes_observability._moved import serve_moved_modules

serve_moved_modules()
