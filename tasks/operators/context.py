"""What an algorithm is given on each worker: the graph, and fields and sets of its vertices.

Every worker runs the same code on its own copy of every field, and has a stretch of the rows. The
operators keep the copies equal, except that sums of floats may differ in their last bits. So an
algorithm may decide by any value but those.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.compiler.functions import BIT, Field, Merge
from gimv.tasks.devices.cpu.bitmap import set_bits
from gimv.tasks.devices.operator_kernels import FrontierSize
from gimv.tasks.exchange.collectives import Collectives
from gimv.tasks.graph.store import Side
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.pauses import Pauses
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.worker_graph import WorkerGraph

State = Mapping[str, Field | DeviceArray | float]


class Context:
    """Vertices are numbered by position, hubs first. `rank` has their places among the ids."""

    def __init__(
        self,
        worker_graph: WorkerGraph,
        rows: RowCache,
        peers: Collectives,
        check: Check,
        pauses: Pauses,
        note: Callable[[int, int], None] = lambda step, frontier: None,
        *,
        is_watched: bool = False,
    ) -> None:
        self.stored, self.manifest = worker_graph.graph, worker_graph.graph.manifest
        self.device, self.kernels = worker_graph.device, worker_graph.device.operators
        self.rows, self.peers, self.check, self.pauses = rows, peers, check, pauses
        self.note = note  # a step is done, with so many vertices active, or 0 if none are counted
        self.is_watched = is_watched  # whether to note frontiers that take work to count
        self.is_on_cores = peers.alone and self.device.kind == "cpu"  # so nothing need be copied
        self.host_has_all = self.stored.is_whole  # so that one core may follow any arc
        self.spare_host_bytes = 0  # that the plan leaves
        self.allocate: Callable[[str, int], DeviceArray] = rows.scratch
        self.allocated: dict[str, DeviceArray] = {}
        self.on_cores: dict[str, HostArray] = {}  # scratch for the steps that one core takes

    @property
    def everyone(self) -> "Among":
        return Among(self, (0, 0))

    @property
    def rank(self) -> Field:
        return self.wrap(self.rows.rank)

    def degree(self, side: Side = "out") -> Field:
        return self.wrap(self.rows.degrees(side))

    def positions(self, ranks: HostArray | slice) -> HostArray:
        return self.stored.position[ranks]

    def field(
        self, name: str, dtype: str, fill: float | None = None, merge: Merge | None = None
    ) -> Field:
        """Asking for a name again gives the same memory."""
        array = self.array(name, dtype, self.manifest.vertices)
        if fill is not None:
            self.device.fill(array, fill)
        return Field(array, self.kernels.address(array), dtype, merge)

    def subset(self, name: str, members: HostArray | None = None) -> "VertexSet":
        found = VertexSet(self, name)
        found.reset(members)
        return found

    def array(self, name: str, dtype: Any, count: int) -> DeviceArray:
        nbytes = count * np.dtype(dtype).itemsize
        if name not in self.allocated or len(self.allocated[name]) < nbytes:
            self.allocated[name] = self.allocate(name, nbytes)
        return self.allocated[name][:nbytes].view(dtype)

    def wrap(self, array: DeviceArray, merge: Merge | None = None) -> Field:
        return Field(array, self.kernels.address(array), _DTYPE_NAMES[array.dtype], merge)

    def on_host(self, array: DeviceArray) -> HostArray:
        """The array itself on a CPU. Otherwise a copy, which `put_back` returns to the device."""
        return array if isinstance(array, np.ndarray) else self.peers.to_host(array)

    def put_back(self, copy: HostArray, array: DeviceArray) -> None:
        if copy is not array:
            self.device.write(copy, array)

    def resume(self, state: State) -> Mapping[str, Any] | None:
        """If the run has been paused, fill these fields, and return all that `pause` was given."""
        for name, target in state.items() if self.pauses.resumed else ():
            self.device.write(self.pauses.resumed[name], _array_of(target))
        return self.pauses.resumed or None

    def pause(self, steps: int, state: State) -> None:
        """A point from which the run could be resumed, by other workers or from a checkpoint."""
        self.pauses.offer(steps, {name: _array_of(each) for name, each in state.items()})

    def edges_of(self, arcs: int) -> int:
        return arcs if self.manifest.directed else (arcs + 1) // 2


class Among(NamedTuple):
    """The vertices in either of two bitmaps, or all of them."""

    graph: Context
    addresses: tuple[int, int]


class VertexSet(Field):
    """A function reads it as a bool for each vertex."""

    def __init__(self, graph: Context, name: str) -> None:
        array = graph.array(name, np.uint32, -(-graph.manifest.vertices // 32))
        super().__init__(array, graph.kernels.address(array), BIT, None)
        self.graph, self.addresses, self._name = graph, (self.address,) * 2, name
        self._listed: tuple[Side, FrontierSize, DeviceArray] | None = None

    def __or__(self, other: "VertexSet") -> Among:
        return Among(self.graph, (self.address, other.address))

    def __len__(self) -> int:
        return self.size.vertices

    @property
    def size(self) -> FrontierSize:
        return self.listed()[0]

    def listed(
        self, side: Side = "out", queue: DeviceArray | None = None
    ) -> tuple[FrontierSize, DeviceArray]:
        """Its size, by the arcs of that side, and its members. It has a queue of its own."""
        graph = self.graph
        if queue is not None or not self._listed or self._listed[0] != side:
            if queue is None:
                queue = graph.array(f"{self._name} queue", np.uint32, graph.manifest.vertices)
            size = graph.kernels.collect(self.array, graph.rows.degrees(side), queue)
            self._listed = side, size, queue[: size.vertices]
        return self._listed[1:]

    def first(self, most: int) -> HostArray:
        """Some of the members with the highest degrees, on the host. There must be one."""
        words = self.graph.on_host(self.array)
        start = int(np.argmax(words > 0))
        return 32 * start + set_bits(words[start : start + most // 32])

    def reset(self, members: HostArray | None = None) -> None:
        self.array.fill(0)
        self.was_written()
        if members is not None:
            self.add(self.graph.device.upload(members))

    def add(self, members: DeviceArray) -> None:
        self.graph.kernels.mark(self.array, members)
        self.was_written()

    def become_complement(self, other: "VertexSet") -> None:
        """It cannot be listed then, because the spare bits of its last word are set too."""
        self.graph.device.xp.invert(other.array, out=self.array)
        self.was_written()

    def was_written(self) -> None:
        self._listed = None


_DTYPE_NAMES = {np.dtype(name): name for name in ("int32", "uint32", "int64", "float32", "float64")}


def _array_of(value: Any) -> Any:
    return value.array if isinstance(value, Field) else value
