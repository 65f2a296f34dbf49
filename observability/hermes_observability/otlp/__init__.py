"""OTLP: attributes, encoding, and the HTTP and gRPC transports."""
