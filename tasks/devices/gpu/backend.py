"""All that differs between CUDA, ROCm and OpenCL: memory, copies, streams, compiling and launching.

A device array is CuPy's, or one that does the same things. Its address is ``array.data.ptr``.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from gimv.tasks.arrays import DeviceArray, HostArray

Event = Any  # a moment in a stream


@dataclass(frozen=True)
class Limits:
    """What a device has. Its kernels are compiled for these."""

    threads: int  # in a block: a power of two, and at least a warp
    shared_bytes: int  # for a block
    processors: int
    cooperative: bool  # whether it can promise to keep all of a launch's blocks resident

    def block(self, threads: int) -> int:
        """The threads of a block that asks for so many."""
        return min(threads, self.threads)


class Stream(Protocol):
    """Its work is done in order, and only `synchronize` waits for it."""

    def copy(self, source: int, target: int, nbytes: int) -> None:
        """Either address may be the host's."""

    def clear(self, target: int, nbytes: int) -> None: ...

    def mark(self, spent: Event | None = None, *, timed: bool = False) -> Event:
        """The moment when its work so far ends. An event that is ``spent`` may be used again."""

    def follow(self, event: Event) -> None:
        """Its later work waits for that."""

    def synchronize(self) -> None: ...


class MemoryPool(Protocol):
    def in_use(self) -> AbstractContextManager[object]:
        """This thread's arrays come from it meanwhile."""

    def set_limit(self, nbytes: int | None) -> None:
        """Going over raises `MemoryError`."""

    def used_bytes(self) -> int: ...

    def held_bytes(self) -> int: ...

    def trim(self) -> None: ...


class Program(Protocol):
    def launch(
        self,
        name: str,
        blocks: int,
        threads: int,
        arguments: Sequence[Any],
        shared_bytes: int,
        cooperative: bool,
    ) -> None:
        """In this thread's stream. An int is passed as i64, and a NumPy array as a struct."""


class Backend(Protocol):
    name: str
    model: str
    limits: Limits
    xp: Any  # CuPy, or a module like it
    maps_memory: bool  # whether kernels can use host memory that is pinned, and other processes'

    @property
    def stream(self) -> Stream:
        """This thread's, in which kernels and the arrays' operations run."""

    def copy_stream(self) -> Stream:
        """A new one, which waits for no other."""

    def lane(self, number: int) -> AbstractContextManager[object]:
        """Meanwhile this thread's stream is one of two whose kernels may overlap."""

    def wait(self, event: Event) -> None: ...

    def seconds(self, start: Event, end: Event) -> float:
        """Between two that are timed, and have passed."""

    def compile(self, source: str) -> Program:
        """With its dialect's header. Any thread may call it, and the result is kept on disk."""

    def new_pool(self) -> MemoryPool: ...

    def unpooled(self, nbytes: int) -> DeviceArray: ...

    def memory(self) -> tuple[int, int]:
        """The bytes that are free, and all that there are."""

    def pinned_array(self, nbytes: int) -> HostArray:
        """Host memory that crosses the link at its full rate."""

    def pin(self, array: HostArray) -> Callable[[], None]:
        """Make it so if that can be done, until the function returned is called."""

    def pinned_address(self, array: HostArray) -> int:
        """Where the device has it, or 0 unless it is pinned."""

    def handle(self, unpooled: DeviceArray) -> bytes:
        """By which another process can `borrow` it."""

    def borrow(self, handle: bytes, nbytes: int) -> tuple[DeviceArray, Callable[[], None]]: ...

    def phase(self, name: str) -> AbstractContextManager[None]: ...

    def fault(self, error: Exception) -> Literal["passing", "lasting"] | None: ...
