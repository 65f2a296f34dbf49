"""`hermes trace doctor`: runs every check, and tries each destination."""
