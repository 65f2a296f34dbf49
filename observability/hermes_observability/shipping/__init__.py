"""Delivery on request, as by `hermes trace ship`. It reports its progress to `say`, a line at a time."""
