"""A long-lived cluster holds no more after many runs than after a few."""

import json

import pytest
from support import ROOT

SCRIPT = ROOT / "benchmarks" / "leaks.py"
NONE = ("mapped scratch files", "folders", ": bytes", "pinned bytes")
# Dask opens connections and starts threads as it needs them, and keeps logs of bounded length.
SLACK = {"RSS bytes": 24 << 20, "open files": 8, "threads": 4, "GPU bytes in use": 32 << 20}


@pytest.mark.extended
@pytest.mark.parametrize(
    "devices", ["cpu", pytest.param("hybrid", marks=[pytest.mark.gpu, pytest.mark.cuda])]
)
def test_nothing_grows(python, devices):
    scale = 10 if devices == "cpu" else 17  # small buffers are not pinned
    done = python(SCRIPT, "--devices", devices, "--runs", 28, "--scale", scale, "--json")
    assert done.returncode == 0, done.stderr
    for name, (start, _, end) in json.loads(done.stdout).items():
        if name.endswith("ever pinned"):
            assert end > start
        elif name.endswith(NONE):
            assert end == 0, name
        else:
            assert end <= start + SLACK.get(name.split(": ")[1], 0), name
