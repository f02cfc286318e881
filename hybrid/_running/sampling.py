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

    def draw(self, vertices: int) -> tuple[HostArray | None, HostArray]:
        """Their ranks, or None for all; and for each vertex how many are others, but at least 1."""
        if self.k is None or self.k >= vertices:
            return None, np.full(vertices, max(vertices - 1, 1))
        generator = self.seed if hasattr(self.seed, "sample") else random.Random(int(self.seed))
        sources = np.array(generator.sample(range(vertices), int(self.k)))
        counted = np.full(vertices, self.k)
        counted[sources] = max(self.k - 1, 1)
        return sources, counted

    def describe(self, vertices: int) -> str:
        is_exact = self.k is None or self.k >= vertices
        return "exact" if is_exact else f"estimated from {self.k:,} of {vertices:,} sources"
