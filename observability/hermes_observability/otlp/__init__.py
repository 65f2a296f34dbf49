"""OTLP: attributes, encoding, and the HTTP and gRPC transports."""

from hermes_observability._moved import serve_moved_modules

serve_moved_modules()
