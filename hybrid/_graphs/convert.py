"""`gimv.convert`."""

import os
from collections.abc import Mapping
from typing import Any

from gimv._cluster import Cluster
from gimv._files.urls import default_options
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._writers.choosing import write
from gimv._writers.target import Target


@recorded
def convert(
    graph: Any,
    out: str | os.PathLike[str],
    *,
    output_format: str | None = None,
    raw_ids: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    cluster: Cluster | None = None,
) -> None:
    """Write a graph to a file, whole or not at all.

    Parameters
    ----------
    graph
        A `Graph`, or anything that `read` takes.
    out
        A name ending in ``.gimv``, ``.parquet``, ``.mtx``, ``.rodinia``, or for an edge list
        ``.csv``, ``.tsv``, ``.txt``, ``.el`` or ``.edges``. Text may add ``.gz``, ``.bz2``, ``.xz``
        or ``.zst``. ``.graphml``, ``.gexf``, ``.gml`` and ``.net`` (Pajek) need the ``networkx``
        extra. ``-`` is standard output. It may be an fsspec URL. A name ending in ``/`` is a
        folder of shards, as for `Graph.save`.
    output_format
        ``"gimv"``, ``"edgelist"``, ``"parquet"``, ``"mtx"``, ``"rodinia"``, ``"graphml"``,
        ``"gexf"``, ``"gml"`` or ``"pajek"``, whatever the name.
    raw_ids
        In CSV and TSV, leave ids that a spreadsheet would run as they are.
    storage_options
        For fsspec, to reach ``out``, and ``graph`` too if that is a URL.

    Only the stored form keeps everything. A warning says what another loses: isolated vertices in
    an edge list or Parquet, and the ids in Matrix Market and Rodinia.
    """
    target = Target.of(os.fspath(out), output_format, storage_options)
    with default_options(storage_options):
        graph = as_graph(graph, cluster)
    write(graph, target, raw_ids=raw_ids)
