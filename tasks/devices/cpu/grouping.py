"""Kernels that total each vertex's arcs by the group of their other end, for modularity.

A graph is the address of a table: how many sides it has, and then each side's `SIDE_WORDS`. A
vertex's ``strengths``, and a group's ``totals`` of them, are two floats: leaving and entering.
"""

from typing import Any

import numpy as np

from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer, prefetch
from gimv.tasks.devices.cpu.bitmap import longs_at, words_at

SIDE_WORDS = 5  # the addresses of the rows' starts and ends, the columns and weights; their type
WEIGHT_TYPES = None, "int64", "float32", "float64"
UNWEIGHTED, INT64, FLOAT32 = 0, 1, 2
TRACE = 1e-300  # is added to each weight, so that a label that has been met has a sum
AHEAD = 8  # vertices of a list, whose rows are fetched meanwhile
TIE = 1e-9  # of a vertex's arcs: a smaller gain may be only rounding

# A thread's own: the addresses of a sum for each label, and of a list of those that are not 0.
Tally = tuple[int, int]
# The graph, the number of its vertices, a factor for its weights, and the strengths.
Level = tuple[int, int, float, int]
# Labels, totals, the number of members, and the factor that makes totals an expected weight.
Groups = tuple[int, int, int, float]
# Its ring of vertices, and a byte for each vertex that says whether it is in there.
Queue = tuple[int, int]


@inlined
def _reals(place: int) -> Any:
    return pointer(place, np.float64)


@inlined
def _weight(weights: int, kind: int, arc: int) -> Any:
    if kind == UNWEIGHTED:
        return 1.0
    if kind == FLOAT32:
        return np.float64(pointer(weights, np.float32)[arc])
    return np.float64(longs_at(weights)[arc]) if kind == INT64 else _reals(weights)[arc]


@inlined
def _row(graph: int, side: int, vertex: int) -> tuple[int, int]:
    words = longs_at(graph + 8 + 8 * SIDE_WORDS * side)
    return longs_at(words[0])[vertex], longs_at(words[1])[vertex]


@inlined
def _columns(graph: int, side: int) -> Any:
    return words_at(longs_at(graph)[3 + SIDE_WORDS * side])


@inlined
def _fetch(graph: int, vertex: int) -> None:
    for side in range(longs_at(graph)[0]):
        prefetch(_columns(graph, side), _row(graph, side, vertex)[0])


@inlined
def _add_row(
    level: Level, vertex: int, labels: int, wanted: tuple[int, int], tally: Tally, used: int
) -> int:
    """Loops are left out, and so are labels outside ``wanted``. Returns how many are now listed."""
    graph, label, (low, high) = level[0], words_at(labels), wanted
    sums, listed = _reals(tally[0]), words_at(tally[1])
    for side in range(longs_at(graph)[0]):
        words, columns = longs_at(graph + 8 + 8 * SIDE_WORDS * side), _columns(graph, side)
        weights, kind, (start, stop) = words[3], words[4], _row(graph, side, vertex)
        for arc in range(start, stop):
            other = int64(columns[arc])
            key = int64(label[other])
            if (other != vertex) & (low <= key) & (key < high):
                listed[used] = key
                used += sums[key] == 0
                sums[key] += level[2] * _weight(weights, kind, arc) + TRACE
    return used


@inlined
def _expected(level: Level, groups: Groups, vertex: int, group: int) -> Any:
    """The weight that chance would put between them."""
    strength, total = _reals(level[3] + 16 * vertex), _reals(groups[1] + 16 * group)
    return groups[3] * (strength[0] * total[1] + strength[1] * total[0])


@inlined
def _gain(level: Level, groups: Groups, vertex: int, group: int, more: float) -> Any:
    """Of moving there, where the vertex has ``more`` weight than in its own group."""
    own, strength = int64(words_at(groups[0])[vertex]), _reals(level[3] + 16 * vertex)
    staying = _expected(level, groups, vertex, own) - 2 * groups[3] * strength[0] * strength[1]
    gain = more - _expected(level, groups, vertex, group) + staying
    return gain if gain > TIE * (strength[0] + strength[1]) else 0.0


@inlined
def _choose(
    level: Level, groups: Groups, vertex: int, wanted: tuple[int, int], tally: Tally
) -> tuple[int, float]:
    """The best of the other groups beside it, and how much more weight it has there."""
    used = _add_row(level, vertex, groups[0], wanted, tally, 0)
    sums, listed = _reals(tally[0]), words_at(tally[1])
    best = own = int64(words_at(groups[0])[vertex])
    highest, there, here = -np.inf, 0.0, 0.0
    for index in range(used):
        group = int64(listed[index])
        weight, sums[group] = sums[group], 0.0
        score = weight - _expected(level, groups, vertex, group)
        if group == own:
            here = weight
        elif score > highest:
            best, highest, there = group, score, weight
    return best, there - here


@inlined
def _try_move(level: Level, groups: Groups, vertex: int, group: int, more: float) -> Any:
    """Returns the gain, or 0 if it stays."""
    label, members, own = words_at(groups[0]), words_at(groups[2]), words_at(groups[0])[vertex]
    if group == own or not members[group]:
        return 0.0
    gain = _gain(level, groups, vertex, group, more)
    if gain:
        strength, totals = _reals(level[3] + 16 * vertex), _reals(groups[1])
        for way in range(2):
            totals[2 * int64(own) + way] -= strength[way]
            totals[2 * group + way] += strength[way]
        label[vertex], members[own], members[group] = group, members[own] - 1, members[group] + 1
    return gain


@kernel
def choose(
    level: Level,
    groups: Groups,
    queue: Queue,
    span: tuple[int, int],
    tally: Tally,
    choices: tuple[int, int],
) -> None:
    """For these places in the ring, write what `_choose` gives. Nothing moves."""
    ring, chosen, more = words_at(queue[0]), words_at(choices[0]), _reals(choices[1])
    for place in range(span[0], span[1]):
        _fetch(level[0], int64(ring[min(place + AHEAD, span[1] - 1)]))
        chosen[place], more[place] = _choose(
            level, groups, int64(ring[place]), (0, level[1]), tally
        )


@kernel
def move(
    level: Level,
    groups: Groups,
    queue: Queue,
    span: tuple[int, int],
    tail: int,
    tally: Tally,
    choices: tuple[int, int],
    gained: float,
) -> tuple[int, float]:
    """Move the vertices at these places in the ring, by any ``choices``, or else by its own.

    The neighbours that one leaves join the ring at ``tail``, and its choice is replaced by the tail
    after them. Returns the new tail, and ``gained`` with these gains added.
    """
    ring, waits, label = words_at(queue[0]), pointer(queue[1], np.uint8), words_at(groups[0])
    graph = level[0]
    for place in range(span[0], span[1]) if choices[0] else range(0):
        waits[ring[place]] = 0  # so one whose choice gets out of date is asked again
    for place in range(span[0], span[1]):
        vertex = int64(ring[place])
        _fetch(graph, int64(ring[min(place + AHEAD, span[1] - 1)]))
        if choices[0]:
            group, more = int64(words_at(choices[0])[place]), _reals(choices[1])[place]
        else:
            group, more = _choose(level, groups, vertex, (0, level[1]), tally)
            waits[vertex] = 0
        gain = _try_move(level, groups, vertex, group, more)
        gained += gain
        for side in range(longs_at(graph)[0] if gain else 0):
            columns, (start, stop) = _columns(graph, side), _row(graph, side, vertex)
            for arc in range(start, stop):
                other = columns[arc]
                if not waits[other] and label[other] != group:
                    ring[tail], waits[other] = other, 1
                    tail = 0 if tail + 1 == 2 * level[1] else tail + 1
        if choices[0]:
            words_at(choices[0])[place] = tail
    return tail, gained


@kernel
def enqueue(queue: Queue, size: int, vertices: int, count: int, tail: int) -> int:
    """Those that are not in the ring join it at ``tail``. Returns the new tail."""
    ring, waits = words_at(queue[0]), pointer(queue[1], np.uint8)
    for index in range(count):
        vertex = words_at(vertices)[index]
        if not waits[vertex]:
            ring[tail], waits[vertex] = vertex, 1
            tail = 0 if tail + 1 == 2 * size else tail + 1
    return tail


@kernel
def refine(
    level: Level,
    groups: Groups,
    members: int,
    bounds: int,
    span: tuple[int, int],
    places: tuple[int, int],
    tally: Tally,
) -> None:
    """In each of these communities, every vertex that is still alone joins its best group.

    A group's label is a place in ``members``, so it also tells which community the group is in.
    Only the vertices at these ``places`` in there are visited.
    """
    listed, label, starts = words_at(members), words_at(groups[0]), longs_at(bounds)
    for community in range(span[0], span[1]):
        wanted = starts[community], starts[community + 1]
        first, end = max(wanted[0], places[0]), min(wanted[1], places[1])
        for place in range(first, end) if wanted[1] - wanted[0] > 1 else range(0):
            vertex = int64(listed[place])
            _fetch(level[0], int64(listed[min(place + AHEAD, level[1] - 1)]))
            if words_at(groups[2])[label[vertex]] == 1:
                group, more = _choose(level, groups, vertex, wanted, tally)
                _try_move(level, groups, vertex, group, more)


@kernel
def contract(
    level: Level,
    labels: int,
    count: int,
    members: int,
    bounds: int,
    span: tuple[int, int],
    places: tuple[int, int],
    tally: Tally,
    coarse: int,
    written: int,
    used: int,
) -> tuple[int, int]:
    """Write the rows of these groups in the ``coarse`` graph, from arc ``written`` on.

    A group that goes on after these ``places`` in ``members`` stays in the tally. Returns the
    ``written`` and ``used`` to go on with.
    """
    listed, starts, made = words_at(members), longs_at(bounds), longs_at(coarse + 8)
    sums, met = _reals(tally[0]), words_at(tally[1])
    for group in range(span[0], span[1]):
        for place in range(max(starts[group], places[0]), min(starts[group + 1], places[1])):
            _fetch(level[0], int64(listed[min(place + AHEAD, level[1] - 1)]))
            used = _add_row(level, int64(listed[place]), labels, (0, count), tally, used)
        if starts[group + 1] > places[1]:
            break
        longs_at(made[0])[group] = written
        for index in range(used):
            other = met[index]
            if other != group:
                words_at(made[2])[written] = other
                pointer(made[3], np.float32)[written] = sums[other]
                written += 1
            sums[other] = 0.0
        longs_at(made[1])[group], used = written, 0
    return written, used


@kernel
def copy_rows(
    graph: int, vertices: int, count: int, labels: int, inside: bool, into: tuple[int, int, int]
) -> int:
    """Write each one's length, then the columns and weights of all its sides. Returns the arcs.

    With ``labels``, only the arcs ``inside`` its group are copied, or else only the others.
    """
    listed, label, written = words_at(vertices), words_at(labels), 0
    for index in range(count):
        vertex, first = int64(listed[index]), written
        _fetch(graph, int64(listed[min(index + AHEAD, count - 1)]))
        for side in range(longs_at(graph)[0]):
            words, columns = longs_at(graph + 8 + 8 * SIDE_WORDS * side), _columns(graph, side)
            weights, kind, (start, stop) = words[3], words[4], _row(graph, side, vertex)
            for arc in range(start, stop):
                other = columns[arc]
                words_at(into[1])[written] = other
                if kind == FLOAT32:
                    words_at(into[2])[written] = words_at(weights)[arc]
                elif kind != UNWEIGHTED:
                    longs_at(into[2])[written] = longs_at(weights)[arc]
                written += (label[other] == label[vertex]) == inside if labels else True
        words_at(into[0])[index] = written - first
    return written


@kernel
def weigh(level: Level, labels: int, span: tuple[int, int], totals: int) -> None:
    """Each row's weight on each side, or with ``labels`` the part that stays in its group.

    An undirected graph has half on each side, where a loop counts twice.
    """
    graph, label, sides = level[0], words_at(labels), longs_at(level[0])[0]
    for side in range(sides):
        words, columns = longs_at(graph + 8 + 8 * SIDE_WORDS * side), _columns(graph, side)
        for vertex in range(span[0], span[1]):
            total, (start, stop) = 0.0, _row(graph, side, vertex)
            for arc in range(start, stop):
                other = int64(columns[arc])
                times = 1 + ((other == vertex) & (sides == 1))
                times *= label[other] == label[vertex] if labels else True
                total += times * (level[2] * _weight(words[3], words[4], arc))
            for way in range(side, 2, sides):
                _reals(totals)[2 * vertex + way] = total * sides / 2


@kernel
def sort_by_label(order: int, labels: int, count: int, places: int, members: int) -> None:
    """Keeps the ``order`` within a label. ``places`` has where each begins, and is used up."""
    listed, label, place = words_at(order), words_at(labels), longs_at(places)
    for index in range(count):
        vertex = listed[index]
        words_at(members)[place[label[vertex]]] = vertex
        place[label[vertex]] += 1
