"""The Dask tasks of `gimv doctor`: what gimv finds on a worker, and how fast it moves bytes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from distributed import get_worker

from gimv.tasks.devices.allocation import pinned
from gimv.tasks.devices.protocol import Device, Kind
from gimv.tasks.errors import RunError
from gimv.tasks.system.cache import cache_folder
from gimv.tasks.system.scratch import Scratch
from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.attaching import keep_folder
from gimv.tasks.worker.current import current_state
from gimv.tasks.worker.survey import room

SAMPLE_BYTES = 64 << 20  # beyond most caches, and little beside a worker's memory limit
FIRST_MESSAGE_BYTES = 64 << 10
MEASURE_SECONDS = 0.3


@dataclass(frozen=True)
class Setup:
    kind: Kind
    model: str
    gpu_problem: str | None
    scratch_problem: str | None
    cache_writable: bool
    spill_folder: str
    spill_bytes: int | None  # None if it cannot be written


@dataclass(frozen=True)
class Gpu:
    free_bytes: int
    total_bytes: int
    link_speed: float  # bytes a second, like every speed here


def look_around(folder: str) -> Setup:
    """Also finds or makes ``folder``, which stays while this task is remembered."""
    worker_state, problem = current_state(), None
    try:
        keep_folder(folder, 0, False)
    except RunError as error:
        problem = str(error)
    spill = worker_state.worker.spill_folder
    return Setup(
        kind=worker_state.device.kind,
        model=worker_state.device.model,
        gpu_problem=worker_state.gpu_problem,
        scratch_problem=problem,
        cache_writable=cache_folder().name == "gimv",  # else it is a temporary stand-in
        spill_folder=spill,
        spill_bytes=room(spill),
    )


def host_of(folder: str) -> str | None:
    """Equal for processes that share memory."""
    found = Scratch.find(folder)
    return found.host if found else None


def copy_speed(nbytes: int) -> float:
    worker_state = current_state()
    with worker_state.task():
        source, target = np.ones(nbytes, np.uint8), np.ones(nbytes, np.uint8)
        return nbytes / _fastest(lambda: worker_state.device.pool.copy(source, target))


def measure_gpu(nbytes: int) -> Gpu:
    worker_state = current_state()
    with worker_state.task():
        free, total = cast(Any, worker_state.device).gpu.memory()
        speed = link_speed(worker_state.device, nbytes)
        worker_state.device.trim()
        return Gpu(int(free), int(total), speed)


def link_speed(device: Device, nbytes: int) -> float:
    target = device.empty(nbytes, np.uint8)
    source, unpin = pinned(nbytes, device)
    try:
        return nbytes / _fastest(lambda: device.write(source, target))
    finally:
        unpin()


def network_speed(peer: str, most_bytes: int, timeout: float) -> float:
    """Has the peer echo ever larger messages over Dask's comms, so a slow link takes no longer."""
    worker = get_worker()

    def seconds(nbytes: int) -> float:
        payload = np.frombuffer(np.random.default_rng().bytes(nbytes), np.uint8)
        started = time.perf_counter()
        dask_internals.echo(worker, peer, payload, timeout)
        return time.perf_counter() - started

    seconds(1)  # connects
    nbytes, best = FIRST_MESSAGE_BYTES, 0.0
    while True:
        taken = seconds(nbytes)
        best = max(best, 2 * nbytes / taken)
        if taken > MEASURE_SECONDS or nbytes >= most_bytes:
            return best
        nbytes *= 2


def _fastest(work: Callable[[], None]) -> float:
    end, times = time.perf_counter() + MEASURE_SECONDS, list[float]()
    while (started := time.perf_counter()) < end or not times:
        work()
        times.append(time.perf_counter() - started)
    return min(times)
