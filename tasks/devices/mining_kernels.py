"""What a device must do for push PageRank, sketches, triangles and label propagation."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.kernels import FrontierSize, Weights
from gimv.tasks.devices.protocol import Rows

SKETCH_BYTES = 128  # a warp reads one in a single access
LIGHT_ROW = 128  # arcs: a warp's own table holds their votes


class Residuals(NamedTuple):
    """Mass is in whole units, so that it adds up the same in any order."""

    arrived: DeviceArray  # int64: in the round that is under way
    waiting: DeviceArray  # int64
    scores: DeviceArray  # float64
    shares: DeviceArray  # float64: what a frontier vertex sends for each unit of an arc's weight
    out_weights: DeviceArray  # float64
    degrees: DeviceArray
    touched: DeviceArray  # something has arrived
    pending: DeviceArray  # something is waiting
    frontier: DeviceArray


class Mass(NamedTuple):
    """Of the vertices that were touched or pending."""

    total: int
    taken: int  # by the frontier
    load: int  # the vertices and their arcs


class MiningKernels(Protocol):
    def prepare(self, algorithm: str) -> None:
        """Compile now, so that no timing includes it."""

    def take_residuals(self, state: Residuals, alpha: float, least: float) -> Mass:
        """The frontier becomes those with ``least`` for each unit of their load, and scores it."""

    def push_residuals(
        self, state: Residuals, rows: Rows, wave: FrontierSize, weights: Weights
    ) -> None: ...

    def merge_sketches(
        self, rows: Rows, old: DeviceArray, new: DeviceArray, changed: DeviceArray, exact: bool
    ) -> None:
        """Merge into each row's ``new`` the ``old`` of its neighbours that have changed.

        A sketch is a set of bits if ``exact``, and otherwise a byte for each HyperLogLog register.
        """

    def measure_sketches(
        self,
        old: DeviceArray,
        new: DeviceArray,
        sizes: DeviceArray,
        grown: DeviceArray,
        exact: bool,
    ) -> None:
        """Where ``new`` differs, copy it, write its size (float32), and set ``grown`` (uint32)."""

    def count_triangles(self, rows: Rows, others: Rows, counts: DeviceArray) -> None:
        """Those whose last corner is in ``rows``, and whose middle one is in ``others``.

        For each corner, ``counts`` (int64) gains 1, and beside that any opposite arc's weight.
        """

    def vote(
        self,
        sides: Sequence[Rows],
        heavy: int,
        labels: DeviceArray,
        chosen: DeviceArray,
        distinct: bool,
    ) -> None:
        """Choose the least of the commonest labels among each row's neighbours, or else its own.

        No row from ``heavy`` on is long. ``distinct`` says that no row meets a label twice.
        """
