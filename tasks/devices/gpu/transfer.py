"""Copies between a GPU and the host, at the rate of the link.

The driver would stage a copy of memory that is not pinned on one core, at a fifth of that. Here
several threads each take pieces through a pinned buffer of their own.
"""

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import accumulate

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray, Span, chunks
from gimv.tasks.devices.gpu.backend import Backend, Stream
from gimv.tasks.system.cores import CPU_COUNT

PIECE_BYTES = 4 << 20
LEAST_PIECE_BYTES = 1 << 20  # the driver stages less as fast by itself
THREADS = min(CPU_COUNT, 16)
Fill = Callable[[HostArray, int], object]  # given a buffer of bytes, and the place of its first

_threads = ThreadPoolExecutor(THREADS, thread_name_prefix="gimv-copy")
_idle: defaultdict[Backend, list[tuple[HostArray, Stream]]] = defaultdict(list)
_permits = threading.Semaphore(THREADS)


def write(gpu: Backend, source: DeviceArray, target: DeviceArray) -> None:
    """Copy from the host or from any GPU, and wait: the source may be another worker's."""
    if not target.size:
        return
    if not isinstance(source, np.ndarray):
        gpu.stream.copy(source.data.ptr, target.data.ptr, target.nbytes)
    elif _is_staged(gpu, source):
        send_array(gpu, source.reshape(-1), target)
    else:
        target.set(np.ascontiguousarray(source, target.dtype))
    gpu.stream.synchronize()


def read(gpu: Backend, source: DeviceArray, target: HostArray) -> None:
    if _is_staged(gpu, target) and source.flags.c_contiguous and target.flags.c_contiguous:
        assert source.nbytes == target.nbytes
        receive(gpu, source, [target])
    elif target.size:
        source.get(out=target)


def upload(gpu: Backend, source: HostArray) -> DeviceArray:
    target = gpu.xp.empty(source.shape, source.dtype)
    write(gpu, source, target)
    return target


def _is_staged(gpu: Backend, array: HostArray) -> bool:
    """Whether these threads copy it faster than the driver."""
    return array.nbytes > 2 * LEAST_PIECE_BYTES and not gpu.pinned_address(array)


def send(gpu: Backend, fill: Fill, target: DeviceArray, *, in_parallel: bool = True) -> None:
    """Set the bytes of ``target`` to what ``fill`` writes, and wait."""

    def one(part: Span, buffer: HostArray, stream: Stream) -> None:
        fill(buffer, part.start)
        stream.copy(buffer.ctypes.data, target.data.ptr + part.start, part.size)
        stream.synchronize()

    _in_pieces(gpu, one, target.nbytes, in_parallel)


def send_array(
    gpu: Backend, source: HostArray, target: DeviceArray, *, in_parallel: bool = True
) -> None:
    """``source`` is flat. Its values are cast to the type of ``target``."""

    def fill(buffer: HostArray, start: int) -> None:
        values = buffer.view(target.dtype)
        np.copyto(values, source[start // values.itemsize :][: len(values)], casting="unsafe")

    send(gpu, fill, target, in_parallel=in_parallel)


def receive(gpu: Backend, source: DeviceArray, targets: Sequence[HostArray]) -> None:
    """Fill contiguous ``targets`` in turn with the bytes of ``source``."""
    places = [target.reshape(-1).view(np.uint8) for target in targets]
    starts = list(accumulate(map(len, places), initial=0))

    def one(part: Span, buffer: HostArray, stream: Stream) -> None:
        stream.copy(source.data.ptr + part.start, buffer.ctypes.data, part.size)
        stream.synchronize()
        index, done = bisect_right(starts, part.start) - 1, 0
        while done < part.size:
            place = places[index][part.start + done - starts[index] :][: part.size - done]
            place[:] = buffer[done : done + len(place)]
            index, done = index + 1, done + len(place)

    _in_pieces(gpu, one, starts[-1], True)


def send_joined(gpu: Backend, sources: Sequence[HostArray], target: DeviceArray) -> None:
    """The reverse of `receive`."""
    places = [source.view(np.uint8) for source in sources]
    starts = list(accumulate(map(len, places), initial=0))

    def fill(buffer: HostArray, start: int) -> None:
        index, done = bisect_right(starts, start) - 1, 0
        while done < len(buffer):
            place = places[index][start + done - starts[index] :][: len(buffer) - done]
            buffer[done : done + len(place)] = place
            index, done = index + 1, done + len(place)

    send(gpu, fill, target)


def _in_pieces(
    gpu: Backend, copy: Callable[[Span, HostArray, Stream], None], nbytes: int, parallel: bool
) -> None:
    gpu.stream.synchronize()  # a kernel may still be using that memory
    share = -(-nbytes // (THREADS if parallel else 1) // LEAST_PIECE_BYTES) * LEAST_PIECE_BYTES
    parts = chunks(nbytes, min(max(share, LEAST_PIECE_BYTES), PIECE_BYTES))
    waiting = iter(parts)

    def drain() -> None:
        with _permits:
            try:
                buffer, stream = _idle[gpu].pop()
            except IndexError:
                buffer, stream = gpu.pinned_array(PIECE_BYTES), gpu.copy_stream()
            try:
                for part in waiting:
                    copy(part, buffer[: part.size], stream)
            finally:
                _idle[gpu].append((buffer, stream))

    others = [_threads.submit(drain) for _ in range(min(len(parts), THREADS * parallel) - 1)]
    try:
        drain()
    finally:
        wait(others)
    for other in others:
        other.result()
