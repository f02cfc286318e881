"""Brings the rows of an undirected graph from the workers of other shards, a piece at a time.

Only a row's earlier neighbours travel, which is half of all arcs and very few of a hub's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span, cut_rows
from gimv.tasks.devices.rows import Rows
from gimv.tasks.operators.context import Context

PIECES = 8  # of a worker's rows: each costs its receiver a pass over its own
LEAST_PIECE_ARCS, MOST_PIECE_ARCS = 1 << 18, 1 << 25


class Request(NamedTuple):
    """One worker's, for a round."""

    start: int  # of its own rows
    stop: int
    wanted: int  # it needs the rows before this one
    pauses: bool


def far_rows(graph: Context, mine: Request, theirs: Sequence[Request]) -> Iterator[Rows]:
    """Those that this worker wants. Every worker must take them all, because it also sends."""
    offsets, requests = graph.stored.offsets("out"), [mine, *theirs]
    for sender in sorted(requests):
        wanted = max((each.wanted for each in requests if each is not sender), default=0)
        arcs = int(offsets[sender.stop] - offsets[sender.start]) // PIECES
        arcs = min(max(arcs, LEAST_PIECE_ARCS), MOST_PIECE_ARCS)
        for rows in cut_rows(offsets, Span(sender.start, min(sender.stop, wanted)), arcs):
            graph.check()
            sent = _packed(graph, rows) if sender is mine else np.empty(0, np.uint32)
            received = max((words for words, _ in graph.peers.share(sent)), key=len)
            if sender is not mine and rows.start < mine.wanted:
                yield from _unpacked(graph, rows, received)


def _packed(graph: Context, rows: Span) -> HostArray:
    """The lengths, the columns and any weights, all as uint32. No row is empty beforehand."""
    offsets, columns, weights = graph.rows.csr("out")
    offsets = offsets[rows.start : rows.stop + 1]
    arcs = slice(offsets[0], offsets[-1])
    kept = columns[arcs] < np.arange(*rows, dtype=np.uint32).repeat(np.diff(offsets))
    lengths = np.add.reduceat(kept, offsets[:-1] - offsets[0], dtype=np.uint32)
    arrays = (each[arcs][kept] for each in (columns, weights) if each is not None)
    return np.concatenate([lengths, *arrays], dtype=np.uint32, casting="unsafe")


def _unpacked(graph: Context, rows: Span, words: HostArray) -> Iterator[Rows]:
    offsets, upload = np.r_[0, words[: rows.size].cumsum(dtype=np.int64)], graph.device.upload
    columns, weights = np.split(words[rows.size :], [offsets[-1]])
    most = graph.rows.widest_block if graph.device.kind == "gpu" else len(words)
    cells = offsets + np.arange(len(offsets))  # a row's offset takes room too
    for start, stop in cut_rows(cells, Span(0, rows.size), most):
        first, end = offsets[[start, stop]].tolist()
        if first < end:
            yield Rows(
                Span(rows.start + start, rows.start + stop),
                upload(offsets[start : stop + 1]),
                upload(columns[first:end]),
                upload(weights[first:end].astype(np.int64)) if graph.rows.weighted else None,
                first,
            )
