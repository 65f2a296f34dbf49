"""Turns hook calls into span trees in the journal. Parents come from ids in the events, never from threads."""
