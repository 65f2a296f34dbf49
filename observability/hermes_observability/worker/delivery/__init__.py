"""Sends outboxes to their destinations: lock, batch, back off, split and count."""
