"""Prints the projection in docs/benchmarks.md: the real planner on machines that are only rates."""

from dataclasses import replace

from gimv.scheduler.planning.costs import Rates, Worker
from gimv.scheduler.planning.simulation import Fabric, Simulation
from gimv.scheduler.planning.workload import Workload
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


def workload():
    """Every block reads the whole vector, as the blocks of a skewed graph nearly do."""
    arcs = ARCS // BLOCKS
    blocks = [
        Block(rows, Span(0, CONNECTED), arcs, work=arcs, nbytes=int(arcs * BYTES_PER_ARC))
        for rows in chunks(CONNECTED, CONNECTED // BLOCKS)
    ]
    needs = Needs("float32", 1, 8 * (VERTICES + CONNECTED), 4 * VERTICES)
    return Workload(blocks, needs, VERTICES, CONNECTED)


def gpus(count, per_host):
    return [
        Worker(f"gpu{i:02}", "gpu", f"host{i // per_host:02}", 16, GPU, GPU_BYTES, HOST_BYTES)
        for i in range(count)
    ]


def describe(load, workers, network, cpu_share=None):
    fabric = Fabric(network_bytes_per_second=network)
    last = Simulation(load, workers, fabric, cpu_share).run(200)[-1]
    used = len(last.decision.placement.assignments)
    return last.iteration_seconds, used, last.limit


def main():
    load = workload()
    cpu = [Worker("cpu", "cpu", "host00", 16, CPU, 0, HOST_BYTES)]
    cpu_seconds, _, _ = describe(load, cpu, DASK_TCP)
    print(
        f"Blocks: {load.nbytes(load.everything) / GB:.0f} GB. "
        f"16 cores: {cpu_seconds:.2f} s an iteration.\n"
    )
    print("| GPUs | hosts | network | all GPUs used | limit | the planner's choice | limit |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for count, per_host in [
        (1, 8),
        (2, 8),
        (4, 8),
        (8, 8),
        (2, 1),
        (8, 1),
        (16, 8),
        (32, 8),
        (64, 8),
    ]:
        hosts = -(-count // per_host)
        for network in (DASK_TCP, FAST_NETWORK)[: 1 + (hosts > 1)]:
            workers = gpus(count, per_host)
            forced, _, forced_limit = describe(load, workers, network, cpu_share=0)
            chosen, used, limit = describe(load, workers, network)
            speed = f"{network / GB:g} GB/s" if hosts > 1 else ""
            print(
                f"| {count} | {hosts} | {speed} | {forced:.2f} s | {forced_limit} "
                f"| {chosen:.2f} s on {used} | {limit} |"
            )


if __name__ == "__main__":
    main()
