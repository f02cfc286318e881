"""Private folders of memory-mapped arrays: how the processes of one host share memory.

Every process that uses a folder holds a shared lock on it, and the last to leave removes it. The
kernel drops a killed process's locks, so the next process to make a folder clears what is left.
"""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import re
import shutil
import socket
import sys
import tempfile
import time
import uuid
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from distributed.system import MEMORY_LIMIT

from gimv.tasks.arrays import DType, HostArray, Span
from gimv.tasks.errors import RunError
from gimv.tasks.threads import Pool

_NAME = re.compile(r"gimv-[0-9a-f]{32}")
_TOKEN = "token"
_SHARED_MEMORY = Path("/dev/shm")
_MEMORY_SHARE = 0.5  # of what is available: shared memory cannot be paged out
_UNBORN_SECONDS = 60  # a folder with no token may be one whose maker is about to lock it
_MADV_POPULATE_WRITE = 23  # Linux 5.14
_COMMIT_BYTES = 4 << 20
_libc = ctypes.CDLL(None, use_errno=True)


def new_name() -> str:
    return f"gimv-{uuid.uuid4().hex}"


def machine() -> str:
    """Equal for processes that share cores, whichever containers they are in."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


def _roots(*, on_disk: bool = False) -> list[Path]:
    if chosen := os.environ.get("GIMV_SCRATCH"):
        return [Path(chosen)]
    roots = [*([] if on_disk else [_SHARED_MEMORY]), Path(tempfile.gettempdir())]
    return [root for root in roots if os.access(root, os.W_OK)]


def available_memory() -> int:
    return int(min(psutil.virtual_memory().available, MEMORY_LIMIT))


def _room(root: Path) -> int:
    free = shutil.disk_usage(root).free
    return min(free, int(_MEMORY_SHARE * available_memory())) if root == _SHARED_MEMORY else free


def unmap_pages(array: HostArray) -> None:
    """Take a mapped file's pages out of this process's resident size. The contents stay."""
    if array.nbytes:
        skew = array.ctypes.data % mmap.PAGESIZE
        start, size = ctypes.c_void_p(array.ctypes.data - skew), array.nbytes + skew
        _libc.madvise(start, ctypes.c_size_t(size), mmap.MADV_DONTNEED)


class Folder:
    """A folder that lives as long as some process has it open."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        self.path = path
        self._descriptor = descriptor
        self._leave = weakref.finalize(self, _leave, path, descriptor, os.getpid())

    def close(self) -> None:
        self._leave()

    @classmethod
    def create(
        cls, name: str, nbytes: int, *, on_disk: bool = False, guessed: bool = False
    ) -> "Folder":
        """Make a folder in shared memory if ``nbytes`` fit there, else on disk.

        A size that is only ``guessed`` is no reason to refuse.
        """
        free, roots = {}, _roots(on_disk=on_disk)
        for root in roots:
            try:
                _clear_abandoned(root)
                free[root] = _room(root)
                if free[root] < nbytes and not (guessed and root == roots[-1]):
                    continue
                (root / name).mkdir(mode=0o700, exist_ok=True)
                folder = cls(root / name)
                (folder.path / _TOKEN).write_text(uuid.uuid4().hex)
            except OSError as error:
                raise RunError(
                    f"cannot keep the graph in {root}: {error.strerror}. "
                    "Set GIMV_SCRATCH to a folder that you can write to."
                ) from None
            return folder
        places = ", ".join(f"{root} has {size:,}" for root, size in free.items())
        raise RunError(
            f"the graph needs {nbytes:,} bytes of scratch space ({places or 'none is writable'}). "
            "Set GIMV_SCRATCH to a folder with more room."
        )

    @classmethod
    def find(cls, name: str) -> "Folder | None":
        """Open the folder, if this user has one of that name on this host."""
        for root in _roots():
            with contextlib.suppress(OSError):
                if (root / name / _TOKEN).stat().st_uid == os.getuid():
                    return cls(root / name)
        return None

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def host(self) -> str:
        """Equal for processes that see this very folder through the same memory."""
        return f"{machine()}/{(self.path / _TOKEN).read_text()}"

    def short_path(self, name: str) -> str:
        """For a socket, whose path may have only about 100 bytes."""
        through = (
            Path(f"/proc/self/fd/{self._descriptor}") if sys.platform == "linux" else self.path
        )
        return str(through / name)

    def open(self, name: str, dtype: DType, *, writable: bool = False) -> HostArray:
        with (self.path / name).open("r+b" if writable else "rb") as file:
            if os.fstat(file.fileno()).st_size == 0:
                return np.empty(0, dtype)
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            return np.frombuffer(mmap.mmap(file.fileno(), 0, access=access), dtype)

    def reserve(self, name: str, count: int, dtype: DType) -> HostArray:
        """A new array that takes no space yet. `commit` each part before writing to it."""
        self.resize(name, count * np.dtype(dtype).itemsize)
        return self.open(name, dtype, writable=True)

    def resize(self, name: str, nbytes: int) -> None:
        with self._writing(), (self.path / name).open("ab") as file:
            file.truncate(nbytes)

    def write(self, name: str, parts: Iterable[Any]) -> None:
        """A file of these buffers, which others see whole or not at all."""
        draft = self.path / f"{name}.part"
        with self._writing():
            with draft.open("wb") as file:
                file.writelines(parts)
            draft.rename(self.path / name)

    def claim(self, name: str, nbytes: int, pool: Pool) -> None:
        """A new file whose space is assured, for writing in any order."""
        self.remove(name)
        if self.path.parent == _SHARED_MEMORY or not nbytes:
            self.allocate(name, nbytes, np.uint8, pool)
        else:  # committing would write every page twice
            with self._writing(), (self.path / name).open("wb") as file:
                os.posix_fallocate(file.fileno(), 0, nbytes)

    def commit(self, part: HostArray, pool: Pool | None = None) -> None:
        """Give ``part`` its pages, with an error instead of SIGBUS if there is no room."""

        def populate(span: Span) -> None:
            start, size = ctypes.c_void_p(span.start), ctypes.c_size_t(span.size)
            failed = _libc.madvise(start, size, _MADV_POPULATE_WRITE)
            if failed and ctypes.get_errno() != errno.EINVAL:  # EINVAL: an older kernel
                raise self._full()

        start = part.ctypes.data
        pages = Span(start - start % mmap.PAGESIZE, start + part.nbytes)
        if part.nbytes:
            pool.over(populate, pages, _COMMIT_BYTES) if pool else populate(pages)

    def allocate(self, name: str, count: int, dtype: DType, pool: Pool) -> HostArray:
        array = self.reserve(name, count, dtype)
        self.commit(array, pool)
        return array

    def remove(self, name: str) -> None:
        (self.path / name).unlink(missing_ok=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise self._full() from None
            raise RunError(f"cannot write in {self.path.parent}: {error.strerror}") from None

    def _full(self) -> RunError:
        return RunError(f"{self.path.parent} is full. Set GIMV_SCRATCH to a folder with more room.")


def _remove_if_unused(path: Path) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(path)
        finally:
            os.close(descriptor)


def _leave(path: Path, descriptor: int, pid: int) -> None:
    if os.getpid() == pid:  # a forked child shares its parent's lock, and must leave it alone
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)
        _remove_if_unused(path)


def _clear_abandoned(root: Path) -> None:
    for path in root.glob("gimv-*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if not _NAME.fullmatch(path.name) or status.st_uid != os.getuid():
                continue
            if (path / _TOKEN).exists() or time.time() - status.st_mtime > _UNBORN_SECONDS:
                _remove_if_unused(path)
