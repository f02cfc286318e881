"""Copies between the GPU and host memory that is not pinned, at the rate of the link.

The driver would stage such a copy on one core, at a fifth of that. Here several threads each take
pieces through a pinned buffer of their own.
"""

import threading
from bisect import bisect_right
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import accumulate
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.system.cores import CPU_COUNT

PIECE_BYTES = 4 << 20
LEAST_PIECE_BYTES = 1 << 20  # the driver stages less as fast by itself
THREADS = min(CPU_COUNT, 16)
Fill = Callable[[HostArray, int], object]  # given a buffer of bytes, and the place of its first

_threads = ThreadPoolExecutor(THREADS, thread_name_prefix="gimv-copy")
_idle: list[tuple[HostArray, Any]] = []  # a buffer and its stream
_permits = threading.Semaphore(THREADS)


def send(fill: Fill, target: DeviceArray, *, in_parallel: bool = True) -> None:
    """Set the bytes of ``target`` to what ``fill`` writes, and wait."""

    def one(part: Span, buffer: HostArray, stream: Any) -> None:
        fill(buffer, part.start)
        (target.data + part.start).copy_from_host_async(buffer.ctypes.data, part.size, stream)
        stream.synchronize()

    _in_pieces(one, target.nbytes, in_parallel)


def send_array(source: HostArray, target: DeviceArray, *, in_parallel: bool = True) -> None:
    """``source`` is flat. Its values are cast to the type of ``target``."""

    def fill(buffer: HostArray, start: int) -> None:
        values = buffer.view(target.dtype)
        np.copyto(values, source[start // values.itemsize :][: len(values)], casting="unsafe")

    send(fill, target, in_parallel=in_parallel)


def receive(source: DeviceArray, targets: Sequence[HostArray]) -> None:
    """Fill contiguous ``targets`` in turn with the bytes of ``source``."""
    places = [target.reshape(-1).view(np.uint8) for target in targets]
    starts = list(accumulate(map(len, places), initial=0))

    def one(part: Span, buffer: HostArray, stream: Any) -> None:
        (source.data + part.start).copy_to_host_async(buffer.ctypes.data, part.size, stream)
        stream.synchronize()
        index, done = bisect_right(starts, part.start) - 1, 0
        while done < part.size:
            place = places[index][part.start + done - starts[index] :][: part.size - done]
            place[:] = buffer[done : done + len(place)]
            index, done = index + 1, done + len(place)

    _in_pieces(one, starts[-1], True)


def send_joined(sources: Sequence[HostArray], target: DeviceArray) -> None:
    """The reverse of `receive`."""
    places = [source.view(np.uint8) for source in sources]
    starts = list(accumulate(map(len, places), initial=0))

    def fill(buffer: HostArray, start: int) -> None:
        index, done = bisect_right(starts, start) - 1, 0
        while done < len(buffer):
            place = places[index][start + done - starts[index] :][: len(buffer) - done]
            buffer[done : done + len(place)] = place
            index, done = index + 1, done + len(place)

    send(fill, target)


def _in_pieces(copy: Callable[[Span, HostArray, Any], None], nbytes: int, parallel: bool) -> None:
    cupy.cuda.get_current_stream().synchronize()  # a kernel may still be using that memory
    share = -(-nbytes // (THREADS if parallel else 1) // LEAST_PIECE_BYTES) * LEAST_PIECE_BYTES
    parts = chunks(nbytes, min(max(share, LEAST_PIECE_BYTES), PIECE_BYTES))
    waiting = iter(parts)

    def drain() -> None:
        with _permits:
            try:
                buffer, stream = _idle.pop()
            except IndexError:
                memory = cupy.cuda.alloc_pinned_memory(PIECE_BYTES)
                buffer = np.frombuffer(memory, np.uint8, PIECE_BYTES)
                stream = cupy.cuda.Stream(non_blocking=True)
            try:
                for part in waiting:
                    copy(part, buffer[: part.size], stream)
            finally:
                _idle.append((buffer, stream))

    others = [_threads.submit(drain) for _ in range(min(len(parts), THREADS * parallel) - 1)]
    try:
        drain()
    finally:
        wait(others)
    for other in others:
        other.result()
