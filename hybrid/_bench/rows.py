"""A row of results, the machine that it came from, and what follows from several rows."""

import math
import platform
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from statistics import median
from typing import Any

import psutil

import gimv

PACKAGES = (
    "numpy", "numba", "distributed", "pyarrow", "cupy-cuda12x", "cupy-cuda13x", "cugraph-cu12",
    "cugraph-cu13", "scipy", "networkit", "igraph", "python-graphblas", "duckdb", "pyspark",
)  # fmt: skip


@dataclass
class Row:
    """docs/benchmarks.md describes the fields."""

    name: str
    work: str
    algorithm: str
    arcs: int = 0
    status: str = "ok"
    problem: str | None = None
    note: str = ""
    call: str = ""
    equal_work: bool = True
    threads: int | None = None
    units: int = 1  # of the work, in one call
    load: float | None = None
    prepare: float = 0.0
    seconds: list[float] = field(default_factory=list)  # for one unit of the work
    kernel: list[float] = field(default_factory=list)
    steady: list[float] = field(default_factory=list)
    end_to_end: float | None = None
    peak_bytes: int | None = None
    gpu_bytes: int | None = None
    bytes_per_arc: float | None = None
    streamed_bytes: int | None = None

    def fail(self, status: str, problem: str) -> None:
        self.status, self.problem = status, problem
        self.seconds, self.kernel, self.steady = [], [], []

    def add_note(self, note: str) -> None:
        self.note = "; ".join(filter(None, [self.note, note]))


def repayments(rows: list[Row]) -> list[dict[str, Any]]:
    """The PageRank iterations after which gimv has made up for starting later, or None if never.

    A GPU is set against gimv on the CPU, and gimv's fastest way against each other tool.
    """
    timed = [row for row in rows if row.algorithm == "pagerank" and row.seconds and row.equal_work]
    own = [row for row in timed if row.name.startswith("gimv ")]
    pairs = [(row, cpu) for cpu in own if cpu.name == "gimv cpu" for row in own if row is not cpu]
    if own:
        fastest = min(own, key=lambda row: median(row.seconds))
        pairs += [(fastest, row) for row in timed if row not in own]

    def start_and_pace(row: Row) -> tuple[float, float]:
        pace = median(row.steady or row.seconds)
        overhead = max(0.0, median(row.seconds) - pace) * row.units
        return (row.load or 0) + row.prepare + overhead, pace

    found = []
    for row, other in pairs:
        (start, pace), (other_start, other_pace) = start_and_pace(row), start_and_pace(other)
        extra, saved = start - other_start, other_pace - pace
        count = max(0, math.ceil(extra / saved)) if saved > 0 else None
        names = {"name": row.name, "against": other.name}
        found.append({**names, "extra_seconds": extra, "saved_seconds": saved, "iterations": count})
    return found


def machine(cores: int) -> dict[str, Any]:
    versions, gpus = {"python": platform.python_version()}, []
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    with suppress(OSError, subprocess.SubprocessError):
        query = "--query-gpu=name,memory.total,driver_version"
        command = ["nvidia-smi", query, "--format=csv,noheader"]
        gpus = subprocess.check_output(command, text=True, timeout=20).splitlines()
    model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0]
    return {
        "cores": cores,
        "platform": platform.platform(),
        "gimv": gimv.__version__,
        "cpu": model.strip("\t :") or platform.machine(),
        "memory_bytes": psutil.virtual_memory().total,
        "gpus": gpus,
        "versions": versions,
    }
