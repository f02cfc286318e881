"""Reduces a value for each vertex to the few numbers that a picture needs, piece by piece."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import HostArray, chunks

PIECE = 1 << 16  # its temporary arrays stay in the cache
DECADES = 12  # of a logarithmic axis; its first bin takes all that is smaller
LARGEST = 1e150  # matplotlib's arithmetic on an axis overflows not far beyond the square of this


def pieces(values: HostArray) -> Iterator[HostArray]:
    return (values[part.slice] for part in chunks(len(values), PIECE))


def occurrences(values: HostArray) -> tuple[HostArray, HostArray]:
    """Of integers from 0 to about their number: those that occur, and how often."""
    counts = np.zeros(int(values.max(initial=0)) + 1, np.int64)
    for piece in pieces(values):
        np.add.at(counts, piece.astype(np.intp, copy=False), 1)
    found = np.flatnonzero(counts != 0)
    return found, counts[found]


@dataclass(frozen=True)
class Extent:
    """Of the values that can be drawn. With none, `low` is above `high`."""

    low: float
    least_positive: float
    high: float
    whole: bool  # all are whole numbers, whatever their type

    @classmethod
    def of(cls, values: HostArray) -> "Extent":
        low, positive, high, whole = math.inf, math.inf, -math.inf, True
        for piece in pieces(values):
            if not (float(piece.min()) > -LARGEST and float(piece.max()) < LARGEST):
                piece = piece[np.abs(piece, dtype=np.float64) < LARGEST]
            if len(piece):
                low, high = min(low, float(piece.min())), max(high, float(piece.max()))
                if len(above := piece if low > 0 else piece.compress(piece > 0)):
                    positive = min(positive, float(above.min()))
                if whole and piece.dtype.kind == "f":
                    whole = bool((piece == np.rint(piece)).all())
        return cls(low, positive, high, whole)


@dataclass(frozen=True)
class Bins:
    """Of equal width, or of equal ratio."""

    low: float
    high: float
    count: int
    log: bool

    @classmethod
    def over(cls, extent: Extent, count: int, *, log: bool) -> "Bins":
        """Over whole numbers, bins of equal width each take as many."""
        low, high = extent.low, extent.high
        if log:
            low = max(extent.least_positive, high / 10**DECADES)
            return cls(low / 1.05, high * 1.05, count, True)
        if extent.whole and max(-low, high) < 1e12:
            width = math.ceil((high - low + 1) / count)
            count = math.ceil((high - low + 1) / width)
            return cls(low - 0.5, low - 0.5 + count * width, count, False)
        if high - low <= 1e-6 * max(-low, high):  # all the same, but for rounding
            margin = abs(high) / 10 or 0.5
            return cls(low - margin, high + margin, count | 1, False)
        return cls(low, high, count, False)

    @property
    def edges(self) -> HostArray:
        return (np.geomspace if self.log else np.linspace)(self.low, self.high, self.count + 1)

    def index(self, values: HostArray) -> HostArray:
        """`count` for a value that the axis has no place for."""
        scaled, low, high = values.astype(np.float64), self.low, self.high
        with np.errstate(all="ignore"):
            outside = ~(np.abs(scaled) < LARGEST)
            if self.log:
                outside |= scaled <= 0
                np.log(np.maximum(scaled, low, out=scaled), out=scaled)
                low, high = math.log(low), math.log(high)
            scaled -= low
            scaled /= (high - low) / self.count
            found: HostArray = scaled.clip(0, self.count - 1, out=scaled).astype(np.intp)
        np.putmask(found, outside, self.count)
        return found


def histogram(*axes: tuple[HostArray, Bins]) -> HostArray:
    """The counts, with a dimension for each pair of values and their bins."""
    shape = [bins.count + 1 for _, bins in axes]
    counts = np.zeros(math.prod(shape), np.int64)
    for part in chunks(len(axes[0][0]), PIECE):
        cells, *others = (bins.index(values[part.slice]) for values, bins in axes)
        for size, index in zip(shape[1:], others, strict=True):
            cells = cells * size + index
        counts += np.bincount(cells, minlength=len(counts))
    return counts.reshape(shape)[(slice(-1),) * len(shape)]
