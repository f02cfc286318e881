"""`gimv.Graph`."""

import threading
from typing import Any

import numpy as np

from gimv._ids import Ids
from gimv.scheduler.residence import Residence
from gimv.scheduler.session import Session
from gimv.tasks.errors import InputError
from gimv.tasks.store import StoredGraph


class Graph:
    """A graph from `gimv.read`.

    It stays on the workers between calls, until `release` or the end of its last reference.
    """

    def __init__(self, stored: StoredGraph, ids: Ids, weights: str | None, seconds: float) -> None:
        self._stored = stored
        self._ids = ids
        self._weights = weights
        self._load_seconds = seconds
        self._residences: dict[Session, Residence] = {}
        self._lock = threading.Lock()

    @property
    def vertices(self) -> int:
        return self._stored.manifest.vertices

    @property
    def edges(self) -> int:
        """Without repeats. An undirected edge counts once."""
        return self._stored.manifest.edges

    @property
    def directed(self) -> bool:
        return self._stored.manifest.directed

    @property
    def weighted(self) -> bool:
        return self._stored.manifest.weight_dtype is not None

    def release(self) -> None:
        """Free what the workers hold of this graph. A later call places it again."""
        while self._residences:
            self._residences.popitem()[1].release()

    def __repr__(self) -> str:
        return f"<gimv.Graph: {self._describe()}>"

    def __reduce__(self) -> Any:
        raise TypeError("a gimv.Graph cannot be pickled or copied: it lives in shared memory")

    def _describe(self) -> str:
        return ", ".join(
            [
                f"{self.vertices:,} {'vertex' if self.vertices == 1 else 'vertices'}",
                f"{self.edges:,} edge{'s' * (self.edges != 1)}",
                "directed" if self.directed else "undirected",
                f"weights from {self._weights}" if self.weighted else "unweighted",
            ]
        )

    def _on(self, session: Session) -> Residence:
        with self._lock:
            for closed in [other for other in self._residences if other.closed]:
                del self._residences[closed]
            if session not in self._residences:
                self._residences[session] = Residence(self._stored, session)
            return self._residences[session]

    def _require_nonnegative_weights(self, algorithm: str) -> None:
        least, greatest = self._stored.weight_range
        if least >= 0 and greatest < np.inf:
            return
        offsets, columns, weights = self._stored.outgoing
        assert weights is not None
        arc = int(np.argmax(~((weights >= 0) & (weights < np.inf))))
        ends = [offsets.searchsorted(arc, side="right") - 1, columns[arc]]
        src, dst = self._ids.take(self._stored.rank[ends]).to_pylist()
        raise InputError(
            f"{algorithm} needs finite weights of 0 or more, but the edge "
            f"{src} {'->' if self.directed else '-'} {dst} has weight {weights[arc]}; "
            "use --unweighted to ignore the weights"
        )
