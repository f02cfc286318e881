"""What can be measured. `gimv --help` imports this, so it loads nothing heavy."""

from dataclasses import dataclass
from typing import Any

ALPHA = 0.85
TOL = 1e-6  # from a file, every tool stops at an L1 change under this
MAX_ITER = 1000
ALGORITHMS = ("pagerank", "components", "bfs", "sssp", "scc")
STUDY = ("cores", "betweenness", "leiden", "routes")  # not in the quick suite
SOURCES, PAIRS = 64, 1000  # for betweenness, and for routes
TIMED = (*ALGORITHMS, *STUDY, "file")  # each has a table of rows
MEASURES = ("compute", "file", "resident")
QUICK = ("rmat:14", "rmat:16")
FULL = (
    *(f"rmat:{scale}" for scale in (16, 18, 20, 22)),
    *(f"rmat:{scale}:128" for scale in (16, 18)),
    "uniform:20",
    "grid:1024",
)


@dataclass(frozen=True)
class Tool:
    module: str  # in contenders/
    needs: tuple[str, ...]  # modules
    algorithms: tuple[str, ...] = ALGORITHMS
    gpu: bool = False
    by_degree: bool = False  # it is given gimv's numbering of the vertices
    sequential: bool = False
    from_file: bool = True
    sweeps: bool = False  # its bare matrix-vector product is timed too
    usual: bool = True  # it runs without being named, and without --full


_SPMV: dict[str, Any] = {"algorithms": ("pagerank",), "sweeps": True}
_ORDERED: dict[str, Any] = {**_SPMV, "by_degree": True, "from_file": False}
TOOLS = {
    "cusparse": Tool("with_sparse", ("cupy",), gpu=True, **_SPMV),
    "cusparse-degree": Tool("with_sparse", ("cupy",), gpu=True, **_ORDERED),
    "cugraph": Tool("with_cugraph", ("cugraph", "cudf"), gpu=True),
    "scipy": Tool("with_sparse", ("scipy",), sequential=True, sweeps=True),
    "scipy-degree": Tool("with_sparse", ("scipy",), sequential=True, usual=False, **_ORDERED),
    "networkit": Tool("with_networkit", ("networkit",), (*ALGORITHMS, *STUDY)),
    "igraph": Tool("with_igraph", ("igraph",), (*ALGORITHMS, *STUDY[:3])),
    "graphblas": Tool("with_graphblas", ("graphblas",), ALGORITHMS[:4]),
    "duckdb": Tool("with_sql", ("duckdb",), ALGORITHMS[:2], sequential=True),
    "duckdb-parallel": Tool("with_sql", ("duckdb",), ALGORITHMS[:2], usual=False),
    "spark": Tool("with_sql", ("pyspark",), ALGORITHMS[:2], usual=False),
}


@dataclass(frozen=True)
class Settings:
    iterations: int
    repeats: int
    against: tuple[str, ...]
    algorithms: tuple[str, ...]
    measures: tuple[str, ...]
    timeout: float
    row_seconds: float
    fractions: tuple[float, ...]


def is_generated(name: str) -> bool:
    return name.startswith(("rmat:", "uniform:", "grid:"))


def family(name: str) -> str:
    """Generated graphs of one kind and density, or else all that were read."""
    if not is_generated(name):
        return "files"
    kind, _, *factor = name.split(":")
    return kind if factor in ([], ["16"]) else f"{kind}, edge factor {factor[0]}"


def variants(algorithms: tuple[str, ...]) -> dict[str, list[str]]:
    """The algorithms, by the form of the graph that they need."""
    found: dict[str, list[str]] = {}
    forms = {"sssp": "weighted", "routes": "weighted", "scc": "directed"}
    for each in algorithms:
        found.setdefault(forms.get(each, "simple" if each in STUDY else "plain"), []).append(each)
    return found
