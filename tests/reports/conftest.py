import os
from pathlib import Path

import pytest

from hermes_observability.cli.main import main
from hermes_observability.journal.database import Journal, data_directory


@pytest.fixture
def home():
    return Path(os.environ["HERMES_HOME"])


@pytest.fixture
def journal(home):
    with Journal(data_directory(home)) as opened:
        yield opened


@pytest.fixture
def trace(capsys):
    """Runs a command, checks its exit code, and gives what it printed."""

    def run(*args, code=0):
        assert main(args) == code
        printed = capsys.readouterr()
        return printed.err if code else printed.out

    return run
