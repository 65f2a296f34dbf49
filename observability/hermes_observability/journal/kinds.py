"""How the kind of a span is stored.

A process of format 1 may share the file, and takes a kind that it does not know for corruption. So a custom span is
stored as a retry wait, which no total counts, and told apart by an attribute.
"""

from hermes_observability.model import attributes as attr
from hermes_observability.model.spans import Attributes, Kind


def stored_kind(kind: Kind) -> str:
    return (Kind.RETRY_WAIT if kind is Kind.CUSTOM else kind).value


def read_kind(stored: str, attributes: Attributes) -> Kind:
    return Kind.CUSTOM if attr.CUSTOM_SCOPE in attributes else Kind(stored)
