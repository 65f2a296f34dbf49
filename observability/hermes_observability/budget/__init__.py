"""Spending limits: what they are, the count that they are held against, and the guard that stops a turn."""
