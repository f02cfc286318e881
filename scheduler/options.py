"""How a cluster may be used."""

from dataclasses import dataclass
from typing import Literal

from gimv.tasks.devices.protocol import Kind

Devices = Literal["auto", "cpu", "gpu", "hybrid"]


@dataclass(frozen=True)
class Options:
    devices: Devices = "auto"
    gpu_memory: int | None = None  # for each GPU worker
    host_memory: int | None = None  # for each host
    cpu_share: float | None = None
    gpu_backend: str = "auto"  # for this machine's GPUs
    shards: int | None = None  # the hosts that share each graph, unless the planner is to choose
    checkpoint: str | None = None  # the folder, as it is shown

    @property
    def required(self) -> set[Kind]:
        kinds: dict[Kind, bool] = {
            "cpu": self.devices in ("cpu", "hybrid") or bool(self.cpu_share),
            "gpu": self.devices in ("gpu", "hybrid") or self.cpu_share not in (None, 1),
        }
        return {kind for kind, needed in kinds.items() if needed}

    @property
    def may_start_without_gpu(self) -> bool:
        """Though it needs one. A host's budget may have room only for a GPU worker's part."""
        return self.devices == "hybrid" and self.cpu_share is None and not self.host_memory

    def allows(self, kind: Kind) -> bool:
        return self.devices in ("auto", "hybrid", kind)
