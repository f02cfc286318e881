"""How alike two vertices of an undirected graph are, by the neighbours that they share.

A pair's two rows are intersected. A source's best matches are among the vertices two steps away,
which are tallied for one source at a time, so memory does not grow with their number.
"""

from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.operators.common_neighbours import CommonNeighbours, Matches, Score
from gimv.tasks.operators.host import Host

MEASURES: dict[str, Score] = {
    "jaccard": lambda shared, mine, theirs: shared / (mine + theirs - shared),
    "overlap": lambda shared, mine, theirs: shared / np.minimum(mine, theirs),
    "cosine": lambda shared, mine, theirs: shared / np.sqrt(mine * theirs),
    "adamic-adar": lambda shared, mine, theirs: shared,
}


@dataclass(frozen=True)
class Similarity:
    measure: str

    def of_pairs(self, pairs: HostArray, host: Host) -> tuple[HostArray, HostArray]:
        """For rows of two ranks: their scores, and whether they are adjacent."""
        return self._common(host).of_pairs(host.stored.position[pairs])

    def best(
        self, sources: HostArray | None, top: int | None, exclude_adjacent: bool, host: Host
    ) -> Matches:
        """Of these ranks, or of every vertex. Ties go to the lower rank."""
        positions = host.stored.position[slice(None) if sources is None else sources]
        return self._common(host).best(positions, top, exclude_adjacent)

    def _common(self, host: Host) -> CommonNeighbours:
        worth = _rarity if self.measure == "adamic-adar" else None
        return CommonNeighbours(host, MEASURES[self.measure], worth)


def _rarity(degrees: HostArray) -> HostArray:
    worth: HostArray = 1 / np.log(np.maximum(degrees, 2))
    return worth
