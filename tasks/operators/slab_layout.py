"""Where common neighbours are counted: on which device, in which slabs, and with what room."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.devices.cpu.matching import count_two_steps
from gimv.tasks.devices.matching import MATCH_BYTES, PAIR_BYTES, Slab
from gimv.tasks.devices.protocol import Device
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.memory.slabs import cut_columns, slabs
from gimv.tasks.operators.algorithm import ROUNDING_BYTES
from gimv.tasks.operators.host import Gpu, Host
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.system.threads import Pool

CPU_PIECE_BYTES, GPU_PIECE_BYTES = 4 << 20, 64 << 20
LEAST_WIDTH = 1 << 10  # of a slab
# The cores' time is counted as a load of arcs that are tallied.
SEARCH_LOAD = 10  # to look for one neighbour in another row
BYTE_LOAD = 0.5  # to bring a byte to a GPU
LOAD_PER_WORK = 20  # for each arc of a whole PageRank
LEAST_SOURCES = 4  # for each core


class Demand(NamedTuple):
    """Of some pairs or sources, which are the items."""

    field_bytes: int  # for all the vertices
    item_bytes: int  # of the largest
    lanes: int  # that could be of use
    lane_bytes: Callable[[Device, int], int]  # by the width of a slab


class Layout(NamedTuple):
    device: Device
    spans: list[Span]  # of the slabs' columns
    piece_bytes: int
    lanes: int


def lay_out(host: Host, demand: Demand) -> Layout:
    """On the GPU, if there is one with room for the fields, an item and the narrowest slab."""
    if host.gpu and (layout := _whole(host, host.gpu, demand) or _in_slabs(host, host.gpu, demand)):
        host.gpu.is_used = True
        return layout
    device, connected = CpuDevice(host.pool), host.manifest.connected
    for lanes in range(min(device.matching.lanes, demand.lanes), 0, -1):
        piece = max(CPU_PIECE_BYTES, 2 * lanes * demand.item_bytes)
        if host.has_room(nbytes := piece + lanes * demand.lane_bytes(device, connected)):
            break
    host.reserve(nbytes, "comparing neighbours")
    return Layout(device, [Span(0, connected)], piece, lanes)


def brought(host: Host, layout: Layout) -> Iterator[Slab]:
    """Each slab in turn, on the device."""
    device, gpu, csr = layout.device, host.gpu, host.stored.outgoing
    if gpu and len(layout.spans) > 1:
        gpu.streamed_bytes += csr.columns.nbytes + len(layout.spans) * csr.offsets.nbytes
        yield from slabs(device, csr, layout.spans)
        return
    if gpu and gpu.is_used and _is_built_on(gpu):
        offsets, columns = map(gpu.worker_graph.built, ("in-offsets", "in-columns"))
    else:
        offsets, columns = map(device.upload, csr[:2])
    yield Slab(Rows(layout.spans[0], offsets, columns), layout.spans[0])


def _whole(host: Host, gpu: Gpu, demand: Demand) -> Layout | None:
    connected, (offsets, columns, _) = host.manifest.connected, host.stored.outgoing
    lanes, few = _lanes(gpu, demand)
    each = demand.lane_bytes(gpu.device, connected)

    def lacking() -> int:
        return _fixed_bytes(demand) + (0 if _is_built_on(gpu) else offsets.nbytes + columns.nbytes)

    spare = gpu.make_room(lacking() + 2 * few * each + GPU_PIECE_BYTES // 64) - lacking()
    if (scratch := spare - spare // 8) < few * each:
        return None
    piece = demand.item_bytes + min(spare // 8, GPU_PIECE_BYTES)
    return Layout(gpu.device, [Span(0, connected)], piece, min(lanes, scratch // max(each, 1) or 1))


def _in_slabs(host: Host, gpu: Gpu, demand: Demand) -> Layout | None:
    """An eighth of the spare memory is for a piece, up to half for lanes, and the rest for arcs."""
    width, (offsets, columns, _) = host.manifest.connected, host.stored.outgoing
    (lanes, few), narrowest = _lanes(gpu, demand), min(LEAST_WIDTH, width)
    longest, scratch = int(np.diff(offsets).max()), demand.lane_bytes(gpu.device, narrowest)
    least = _fixed_bytes(demand) + offsets.nbytes + 4 * longest + scratch
    if (spare := gpu.make_room(least + columns.nbytes) - least) < 0:
        return None
    piece, more = (
        min(spare // 8, GPU_PIECE_BYTES),
        min(spare // 2, lanes * demand.lane_bytes(gpu.device, width)),
    )
    arcs, scratch = min(longest + (spare - piece - more) // 4, len(columns)), scratch + more
    while width > narrowest and few * demand.lane_bytes(gpu.device, width) > scratch:
        width = max(3 * width // 4, narrowest)
    host.reserve(4 * arcs + 2 * (piece := piece + demand.item_bytes), "a slab of the graph")
    spans = cut_columns(offsets, arcs, width)
    each = demand.lane_bytes(gpu.device, max(span.size for span in spans))
    return Layout(gpu.device, spans, piece, min(lanes, scratch // max(each, 1) or 1))


def _lanes(gpu: Gpu, demand: Demand) -> tuple[int, int]:
    """All that are of use, and the few that keep it busier than narrower slabs would."""
    lanes = min(gpu.device.matching.lanes, demand.lanes)
    return lanes, -(-lanes // 4)


def _fixed_bytes(demand: Demand) -> int:
    return demand.field_bytes + demand.item_bytes + ROUNDING_BYTES


def _is_built_on(gpu: Gpu) -> bool:
    return gpu.worker_graph.built("in-columns") is not None


def gpu_work_of_pairs(
    pairs: HostArray, count: int, gpu_memory: int | None, graph: StoredGraph
) -> int:
    """What a GPU would spare the cores for ``count`` pairs like these, which are of ranks."""
    offsets, shorter = graph.offsets("out"), graph.position[pairs].max(axis=1)
    arcs = offsets.take(shorter + 1, mode="clip") - offsets.take(shorter, mode="clip")
    load = SEARCH_LOAD * float(arcs.mean()) * count
    return _net_work(load, PAIR_BYTES * count, gpu_memory, graph)


def gpu_work_of_sources(
    top: int | None, sources: HostArray, count: int, gpu_memory: int | None, graph: StoredGraph
) -> int:
    """As `gpu_work_of_pairs`. A source takes a GPU as long as it does a core, so it needs many."""
    positions, connected = graph.position[sources], graph.manifest.connected
    if count < LEAST_SOURCES * CPU_COUNT:
        return 0
    loads = count_two_steps(Pool(1), graph.outgoing, positions[positions < connected])
    scale, rooms = count / len(sources), np.minimum(loads, min(top or connected, connected))
    nbytes = (
        scale * MATCH_BYTES * float(rooms.sum())
        + 4 * graph.manifest.arcs * count / graph.manifest.vertices
    )
    return _net_work(scale * float(loads.sum()), nbytes, gpu_memory, graph)


def _net_work(load: float, passing_bytes: float, gpu_memory: int | None, graph: StoredGraph) -> int:
    """Less what it costs to bring the graph, and some bytes for each of its slabs."""
    arc_bytes, vertex_bytes = 4 * graph.manifest.arcs, 16 * graph.manifest.connected
    count = 1 + (0 if gpu_memory is None else 2 * arc_bytes // gpu_memory)
    moved = arc_bytes + count * (passing_bytes + vertex_bytes)
    return max(int((load - BYTE_LOAD * moved) / LOAD_PER_WORK), 0)
