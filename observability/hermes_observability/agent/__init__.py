"""All that runs in the process of Hermes. It hands hook calls to a worker, and needs only the standard library."""
