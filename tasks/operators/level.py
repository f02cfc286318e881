"""The operators that raise modularity: move vertices between groups, refine those, and contract."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray

LEAST_GAIN = 1e-4  # in modularity, of as much work as one pass


class Level(ABC):
    """A graph whose vertices may stand for groups of the given one's. It has no isolated ones.

    Labels are uint32 below its `size`, on its device. Weights are divided by the given graph's
    greatest. No result depends on the number of threads, or on their timing.
    """

    size: int
    xp: Any

    @abstractmethod
    def own(self, labels: DeviceArray) -> DeviceArray:
        """Those of any level, on this one's device."""

    @abstractmethod
    def shuffle(self, random: np.random.Generator) -> None:
        """Draw the order in which the vertices are visited."""

    @abstractmethod
    def modularity(self, labels: DeviceArray, resolution: float) -> float:
        """Only for the given graph, since a contracted one has lost its loops."""

    @abstractmethod
    def move(self, labels: DeviceArray, resolution: float) -> None:
        """Move each vertex to the group that gains most, and ask again those that it leaves."""

    @abstractmethod
    def refine(self, communities: DeviceArray, resolution: float) -> DeviceArray:
        """Connected groups inside the communities, grown greedily from single vertices."""

    @abstractmethod
    def contract(self, labels: DeviceArray, count: int) -> "Level":
        """The graph of the groups, whose labels are all those below ``count``."""

    def alone(self) -> DeviceArray:
        return self.xp.arange(self.size, dtype=np.uint32)

    def renumbered(self, labels: DeviceArray) -> tuple[DeviceArray, int]:
        """Without gaps, in the same order, and how many there are."""
        present = self.xp.zeros(self.size, np.uint32)
        present[labels] = 1
        numbers = present.cumsum(dtype=np.uint32)
        return numbers[labels] - np.uint32(1), int(numbers[-1])


def on_host(array: DeviceArray) -> HostArray:
    return array if isinstance(array, np.ndarray) else array.get()
