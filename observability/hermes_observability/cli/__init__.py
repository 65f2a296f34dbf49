"""`hermes trace` and `hermes-trace`."""

from hermes_observability._moved import serve_moved_modules

serve_moved_modules()
