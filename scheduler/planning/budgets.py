"""Gives each of a worker's blocks a home within the memory budgets. Pure."""

from bisect import bisect_left

from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import LINK_DEPTH
from gimv.tasks.memory.disk import READ_AHEAD
from gimv.tasks.worker.job import Homes

SCHEDULE_BYTES = 4 << 10  # stay on a GPU for each block, even one that is streamed
# The allocator's rounding takes a little on top of what is counted.
SLACK_BYTES = 64 << 10
SLACK = 0.01
# Small tiles are streamed in batches whose copy outlasts the host's work of launching them. Their
# slots take room from resident blocks, so a small graph gets small ones.
BATCH_BYTES, LEAST_BATCHES = 6 << 20, 32


def gpu_overhead(workload: Workload, *, direct: bool) -> int:
    """All but the blocks. ``direct`` adds the buffers that other GPUs of the host copy from."""
    exported = 2 * workload.connected * workload.value_bytes if direct else 0
    schedules = SCHEDULE_BYTES * len(workload.blocks)
    return workload.needs.vector_bytes + exported + schedules + SLACK_BYTES


def host_overhead(worker: Worker, workload: Workload) -> int:
    """Two snapshots, a whole vector in passing, exchange buffers, and a CPU's own vectors."""
    buffers = (3 * workload.vertices + 2 * workload.connected) * workload.value_bytes
    return buffers + (workload.needs.vector_bytes if worker.kind == "cpu" else 0)


def link_bytes(workload: Workload, slot_bytes: int = 0) -> int:
    if workload.needs.skims:
        return workload.piece_bytes
    return LINK_DEPTH * max(workload.largest, slot_bytes)


def _slot_bytes(workload: Workload, room: int) -> int:
    wanted = min(
        BATCH_BYTES, workload.nbytes(workload.everything) // LEAST_BATCHES, room // LINK_DEPTH
    )
    return wanted if workload.needs.packed and wanted > workload.largest else 0


def disk_buffer_bytes(workload: Workload) -> int:
    return (READ_AHEAD + 1) * workload.largest


def least_gpu_bytes(workload: Workload, *, direct: bool) -> int:
    blocks = min(workload.nbytes(workload.everything), link_bytes(workload))
    return int((gpu_overhead(workload, direct=direct) + blocks) / (1 - SLACK)) + 1


def least_host_bytes(worker: Worker, workload: Workload) -> int:
    blocks = min(workload.nbytes(workload.everything), disk_buffer_bytes(workload))
    return host_overhead(worker, workload) + (blocks if workload.needs.packed else 0)


def gpu_room(worker: Worker, workload: Workload, *, direct: bool) -> int:
    """For blocks, resident and on their way."""
    return int(worker.gpu_bytes * (1 - SLACK)) - gpu_overhead(workload, direct=direct)


def _tail(workload: Workload, blocks: range, room: int, reserve: int) -> range | None:
    """All of ``blocks`` if they fit in ``room``, else the last that fit beside ``reserve``."""
    if workload.nbytes(blocks) <= room:
        return blocks
    if room < reserve:
        return None
    totals = workload.byte_totals
    start = bisect_left(totals, totals[blocks.stop] - (room - reserve), blocks.start, blocks.stop)
    return range(start, blocks.stop)


def _beside_heads(workload: Workload, blocks: range, room: int) -> range:
    """The last blocks that fit beside the whole heads of the others, which settle far more."""
    start = bisect_left(
        blocks,
        -room,
        key=lambda start: (
            -workload.head_bytes(range(blocks.start, start))
            - workload.nbytes(range(start, blocks.stop))
        ),
    )
    return blocks[start:]


def homes(
    worker: Worker, workload: Workload, blocks: range, host_bytes: int, *, direct: bool
) -> Homes | None:
    """None if the budgets are too small.

    The last blocks get the fastest memory. They are the sparse and small ones, which cost the most
    to stream or to give to a CPU, and they stay put when the boundary with a CPU worker moves.
    """
    resident, head_bytes, slot = range(blocks.stop, blocks.stop), 0, 0
    if worker.kind == "gpu":
        room = gpu_room(worker, workload, direct=direct)
        slot = _slot_bytes(workload, room) if workload.nbytes(blocks) > room else 0
        if (found := _tail(workload, blocks, room, link_bytes(workload, slot))) is None:
            return None
        resident = found
        if workload.needs.skims and resident != blocks:
            room -= link_bytes(workload)
            resident = _beside_heads(workload, blocks, room)
            head_bytes = room - workload.nbytes(resident)
    rest = range(blocks.start, resident.start)
    room = min(host_bytes, worker.own_bytes) - host_overhead(worker, workload)
    in_memory: range | None = rest if room >= 0 else None
    if workload.needs.packed:
        in_memory = _tail(workload, rest, room, disk_buffer_bytes(workload))
    if in_memory is None:
        return None
    if worker.kind == "cpu":
        return Homes(blocks.start, in_memory.start, in_memory.start, blocks.stop)
    return Homes(blocks.start, in_memory.start, resident.start, blocks.stop, head_bytes, slot)


def host_use(worker: Worker, workload: Workload, placed: Homes) -> int:
    kept = placed.streamed if worker.kind == "gpu" else placed.resident
    blocks = workload.nbytes(kept) + (disk_buffer_bytes(workload) if placed.spilled else 0)
    return host_overhead(worker, workload) + (blocks if workload.needs.packed else 0)


def gpu_block_use(workload: Workload, placed: Homes) -> int:
    streams = placed.resident != placed.blocks
    return (
        workload.nbytes(placed.resident)
        + (link_bytes(workload, placed.slot_bytes) if streams else 0)
        + placed.head_bytes
    )


def kept_bytes(workload: Workload, placed: Homes) -> int:
    """What stays on a device between runs."""
    if workload.needs.skims and placed.streamed:
        return gpu_block_use(workload, placed) + workload.needs.vector_bytes
    return workload.nbytes(placed.resident) + workload.needs.array_bytes
