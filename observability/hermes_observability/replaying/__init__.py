"""Sends recorded requests to another model, or with other tools or another prompt, and compares the replies."""
