"""What a process can say of itself with only Dask installed.

This file is sent as source text, so that it runs where gimv is missing or Python is another
version. It does without whatever it cannot import of gimv's, and returns only built-in types.
"""

import ctypes
import os
import platform
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import psutil
from dask.system import CPU_COUNT
from distributed.system import MEMORY_LIMIT

PACKAGES = (
    *("dask", "distributed", "numba", "numpy", "pyarrow", "bokeh"),
    *("cupy", "dask-cuda", "pyopencl"),
)
CUPY_BUILDS = ("cupy-cuda13x", "cupy-cuda12x", "cupy-rocm-7-0", "cupy")
SMI_SECONDS = 5


def survey() -> dict[str, Any]:
    driver, cards = _cards()
    chosen = os.environ.get("GIMV_SCRATCH")
    in_memory = ["/dev/shm"] if sys.platform == "linux" else []
    roots = [chosen] if chosen else [*in_memory, _temporary_folder()]
    return {
        "versions": {
            "gimv": _gimv(),
            "python": platform.python_version(),
            **{name: _installed(name) for name in PACKAGES},
            "driver": driver,
            "cuda": _cuda(),
        },
        "hostname": socket.gethostname(),
        "machine": _machine(),
        "cores": _cores(),
        "affinity": sorted(getattr(os, "sched_getaffinity", lambda _: range(CPU_COUNT))(0)),
        "available_bytes": _available(),
        "memlock_bytes": _memlock(),
        "scratch": {root: room(root) for root in roots},
        "cards": cards,
        "listening": _listening(),
        "backends": _backends(),
    }


def room(folder: str) -> int | None:
    """Free bytes, or None if it cannot be written."""
    try:
        with tempfile.TemporaryFile(dir=folder):
            return shutil.disk_usage(folder).free
    except OSError:
        return None


def _memlock() -> int | None:
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]) != resource.RLIM_INFINITY:
            return limit
    return None


def _temporary_folder() -> str:
    try:
        return tempfile.gettempdir()
    except OSError:
        return "/tmp"


def _gimv() -> str | None:
    try:
        return str(import_module("gimv").__version__)
    except (ImportError, AttributeError):
        return None


def _available() -> int:
    """As a run would find it. Dask's limit takes no account of what a cgroup already uses."""
    try:
        return int(import_module("gimv.tasks.system.scratch").available_memory())
    except (ImportError, AttributeError):
        return int(min(psutil.virtual_memory().available, MEMORY_LIMIT))


def _cores() -> int:
    """As a run would count them. Dask's count misses some cgroup limits."""
    try:
        return int(import_module("gimv.tasks.system.cores").CPU_COUNT)
    except (ImportError, AttributeError):
        return int(CPU_COUNT)


def _backends() -> dict[str, tuple[int, str]]:
    try:
        finding = import_module("gimv.tasks.devices.gpu.finding")
        return {name: finding.account(name) for name in finding.BACKENDS}
    except (ImportError, AttributeError):
        return {}


def _installed(package: str) -> str | None:
    for name in CUPY_BUILDS if package == "cupy" else [package]:
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(name)
    return None


def _machine() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


def _cuda() -> str | None:
    """The newest CUDA that the driver runs. Asking makes no context."""
    version = ctypes.c_int()
    with suppress(OSError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return f"{version.value // 1000}.{version.value % 1000 // 10}" if version.value else None


def _cards() -> tuple[str | None, list[dict[str, Any]]]:
    fields = "--query-gpu=driver_version,memory.free,memory.total,name"
    command = ["nvidia-smi", fields, "--format=csv,noheader,nounits"]
    try:
        listing = subprocess.check_output(
            command, text=True, timeout=SMI_SECONDS, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.SubprocessError):
        return None, []
    rows = [line.split(", ", 3) for line in listing.splitlines() if line.count(", ") >= 3]
    cards = [
        {"model": model, "free_bytes": _mebibytes(free), "total_bytes": _mebibytes(total)}
        for _, free, total, model in rows
    ]
    return rows[0][0] if rows else None, cards


def _mebibytes(text: str) -> int | None:
    return int(text) << 20 if text.isdigit() else None  # as in "[N/A]"


def _listening() -> list[tuple[str, int]]:
    process: Any = psutil.Process()
    connections = getattr(process, "net_connections", None) or process.connections  # psutil 5
    try:
        return sorted(tuple(each.laddr) for each in connections("tcp") if each.status == "LISTEN")
    except (OSError, psutil.Error):
        return []
