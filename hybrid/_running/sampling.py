"""The sources from which a centrality is estimated."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from gimv import _checks
from gimv.tasks.arrays import HostArray


@dataclass(frozen=True)
class Sample:
    k: int | None  # without it, every vertex
    seed: Any  # or the generator that NetworkX has made of one

    def __post_init__(self) -> None:
        _checks.count("k", 1 if self.k is None else self.k, 1)
        if not hasattr(self.seed, "sample"):
            _checks.count("seed", self.seed, 0)

    def size(self, vertices: int) -> int:
        return min(self.k or vertices, vertices)

    def draw(self, vertices: int) -> HostArray | None:
        """Their ranks, or None for all."""
        if self.k is None or self.k >= vertices:
            return None
        generator = self.seed if hasattr(self.seed, "sample") else random.Random(int(self.seed))
        return np.array(generator.sample(range(vertices), int(self.k)))

    def describe(self, vertices: int) -> str:
        is_exact = self.k is None or self.k >= vertices
        return "exact" if is_exact else f"estimated from {self.k:,} of {vertices:,} sources"


def others(sources: HostArray | None, vertices: int) -> HostArray:
    """For each vertex, how many of the sources are other vertices, but at least 1."""
    if sources is None:
        return np.full(vertices, max(vertices - 1, 1))
    counted = np.full(vertices, len(sources))
    counted[sources] = max(len(sources) - 1, 1)
    return counted
