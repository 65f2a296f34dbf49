"""`hermes trace` and `hermes-trace`."""
