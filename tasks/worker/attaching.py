"""The Dask tasks that meet a worker, and give it a graph."""

import gc
import os
import uuid
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.errors import AmnesiaError, SnapshotLostError, emptying_tracebacks
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph, write_link
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.system.machines import machine
from gimv.tasks.system.mapped import FileLink
from gimv.tasks.system.scratch import Scratch, available_memory
from gimv.tasks.worker.current import current_state
from gimv.tasks.worker.memory_limit import usable_bytes
from gimv.tasks.worker.state import WorkerState
from gimv.tasks.worker.worker_graph import WorkerGraph

T = TypeVar("T")
USABLE = 0.9  # of free memory; the rest is for drivers, and for other programs to grow


@dataclass(frozen=True)
class Introduction:
    address: str
    name: str
    kind: Kind
    model: str
    machine: str
    cores: int  # that it may use, by its affinity and its cgroup
    affinity: frozenset[int]
    gpu_problem: str | None  # why a GPU worker is serving as a CPU worker


@dataclass(frozen=True)
class Room:
    """Where a worker has the graph, and the bytes that it could use, counting what gimv holds."""

    host: str
    signal_socket: str | None
    backend: str
    gpu_bytes: int
    machine_bytes: int
    worker_bytes: int | None  # of the machine's, by the worker's own Dask limit


def introduce() -> Introduction:
    worker_state = current_state()
    worker, device = worker_state.worker, worker_state.device
    return Introduction(
        address=worker.address,
        name=worker.name,
        kind=device.kind,
        model=device.model,
        machine=machine(),
        cores=CPU_COUNT,
        affinity=frozenset(getattr(os, "sched_getaffinity", lambda _: range(CPU_COUNT))(0)),
        gpu_problem=worker_state.gpu_problem,
    )


def worker_graph_of(worker_state: WorkerState, name: str) -> WorkerGraph:
    def open_graph(cleanup: ExitStack) -> WorkerGraph:
        if (graph := StoredGraph.find(name)) is None:
            raise FileNotFoundError(name)
        worker_graph = WorkerGraph(graph, worker_state.device, worker_state.worker.spill_folder)
        cleanup.callback(lambda: worker_graph.close(keep_snapshots=worker_state.closing))
        return worker_graph

    return worker_state.hold(name, open_graph)


def attach(name: str, shed_run: str | None = None) -> Room | None:
    """Open the graph, or return None if this host has no copy.

    After memory ran out, ``shed_run`` names the run: its state and all blocks are dropped first.
    """
    worker_state = current_state()
    with worker_state.task():
        try:
            worker_graph = worker_graph_of(worker_state, name)
        except FileNotFoundError:
            return None
        device, holdings = worker_state.device, worker_state.holdings()
        if shed_run:
            if state := worker_state.peek(shed_run):
                state.clear()
            for holding in holdings:
                holding.clear()
            gc.collect()  # the failed task's traceback holds arrays
        device.trim()
        on_device = sum(holding.device_bytes for holding in holdings)
        on_host = sum(holding.host_bytes for holding in holdings)
        gpu = device.kind == "gpu"
        available = available_memory()
        return Room(
            host=worker_graph.graph.folder.host,
            signal_socket=worker_graph.signals.name,
            backend=device.backend,
            gpu_bytes=int(USABLE * (device.free_bytes() + on_device)) if gpu else 0,
            machine_bytes=int(USABLE * (available + on_host + (0 if gpu else on_device))),
            worker_bytes=usable_bytes(worker_state.worker.memory_limit),
        )


def open_copy(name: str, sizes: dict[str, int], on_disk: bool) -> None:
    """Begin this host's copy of a graph. It is kept while this task is remembered."""
    folder = keep_folder(name, sum(sizes.values()), on_disk)
    for file, size in sizes.items():
        folder.resize(file, size)


def open_link(name: str, manifest: Manifest, link: FileLink) -> bool:
    """Let this host use a stored graph where it lies, if it can see the file."""
    if link.sections() is None:
        return False
    write_link(keep_folder(name, VECTOR_BYTES * manifest.vertices, False), manifest, link)
    return True


def keep_folder(name: str, nbytes: int, on_disk: bool, guessed: bool = False) -> Scratch:
    """Find or make a folder, and keep it while the calling task is remembered."""

    def create(cleanup: ExitStack) -> Scratch:
        folder = Scratch.find(name) or Scratch.create(
            name, nbytes, on_disk=on_disk, guessed=guessed
        )
        cleanup.callback(folder.close)
        return folder

    return current_state().hold((name, "copy"), create)


def ask(name: str, question: Callable[[StoredGraph], T]) -> T:
    """For a client whose host has no copy."""
    with emptying_tracebacks():
        return question(graph_here(name))


def graph_here(name: str) -> StoredGraph:
    if (graph := StoredGraph.find(name)) is None:
        raise AmnesiaError(current_state().worker.address, "has lost its copy of the graph")
    return graph


def write_copy(name: str, file: str, start: int, data: HostArray) -> None:
    folder = copy_here(name)
    part = folder.open(file, np.uint8, writable=True)[start : start + len(data)]
    folder.commit(part)
    part[:] = data


def finish_copy(name: str, manifest: Manifest) -> None:
    manifest.write(copy_here(name))


def read_buffer(name: str, buffer: str) -> HostArray:
    """A snapshot, for a client on another host."""
    try:
        return copy_here(name).open(buffer, np.uint8).copy()
    except FileNotFoundError:
        raise SnapshotLostError(current_state().worker.address, "found no snapshot") from None


def keep_snapshot(name: str, data: HostArray, anchor: Hashable = None) -> str:
    """A file in the graph's folder, while the calling task or ``anchor`` is remembered."""
    worker_state, file = current_state(), f"snapshot-{uuid.uuid4().hex}"

    def write(cleanup: ExitStack) -> str:
        folder = copy_here(name)
        cleanup.callback(folder.close)
        cleanup.callback(lambda: None if worker_state.closing else folder.remove(file))
        folder.write(file, [data])
        return file

    return worker_state.hold(file, write, anchor)


def copy_here(name: str) -> Scratch:
    if (folder := Scratch.find(name)) is None:
        raise AmnesiaError(current_state().worker.address, "has lost its copy of the graph")
    return folder
