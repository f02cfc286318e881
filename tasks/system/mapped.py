"""Arrays that lie in one file of the user's, for other processes to map."""

import contextlib
import mmap
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gimv.tasks.arrays import HostArray


class MappedFile(mmap.mmap):
    """Unlike private memory, its pages can be dropped and read again."""


def is_mapped(array: HostArray) -> bool:
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return isinstance(getattr(owner, "obj", owner), MappedFile)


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
                with path.open("rb") as file:
                    memory = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
                if zlib.crc32(memory[start:end]) == checksum:
                    data = np.frombuffer(memory, np.uint8)
                    return {name: data[at : at + size] for name, (at, size) in self.extents.items()}
        return None
