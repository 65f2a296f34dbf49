"""The type of JSON values."""

from typing import Any

Json = Any  # what json.loads returns, with valid Unicode, finite floats and integers within 2**53
