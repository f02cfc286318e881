"""The graph generators. generate.cu computes the same edges, bit for bit."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.compiler.jit import inlined, kernel
from gimv.tasks.graph.edges import (
    GENERATORS,
    NO_VERTEX,
    RMAT_A,
    RMAT_AB,
    RMAT_ABC,
    Chunk,
    Generated,
)

_RMAT, _GRID = GENERATORS.index("rmat"), GENERATORS.index("grid")
_u32: Any = np.uint32
_u64: Any = np.uint64


@inlined
def _random(key: Any, counter: Any) -> Any:
    """Number ``counter`` of the SplitMix64 sequence that starts at ``key``."""
    bits = key + _u64(counter + 1) * _u64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> _u64(30)) * _u64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> _u64(27)) * _u64(0x94D049BB133111EB)
    return bits ^ bits >> _u64(31)


@inlined
def _shuffle(vertices: HostArray, scale: int, key: Any) -> None:
    """A permutation of the ``scale``-bit numbers: each step can be undone."""
    mask, shift = _u32((1 << scale) - 1), _u32(scale // 2 + 1)
    for step in range(3):
        bits = _random(~key, step)
        factor, offset = _u32(bits | _u64(1)), _u32(bits >> _u64(32))
        for index in range(len(vertices)):
            vertex = _u32((vertices[index] * factor + offset) & mask)
            vertices[index] = vertex ^ vertex >> shift


@inlined
def _rmat(scale: int, key: Any, first: int, src: HostArray, dst: HostArray) -> None:
    """Choose a quadrant at each level from 16 random bits. Each loop is over edges, for SIMD."""
    draws = (scale + 3) // 4
    for draw in range(draws):
        spare = _u32(max(4 * (draw + 1) - scale, 0))
        for index in range(len(src)):
            bits, u, v = _random(key, (first + index) * 8 + draw), src[index], dst[index]
            for level in range(4):
                dice = _u32(bits >> _u64(16 * level) & _u64(0xFFFF))
                lower = dice >= RMAT_AB
                u = _u32(u << _u32(1) | _u32(lower))
                v = _u32(v << _u32(1) | _u32((dice >= RMAT_A) ^ lower ^ (dice >= RMAT_ABC)))
            src[index], dst[index] = u >> spare, v >> spare
    _shuffle(src, scale, key)
    _shuffle(dst, scale, key)


@kernel
def _generate(kind: int, size: int, seed: Any, first: int, src: HostArray, dst: HostArray) -> None:
    key = _random(seed, 0)
    if kind == _RMAT:
        _rmat(size, key, first, src, dst)
    for index in range(len(src)):
        edge = first + index
        if kind == _GRID:  # the edges that go down, then those that go right
            across = edge - size * (size - 1)
            src[index] = edge if across < 0 else across + across // (size - 1)
            dst[index] = src[index] + (size if across < 0 else 1)
        elif kind != _RMAT:
            bits, mask = _random(key, edge), _u64((1 << size) - 1)
            src[index], dst[index] = bits & mask, bits >> _u64(32) & mask
        if src[index] == dst[index]:
            src[index] = dst[index] = NO_VERTEX


def generate(rule: Generated, edges: Span) -> Chunk:
    src, dst = np.zeros((2, edges.size), np.uint32)
    _generate(GENERATORS.index(rule.kind), rule.size, _u64(rule.seed), edges.start, src, dst)
    return Chunk(src, dst)
