"""A released package whose modules have moved. `_moved.py` says where."""

from hermes_observability._moved import serve_moved_modules

__path__: list[str] = []
serve_moved_modules()
