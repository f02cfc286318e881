"""`gimv.read`."""

import codecs
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, get_args

from gimv import _checks
from gimv._cluster import Cluster, for_running
from gimv._display import labels
from gimv._display.progress import Progress
from gimv._graphs.building import build
from gimv._graphs.doubts import warn_of_doubts
from gimv._graphs.graph import Graph
from gimv._graphs.opening import open_source
from gimv._graphs.recording import note_graph, note_label, recorded
from gimv._readers import FORMATS
from gimv._readers.common.cleaning import cleaned
from gimv._readers.common.filters import Filter
from gimv._readers.common.source import Request, Source
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import in_phase
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.planning.advice import check_budgets
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Duplicates
from gimv.tasks.graph.store import Manifest
from gimv.tasks.messages import warn
from gimv.tasks.worker.job import Needs

LeastNeeds = Callable[[Manifest], Needs]
_wanted: ContextVar[LeastNeeds | None] = ContextVar("wanted", default=None)  # of the next graph
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@recorded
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
    delimiter: str | None = None,
    encoding: str | None = None,
    skip_rows: int = 0,
    vertices: str | os.PathLike[str] | Iterable[Any] | None = None,
    duplicates: Duplicates | None = None,
    bipartite: bool = False,
    filters: Sequence[Any] | None = None,
    drop_self_loops: bool = False,
    drop_missing: bool = False,
    id_type: Literal["integer", "text"] | None = None,
    seed: int = 0,
    storage_options: Mapping[str, Any] | None = None,
    cluster: Cluster | None = None,
) -> Graph:
    """Read or generate a graph.

    Parameters
    ----------
    source
        A path, a glob, a folder of parts, an fsspec URL, or ``-`` for standard input; a pandas,
        Arrow, Polars or Dask table; a NumPy array of edges; a SciPy sparse matrix; a NetworkX
        graph; or ``rmat:SCALE[:EDGE_FACTOR]``, ``uniform:SCALE[:EDGE_FACTOR]`` or ``grid:SIDE``.
    format
        ``"edgelist"``, ``"adjlist"``, ``"parquet"``, ``"feather"``, ``"npy"``, ``"mtx"``,
        ``"metis"``, ``"dimacs"``, ``"rodinia"``, ``"graphalytics"``, ``"graphml"``, ``"gexf"``,
        ``"gml"``, ``"pajek"`` or ``"gimv"``. By default it is found from the content.
    directed, undirected
        Override the source. A file or table is directed unless it says otherwise, and a generated
        graph is undirected.
    src, dst, weight
        Columns, by name or by position from 1. For NetworkX, ``weight`` names an attribute.
    unweighted
        Ignore any weights.
    header
        Whether a file's first row names its columns. By default that is detected.
    delimiter
        The character between fields, or ``"tab"`` or ``"space"``. By default it is detected.
    encoding
        Of text that is not Unicode. By default that is read as Windows-1252, with a warning.
    skip_rows
        How many lines to ignore at the top of each file.
    vertices
        Ids, or a table or a file of them, that are vertices even if no edge names them. For a
        bipartite graph, a mapping from a side's name to such.
    duplicates
        Which weight a repeated edge keeps: ``"min"`` (the default), ``"max"`` or ``"sum"``.
    bipartite
        The two columns have separate ids: account 2 is not device 2. A result then has a ``side``
        column, and a vertex is given as ``(side, id)``.
    filters
        The rows to keep, as for `pandas.read_parquet`: a list of ``(column, operator, value)``
        that must all hold, or a list of such lists. The operators are ``==``, ``!=``, ``<``,
        ``<=``, ``>``, ``>=``, ``in`` and ``not in``.
    drop_self_loops
        Leave out the edges from a vertex to itself. The vertex stays.
    drop_missing
        Leave out the rows that lack an end, and say how many there were.
    id_type
        ``"integer"``, where ``2.0`` and ``1e+05`` are 2 and 100000, or ``"text"``.
    storage_options
        For fsspec, when ``source`` or ``vertices`` is a URL.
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
    >>> graph = read(pd.DataFrame({"src": ["ann", "bo"], "dst": ["bo", "cy"]}))
    >>> graph.vertices, graph.edges, graph.directed
    (3, 2, True)
    """
    started = time.perf_counter()
    if undirected and directed:
        raise InputError("a graph cannot be both directed and undirected")
    if unweighted and weight is not None:
        raise InputError("a graph cannot both be unweighted and have a weight column")
    if duplicates not in (None, *get_args(Duplicates)):
        raise InputError(f"duplicates must be min, max or sum, not {duplicates!r}")
    if format not in (None, *FORMATS):
        raise InputError(f"unknown format {format!r}; the formats are {', '.join(FORMATS)}")
    if id_type not in (None, "integer", "text"):
        raise InputError(f"id_type must be integer or text, not {id_type!r}")
    _checks.count("skip_rows", skip_rows, 0)
    request = Request(
        format=format,
        directed=False if undirected else directed,
        src=src,
        dst=dst,
        weight=weight,
        unweighted=unweighted,
        header=header,
        duplicates=duplicates,
        vertices=vertices,
        delimiter=_delimiter(delimiter),
        encoding=_encoding(encoding),
        skip_rows=skip_rows,
        bipartite=bipartite,
        filters=Filter.of(filters),
        drop_self_loops=drop_self_loops,
        drop_missing=drop_missing,
        id_type=id_type,
        storage_options=storage_options,
    )
    needs, label = _wanted.get(), labels.of_source(source)
    note_label(label)
    with in_phase("reading"), Progress("Reading") as progress, ExitStack() as pipes:
        found = open_source(source, request, seed, pipes, cluster)
        if isinstance(found, Graph):
            found._load_seconds, found._label = time.perf_counter() - started, label
            note_graph(found)
            return found
        found = cleaned(found, request)
        session = for_running(cluster, 2 * found.edges, lazy=bool(found.lazy))
        admit = needs and partial(_admit, session, needs)
        graph_source, shape = build(found, request, session, progress, admit)
    if graph_source.manifest.weights_differed and duplicates is None:
        warn(
            "some repeated edges had different weights, and each kept its least; "
            "choose with --duplicates min, max or sum"
        )
    if not graph_source.local:
        graph_source.allow_renewal(partial(_build_again, found, request))
    graph = Graph(graph_source, shape.reading, time.perf_counter() - started)
    graph._label = label
    note_graph(graph)
    with in_phase("building"):
        graph._ids  # noqa: B018  (fetched now, unless the workers hold them)
        warn_of_doubts(graph, shape)
    return graph


@dataclass
class Unread:
    """A source with its options, for an algorithm to read once it has checked its own."""

    source: Any
    options: dict[str, Any] = field(repr=False)  # they may hold keys
    graph: Graph | None = None


def as_graph(graph: Any, cluster: Cluster | None, needs: LeastNeeds | None = None) -> Graph:
    """``needs`` lets a budget that is too small be refused before the graph is built."""
    if isinstance(graph, Graph):
        note_graph(graph)
        return graph
    unread, token = graph if isinstance(graph, Unread) else Unread(graph, {}), _wanted.set(needs)
    try:
        unread.graph = read(unread.source, **unread.options, cluster=cluster)
    finally:
        _wanted.reset(token)
    return unread.graph


def _admit(session: Session, needs: LeastNeeds, vertices: int, connected: int) -> None:
    options = session.options
    if options.gpu_memory or options.host_memory:
        kinds = {worker.kind for worker in session.workers(wait=True)}
        least = needs(Manifest(vertices, connected, 0, False, None, 0, 0, False))
        check_budgets(sorted(kinds), least, vertices, connected, options)


def _build_again(source: Source, request: Request, session: Session | None) -> GraphSource:
    """For a graph that only other hosts had, once they no longer do."""
    if changed := [
        each.name for each in source.files or () if not each.url and not each.is_unchanged()
    ]:
        raise InputError(
            f"the workers no longer have the graph, and {changed[0]} has changed since it was read"
        )
    if source.whole:
        source = cleaned(source.whole(), request)
    if source.lazy:
        session = session or for_running(None, lazy=True)
        session.await_workers()
    with (
        in_phase("reading"),
        Progress("Reading again") as progress,
        warnings.catch_warnings(action="ignore"),
    ):
        return build(source, request, session, progress, again=True)[0]


def _delimiter(given: Any) -> str | None:
    if given is None:
        return None
    mark = _DELIMITER_NAMES.get(given, given) if isinstance(given, str) else ""
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in '"\r\n\0-.':
        raise InputError(
            f"the delimiter must be one mark such as , ; or |, or tab or space, not {given!r}"
        )
    return mark


def _encoding(given: Any) -> str | None:
    try:
        if given is not None:
            "".encode(given)  # refuses codecs that are not for text
        return given and codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        raise InputError(f"unknown encoding {given!r}") from None
