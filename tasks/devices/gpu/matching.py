"""Launches the kernels that compare vertices by their common neighbours."""

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu import sources
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, address, shared_module, struct
from gimv.tasks.devices.matching import MATCH_BYTES, Best, Matcher, Slab, Tally
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.layout import LANES

BLOCKS_EACH = 3  # that a multiprocessor has registers for


class GpuMatching:
    def __init__(self, gpu: Backend) -> None:
        self._gpu, self._pairs = gpu, Module(gpu, sources.pair_source)
        self._threads = gpu.limits.block(sources.MATCH_THREADS)
        self.lanes = BLOCKS_EACH * gpu.limits.processors

    def intersect(
        self,
        slab: Slab,
        worth: DeviceArray | None,
        pairs: DeviceArray,
        shared: DeviceArray,
        adjacent: DeviceArray,
    ) -> None:
        arguments = struct(*slab.rows.record(address)), worth, pairs, len(shared), shared, adjacent
        self._pairs.launch("intersect_pairs", LANES * len(shared), *arguments)

    def lane_bytes(self, top: int, sum_bytes: int, width: int) -> int:
        return (sum_bytes + 4) * width + MATCH_BYTES * self._room(top)

    def matcher(self, tally: Tally, width: int, lanes: int) -> Matcher:
        xp, room = self._gpu.xp, self._room(tally.top)
        module = shared_module(self._gpu, sources.match_source, tally.score.traced, not room)
        arrays = (
            xp.zeros(lanes * width, f"u{tally.sum_bytes}"),
            xp.empty(lanes * width, np.uint32),
            *(xp.empty(lanes * room, dtype) if room else None for dtype in (np.uint32, np.float64)),
        )
        choice = address(tally.worth), address(tally.rank), tally.top, tally.exclude_adjacent

        def match(slab: Slab, listed: Rows, best: Best) -> None:
            module.launch_blocks(
                "best_matches",
                min(lanes, listed.items),
                self._threads,
                struct(*slab.rows.record(address)),
                *slab.columns,
                struct(*listed.record(address)),
                struct(*tally.score.words()),
                struct(*choice, self._enough(tally.top)),
                struct(*map(address, arrays), width, room),
                struct(*map(address, best)),
                xp.zeros(1, np.uint32),
            )

        return match

    def _enough(self, top: int) -> int:
        """The matches that a block holds before it sorts them: each sort must drop a good part."""
        return top + max(top // 2, self._threads // 2)

    def _room(self, top: int) -> int:
        """For the matches that a block holds, unless shared memory has it."""
        most = self._enough(top) + self._threads
        return most if most > sources.HELD_MATCHES else 0
