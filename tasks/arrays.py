"""Names for the arrays and ranges that pass between modules."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

HostArray: TypeAlias = npt.NDArray[Any]
DeviceArray: TypeAlias = Any  # a NumPy array on a CPU worker, a CuPy array on a GPU worker
DType: TypeAlias = npt.DTypeLike


class Span(NamedTuple):
    """The half-open range ``[start, stop)``."""

    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start

    @property
    def slice(self) -> slice:
        return slice(self.start, self.stop)


def union(spans: Iterable[Span]) -> tuple[Span, ...]:
    """The fewest sorted spans that cover the same indices."""
    joined: list[Span] = []
    for span in sorted(span for span in spans if span.size > 0):
        if joined and span.start <= joined[-1].stop:
            joined[-1] = Span(joined[-1].start, max(joined[-1].stop, span.stop))
        else:
            joined.append(span)
    return tuple(joined)


def clip(spans: Iterable[Span], window: Span) -> tuple[Span, ...]:
    """The parts of ``spans`` that lie inside ``window``."""
    parts = (Span(max(start, window.start), min(stop, window.stop)) for start, stop in spans)
    return tuple(part for part in parts if part.size > 0)


def without(spans: Iterable[Span], window: Span) -> tuple[Span, ...]:
    """The parts of ``spans`` that lie outside ``window``."""
    return union(
        part
        for start, stop in spans
        for part in (Span(start, min(stop, window.start)), Span(max(start, window.stop), stop))
    )


def chunks(count: int, size: int) -> list[Span]:
    """``range(count)`` cut into spans of at most ``size``."""
    return [Span(start, min(start + size, count)) for start in range(0, count, size)]


def evenly(count: int, most: int) -> list[Span]:
    """``range(count)`` cut into at most ``most`` spans of like size."""
    return chunks(count, max(-(-count // most), 1))


def running_totals(counts: HostArray) -> HostArray:
    """Where each of these runs starts, and where the last ends."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, dtype=np.int64, out=totals[1:])
    return totals


def cut_rows(offsets: HostArray, rows: Span, arcs: int) -> list[Span]:
    """Cut ``rows`` into spans of at most ``arcs`` arcs. A longer row gets a span to itself."""
    spans = []
    start = rows.start
    while start < rows.stop:
        stop = int(offsets.searchsorted(offsets[start] + arcs, side="right")) - 1
        stop = min(max(stop, start + 1), rows.stop)
        spans.append(Span(start, stop))
        start = stop
    return spans
