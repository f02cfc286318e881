"""Communities of high modularity: Louvain (Blondel et al. 2008) and Leiden (Traag et al. 2019).

Move vertices between communities while that gains, contract each community to a vertex, and repeat
on that graph. Louvain's communities may come apart when a vertex leaves. Leiden first refines each
into connected groups and contracts those instead, so every vertex of every level is connected, and
a group can still leave later. Its next iteration starts from the communities that it has found.
"""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.operators.cpu_level import VERTEX_BYTES
from gimv.tasks.operators.gpu_level import first_level
from gimv.tasks.operators.host import Host
from gimv.tasks.operators.level import Level, on_host

MOST_ITERATIONS = 8
LEAST_GAIN = 0.001  # in modularity, for another iteration to be worth its time
# Luck matters most on a small graph, so it gets the best of as many attempts as take no real time.
SPARE_ARCS, MOST_ATTEMPTS = 1 << 19, 4


class Communities(NamedTuple):
    labels: HostArray  # by rank: the least rank in its community
    modularity: float
    iterations: int


@dataclass(frozen=True)
class Leiden:
    resolution: float
    seed: int
    greatest_weight: float | None  # without it, every weight is 1
    refines: bool = True  # otherwise it is Louvain

    def __call__(self, host: Host) -> Communities:
        host.reserve(VERTEX_BYTES * host.manifest.vertices, "finding communities")
        graph, random = first_level(host, self.greatest_weight), np.random.default_rng(self.seed)
        attempts = min(max(SPARE_ARCS // (host.manifest.arcs + 1), 1), MOST_ATTEMPTS)
        found = (self._attempt(host, graph, random) for _ in range(attempts))
        best = max(found, key=lambda each: each.modularity)
        return best._replace(labels=_named_by_least(host, best.labels))

    def _attempt(self, host: Host, graph: Level, random: np.random.Generator) -> Communities:
        labels, quality, iteration = graph.alone(), 0.0, 0
        while graph.size and iteration < (MOST_ITERATIONS if self.refines else 1):
            iteration += 1
            labels = self._iterate(host, graph, labels, random, f"iteration {iteration}")
            before, quality = quality, graph.modularity(labels, self.resolution)
            if iteration > 1 and quality - before < LEAST_GAIN:
                break
        return Communities(on_host(labels), quality, iteration)

    def _iterate(
        self, host: Host, graph: Level, labels: DeviceArray, random: np.random.Generator, at: str
    ) -> DeviceArray:
        level, stands_for = graph, graph.alone()  # each given vertex's vertex on this level
        for depth in count(1):
            host.note(f"{at}, level {depth} of {level.size:,} vertices", None)
            level.shuffle(random)
            level.move(labels, self.resolution)
            groups = level.refine(labels, self.resolution) if self.refines else labels
            groups, left = level.renumbered(groups)
            if left == level.size:
                break
            of_groups = level.xp.empty(left, np.uint32)
            of_groups[groups] = level.renumbered(labels)[0]
            level, stands_for = level.contract(groups, left), graph.own(groups)[stands_for]
            labels = level.own(of_groups)
        return stands_for


def modularity(
    labels: HostArray, resolution: float, greatest_weight: float | None, host: Host
) -> float:
    """``labels`` are by rank."""
    if not (graph := first_level(host, greatest_weight)).size:
        return 0.0
    numbers = np.unique(labels[host.stored.rank[: graph.size]], return_inverse=True)[1]
    return graph.modularity(graph.own(numbers.astype(np.uint32)), resolution)


def _named_by_least(host: Host, labels: HostArray) -> HostArray:
    ranks, named = host.stored.rank[: len(labels)], np.arange(host.manifest.vertices, dtype="u4")
    least = np.full(len(labels), host.manifest.vertices, np.uint32)
    np.minimum.at(least, labels, ranks)
    named[ranks] = least[labels]
    return named
