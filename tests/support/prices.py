"""Homes that already have their copy of genai-prices, as making one takes a second."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

from hermes_observability.journal.database import data_directory
from hermes_observability.pricing.catalogue import Catalogue


@cache
def _copy():
    folder = tempfile.TemporaryDirectory()
    catalogue = Catalogue(Path(folder.name))
    assert catalogue.works()
    return folder, catalogue.path


def with_catalogue(home):
    shutil.copytree(_copy()[1].parent, data_directory(Path(home)) / "prices", dirs_exist_ok=True)
    return home
