"""Runs every algorithm over many small graphs on one cluster, and prints what each process holds.

The scheduler and the workers have processes of their own, so that each can be measured alone.
"""

import argparse
import ctypes
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from distributed import Client

import gimv
from gimv.scheduler.cluster.gpus import has_gpu
from gimv.tasks.worker import dask_internals

Figures = dict[str, int]
ALGORITHMS: list[Callable[[gimv.Graph], object]] = [
    gimv.pagerank,
    lambda graph: gimv.pagerank(graph, method="push"),
    lambda graph: gimv.pagerank(graph, iterations=5, dtype="float64"),
    lambda graph: gimv.rwr(graph, source=range(16), tol=1e-3),
    lambda graph: gimv.hits(graph, tol=1e-3),
    gimv.components,
    lambda graph: gimv.components(graph, strong=True),
    lambda graph: gimv.bfs(graph, source=0),
    lambda graph: gimv.sssp(graph, source=0),
    gimv.radius,
    gimv.triangles,
    gimv.communities,
    gimv.degrees,
    lambda graph: gimv.iterate(
        graph, initial=lambda v: v.id, combine2=lambda _, x: x, combine_all="min", assign=min
    ),
]
WORKERS = {"cpu": ("cpu", "cpu"), "gpu": ("gpu",), "hybrid": ("cpu", "gpu")}
SHARES = {"cpu": 1.0, "gpu": None, "hybrid": 0.5}  # so that every worker takes blocks
ENVIRONMENT = {
    "DASK_LOGGING__DISTRIBUTED": "error",
    # As in gimv's own clusters. The profiler's history would grow for the first 1,000 seconds.
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    # As a nanny sets it. `malloc_trim` leaves what glibc keeps at the top of each thread's heap.
    "MALLOC_TRIM_THRESHOLD_": "65536",
}


def make_graph(seed: int, scale: int) -> gimv.Graph:
    """Of a size of its own, so that no buffer suits the next graph. Every third is directed."""
    rng = np.random.default_rng(seed)
    vertices = int(rng.integers(3 << scale, 4 << scale)) // 4
    src = np.r_[np.arange(vertices), rng.integers(vertices, size=4 * vertices)]
    dst = (vertices * rng.random(len(src)) ** 3).astype(int)
    edges = pd.DataFrame({"src": src, "dst": dst, "weight": rng.integers(1, 9, len(src))})
    return gimv.read(edges, undirected=seed % 3 > 0, duplicates="min")


def of_process() -> Figures:
    gc.collect()
    with suppress(AttributeError):  # memory that the allocator merely keeps is no leak
        ctypes.CDLL(None).malloc_trim(0)
    me = psutil.Process()
    mapped = sum("/gimv-" in each.path for each in me.memory_maps(grouped=False))
    return {
        "RSS bytes": me.memory_info().rss,
        "open files": me.num_fds(),
        "threads": me.num_threads(),
        "mapped scratch files": mapped,
    }


def of_scheduler(dask_scheduler: Any) -> Figures:
    topics = len(dask_scheduler.get_events())
    return {**of_process(), "Dask tasks": len(dask_scheduler.tasks), "event topics": topics}


def of_worker(dask_worker: Any) -> Figures:
    device = dask_internals.installed(dask_worker).worker_state.device
    figures = {**of_process(), "Dask tasks": len(dask_worker.state.tasks)}
    if device.kind == "gpu":
        free, total = device.gpu.memory()
        figures["GPU bytes in use"] = total - free
        if device.backend == "cuda":
            figures["GPU bytes in arrays"] = device.xp.get_default_memory_pool().used_bytes()
            figures["GPU bytes in use"] = own_gpu_bytes() or total - free
        figures["pinned bytes"] = sum(device.pinned.values())
        figures["bytes ever pinned"] = sum(device.ever_pinned)
    return figures


def own_gpu_bytes() -> int:
    """Or 0, as in a container the driver may know this process by another id."""
    import cupy
    import pynvml

    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        card = pynvml.nvmlDeviceGetHandleByPciBusId(cupy.cuda.Device().pci_bus_id)
        for user in pynvml.nvmlDeviceGetComputeRunningProcesses(card):
            if user.pid == os.getpid() and user.usedGpuMemory:
                return user.usedGpuMemory
    return 0


def count_pins(dask_worker: Any) -> None:
    """The kernel's own counts of pinned memory miss CUDA's."""
    device = dask_internals.installed(dask_worker).worker_state.device
    pin, device.pinned, device.ever_pinned = device.pin, {}, []

    def counted(array: Any) -> Callable[[], None]:
        unpin, ticket = pin(array), object()
        device.pinned[ticket] = array.nbytes
        device.ever_pinned.append(array.nbytes)

        def release() -> None:
            unpin()
            del device.pinned[ticket]

        return release

    device.pin = counted


def measure(client: Client, names: set[str]) -> Figures:
    """``names`` are those of the graphs' scratch folders."""
    gc.collect()
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline and any(client.has_what().values()):
        time.sleep(0.1)  # dropping a graph reaches the workers a moment later
    time.sleep(0.5)
    workers = client.scheduler_info(n_workers=-1)["workers"]
    parts = {"client": of_process(), "scheduler": client.run_on_scheduler(of_scheduler)}
    parts |= dict(sorted((workers[at]["name"], got) for at, got in client.run(of_worker).items()))
    scratch = Path(os.environ.get("GIMV_SCRATCH") or tempfile.gettempdir())
    for label, root in {"shared memory": Path("/dev/shm"), "scratch": scratch}.items():
        folders = [each for each in root.glob("gimv-*") if each.name[:37] in names]
        nbytes = sum(file.lstat().st_size for each in folders for file in each.iterdir())
        parts[label] = {"folders": len(folders), "bytes": nbytes}
    return {f"{part}: {name}": n for part, found in parts.items() for name, n in found.items()}


@contextmanager
def start_cluster(devices: str) -> Iterator[Client]:
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="leaks-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        common = ["--scheduler-file", str(folder / "scheduler.json"), "--host", "127.0.0.1"]
        common += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

        def start(*arguments: str) -> None:
            command = [sys.executable, *arguments, *common]
            process = subprocess.Popen(command, env={**os.environ, **ENVIRONMENT})
            stack.callback(process.wait)
            stack.callback(process.terminate)

        start("-m", "dask", "scheduler", "--port", "0")
        for number, kind in enumerate(WORKERS[devices]):
            plain = "-m", "dask", "worker", "--no-nanny"
            cuda = "-c", "from dask_cuda.cli import worker; worker()"
            gpu = cuda if has_gpu("cuda") else (*plain, "--resources", "GPU=1")
            start(*(gpu if kind == "gpu" else plain), "--name", f"{kind} worker {number}")
        client = stack.enter_context(Client(scheduler_file=folder / "scheduler.json"))
        client.wait_for_workers(len(WORKERS[devices]), timeout=120)
        yield client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", choices=list(WORKERS), default="cpu")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--scale", type=int, default=14, help="graphs have about 2^SCALE vertices")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_args()
    names: set[str] = set()
    work = enumerate(cycle(ALGORITHMS))

    def run(count: int) -> None:
        for _, (seed, algorithm) in zip(range(count), work, strict=False):
            graph = make_graph(seed, options.scale)
            names.add(graph._stored.folder.name)
            algorithm(graph)

    with (
        start_cluster(options.devices) as client,
        gimv.Cluster(client, devices=options.devices, cpu_share=SHARES[options.devices]),
    ):
        run(1)
        client.run(count_pins)
        columns = []
        warm_up = 3 * len(ALGORITHMS)  # each algorithm meets each sort of graph
        for count in (warm_up, options.runs // 2, options.runs - options.runs // 2):
            run(count)
            columns.append(measure(client, names))
    rows = {name: [column[name] for column in columns] for name in columns[0]}
    if options.json:
        print(json.dumps(rows))
        return
    print(f"{'':40}{'start':>16}{'middle':>16}{'end':>16}")
    for name, values in rows.items():
        print(f"{name:40}" + "".join(f"{value:16,}" for value in values))


if __name__ == "__main__":
    main()
