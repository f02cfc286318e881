"""The cost model: what a worker takes to compute, stream, exchange and receive blocks. Pure."""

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


def prior(kind: Kind, threads: int, workload: Workload) -> Rates:
    """A fast machine's rates. They err on the hopeful side, so that a useful worker gets tried."""
    scale = max(workload.value_bytes / 4, 1.0)
    work, update = (1e-12, 1e-11) if kind == "gpu" else (0.8e-9 / threads, 5e-9 / threads)
    link = 1 / 50e9 if workload.needs.packed else 1 / 7e9  # pinned memory, or pageable
    return Rates(work * scale, work * scale, update * scale, link, disk=1 / 1.5e9, move=3e-9)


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
