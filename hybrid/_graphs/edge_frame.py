"""A graph's edges as a Dask DataFrame. Each partition is listed when it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import distributed
import pandas as pd
import pyarrow as pa
from dask.delayed import delayed

from gimv import _checks
from gimv._built_graph import BuiltGraph
from gimv._graphs.shard_frame import Partition
from gimv._ids import Ids
from gimv._readers.common import arcs
from gimv._results.result import PARTITION_ROWS
from gimv._sides import ids_of
from gimv._writers.objects import edge_schema, edge_table
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import Span
from gimv.tasks.arrow import as_texts
from gimv.tasks.errors import RunError
from gimv.tasks.graph.store import StoredGraph


def to_dask(graph: BuiltGraph, npartitions: int | None) -> Any:
    if npartitions is None:
        npartitions = graph.edges // PARTITION_ROWS + 1
    _checks.count("npartitions", npartitions, 1)
    spans = graph._verify().ask(partial(arcs.even_spans, int(npartitions)))
    if isinstance(source := graph._verify(), ShardedSource):
        partition = partial(Partition, source, graph._reading.sides, graph._spells_ends)
        parts = [delayed(partition(span), "gimv-edges", traverse=False)() for span in spans]
    elif (held := _on_workers(graph)) is None:
        stored, ids = graph._stored, graph._end_ids
        parts = [delayed(_Here(stored, ids, span), "gimv-edges")() for span in spans]
    else:
        parts = [delayed(_from_workers, "gimv-edges")(held, *span) for span in spans]
    kinds = Ids(as_texts([])) if graph._spells_ends else graph._ids
    meta = edge_schema(graph._manifest, kinds).empty_table().to_pandas()
    return dd.from_delayed(parts, meta, verify_meta=False)


@dataclass(frozen=True, eq=False)
class _Here:
    """A partition of a graph in this process. Sent to another, it takes its edges along."""

    stored: StoredGraph
    ids: Ids
    ranks: Span

    def __call__(self) -> pd.DataFrame:
        return _frame(edge_table(self.stored, self.ids, self.ranks))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return partial, (_frame, edge_table(self.stored, self.ids, self.ranks))


class _Held:
    """Keeps the graph open on any worker that has this, and whose host has the graph."""

    def __init__(
        self, name: str, holders: list[str], sides: tuple[str, str] | None, spelled: bool
    ) -> None:
        self._arguments = name, holders, sides, spelled
        self.holders = holders
        self.stored = stored = StoredGraph.find(name)
        if stored:
            ids = ids_of(stored.manifest, sides, stored.open)
            self.ids = ids.spelled() if spelled else ids

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _Held, self._arguments

    def table(self, ranks: Span) -> pa.Table:
        if not self.stored:
            raise RunError("the workers no longer have the graph; call to_dask again")
        return edge_table(self.stored, self.ids, ranks)


def _on_workers(graph: BuiltGraph) -> Any:
    """A future `_Held`, if there is a Dask client and one of its workers can see the graph."""
    try:
        client = distributed.default_client()
    except ValueError:
        return None
    graph_source = graph._verify()
    graph_source.share()
    if not (
        holders := [each for each, sees in client.run(_sees, graph_source.name).items() if sees]
    ):
        return None
    arguments = graph_source.name, holders, graph._reading.sides, graph._spells_ends
    held = client.submit(_Held, *arguments, workers=holders, allow_other_workers=True, pure=False)
    distributed.wait(held)  # the caller may let the graph go at once
    return held


def _sees(name: str) -> bool:
    return StoredGraph.find(name) is not None


def _from_workers(held: _Held, start: int, stop: int) -> pd.DataFrame:
    table = partial(held.table, Span(start, stop))
    if held.stored:
        return _frame(table())
    with distributed.worker_client() as client:
        asked = client.submit(table, workers=held.holders, allow_other_workers=True, pure=False)
        return _frame(asked.result())


def _frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas()
