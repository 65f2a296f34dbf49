"""Where prices come from, and how old they are."""

from __future__ import annotations

from datetime import date

from hermes_observability._util.install import install_command
from hermes_observability._util.units import counted
from hermes_observability.config.profile import Profile
from hermes_observability.health.checks import Check, failed, ok, unknown
from hermes_observability.pricing.catalogue import NotReady, catalogue
from hermes_observability.pricing.pricer import uses_public_provider

NAME = "prices"
_OLD_DAYS = 45
_UPDATE = "Download the latest with `hermes trace costs --update-prices`."


def check_prices(profile: Profile, *, read_only: bool = False) -> Check:
    """For a home that uses a public provider it may take a second, to make the copy of genai-prices."""
    if not (edition := catalogue(profile.directory).edition()):
        cause = "genai-prices is not installed, so Hermes's own table is used, which lacks many models."
        return ok(NAME, cause, f"Run: {install_command()}")
    try:
        if uses_public_provider(profile) and not read_only and not catalogue(profile.directory).works():
            cause = f"genai-prices cannot be read, or copied to {profile.directory}, so Hermes's own table is used."
            return failed(NAME, cause, f"Check that folder's permissions and free space, then run: {install_command()}")
    except NotReady:
        return unknown(NAME, "The prices of genai-prices are still being read.", "Run this again.")
    if edition.day is None:
        return ok(NAME, f"Prices are those of genai-prices {edition.version}, which gives no date.", _UPDATE)
    days = (date.today() - edition.day).days
    origin = "downloaded on" if edition.downloaded else "last checked on"
    detail = f"Prices are {counted(days, 'day')} old: genai-prices {edition.version}, {origin} {edition.day}."
    return ok(NAME, detail, _UPDATE if days > _OLD_DAYS else "")
