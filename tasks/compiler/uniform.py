"""Random numbers as traced arithmetic, so that every device computes the same ones.

They are SplitMix64's (Steele, Lea and Flood 2014), of which any one can be computed without those
before it. The seed's sequence has a seed for each iteration, and that one's has the vertices'.
"""

from typing import Any

import numpy as np

from gimv.tasks.compiler.expression import Symbol, cast

STEP = np.uint64(0x9E3779B97F4A7C15)
MIXES = (30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB))
FLOAT_BITS = 53


def seed_parameter(seed: int) -> float:
    """Of a whole number of any size: as many bits of its hash as a parameter holds exactly."""
    return float(int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) % 2**FLOAT_BITS)


def uniform(seed: Symbol, iteration: Symbol, vertex: Symbol) -> Any:
    """A float64 from 0 up to, but not including, 1."""
    bits = _drawn(_drawn(seed, iteration), vertex) >> (64 - FLOAT_BITS)
    return Symbol(cast(cast(bits, "int64"), "float64")) * 2.0**-FLOAT_BITS


def _drawn(seed: Symbol, place: Symbol) -> Any:
    bits = Symbol(cast(seed, "uint64")) + (Symbol(cast(place, "uint64")) + 1) * STEP
    for shift, factor in MIXES:
        bits = (bits ^ (bits >> shift)) * factor
    return bits ^ (bits >> 31)
