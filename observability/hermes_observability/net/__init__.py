"""HTTP and TLS for the destinations and the probes."""
