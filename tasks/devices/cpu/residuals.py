"""The two steps of push PageRank on the CPU."""

import numpy as np

from gimv.tasks.compiler.jit import fetch_add, int64, kernel, lowest_bit, pointer, reinterpret
from gimv.tasks.devices.cpu.bitmap import WORDS, claim, longs_at, row_at, take, words_at
from gimv.tasks.devices.cpu.weights import float_weight
from gimv.tasks.devices.kernels import Record

State = tuple[int, int, int, int, int, int, int, int, int]  # the addresses of `Residuals`


@kernel
def take_residuals(
    tickets: int, words: int, state: State, alpha_bits: int, least_bits: int
) -> tuple[int, int, int]:
    arrived, waiting, degrees = longs_at(state[0]), longs_at(state[1]), words_at(state[5])
    scores, shares = pointer(state[2], np.float64), pointer(state[3], np.float64)
    touched, pending, frontier = words_at(state[6]), words_at(state[7]), words_at(state[8])
    alpha, least = reinterpret(alpha_bits, np.float64), reinterpret(least_bits, np.float64)
    total = taken = load = 0
    while True:
        start, stop = take(tickets, WORDS, words)
        if start >= stop:
            return total, taken, load
        for index in range(start, stop):
            left = word = int64(touched[index] | pending[index])
            chosen = 0
            while left:
                bit = lowest_bit(left)
                left &= left - 1
                vertex = 32 * index + bit
                mass, cost = waiting[vertex] + arrived[vertex], int64(degrees[vertex]) + 1
                total, load = total + mass, load + cost
                arrived[vertex], waiting[vertex] = 0, mass
                if mass >= least * cost:
                    weight = pointer(state[4], np.float64)[vertex]
                    shares[vertex] = alpha * mass / weight if weight else 0.0
                    scores[vertex] += mass
                    waiting[vertex], taken, chosen = 0, taken + mass, chosen | 1 << bit
            touched[index], pending[index], frontier[index] = 0, word ^ chosen, chosen


@kernel
def push_residuals(
    tickets: int,
    size: int,
    rows: Record,
    weighted: int,
    kind: int,
    arrived: int,
    shares: int,
    touched: int,
) -> None:
    columns = words_at(rows[3])
    while True:
        first, last = take(tickets, size, rows[1])
        if first >= last:
            return
        for item in range(first, last):
            vertex, start, stop = row_at(rows, item)
            share = pointer(shares, np.float64)[max(vertex, 0)]
            for arc in range(start, stop):
                mass = share * float_weight(rows[4], kind, arc) if weighted else share
                if not fetch_add(longs_at(arrived), int64(columns[arc]), int64(mass + 0.5)):
                    claim(words_at(touched), int64(columns[arc]))
