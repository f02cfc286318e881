"""Remembers that this machine's one GPU has worked, so that a short job need not wake it to know.

The note is a cache. It lapses when the machine restarts, or when the cards, the packages that
drive them or the variables that choose them change.
"""

import hashlib
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from gimv.tasks import VERSION
from gimv.tasks.devices.gpu import finding
from gimv.tasks.system.cache import cache_folder, write_whole
from gimv.tasks.system.machines import machine

PACKAGES = "cupy", "pyopencl"
VARIABLES = "CUDA_", "NVIDIA_", "HIP_", "ROC", "OCL_", "GIMV_OPENCL_", "LD_"  # how they begin


def is_proven(backend: str) -> bool:
    try:
        return _path().read_text() == _setup(backend)
    except (OSError, ValueError):
        return False


def record(backend: str, *, works: bool) -> None:
    with suppress(OSError, ValueError):
        if works != is_proven(backend):
            write_whole(_path(), _setup(backend) if works else "")


def _path() -> Path:
    return cache_folder() / "proven-gpu"


def _setup(backend: str) -> str:
    cards = sorted(str(card) for each in finding.CARD_FILES for card in Path("/dev").glob(each))
    origins = [spec.origin for spec in map(find_spec, PACKAGES) if spec and spec.origin]
    packages = [(origin, Path(origin).stat().st_mtime_ns) for origin in origins]
    variables = sorted(pair for pair in os.environ.items() if pair[0].startswith(VARIABLES))
    facts = VERSION, machine(), finding.candidates(backend), cards, packages, variables
    return hashlib.sha256(repr(facts).encode()).hexdigest()
