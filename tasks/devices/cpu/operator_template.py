"""The CPU kernels of the operators.

This file is never imported as it stands. `instantiate` runs it once for each traced function, in a
scope that has the names below. `OperatorKernels` says what the first three kernels do.
"""

from typing import TYPE_CHECKING, Any

from gimv.tasks.compiler.jit import inlined, int64, kernel, lowest_bit, pointer, prefetch
from gimv.tasks.devices.cpu.bitmap import (
    WORDS,
    claim,
    has,
    longs_at,
    put_bit,
    row_at,
    take,
    words_at,
)
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.devices.rows import Record

ROWS = 1 << 12  # for each ticket, when every row is looked at
AHEAD = 8  # rows: their arcs are fetched while earlier ones are read
FULL_WORD = 2**32 - 1
WALKED_LOAD = 1 << 23  # between looks at whether the run has been stopped
Words = tuple[int, ...]

if TYPE_CHECKING:
    scalar: Any = None
    weight_type = function = admit = merge = WEIGHTED = BY_MIN = BY_FIRST = PULLS = scalar


@inlined
def _offer(given: Words, sender: int, receiver: int, weights: int, arc: int) -> Any:
    weight = pointer(weights, weight_type)[arc] if WEIGHTED else weight_type(1)
    return function(given, sender, receiver, weight)


@kernel
def map_vertices(
    tickets: int, given: Words, among: tuple[int, int], vertices: int, kept: int
) -> tuple[int, int, int]:
    """A thread has whole words, so the function's writes to bitmaps need no atomics."""
    first, second, third = GREATEST if BY_MIN else 0, 0, 0
    while True:
        start, stop = take(tickets, WORDS, (vertices + 31) >> 5)
        if start >= stop:
            return first, second, third
        for index in range(start, stop):
            left, passed = FULL_WORD >> max(32 * index + 32 - vertices, 0), 0
            if among[0]:
                left &= int64(words_at(among[0])[index] | words_at(among[1])[index])
            while left:
                bit = lowest_bit(left)
                left &= left - 1
                present, one, two, three = function(given, 32 * index + bit, 0, 1)
                if present:
                    first = min(first, one) if BY_MIN else first + one
                    second, third, passed = second + two, third + three, passed | 1 << bit
            if kept:
                words_at(kept)[index] = passed


@kernel
def advance(tickets: int, size: int, rows: Record, given: Words, into: int, changed: int) -> None:
    values, bits, columns = pointer(into, scalar), words_at(changed), words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            prefetch(columns, row_at(rows, min(item + AHEAD, last - 1))[1])
            vertex, start, stop = row_at(rows, item)
            for arc in range(start, stop):
                other = int64(columns[arc])
                sender, receiver = (other, vertex) if PULLS else (vertex, other)
                present, offer = _offer(given, sender, receiver, rows[4], arc)
                if not present:
                    continue
                if BY_FIRST:
                    if claim(bits, receiver) and into:
                        values[receiver] = offer
                elif merge(values, receiver, offer, not PULLS) and changed:
                    claim(bits, receiver)


@inlined
def _accept(given: Words, sender: int, receiver: int, into: int) -> Any:
    present, offer = function(given, sender, receiver, 1)
    if present and into:
        pointer(into, scalar)[receiver] = offer
    return present


@kernel
def find(tickets: int, rows: Record, given: Words, reached: int, firsts: int, into: int) -> None:
    """Over whole words of ``reached``, which therefore no other thread writes."""
    bits, offsets, columns = words_at(reached), longs_at(rows[2]), words_at(rows[3])
    base = rows[5] & ~31
    while True:
        first, last = take(tickets, ROWS, rows[1])
        if first >= last:
            return
        words = range((base + first) >> 5, (base + last + 31) >> 5)
        for index in words:
            left, found = int64(bits[index]) ^ FULL_WORD, 0
            while left:
                vertex = 32 * index + lowest_bit(left)
                left &= left - 1
                other = int64(words_at(firsts)[vertex]) if rows[5] <= vertex < rows[6] else vertex
                if other != vertex and _accept(given, other, vertex, into):
                    found |= 1 << (vertex & 31)
            bits[index] |= found
        for index in words:
            ahead = int64(bits[index + 1]) ^ FULL_WORD if 32 * index + 64 <= rows[6] else 0
            while ahead:
                prefetch(columns, offsets[32 * index + 32 + lowest_bit(ahead)])
                ahead &= ahead - 1
            word = int64(bits[index])
            left = word ^ FULL_WORD
            while left:
                vertex = 32 * index + lowest_bit(left)
                left &= left - 1
                if not rows[5] <= vertex < rows[6]:
                    continue
                for arc in range(offsets[vertex], offsets[vertex + 1]):
                    if _accept(given, int64(columns[arc]), vertex, into):
                        word |= 1 << (vertex & 31)
                        break
            bits[index] = word


@kernel
def walk(
    rows: Record,
    given: Words,
    admitting: Words,
    into: int,
    scratch: tuple[int, int],
    end: int,
    level: int,
    most: int,
) -> tuple[int, int, int]:
    """On one thread, spread from the first ``end`` of the rows' list until a load is over ``most``.

    What is admitted joins the list. ``scratch`` is an empty bitmap and a list, for the vertices
    that a level changes. Returns the last level, and where its vertices start and end.
    """
    values, order, columns = pointer(into, scalar), words_at(rows[0]), words_at(rows[3])
    bits, changed = words_at(scratch[0]), words_at(scratch[1])
    first = load = walked = 0
    while first < end and load <= most and walked < WALKED_LOAD:
        count = 0
        for item in range(first, end):
            vertex, start, stop = row_at(rows, item)
            for arc in range(start, stop):
                other = int64(columns[arc])
                present, offer = _offer(given, vertex, other, rows[4], arc)
                if present and merge(values, other, offer, False):
                    changed[count] = other
                    count += not has(bits, other)
                    put_bit(bits, other, True)
        first, level, load = end, level + 1, 0
        for item in range(count):
            vertex = int64(changed[item])
            bits[vertex >> 5] = 0
            if admit(admitting, vertex, level, 1)[0]:
                order[end] = vertex
                _, start, stop = row_at(rows, end)
                prefetch(columns, start)
                end, load = end + 1, load + 1 + stop - start
        walked += load
    return level, first, end


@kernel
def replay(rows: Record, given: Words, into: int) -> None:
    """On one thread, push from the listed rows in their order, or pull to them in reverse."""
    values, columns = pointer(into, scalar), words_at(rows[3])
    for step in range(rows[1]):
        vertex, start, stop = row_at(rows, rows[1] - 1 - step if PULLS else step)
        for arc in range(start, stop):
            other = int64(columns[arc])
            sender, receiver = (other, vertex) if PULLS else (vertex, other)
            present, offer = _offer(given, sender, receiver, rows[4], arc)
            if present:
                merge(values, receiver, offer, False)
