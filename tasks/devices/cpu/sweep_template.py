"""The CPU kernels of a sweep program.

This file is never imported as it stands. `sweep.py` replaces the ``if TYPE_CHECKING`` block by
the program's own functions, which `emit.py` writes, and runs the result.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import (
    compare_and_swap,
    fetch_add,
    inlined,
    int64,
    kernel,
    pointer,
    prefetch,
)
from gimv.tasks.compiler.jit.lanes import (
    add_lanes,
    add_pairs,
    add_up,
    gather,
    load_lanes,
    multiply_lanes,
    store_lanes,
)
from gimv.tasks.graph.layout import LANES, MAX_SUBROW, ROW_BYTES, SEGMENT, SPARSE, STRIPE, TIGHT

# The hardware prefetcher stops at each page, and is kept busy by the reads of the vector.
AHEAD_BYTES = 2048
VECTOR = 16  # arcs that are gathered at once
GATHERS: Any = False  # a program sets this and the next
ZEROS: Any = ()

if TYPE_CHECKING:
    scalar: Any = None
    WIDTH = WEIGHTED = NO_SUMS = load = store = add_sums = scalar
    identity = merge = combine2 = initial = send = assign = terms = advance = scalar


@inlined
def _term(weights: Any, place: int, sent: Any, column: int) -> Any:
    return combine2(weights[place] if WEIGHTED else scalar(1), load(sent, column))


@inlined
def _arc(columns: Any, weights: Any, sent: Any, place: int) -> Any:
    return _term(weights, place, sent, int64(columns[place]))


@inlined
def _four_arcs(columns: Any, weights: Any, sent: Any, place: int) -> Any:
    """Merged as a tree, so that no addition waits for the one before."""
    return merge(
        merge(_arc(columns, weights, sent, place), _arc(columns, weights, sent, place + 1)),
        merge(_arc(columns, weights, sent, place + 2), _arc(columns, weights, sent, place + 3)),
    )


@inlined
def _fold_singly(
    columns: Any, weights: Any, width: int, group: int, padding: int, sent: Any, lanes: Any
) -> None:
    """Reduce each subrow of a slice into ``lanes``.

    The last lane has the shortest subrow, so a round in which it is not padded needs no checks.
    """
    for lane in range(LANES):
        store(lanes, lane, identity())
    grouped = width // group * group
    for step in range(0, grouped, group):
        start = step * LANES
        for line in range(8):  # a round is 512 bytes
            prefetch(columns, start + (AHEAD_BYTES + 64 * line) // 16 * group)
        if columns[start + group * LANES - 1] != padding:
            for lane in range(LANES):
                total = _four_arcs(columns, weights, sent, start + lane * group)
                if group == 8:
                    total = merge(total, _four_arcs(columns, weights, sent, start + lane * 8 + 4))
                store(lanes, lane, merge(load(lanes, lane), total))
        else:
            for place in range(group * LANES):
                if columns[start + place] != padding:
                    total = _arc(columns, weights, sent, start + place)
                    store(lanes, place // group, merge(load(lanes, place // group), total))
    whole = grouped
    while whole + 2 <= width and columns[(whole + 2) * LANES - 1] != padding:
        for lane in range(LANES):
            first = whole * LANES + lane
            total = merge(
                _arc(columns, weights, sent, first), _arc(columns, weights, sent, first + LANES)
            )
            store(lanes, lane, merge(load(lanes, lane), total))
        whole += 2
    for step in range(whole, width):
        for lane in range(LANES):
            if columns[step * LANES + lane] == padding:
                break
            total = _arc(columns, weights, sent, step * LANES + lane)
            store(lanes, lane, merge(load(lanes, lane), total))


@inlined
def _four_steps(steps: Any, weights: Any, sent: Any, place: int, column: int) -> Any:
    """Returns the total, and the column that they reach."""
    a = column + int64(steps[place])
    b = a + int64(steps[place + 1])
    c = b + int64(steps[place + 2])
    d = c + int64(steps[place + 3])
    return merge(
        merge(_term(weights, place, sent, a), _term(weights, place + 1, sent, b)),
        merge(_term(weights, place + 2, sent, c), _term(weights, place + 3, sent, d)),
    ), d


@inlined
def _fold_tight(firsts: Any, steps: Any, weights: Any, sent: Any, lanes: Any) -> None:
    """Lane by lane, since each column follows from the last. The whole slice fits in the cache."""
    for lane in range(LANES):
        for line in range(4):  # the next slice
            prefetch(steps, (LANES + lane) * MAX_SUBROW + 64 * line)
        total, column = identity(), int64(firsts[lane])
        for place in range(16 * lane, LANES * MAX_SUBROW, 16 * LANES):
            a, column = _four_steps(steps, weights, sent, place, column)
            b, column = _four_steps(steps, weights, sent, place + 4, column)
            c, column = _four_steps(steps, weights, sent, place + 8, column)
            d, column = _four_steps(steps, weights, sent, place + 12, column)
            total = merge(total, merge(merge(a, b), merge(c, d)))
        store(lanes, lane, total)


@inlined
def _vector(columns: Any, weights: Any, sent: Any, place: int) -> Any:
    values = gather(sent, load_lanes(columns, place, ZEROS))
    return multiply_lanes(values, load_lanes(weights, place, ZEROS)) if WEIGHTED else values


@inlined
def _fours(columns: Any, weights: Any, sent: Any, place: int) -> Any:
    """The totals of `VECTOR` groups of four arcs."""
    a = _vector(columns, weights, sent, place)
    b = _vector(columns, weights, sent, place + VECTOR)
    c = _vector(columns, weights, sent, place + 2 * VECTOR)
    d = _vector(columns, weights, sent, place + 3 * VECTOR)
    return add_pairs(add_pairs(a, b), add_pairs(c, d))


@inlined
def _add_to(lanes: Any, lane: int, values: Any) -> None:
    store_lanes(lanes, lane, add_lanes(load_lanes(lanes, lane, ZEROS), values))


@inlined
def _fold_vectors(
    columns: Any, weights: Any, width: int, group: int, padding: int, sent: Any, lanes: Any
) -> None:
    """As `_fold_singly`. Padding gathers 0, so no branch depends on a column."""
    for lane in range(0, LANES, VECTOR):
        store_lanes(lanes, lane, ZEROS)
    grouped = width // group * group
    for step in range(0, grouped, group):
        for lane in range(0, LANES, VECTOR):
            place = step * LANES + lane * group
            for line in range(4):  # half a round is 256 bytes
                prefetch(columns, place + (AHEAD_BYTES + 64 * line) // 16 * group)
            totals = _fours(columns, weights, sent, place)
            if group == 8:
                totals = add_pairs(totals, _fours(columns, weights, sent, place + 4 * VECTOR))
            _add_to(lanes, lane, totals)
    for step in range(grouped, width):
        for lane in range(0, LANES, VECTOR):
            _add_to(lanes, lane, _vector(columns, weights, sent, step * LANES + lane))


@inlined
def _vector_of_arcs(columns: Any, weights: Any, sent: Any, place: int) -> Any:
    return (add_up(_vector(columns, weights, sent, place)),)


# Only a program that `is_product` may gather: no other could compile these functions.
_fold = _fold_vectors if GATHERS else _fold_singly
_some_arcs, SOME = (_vector_of_arcs, VECTOR) if GATHERS else (_four_arcs, 4)


@inlined
def _lock(locks: Any, index: int) -> None:
    while True:
        if compare_and_swap(locks, index, 0, 1):
            return


@kernel
def sweep(
    slices: HostArray,
    shifts: HostArray,
    data: int,
    counters: int,
    sent: int,
    combined: int,
    scratch: int,
    itemsize: int,
) -> None:
    """Take shifts (first slice, end slice, first row, end row) until none is left.

    A shift's results gather in this thread's ``scratch``, and are merged into ``combined`` under
    their stripe's lock. ``counters`` holds the next shift's number and then the locks.
    """
    atomics, result = pointer(counters, np.int64), pointer(combined, scalar)
    lanes = pointer(scratch, scalar)
    totals = pointer(scratch + LANES * WIDTH * itemsize, scalar)
    while True:
        shift = fetch_add(atomics, 0, 1)
        if shift >= len(shifts):
            return
        first_row, end_row = shifts[shift, 2], shifts[shift, 3]
        stripe = first_row // STRIPE
        for row in range(first_row - stripe * STRIPE, end_row - stripe * STRIPE):
            store(totals, row, identity())
        for index in range(shifts[shift, 0], shifts[shift, 1]):
            address, width = data + slices[index].address, int64(slices[index].width)
            start = address + ROW_BYTES
            for line in range(1 + width % 8):  # its rows and its last few columns
                prefetch(pointer(address, np.uint8), AHEAD_BYTES + 64 * line)
            skipped = int64(slices[index].segment) * SEGMENT * WIDTH * itemsize
            if width == TIGHT:
                steps, vector = (
                    pointer(start + ROW_BYTES, np.uint8),
                    pointer(sent + skipped, scalar),
                )
                weights = pointer(start + ROW_BYTES + LANES * MAX_SUBROW, scalar)
                _fold_tight(pointer(start, np.uint16), steps, weights, vector, lanes)
            elif slices[index].segment >= SPARSE:
                weights = pointer(start + 4 * LANES * width, scalar)
                vector = pointer(sent, scalar)
                _fold(pointer(start, np.uint32), weights, width, 4, 0xFFFFFFFF, vector, lanes)
            else:
                weights = pointer(start + 2 * LANES * width, scalar)
                vector = pointer(sent + skipped, scalar)
                _fold(pointer(start, np.uint16), weights, width, 8, 0xFFFF, vector, lanes)
            for lane in range(LANES):
                row = int64(pointer(address, np.uint16)[lane])
                store(totals, row, merge(load(totals, row), load(lanes, lane)))
        _lock(atomics, 1 + stripe)
        for row in range(first_row, end_row):
            store(result, row, merge(load(result, row), load(totals, row - stripe * STRIPE)))
        fetch_add(atomics, 1 + stripe, -1)


@kernel
def sweep_rows(
    offsets: HostArray,
    columns: HostArray,
    weights: HostArray,
    first_arc: int,
    first_row: int,
    cuts: HostArray,
    tickets: int,
    sent: int,
    combined: int,
) -> None:
    """Take the CSR rows between two ``cuts`` until none is left.

    A long row is added up in subrows, which keeps float32's rounding as small as in the tiles.
    """
    vector, result = pointer(sent, scalar), pointer(combined, scalar)
    listed, weighed = pointer(int64(columns.ctypes.data), np.uint32), len(weights) > 0
    while True:
        ticket = fetch_add(pointer(tickets, np.int64), 0, 1)
        if ticket + 1 >= len(cuts):
            return
        for row in range(cuts[ticket], cuts[ticket + 1]):
            arc, end = offsets[row] - first_arc, offsets[row + 1] - first_arc
            whole = load(result, first_row + row)
            while arc < end:
                stop, total = min(arc + MAX_SUBROW, end), identity()
                while not WEIGHTED and arc + SOME <= stop:
                    prefetch(listed, arc + AHEAD_BYTES // 4)
                    total = merge(total, _some_arcs(listed, vector, vector, arc))
                    arc += SOME
                while not WEIGHTED and SOME > 4 and arc + 4 <= stop:
                    prefetch(listed, arc + AHEAD_BYTES // 4)
                    total = merge(total, _four_arcs(listed, vector, vector, arc))
                    arc += 4
                while arc < stop:
                    weight = scalar(weights[arc]) if WEIGHTED and weighed else scalar(1)
                    total = merge(total, combine2(weight, load(vector, int64(listed[arc]))))
                    arc += 1
                whole = merge(whole, total)
            store(result, first_row + row, whole)


@kernel
def merge_partial(combined: int, partial: int, start: int, stop: int) -> None:
    result, other = pointer(combined, scalar), pointer(partial, scalar)
    for row in range(start, stop):
        store(result, row, merge(load(result, row), load(other, row)))


@kernel
def update(
    vectors: tuple[int, int, int],
    start: int,
    stop: int,
    connected: int,
    arrays: tuple[int, ...],
    scalars: tuple[float, ...],
    step: int,
) -> Any:
    """``arrays`` and ``scalars`` are tuples: no store can alias them, so the loops vectorize."""
    values = pointer(vectors[0], scalar)
    sent, combined = pointer(vectors[1], scalar), pointer(vectors[2], scalar)
    sums = NO_SUMS
    if step == 0:
        for v in range(start, min(stop, connected)):
            old = load(values, v)
            fresh = assign(old, load(combined, v), v, arrays, scalars)
            value, outgoing, own = advance(old, fresh, load(sent, v), v, arrays, scalars)
            store(values, v, value)
            store(sent, v, outgoing)
            store(combined, v, identity())
            sums = add_sums(sums, own)
        for v in range(max(start, connected), stop):
            old = load(values, v)
            fresh = assign(old, identity(), v, arrays, scalars)
            store(values, v, fresh)
            sums = add_sums(sums, terms(old, fresh, v, arrays, scalars))
        return sums
    for v in range(start, stop):
        old = initial(v, arrays, scalars) if step == 1 else load(values, v)
        store(values, v, old)
        if v < connected:
            store(sent, v, send(old, v, arrays, scalars))
            store(combined, v, identity())
        sums = add_sums(sums, terms(old, old, v, arrays, scalars))
    return sums
