"""A partition of the edges of a graph in shards. Every host lists those that it holds."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import distributed
import numpy as np
import pandas as pd
import pyarrow as pa

from gimv._readers.common import arcs
from gimv._results.fetched_frame import FetchedFrame
from gimv._sides import ids_of
from gimv._writers.objects import edge_schema, named_edges
from gimv.scheduler.graphs.sharded_source import ShardedSource
from gimv.tasks.arrays import HostArray, Span, union
from gimv.tasks.arrow import as_arrow
from gimv.tasks.errors import RunError, WorkerError
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.worker import attaching

GONE = "the workers no longer have the graph's shards; keep the graph, and call to_dask again"
POLL_SECONDS = 1


class _Share(NamedTuple):
    rows: Span
    sources: HostArray  # by rank
    table: pa.Table


@dataclass(frozen=True, eq=False)
class Partition(FetchedFrame):
    """Sent to the graph's own cluster, it asks the hosts there. Elsewhere it takes its edges."""

    source: ShardedSource
    sides: tuple[str, str] | None
    spelled: bool
    ranks: Span

    def __call__(self) -> pd.DataFrame:
        return _merged(self.source.ask_each(self._question))

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        source = self.source
        if not source.session.is_default:
            return super().__reduce__()
        addresses, rows = [each.address for each in source.shards], source.manifest.connected
        return partial, (_from_hosts, source.name, addresses, rows, self._question)

    @property
    def _question(self) -> Callable[[StoredGraph], _Share]:
        return partial(_held_edges, self.sides, self.spelled, self.ranks)


def _held_edges(
    sides: tuple[str, str] | None, spelled: bool, ranks: Span, graph: StoredGraph
) -> _Share:
    ids = ids_of(graph.manifest, sides, graph.open)
    ids, rows = ids.spelled() if spelled else ids, graph.held_rows
    batches = [
        arcs.list_arcs(graph, each, both_ways=False) for each in arcs.held_groups(graph, ranks)
    ]
    tables = [each for batch in batches for each in named_edges(batch, ids).to_batches()]
    if graph.held_rows != rows:
        raise RunError(GONE)
    sources = np.concatenate([np.empty(0, np.int64), *(batch.src for batch in batches)])
    return _Share(rows, sources, pa.Table.from_batches(tables, edge_schema(graph.manifest, ids)))


def _from_hosts(
    name: str, addresses: list[str], rows: int, question: Callable[[StoredGraph], _Share]
) -> pd.DataFrame:
    with distributed.worker_client() as client:
        asked = [
            client.submit(attaching.ask, name, question, workers=[each], pure=False)
            for each in addresses
        ]
        while not all(each.done() for each in asked):
            if not client.nthreads().keys() >= set(addresses):  # its task would wait for ever
                raise RunError(GONE)
            with suppress(TimeoutError):
                distributed.wait(asked, POLL_SECONDS)
        try:
            shares = client.gather(asked)
        except WorkerError:
            raise RunError(GONE) from None
    covered = sum(span.size for span in union(share.rows for share in shares))
    if not covered == rows == sum(share.rows.size for share in shares):  # rows moved meanwhile
        raise RunError(GONE)
    return _merged(shares)


def _merged(shares: Sequence[_Share]) -> pd.DataFrame:
    """One host has all the edges of a source, in order."""
    order = np.concatenate([share.sources for share in shares]).argsort(kind="stable")
    return pa.concat_tables(share.table for share in shares).take(as_arrow(order)).to_pandas()
