"""Copies a graph's per-vertex arrays, or some of its rows, to the host of a shard."""

from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from gimv.scheduler.cluster.session import Session, deadline
from gimv.scheduler.graphs.builder import as_run_errors
from gimv.scheduler.graphs.graph_source import GraphSource, array_bytes, array_sizes
from gimv.tasks.arrays import Span, chunks
from gimv.tasks.graph import shard
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.sharding import holding
from gimv.tasks.worker import attaching

T = TypeVar("T")
PIECE_BYTES = 16 << 20
PIECES_AHEAD = 3


class Dealer:
    """From the ``giver``, which is a worker's address or a whole graph, to one worker's host."""

    def __init__(self, session: Session, name: str, giver: str | GraphSource, address: str) -> None:
        self._session, self._name, self._giver, self._address = session, name, giver, address

    def vertices(self, manifest: Manifest) -> None:
        every = self._ask(array_sizes)
        sizes = {file: every[file] for file in shard.vertex_arrays(manifest)}
        self._wait(self._submit(self._address, holding.size_files, sizes))
        self._copy({file: Span(0, size) for file, size in sizes.items()})
        self._wait(self._submit(self._address, holding.begin_shard, manifest))

    def rows(self, rows: Span) -> None:
        self._copy(self._ask(partial(holding.bytes_of_rows, rows)))

    def _copy(self, ranges: Mapping[str, Span]) -> None:
        writing: deque[Any] = deque()
        for file, (first, end) in ranges.items():
            for start, stop in chunks(end - first, PIECE_BYTES):
                read = partial(array_bytes, file, Span(first + start, first + stop))
                if isinstance(self._giver, str):
                    data = self._submit(self._giver, attaching.ask, read)
                else:
                    data = self._session.send(self._giver.ask(read), self._address)
                task = attaching.write_copy, file, first + start, data
                writing.append(self._submit(self._address, *task))
                if len(writing) > PIECES_AHEAD:
                    self._wait(writing.popleft())
        while writing:
            self._wait(writing.popleft())

    def _ask(self, question: Callable[[StoredGraph], T]) -> T:
        if not isinstance(self._giver, str):
            return self._giver.ask(question)
        answer: T = self._wait(self._submit(self._giver, attaching.ask, question))
        return answer

    def _submit(self, address: str, task: Callable[..., Any], *arguments: Any) -> Any:
        return self._session.submit("gimv-copy", address, task, self._name, *arguments)

    def _wait(self, future: Any) -> Any:
        needs = [self._address, *([self._giver] if isinstance(self._giver, str) else [])]
        with as_run_errors():
            return self._session.result(future, needs, 10 * deadline())
