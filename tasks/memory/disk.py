"""Blocks that fit in no memory: a private file, and a reader that keeps ahead of the sweep."""

import tempfile
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle

from gimv.tasks.arrays import HostArray, Span
from gimv.tasks.errors import RunError
from gimv.tasks.system.os_calls import bypass_page_cache, read_into, write_at

READ_AHEAD = 4  # buffers, and so requests that the disk has at once


class SpillFile:
    """Has no name, so nothing is left even after SIGKILL. Bypasses the page cache where it can."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._size = 0
        bypass_page_cache(self._file)

    def append(self, data: HostArray) -> Span:
        """``data`` starts on a page boundary and fills whole pages."""
        extent, done = Span(self._size, self._size + len(data)), 0
        try:
            while done < len(data):
                done += write_at(self._file.fileno(), data[done:].data, extent.start + done)
        except OSError as error:
            raise RunError(
                f"cannot spill blocks to {self._folder}: {error.strerror}. Raise --host-memory, "
                "or set DASK_TEMPORARY_DIRECTORY to a folder with more room."
            ) from None
        self._size = extent.stop
        return extent

    def read(self, extent: Span, buffer: HostArray) -> HostArray:
        done = 0
        while done < extent.size:
            part = buffer[done : extent.size].data
            if not (count := read_into(self._file.fileno(), part, extent.start + done)):
                raise RunError(f"the spill file in {self._folder} was cut short")
            done += count
        return buffer[: extent.size]

    def close(self) -> None:
        self._file.close()


class ReadAhead:
    """Reads ``extents`` round and round, as far ahead as there are free buffers."""

    def __init__(self, file: SpillFile, extents: Sequence[Span], buffers: HostArray) -> None:
        self._file = file
        self._extents = cycle(extents)
        self._executor = ThreadPoolExecutor(len(buffers), thread_name_prefix="gimv-disk")
        self._reads: deque[tuple[HostArray, Future[HostArray]]] = deque()
        self._taken: deque[HostArray] = deque()
        for buffer in buffers:
            self._start(buffer)

    def take(self) -> HostArray:
        buffer, read = self._reads.popleft()
        self._taken.append(buffer)
        return read.result()

    def give_back(self) -> None:
        """The oldest buffer taken may be overwritten."""
        self._start(self._taken.popleft())

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _start(self, buffer: HostArray) -> None:
        read = self._executor.submit(self._file.read, next(self._extents), buffer)
        self._reads.append((buffer, read))
