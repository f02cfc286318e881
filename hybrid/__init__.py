"""Graph mining on CPU and GPU workers under Dask.

>>> import gimv
>>> graph = gimv.read("grid:3")
>>> gimv.pagerank(graph).top(1)["vertex"].tolist()
[4]

The names in `__all__` are the public API. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gimv.tasks import VERSION
from gimv.tasks.errors import GimvError, InputError, RunError

if TYPE_CHECKING:
    from gimv._algorithms.betweenness import betweenness
    from gimv._algorithms.closeness import closeness
    from gimv._algorithms.communities import communities
    from gimv._algorithms.components import components
    from gimv._algorithms.core_number import core_number
    from gimv._algorithms.degrees import degrees
    from gimv._algorithms.eigenvector import eigenvector
    from gimv._algorithms.hits import hits
    from gimv._algorithms.iterate import iterate
    from gimv._algorithms.katz import katz
    from gimv._algorithms.leiden import leiden, louvain, modularity
    from gimv._algorithms.pagerank import pagerank
    from gimv._algorithms.paths import bfs, sssp
    from gimv._algorithms.radius import radius
    from gimv._algorithms.routes import shortest_paths
    from gimv._algorithms.rwr import rwr
    from gimv._algorithms.similarity import similarity
    from gimv._algorithms.triangles import triangles
    from gimv._cluster import Cluster
    from gimv._graphs.convert import convert
    from gimv._graphs.graph import Graph
    from gimv._graphs.info import info
    from gimv._graphs.read import read
    from gimv._results.report import Report
    from gimv._results.result import ConvergenceError, Result

__version__ = VERSION
__all__ = [
    "Cluster",
    "ConvergenceError",
    "GimvError",
    "Graph",
    "InputError",
    "Report",
    "Result",
    "RunError",
    "betweenness",
    "bfs",
    "closeness",
    "communities",
    "components",
    "convert",
    "core_number",
    "degrees",
    "eigenvector",
    "hits",
    "info",
    "iterate",
    "katz",
    "leiden",
    "louvain",
    "modularity",
    "pagerank",
    "radius",
    "read",
    "rwr",
    "shortest_paths",
    "similarity",
    "sssp",
    "triangles",
]

# Imported on first use: Dask and Numba take a second to load, and `gimv --help` needs neither.
_MODULES = {
    "Cluster": "_cluster",
    "ConvergenceError": "_results.result",
    "Graph": "_graphs.graph",
    "Report": "_results.report",
    "Result": "_results.result",
    "bfs": "_algorithms.paths",
    "components": "_algorithms.components",
    "convert": "_graphs.convert",
    "info": "_graphs.info",
    "pagerank": "_algorithms.pagerank",
    "read": "_graphs.read",
    "communities": "_algorithms.communities",
    "betweenness": "_algorithms.betweenness",
    "core_number": "_algorithms.core_number",
    "degrees": "_algorithms.degrees",
    "eigenvector": "_algorithms.eigenvector",
    "katz": "_algorithms.katz",
    "closeness": "_algorithms.closeness",
    "leiden": "_algorithms.leiden",
    "louvain": "_algorithms.leiden",
    "modularity": "_algorithms.leiden",
    "shortest_paths": "_algorithms.routes",
    "similarity": "_algorithms.similarity",
    "hits": "_algorithms.hits",
    "iterate": "_algorithms.iterate",
    "radius": "_algorithms.radius",
    "rwr": "_algorithms.rwr",
    "triangles": "_algorithms.triangles",
    "sssp": "_algorithms.paths",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'gimv' has no attribute {name!r}")
    return getattr(import_module(f"gimv.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
