"""Launches the union-find kernels of forest.cu."""

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module
from gimv.tasks.devices.rows import Rows


class GpuForest:
    def __init__(self, gpu: Backend, module: Module) -> None:
        self._gpu, self._launch = gpu, module.launch

    def reset(self, parents: DeviceArray) -> None:
        self._launch("reset", len(parents), parents, len(parents))

    def hook(self, parents: DeviceArray, rows: Rows) -> None:
        self._over("hook", parents, rows)

    def link(self, parents: DeviceArray, rows: Rows, most: int, skipped: int) -> None:
        self._over("link_rows", parents, rows, np.uint32(most), np.uint32(skipped))

    def merge(self, parents: DeviceArray, other: DeviceArray) -> None:
        others = self._gpu.xp.empty_like(parents)
        transfer.write(self._gpu, other, others)
        self._launch("merge_forest", len(parents), parents, others, len(parents))

    def flatten(self, parents: DeviceArray) -> None:
        self._launch("flatten", len(parents), parents, len(parents))

    def label(self, parents: DeviceArray, rank: DeviceArray, labels: DeviceArray) -> None:
        self._gpu.stream.copy(rank.data.ptr, labels.data.ptr, rank.nbytes)
        self._launch("lower_roots", len(parents), parents, rank, len(parents), labels)
        self._launch("copy_roots", len(parents), parents, len(parents), labels)

    def _over(self, name: str, parents: DeviceArray, rows: Rows, *more: np.uint32) -> None:
        first, count = np.uint32(rows.rows.start), rows.rows.size
        self._launch(name, count, parents, rows.offsets, rows.columns, first, count, *more)
