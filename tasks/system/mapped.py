"""Files as arrays, and arrays that lie in one file of the user's for other processes to map."""

import contextlib
import ctypes
import errno
import mmap
import os
import sys
import weakref
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray, Span

_MADV_POPULATE_WRITE = 23  # Linux 5.14

if sys.platform != "win32":
    _libc = ctypes.CDLL(None, use_errno=True)
    _libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    _libc.mmap.restype = ctypes.c_void_p
    _libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    _MAP_FAILED = ctypes.c_void_p(-1).value


class _Mapping:
    def __init__(self, descriptor: int, size: int, writable: bool) -> None:
        if sys.platform == "win32":
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            self._bytes = np.frombuffer(mmap.mmap(descriptor, size, access=access), np.uint8)
            address = self._bytes.ctypes.data
        else:  # before Python 3.13, `mmap.mmap` keeps a file descriptor open for each mapping
            access = mmap.PROT_READ | (mmap.PROT_WRITE if writable else 0)
            address = _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
            if address == _MAP_FAILED:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            weakref.finalize(self, _libc.munmap, address, size).atexit = False
        self.pages = Span(address, address + size)
        _mappings[address] = self
        data = address, not writable
        self.__array_interface__ = {"version": 3, "typestr": "|u1", "shape": (size,), "data": data}


_mappings = weakref.WeakValueDictionary[int, _Mapping]()


def map_file(path: Path, *, writable: bool = False) -> HostArray:
    """Its bytes, mapped for as long as any view of them lasts."""
    with path.open("r+b" if writable else "rb") as file:
        size = os.fstat(file.fileno()).st_size
        return np.asarray(_Mapping(file.fileno(), size, writable) if size else [], np.uint8)


def is_mapped(array: HostArray) -> bool:
    """Unlike private memory, a file's pages can be dropped and read again."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(owner, _Mapping)


def replaceable(array: HostArray) -> HostArray:
    """For reading while its file is replaced. Windows forbids that, so there it is a copy."""
    return array.copy() if sys.platform == "win32" and is_mapped(array) else array


def map_private(nbytes: int) -> mmap.mmap:
    """Zeros, in huge pages where there are any."""
    if sys.platform == "win32":
        memory = mmap.mmap(-1, nbytes)
    else:
        memory = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with contextlib.suppress(AttributeError, OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def drop_pages(pages: Span) -> None:
    if sys.platform != "win32":
        _libc.madvise(ctypes.c_void_p(pages.start), ctypes.c_size_t(pages.size), mmap.MADV_DONTNEED)


def punch_pages(pages: Span) -> None:
    """Make a hole of them in their file, where Linux and its file system can."""
    if sys.platform == "linux" and pages.size > 0:
        _libc.madvise(ctypes.c_void_p(pages.start), ctypes.c_size_t(pages.size), mmap.MADV_REMOVE)


def drop_all_pages() -> None:
    """Of every mapped file. Other threads may be using them."""
    for reference in _mappings.valuerefs():
        if mapping := reference():  # which keeps its addresses from being used for other memory
            drop_pages(mapping.pages)


def take_pages(pages: Span) -> bool:
    """Whether there was room. Only Linux can tell, and elsewhere they come when first written."""
    if sys.platform == "linux":
        start, size = ctypes.c_void_p(pages.start), ctypes.c_size_t(pages.size)
        if _libc.madvise(start, size, _MADV_POPULATE_WRITE):
            return ctypes.get_errno() == errno.EINVAL  # an older kernel
    return True


@dataclass(frozen=True)
class FileLink:
    paths: Sequence[str]  # tried in turn
    size: int
    header: Sequence[int]  # its start, end and CRC-32: it holds the checksums of all else
    extents: Mapping[str, Sequence[int]]  # each array's start and size

    def sections(self) -> dict[str, HostArray] | None:
        """Each array as bytes, or None if no path leads to that very file from here."""
        start, end, checksum = self.header
        for path in map(Path, self.paths):
            with contextlib.suppress(OSError):
                if path.stat().st_size != self.size:
                    continue
                data = map_file(path)
                if zlib.crc32(data[start:end].data) == checksum:
                    return {name: data[at : at + size] for name, (at, size) in self.extents.items()}
        return None
