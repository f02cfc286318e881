"""In-degrees for a result, which must not keep its graph on the workers."""

import weakref
from typing import Any

import numpy as np

from gimv._built_graph import BuiltGraph
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import StoredGraph

COPIED_VERTICES = 1 << 18  # a copy takes under a millisecond, and keeps no file open


class InDegrees:
    """Costs a run nothing: a large graph's arrays stay mapped, and another host's wait there."""

    def __init__(self, graph: BuiltGraph) -> None:
        self._graph: weakref.ref[BuiltGraph] | None = weakref.ref(graph)
        self._arrays = _arrays(local) if (local := graph._graph_source.local) else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_graph": None}

    def by_rank(self) -> HostArray:
        if self._arrays is None:
            if not (graph := self._graph and self._graph()):
                raise InputError(
                    "the degrees were on another host, and went with the graph; "
                    "keep the gimv.Graph until this is drawn"
                )
            self._arrays = graph._verify().ask(_arrays)
        offsets, position = self._arrays
        degrees = np.zeros(len(position), np.uint32)
        np.subtract(offsets[1:], offsets[:-1], out=degrees[: len(offsets) - 1], casting="unsafe")
        return degrees[position]


def _arrays(graph: StoredGraph) -> tuple[HostArray, HostArray]:
    offsets, position = graph.offsets("in"), graph.position
    if len(position) <= COPIED_VERTICES:
        return offsets.copy(), position.copy()
    return offsets, position
