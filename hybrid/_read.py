"""`gimv.read`."""

import os
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd
import pyarrow as pa

from gimv import _cluster
from gimv._formats.edge_list import read_edge_list
from gimv._formats.generators import is_generator, read_generator
from gimv._formats.source import Request, Source
from gimv._formats.tables import read_frame, read_matrix, to_ids
from gimv._formats.values import BadValueError
from gimv._formats.vertex_list import read_vertices
from gimv._graph import Graph
from gimv._ids import Ids
from gimv._progress import Progress
from gimv.scheduler.loading import load
from gimv.tasks.build import Recipe
from gimv.tasks.edges import Duplicates
from gimv.tasks.errors import InputError


def read(
    source: Any,
    *,
    format: str | None = None,
    directed: bool | None = None,
    undirected: bool = False,
    src: str | int | None = None,
    dst: str | int | None = None,
    weight: str | int | None = None,
    unweighted: bool = False,
    header: bool | None = None,
    vertices: str | os.PathLike[str] | Iterable[Any] | None = None,
    duplicates: Duplicates | None = None,
    seed: int = 0,
    cluster: "_cluster.Cluster | None" = None,
) -> Graph:
    """Read or generate a graph.

    Parameters
    ----------
    source
        The path of an edge list (``-`` for standard input), a pandas table, a SciPy sparse matrix,
        or ``rmat:SCALE[:EDGE_FACTOR]``, ``uniform:SCALE[:EDGE_FACTOR]`` or ``grid:SIDE``.
    format
        ``"edgelist"`` reads a file as one, whatever else it looks like.
    directed, undirected
        Override the source. A file or table is directed unless it says otherwise, and a generated
        graph is undirected.
    src, dst, weight
        Columns, by name or by position from 1.
    unweighted
        Ignore any weights.
    header
        Whether a file's first row names its columns. By default that is detected.
    vertices
        Ids, or a file of them, that are vertices even if no edge names them.
    duplicates
        Which weight a repeated edge keeps: ``"min"`` (the default), ``"max"`` or ``"sum"``.
    seed
        For ``rmat`` and ``uniform``.
    cluster
        Where to build it. By default, the cluster that an algorithm would run on.

    Raises
    ------
    InputError
        Naming the cause, and the file and line or the row and column.

    Examples
    --------
    >>> import pandas as pd
    >>> read(pd.DataFrame({"src": ["ann", "bo"], "dst": ["bo", "cy"]}))
    <gimv.Graph: 3 vertices, 2 edges, directed, unweighted>
    """
    started = time.perf_counter()
    if undirected and directed:
        raise InputError("a graph cannot be both directed and undirected")
    if unweighted and weight is not None:
        raise InputError("a graph cannot both be unweighted and have a weight column")
    if duplicates not in (None, *get_args(Duplicates)):
        raise InputError(f"duplicates must be min, max or sum, not {duplicates!r}")
    if format not in (None, "edgelist"):
        raise InputError(f"unknown format {format!r}; the one format is edgelist")
    directed = False if undirected else directed
    request = Request(
        format, directed, src, dst, weight, unweighted, header, duplicates, _declared(vertices)
    )

    with Progress("Reading") as progress:
        found = _open(source, request, seed, progress)
        progress.show(f"Building a graph of {found.edges.count:,} edges")
        recipe = Recipe(found.directed if directed is None else directed, duplicates or "min")
        stored = load(found.edges, recipe, _cluster.for_building(cluster, 2 * found.edges.count))
    if not stored.manifest.vertices:
        raise InputError("the graph has no edges and no vertices")
    if stored.manifest.weights_differed and duplicates is None:
        warnings.warn(
            "some repeated edges had different weights, and each kept its least; "
            "choose with --duplicates min, max or sum",
            stacklevel=2,
        )
    ids = Ids(pa.array(stored.folder.open("ids", np.int64))) if found.ids is None else found.ids
    weights = found.weights or ("the number of repeats" if stored.manifest.weight_dtype else None)
    return Graph(stored, ids, weights, time.perf_counter() - started)


def as_graph(graph: Any, cluster: "_cluster.Cluster | None") -> Graph:
    return graph if isinstance(graph, Graph) else read(graph, cluster=cluster)


def _declared(vertices: Any) -> pa.ChunkedArray | None:
    if vertices is None:
        return None
    if isinstance(vertices, str | os.PathLike):
        return read_vertices(os.fspath(vertices))
    if not isinstance(vertices, Iterable):
        raise InputError(f"vertices must be ids or the path of a file of them, not {vertices!r}")
    listed = vertices if isinstance(vertices, np.ndarray | pd.Series | range) else list(vertices)
    try:
        return pa.chunked_array([to_ids(pd.Series(listed), "vertex")])
    except BadValueError as error:
        raise InputError(f"vertices, item {error.row}: {error.cause}") from None


def _open(source: Any, request: Request, seed: int, progress: Progress) -> Source:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, request)
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(source):
        _refuse_table_options(request, "a matrix")
        return read_matrix(source, request)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"cannot read a {type(source).__name__}: give the path of an edge list, the name of a "
            "generator, a pandas table or a SciPy sparse matrix"
        )
    name = os.fspath(source)
    if is_generator(name) and not Path(name).exists():
        _refuse_table_options(request, "a generated graph")
        return read_generator(name, seed)
    return read_edge_list(name, request, lambda edges: progress.show(f"Reading: {edges:,} edges"))


def _refuse_table_options(request: Request, what: str) -> None:
    for option in ("src", "dst", "weight", "header", "vertices"):
        if getattr(request, option) is not None:
            raise InputError(f"the option {option} does not apply to {what}")
