"""Parses the names of generated graphs."""

import math
import re
from numbers import Integral

from gimv._readers.common.source import Reading, Shape, Source
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import GENERATORS, Generated
from gimv.tasks.graph.store import MAX_VERTICES

MAX_FACTOR = 1 << 20


def is_generator(name: str) -> bool:
    return ":" in name and name.split(":")[0] in GENERATORS


def read_generator(name: str, seed: int) -> Source:
    kind = name.split(":")[0]
    grid = kind == "grid"
    usage = "grid:SIDE" if grid else f"{kind}:SCALE[:EDGE_FACTOR]"
    largest = math.isqrt(MAX_VERTICES) if grid else MAX_VERTICES.bit_length() - 1
    match = re.fullmatch(r"\w+:([0-9]{1,9})(?::([0-9]{1,9}))?", name)
    if not match or (grid and match[2]):
        raise InputError(f"{name} is not a generated graph; write {usage}")
    size, factor = int(match[1]), int(match[2] or 16)
    if not 1 <= size <= largest:
        raise InputError(f"{name}: the {'side' if grid else 'scale'} must be from 1 to {largest}")
    if not 1 <= factor <= MAX_FACTOR:
        raise InputError(f"{name}: the edge factor must be from 1 to {MAX_FACTOR}")
    if not (isinstance(seed, Integral) and 0 <= seed < 2**64):
        raise InputError(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    rule = Generated(kind, size, factor, int(seed))
    shape = Shape(
        Reading("generator", "generated graphs are by default"), False, range(rule.vertices)
    )
    return Source(rule, lambda _: shape, rule.count, [])
