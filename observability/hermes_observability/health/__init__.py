"""Checks of whether recording and delivery work."""
