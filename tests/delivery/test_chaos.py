import json
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_small_storm_of_kills_and_outages_loses_and_doubles_nothing():
    size = ["--processes=3", "--spans=1500", "--kills=8", "--settle=0.5", "--seconds=240"]
    command = [sys.executable, "-m", "support.chaos", *size]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert result["kills"] == 8 and result["spans_promised"] > 1000 and result["closed_as_incomplete"]
