"""The data model: spans, events, attributes, metrics and the destination protocol."""
