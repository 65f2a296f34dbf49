"""Destinations' keys, in a file that Hermes does not load, so that the agent's shell does not inherit them."""

from pathlib import Path

from hermes_observability.journal.database import data_directory

#: Hermes itself keeps these from the agent's shell, and its own Langfuse plugin reads them, so they stay in .env.
HIDDEN_BY_HERMES = ("HERMES_LANGFUSE_PUBLIC_KEY", "HERMES_LANGFUSE_SECRET_KEY", "HERMES_LANGFUSE_BASE_URL")
#: How to mend a missing key.
SET_IT = "Set it in plugin-data/hermes-observability/keys.env in the Hermes home."


def keys_file(home: Path) -> Path:
    return data_directory(home) / "keys.env"


def stored_keys(home: Path) -> dict[str, str]:
    """Raises OSError or UnicodeError."""
    if not keys_file(home).exists():
        return {}
    from dotenv import dotenv_values

    return {name: value for name, value in dotenv_values(keys_file(home), encoding="utf-8-sig").items() if value}
