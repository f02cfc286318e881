"""Launches the union-find kernels of forest.cu."""

from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu import transfer
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, address, struct
from gimv.tasks.devices.rows import Heads, Rows


class GpuForest:
    def __init__(self, gpu: Backend, module: Module) -> None:
        self._gpu, self._launch = gpu, module.launch

    def reset(self, parents: DeviceArray) -> None:
        self._launch("reset", len(parents), parents, len(parents))

    def hook(self, parents: DeviceArray, rows: Rows) -> None:
        self._over("hook", parents, rows)

    def link(self, parents: DeviceArray, rows: Rows, most: int, skipped: int) -> None:
        self._over("link_rows", parents, rows, rows.vertices, np.uint32(most), np.uint32(skipped))

    def hook_heads(self, parents: DeviceArray, heads: Heads) -> None:
        self._launch("hook_heads", heads.items, parents, struct(*heads.record(address)))

    def link_heads(self, parents: DeviceArray, heads: Heads, most: int, skipped: int) -> None:
        given = heads.items, parents, struct(*heads.record(address))
        self._launch("link_heads", *given, most, np.uint32(skipped))
        self._launch("leave_outside", *given, np.uint32(skipped))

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

    def _over(self, name: str, parents: DeviceArray, rows: Rows, *more: Any) -> None:
        first, count = np.uint32(rows.rows.start), len(rows.offsets) - 1
        self._launch(name, count, parents, rows.offsets, rows.columns, first, count, *more)
