"""Private folders of memory-mapped arrays: how the processes of one host share memory.

A file that a folder in shared memory has no room for is a link into the folder's *annex* on disk.
"""

import contextlib
import errno
import functools
import mmap
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil

from gimv.tasks.arrays import DType, HostArray, Span
from gimv.tasks.errors import RunError, ScratchFullError
from gimv.tasks.system.cgroups import memory_left, memory_limit
from gimv.tasks.system.machines import machine, suffix
from gimv.tasks.system.mapped import (
    drop_pages,
    is_mapped,
    map_file,
    map_private,
    punch_pages,
    take_pages,
)
from gimv.tasks.system.os_calls import is_mine, preallocate
from gimv.tasks.system.scratch_lock import (
    ANNEX,
    SHARED_MEMORY,
    TOKEN,
    ScratchLock,
    clear_abandoned,
    remove_once_unmapped,
    too_many_files,
)
from gimv.tasks.system.threads import Pool

_MEMORY_SHARE = 0.5  # of what is available: shared memory cannot be paged out
_SPARE_BYTES = 8 << 20  # of shared memory, left for small files and other programs
_LARGE_BYTES = 1 << 20  # a smaller file cannot take much of what others have reserved
_COMMIT_BYTES = 4 << 20
_HOLLOW = "hollow"  # marks a folder whose files have holes that will never be filled


def new_name() -> str:
    return f"gimv-{uuid.uuid4().hex}"


def temporary_root() -> Path:
    """The temporary folder, or shared memory where all else is read-only."""
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:
        return SHARED_MEMORY


def _roots(*, on_disk: bool = False) -> list[Path]:
    if chosen := os.environ.get("GIMV_SCRATCH"):
        return [Path(chosen)]
    in_memory = [SHARED_MEMORY] if sys.platform == "linux" and not on_disk else []
    roots = dict.fromkeys([*in_memory, temporary_root()])
    return [root for root in roots if os.access(root, os.W_OK)]


def _place(root: Path, name: str) -> Path:
    return root / (name + suffix(root))


def available_memory() -> int:
    return int(min(psutil.virtual_memory().available, memory_limit(), memory_left()))


def _room(root: Path) -> int:
    free = shutil.disk_usage(root).free
    if root != SHARED_MEMORY:
        return free
    return min(free - _SPARE_BYTES, int(_MEMORY_SHARE * available_memory()))


def largest_room() -> int:
    """The most bytes that a new folder could take."""
    return max((_room(root) for root in _roots() if root.exists()), default=0)


def _reserved_bytes() -> int:
    """Of shared memory: what files have reserved, and not yet committed."""
    total = 0
    if sys.platform == "linux":
        for folder in SHARED_MEMORY.glob("gimv-*"):
            with contextlib.suppress(OSError):
                for path in () if (folder / _HOLLOW).exists() else folder.iterdir():
                    status = path.lstat()
                    total += max(status.st_size - 512 * status.st_blocks, 0)
    return total


def unmap_pages(array: HostArray) -> None:
    """Take a mapped file's pages out of this process's resident size. The contents stay."""
    if array.nbytes and is_mapped(array):
        drop_pages(_pages_of(array))


def page_aligned(nbytes: int) -> HostArray:
    return np.frombuffer(map_private(nbytes), np.uint8)


def populate(array: HostArray, pool: Pool | None) -> bool:
    """Give it its pages now, and say whether there was room."""
    if not array.nbytes:
        return True
    pages = _pages_of(array)
    return all(pool.over(take_pages, pages, _COMMIT_BYTES)) if pool else take_pages(pages)


def _pages_of(array: HostArray) -> Span:
    start = array.ctypes.data
    return Span(start - start % mmap.PAGESIZE, start + array.nbytes)


class Scratch:
    """A folder that lives as long as some process has it open."""

    def __init__(self, path: Path, *, make: bool = False) -> None:
        self.path = path
        self._annex: Scratch | None = None
        self._scratch_lock = ScratchLock(path, make=make)

    def close(self) -> None:
        self._scratch_lock.leave()
        if self._annex:
            self._annex.close()

    @classmethod
    def create(
        cls, name: str, nbytes: int, *, on_disk: bool = False, guessed: bool = False
    ) -> "Scratch":
        """Make a folder in shared memory if ``nbytes`` fit there, else on disk.

        A size that is only ``guessed`` is no reason to refuse.
        """
        free, roots = {}, _roots(on_disk=on_disk)
        for root in _roots():
            clear_abandoned(root)
        for root in roots:
            try:
                free[root] = _room(root)
                if free[root] < nbytes and not (guessed and root == roots[-1]):
                    continue
                folder = cls(_place(root, name), make=True)
                (folder.path / TOKEN).write_text(uuid.uuid4().hex)
            except OSError as error:
                if error.errno == errno.EMFILE:
                    raise too_many_files() from None
                raise RunError(
                    f"cannot keep the graph in {root}: {error.strerror}. "
                    "Set GIMV_SCRATCH to a folder that you can write to."
                ) from None
            return folder
        places = ", ".join(f"{root} has {size:,}" for root, size in free.items())
        raise ScratchFullError(
            f"the graph needs {nbytes:,} bytes of scratch space ({places or 'none is writable'}). "
            "Set GIMV_SCRATCH to a folder with more room."
        )

    @classmethod
    def find(cls, name: str) -> "Scratch | None":
        """Open the folder, if this user has one of that name on this host."""
        for root in _roots():
            with contextlib.suppress(OSError):
                if is_mine((_place(root, name) / TOKEN).stat()):
                    return cls(_place(root, name))
        return None

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(suffix(self.path.parent))

    @functools.cached_property
    def host(self) -> str:
        """Equal for processes that see this very folder through the same memory."""
        return f"{machine()}/{(self.path / TOKEN).read_text()}"

    def short_path(self, name: str) -> str:
        """On Linux, for a socket, whose path may have only about 100 bytes."""
        return f"/proc/self/fd/{self._scratch_lock.descriptor}/{name}"

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def open(self, name: str, dtype: DType, *, writable: bool = False) -> HostArray:
        return map_file(self.path / name, writable=writable).view(dtype)

    def reserve(self, name: str, count: int, dtype: DType) -> HostArray:
        """A new array that takes no space yet. `commit` each part before writing to it."""
        self.resize(name, count * np.dtype(dtype).itemsize)
        return self.open(name, dtype, writable=True)

    def resize(self, name: str, nbytes: int) -> None:
        path = self.path / name
        with self._writing():
            if not path.exists():
                path.touch()
                if self._can_move(path) and _is_short(nbytes, count_reserved=True):
                    self._move_to_annex(path)
            os.truncate(path, nbytes)

    def hollow(self, name: str, nbytes: int) -> None:
        """A file of which only some parts will be committed. One that exists keeps its content."""
        with self._writing():
            for each in (_HOLLOW, name):
                (self.path / each).touch()
            os.truncate(self.path / name, nbytes)

    def free(self, part: HostArray) -> None:
        """Give back the whole pages within ``part``, of a writable file. They then read as 0."""
        start, stop = part.ctypes.data, part.ctypes.data + part.nbytes
        punch_pages(Span(start + -start % mmap.PAGESIZE, stop - stop % mmap.PAGESIZE))

    def room(self) -> int:
        return _room(self.path.parent)

    def write(self, name: str, parts: Iterable[Any]) -> None:
        """A file of these buffers, which others see whole or not at all."""
        draft = self.path / f"{name}.part"
        with self._writing():
            draft.write_bytes(b"")
            for part in parts:
                if self._can_move(draft) and _is_short(memoryview(part).nbytes):
                    self._move_to_annex(draft)
                size = draft.stat().st_size
                try:
                    _append(draft, part)
                except OSError as error:  # another process took the room meanwhile
                    if error.errno != errno.ENOSPC or not self._can_move(draft):
                        raise
                    os.truncate(draft, size)
                    self._move_to_annex(draft)
                    _append(draft, part)
            draft.replace(self.path / name)

    def claim(self, name: str, nbytes: int, pool: Pool) -> None:
        """A new file whose space is assured, for writing in any order."""
        self.remove(name)
        if self.path.parent == SHARED_MEMORY or not nbytes:
            self.allocate(name, nbytes, np.uint8, pool)
        else:  # committing would write every page twice
            with self._writing(), (self.path / name).open("wb") as file:
                preallocate(file.fileno(), nbytes)

    def commit(self, part: HostArray, pool: Pool | None = None) -> None:
        """Give ``part`` its pages, with an error instead of SIGBUS if there is no room."""
        if not populate(part, pool):
            raise self._full()

    def allocate(self, name: str, count: int, dtype: DType, pool: Pool) -> HostArray:
        array, path = self.reserve(name, count, dtype), self.path / name
        try:
            self.commit(array, pool)
        except RunError:  # another process took the room meanwhile
            if not self._can_move(path):
                raise
            with self._writing():
                os.truncate(path, 0)
                self._move_to_annex(path)
            return self.allocate(name, count, dtype, pool)
        return array

    def remove(self, name: str) -> None:
        path = self.path / name
        with contextlib.suppress(OSError):  # most files are not links
            path.readlink().unlink()
        remove_once_unmapped(path)

    def _can_move(self, path: Path) -> bool:
        in_memory = self.path.parent == SHARED_MEMORY and not path.is_symlink()
        return in_memory and _roots(on_disk=True) not in ([], [SHARED_MEMORY])

    def _move_to_annex(self, path: Path) -> None:
        link = self.path / ANNEX
        if self._annex is None:
            mine = Scratch(
                _place(temporary_root(), f"{self.name}-annex-{uuid.uuid4().hex}"), make=True
            )
            try:
                link.symlink_to(mine.path)
            except FileExistsError:
                mine.path.rmdir()
                mine = Scratch(link.readlink())
            self._annex = mine
        moved = self._annex.path / uuid.uuid4().hex
        shutil.move(path, moved)
        path.symlink_to(moved)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise self._full() from None
            raise RunError(f"cannot write in {self.path.parent}: {error.strerror}") from None

    def _full(self) -> RunError:
        link = self.path / ANNEX
        root = (link.readlink() if link.is_symlink() else self.path).parent
        return ScratchFullError(f"{root} is full. Set GIMV_SCRATCH to a folder with more room.")


@contextlib.contextmanager
def temporary_file() -> Iterator[tuple[IO[bytes], str]]:
    """A file, and a path by which this process can open it again. A mapping may outlast both."""
    if sys.platform == "linux" and Path("/dev/fd").is_dir():
        with tempfile.TemporaryFile() as file:  # it has no name for a kill to leave behind
            yield file, f"/dev/fd/{file.fileno()}"
    else:
        with (
            contextlib.closing(Scratch.create(new_name(), 0, on_disk=True)) as folder,
            (folder.path / "file").open("w+b") as file,
        ):
            yield file, file.name


def _is_short(nbytes: int, *, count_reserved: bool = False) -> bool:
    """Whether shared memory lacks room for ``nbytes`` more."""
    reserved = _reserved_bytes() if count_reserved and nbytes >= _LARGE_BYTES else 0
    return shutil.disk_usage(SHARED_MEMORY).free - reserved - _SPARE_BYTES < nbytes


def _append(path: Path, data: Any) -> None:
    with path.open("ab") as file:
        file.write(data)
