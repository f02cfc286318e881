"""Prints the projection in docs/benchmarks.md: the real planner on machines that are only rates."""

from dataclasses import replace

from gimv.scheduler.planning.costs import Rates, Worker
from gimv.scheduler.planning.simulation import Fabric, Simulation
from gimv.scheduler.planning.workload import HostBlocks, Workload
from gimv.tasks.arrays import Span, chunks
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Needs

GB = 10**9
# 1 TB of text at 20 bytes a line, directed, with rmat's ratio of connected vertices.
ARCS, VERTICES, CONNECTED = 50 * GB, 2**30, 2**29
BLOCKS = 2048  # fewer than there would be, which only coarsens the split

# Measured on tiles: an H100 on rmat:26, and 16 cores on rmat:24. Work is counted in arcs.
BYTES_PER_ARC = 2.52
GPU = Rates(
    dense=2.6e-12, sparse=2.6e-12, update=7e-12, link=1 / (42 * GB), disk=1 / (1.5 * GB), move=3e-9
)
CPU = replace(GPU, dense=7.1e-11, sparse=7.1e-11, update=3.6e-10)
GPU_BYTES, HOST_BYTES = 75 * GB, 1000 * GB
DASK_TCP, FAST_NETWORK = 1.5 * GB, 25 * GB  # the second is assumed: gimv has no such transport
ITERATIONS = 100

# Loading, for each host of 16 cores. A directed graph stores each arc twice, once for each end.
TEXT_BYTES, PARSING = 1000 * GB, 1 * GB  # a second
STORED_ARCS, SORTING, SENT_BYTES = 2 * ARCS, 15e-9, 6  # seconds and bytes for each
SHAPES = [(1, 1), (1, 8), (4, 1), (8, 1), (8, 8), (16, 1), (64, 1)]  # hosts, and GPUs on each


def workload(hosts):
    """Every block reads the whole vector, as the blocks of a skewed graph nearly do."""
    arcs = ARCS // BLOCKS
    blocks = [
        Block(rows, Span(0, CONNECTED), arcs, work=arcs, nbytes=int(arcs * BYTES_PER_ARC))
        for rows in chunks(CONNECTED, CONNECTED // BLOCKS)
    ]
    needs = Needs("float32", 1, 8 * (VERTICES + CONNECTED), 4 * VERTICES)
    shards = [
        HostBlocks(f"host{host:02}", rows, range(*held))
        for host, (rows, held) in enumerate(
            zip(chunks(CONNECTED, CONNECTED // hosts), chunks(BLOCKS, BLOCKS // hosts), strict=True)
        )
    ]
    return Workload(blocks, needs, VERTICES, CONNECTED, shards if hosts > 1 else ())


def workers(hosts, gpus):
    return [
        Worker(f"{kind}{host:02}-{number}", kind, f"host{host:02}", 16, rates, room, HOST_BYTES)
        for host in range(hosts)
        for number, (kind, rates, room) in enumerate(
            [("cpu", CPU, 0), *[("gpu", GPU, GPU_BYTES)] * gpus]
        )
    ]


def iteration(hosts, gpus, network):
    """Its seconds, and what limits it."""
    fabric = Fabric(network_bytes_per_second=network)
    last = Simulation(workload(hosts), workers(hosts, gpus), fabric).run(ITERATIONS)[-1]
    return last.iteration_seconds, last.limit


def loading(hosts, network):
    """Parsing, sending and sorting, as if none of them overlapped."""
    sent = SENT_BYTES * STORED_ARCS * (hosts - 1) / hosts
    return (TEXT_BYTES / PARSING + sent / network + STORED_ARCS * SORTING) / hosts


def main():
    heads = "hosts", "GPUs on each", "network", "arcs on each, GB", "loading, s", "iteration, s"
    print(f"| {' | '.join(heads)} | its limit | loading and {ITERATIONS} iterations, s |")
    print("| --- " * 8 + "|")
    for hosts, gpus in [(1, 0), (8, 0), *SHAPES]:
        for network in (DASK_TCP, FAST_NETWORK)[: 1 + (hosts > 1 and gpus > 0)]:
            (seconds, limit), load = iteration(hosts, gpus, network), loading(hosts, network)
            speed = f"{network / GB:g} GB/s" if hosts > 1 else ""
            print(
                f"| {hosts} | {gpus} | {speed} | {4 * STORED_ARCS / hosts / GB:.0f} | {load:,.0f} "
                f"| {seconds:.2f} | {limit} | {load + ITERATIONS * seconds:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
