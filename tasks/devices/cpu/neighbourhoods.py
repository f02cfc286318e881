"""Triangles and votes on the CPU: what a vertex's neighbours have in common."""

from typing import Any

import numpy as np

from gimv.tasks.compiler.jit import fetch_add, inlined, int64, kernel, prefetch
from gimv.tasks.devices.cpu.bitmap import longs_at, row_at, take, words_at
from gimv.tasks.devices.rows import Record
from gimv.tasks.graph.edges import NO_VERTEX

ROWS = 32  # for each ticket
VOTING_ROWS = 256
AHEAD = 16  # arcs


@kernel
def count_triangles(
    tickets: int,
    rows: Record,
    others: Record,
    weighted: int,
    counts: int,
    scratch: tuple[int, int, int],
) -> None:
    """A vertex marks its earlier neighbours with their places in its row, and tallies by place.

    ``scratch`` is zeros: a mark for each vertex, and two tallies and a hit for each place.
    """
    columns, weights, totals = words_at(rows[3]), longs_at(rows[4]), longs_at(counts)
    far_offsets, far_columns, far_weights = (
        longs_at(others[2]),
        words_at(others[3]),
        longs_at(others[4]),
    )
    marks, tallies, found = words_at(scratch[0]), longs_at(scratch[1]), longs_at(scratch[2])
    while True:
        first, last = take(tickets, ROWS, rows[1])
        if first >= last:
            break
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            count = 0
            while start + count < stop and columns[start + count] < vertex:
                marks[int64(columns[start + count])] = count + 1
                count += 1
            own = own_weight = 0
            for place in range(1, count):
                middle = int64(columns[start + place])
                if not others[5] <= middle < others[6]:
                    continue
                following = min(int64(columns[start + min(place + 1, count - 1)]), others[6] - 1)
                prefetch(far_columns, far_offsets[following])
                closed, bound = 0, columns[start + place - 1]
                base = far_offsets[middle]
                for arc in range(base, far_offsets[middle + 1]):
                    if far_columns[arc] > bound:
                        break
                    mark = int64(marks[int64(far_columns[arc])])
                    # Kept only on a hit, which no branch could predict.
                    found[closed] = (arc - base) << 32 | mark if weighted else mark
                    closed += mark != 0
                own += closed
                tallies[2 * place] += closed
                for hit in range(closed):
                    corner = int64(np.uint32(found[hit] - 1))
                    tallies[2 * corner] += 1
                    if weighted:
                        own_weight += far_weights[base + (found[hit] >> 32)]
                        tallies[2 * place + 1] += weights[start + corner]
                        tallies[2 * corner + 1] += weights[start + place]
            for place in range(count):
                other = int64(columns[start + place])
                marks[other] = 0
                for half in range(1 + weighted if own else 0):
                    if tallies[2 * place + half]:
                        fetch_add(totals, 2 * other + half, tallies[2 * place + half])
                        tallies[2 * place + half] = 0
            if own:
                fetch_add(totals, 2 * vertex, own)
                fetch_add(totals, 2 * vertex + 1, own_weight)


@inlined
def _cast(slots: Any, size: int, label: int, votes: int, distinct: int) -> int:
    """Return the label's standing: greatest for the most votes and then the least label."""
    if not distinct:
        slot = (label * 0x9E3779B1 >> 15) & (size - 1)
        while slots[slot] != 0 and slots[slot] >> 32 != label:
            slot = (slot + 1) & (size - 1)
        votes += slots[slot] & NO_VERTEX
        slots[slot] = label << 32 | votes
    return votes << 32 | (NO_VERTEX - label)


@kernel
def vote(
    tickets: int,
    first_side: Record,
    second_side: Record,
    sides: int,
    labels: int,
    chosen: int,
    distinct: int,
    table: int,
) -> None:
    """A table two to four times as long as the row holds ``label << 32 | votes``, or 0."""
    label, slots = words_at(labels), longs_at(table)
    while True:
        first, last = take(tickets, VOTING_ROWS, first_side[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(first_side, item)
            if vertex < 0:
                continue
            _, low, high = row_at(second_side, item)
            size = 4
            while size < 2 * (stop - start + (high - low) * (sides - 1)) and not distinct:
                size *= 2
            best = NO_VERTEX - int64(label[vertex])
            previous, run = -1, 0  # neighbours in a row often agree, and then vote together
            for side in range(sides):
                rows = second_side if side else first_side
                columns, end = words_at(rows[3]), longs_at(rows[2])[rows[6]]
                for arc in range(low if side else start, high if side else stop):
                    prefetch(label, int64(columns[min(arc + AHEAD, end - 1)]))
                    if columns[arc] == vertex:
                        continue
                    offered = int64(label[int64(columns[arc])])
                    if offered != previous and run:
                        best, run = max(best, _cast(slots, size, previous, run, distinct)), 0
                    previous, run = offered, run + 1
            if run:
                best = max(best, _cast(slots, size, previous, run, distinct))
            for slot in range(size):
                slots[slot] = 0
            words_at(chosen)[vertex] = NO_VERTEX - (best & NO_VERTEX)
