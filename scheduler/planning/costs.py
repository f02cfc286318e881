"""The cost model: what a worker takes to compute, stream, exchange and receive blocks. Pure."""

import math
from dataclasses import dataclass, fields, replace

from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.worker.job import Homes
from gimv.tasks.worker.plan import Lap

# The shape of an exchange's cost. `Rates.exchange` scales it to what is measured.
EXCHANGE_SECONDS = 1e-3
SHARED_BYTE_SECONDS = 1 / 10e9
NETWORK_BYTE_SECONDS = 1 / 2e9
REBIND_SECONDS = 0.02  # for a worker to take any new set of blocks, even ones that it holds
TELLING_WORK = 0.2  # a smaller part of a worker's work is too short to time

# A traversal's seconds on one core or a GPU: for each vertex, and each time that an arc is read.
VERTEX_SECONDS: dict[Kind, float] = {"cpu": 20e-9, "gpu": 0.5e-9}
ARC_SECONDS: dict[Kind, float] = {"cpu": 2e-9, "gpu": 0.02e-9}
LAUNCHING_SECONDS = 2e-3  # all a GPU's kernels in one step
TOGETHER = 64  # unweighted searches that share those launches
WAKING_SECONDS = 0.5e-3  # one more thread, for all a CPU's kernels in one call
GATHERED_BYTE_SECONDS = 1 / 0.75e9  # on one core
GATHERING_THREADS = 8  # more gain nothing
SKIMMED = 0.02  # of the streamed rows cross the link, if their heads settle most


@dataclass(frozen=True)
class Rates:
    """A worker's costs, in seconds for each unit."""

    dense: float  # of work in dense blocks
    sparse: float
    update: float  # a vertex that it owns
    link: float  # a byte streamed to its GPU
    disk: float  # a byte read from disk
    move: float  # an arc that one thread packs
    exchange: float = 1.0  # times the shape above, when it sends its results to another
    serve: float = 3e-4  # a helper, when it is the only owner


@dataclass(frozen=True)
class Worker:
    address: str
    kind: Kind
    host: str
    threads: int
    rates: Rates
    gpu_bytes: int = 0
    host_bytes: int = 2**62  # the budget that all workers of its host share
    own_bytes: int = 2**62  # the most of that which it may take
    signal_socket: str | None = None
    cores: int = 0  # that it could use if the others of its machine were idle


def prior(kind: Kind, threads: int, workload: Workload) -> Rates:
    """A fast machine's rates. They err on the hopeful side, so that a useful worker gets tried."""
    if not workload.needs.by_range:
        return _traversal_prior(kind, threads, workload)
    scale = max(workload.value_bytes / 4, 1.0)
    work, update = (1e-12, 1e-11) if kind == "gpu" else (0.8e-9 / threads, 5e-9 / threads)
    link = 1 / 50e9 if workload.needs.packed else 1 / 7e9  # pinned memory, or pageable
    return Rates(work * scale, work * scale, update * scale, link, disk=1 / 1.5e9, move=3e-9)


def _traversal_prior(kind: Kind, threads: int, workload: Workload) -> Rates:
    """They add up to one of its equal steps."""
    needs, vertices = workload.needs, max(workload.vertices, 1)
    reading = max(needs.passes * workload.arcs(workload.everything), 1) * ARC_SECONDS[kind]
    together = 1 if needs.weight_bytes else min(needs.steps, TOGETHER)
    used, fixed = 1.0, LAUNCHING_SECONDS / together
    if kind == "cpu":
        reading *= needs.core_slowness
        wakings = needs.steps * (reading + vertices * VERTEX_SECONDS[kind]) / WAKING_SECONDS
        used = min(max(math.sqrt(wakings), 1), threads)
        fixed = WAKING_SECONDS * (used - 1) / needs.steps
    work = reading / used / max(sum(workload.work(workload.everything)), 1)
    update = VERTEX_SECONDS[kind] / used + fixed / vertices
    crossings = SKIMMED if needs.skims else needs.passes
    link = crossings * GATHERED_BYTE_SECONDS / min(threads, GATHERING_THREADS)
    return Rates(work, work, update, link, disk=1 / 1.5e9, move=3e-9)


def most_hopeful(first: Rates, second: Rates) -> Rates:
    return Rates(*(min(getattr(first, f.name), getattr(second, f.name)) for f in fields(Rates)))


def compute_seconds(rates: Rates, workload: Workload, blocks: range) -> float:
    dense, sparse = workload.work(blocks)
    return dense * rates.dense + sparse * rates.sparse


def sweep_seconds(worker: Worker, workload: Workload, homes: Homes) -> float:
    """Disk, link and compute overlap, so the slowest of them decides."""
    rates, spilled = worker.rates, workload.nbytes(homes.spilled)
    copied = spilled + workload.nbytes(homes.streamed) if worker.kind == "gpu" else 0
    compute = compute_seconds(rates, workload, homes.blocks)
    return max(compute, copied * rates.link, spilled * rates.disk)


def exchange_shape(workload: Workload, blocks: range, hosts: int) -> float:
    """With several hosts, all but one host's part of the vectors crosses the network."""
    per_byte = SHARED_BYTE_SECONDS + NETWORK_BYTE_SECONDS * (hosts - 1) / hosts
    return EXCHANGE_SECONDS + per_byte * workload.exchanged_bytes(blocks)


def packing_arcs(arcs: int, blocks: int, threads: int) -> float:
    """The arcs that the busiest thread packs: a block is one thread's job."""
    return arcs / max(min(threads, blocks), 1)


def learn_sweep(worker: Worker, workload: Workload, homes: Homes, lap: Lap) -> Rates:
    """The rates that would have predicted this sweep."""
    rates, total = worker.rates, sum(workload.work(homes.blocks))
    told = {
        kind: seconds / work
        for kind, work, seconds in zip(
            ("dense", "sparse"), workload.work(homes.resident), lap.resident, strict=True
        )
        if seconds and work > TELLING_WORK * total
    }
    if len(told) == 1:  # what slows one kind of block probably slows the other
        [(kind, rate)] = told.items()
        factor = rate / getattr(rates, kind)
        told = {"dense": rates.dense * factor, "sparse": rates.sparse * factor}
    rates = replace(rates, **told)

    compute = compute_seconds(rates, workload, homes.blocks)
    if compute and (compute > lap.sweep or homes.resident == homes.blocks):
        factor = lap.sweep / compute
        rates = replace(rates, dense=rates.dense * factor, sparse=rates.sparse * factor)
    spilled, streamed = workload.nbytes(homes.spilled), workload.nbytes(homes.streamed)
    if spilled and (not streamed or spilled * rates.disk > (spilled + streamed) * rates.link):
        return replace(rates, disk=lap.sweep / spilled)
    return replace(rates, link=lap.sweep / (spilled + streamed)) if streamed else rates


def blend(old: Rates, new: Rates, weight: float) -> Rates:
    pairs = ((getattr(old, f.name), getattr(new, f.name)) for f in fields(Rates))
    return Rates(*(before + weight * (after - before) for before, after in pairs))
