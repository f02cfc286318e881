"""The graph generators. cuda/generate.cu computes the same edges, bit for bit."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.cpu.jit import inlined, kernel
from gimv.tasks.edges import GENERATORS, NO_VERTEX, RMAT_A, RMAT_AB, RMAT_ABC, Chunk, Generated

_RMAT, _GRID = GENERATORS.index("rmat"), GENERATORS.index("grid")
_u64 = np.uint64


@inlined
def _random(key: Any, counter: Any) -> Any:
    """Number ``counter`` of the SplitMix64 sequence that starts at ``key``."""
    bits = key + _u64(counter + 1) * _u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> _u64(30)) * _u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> _u64(27)) * _u64(0x94D049BB133111EB)
    return bits ^ bits >> _u64(31)


@inlined
def _shuffle(vertex: Any, scale: int, key: Any) -> Any:
    """A permutation of the ``scale``-bit numbers: each step can be undone."""
    mask = _u64((1 << scale) - 1)
    for step in range(3):
        bits = _random(~key, step)
        vertex = (vertex * (bits | _u64(1)) + (bits >> _u64(32))) & mask
        vertex ^= vertex >> _u64(scale // 2 + 1)
    return vertex


@inlined
def _rmat(edge: int, scale: int, key: Any) -> tuple[Any, Any]:
    """Choose a quadrant at each level from 16 random bits."""
    src, dst = _u64(0), _u64(0)
    draws = (scale + 3) // 4
    for draw in range(draws):
        bits = _random(key, edge * 8 + draw)
        for level in range(4):
            dice = np.int64(bits >> _u64(16 * level) & _u64(0xFFFF))
            lower = dice >= RMAT_AB
            src = src << _u64(1) | _u64(lower)
            dst = dst << _u64(1) | _u64((dice >= RMAT_A) ^ lower ^ (dice >= RMAT_ABC))
    spare = _u64(4 * draws - scale)
    return _shuffle(src >> spare, scale, key), _shuffle(dst >> spare, scale, key)


@kernel
def _generate(kind: int, size: int, seed: Any, first: int, src: HostArray, dst: HostArray) -> None:
    key = _random(seed, 0)
    for index in range(len(src)):
        edge = first + index
        if kind == _RMAT:
            u, v = _rmat(edge, size, key)
        elif kind == _GRID:  # the edges that go down, then those that go right
            across = edge - size * (size - 1)
            u = _u64(edge if across < 0 else across + across // (size - 1))
            v = u + _u64(size if across < 0 else 1)
        else:
            bits, mask = _random(key, edge), _u64((1 << size) - 1)
            u, v = bits & mask, bits >> _u64(32) & mask
        src[index] = np.uint32(NO_VERTEX) if u == v else np.uint32(u)
        dst[index] = np.uint32(NO_VERTEX) if u == v else np.uint32(v)


def generate(rule: Generated, edges: Span) -> Chunk:
    src, dst = np.empty((2, edges.size), np.uint32)
    _generate(GENERATORS.index(rule.kind), rule.size, _u64(rule.seed), edges.start, src, dst)
    return Chunk(src, dst)
