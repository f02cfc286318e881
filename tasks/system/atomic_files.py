"""Files that appear whole or not at all, and leave no draft behind."""

import fcntl
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_DRAFT = re.compile(r"\.gimv-[0-9a-f]{32}\.part")
_UNBORN_SECONDS = 60  # an empty draft may be one whose writer is about to lock it


def draft_name() -> str:
    return f".gimv-{uuid.uuid4().hex}.part"


@contextmanager
def atomic_file(target: Path, *, publish: bool = True, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write beside ``target``, and rename over it only once all is on disk.

    Where it can, the draft has no name until then. Elsewhere its writer holds a lock on it, and the
    next writer in that folder clears a draft that nobody holds.
    """
    draft = target.with_name(draft_name())
    _clear_abandoned(target.parent)
    try:
        unnamed = _open_unnamed(target.parent)
        with unnamed or draft.open("xb") as file:
            with suppress(OSError):  # a file system without locks
                fcntl.flock(file, fcntl.LOCK_EX)  # filelock would open a second file, by name
            with suppress(FileNotFoundError):
                shutil.copymode(target, _link_to(file) if unnamed else draft)
            yield file
            file.flush()
            if publish:
                if durable:
                    os.fsync(file.fileno())
                if unnamed:  # only given a descriptor does Python follow the link, which it must
                    os.link(_link_to(file), draft, src_dir_fd=file.fileno())
                draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _link_to(file: IO[bytes]) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _open_unnamed(folder: Path) -> IO[bytes] | None:
    if hasattr(os, "O_TMPFILE") and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _clear_abandoned(folder: Path) -> None:
    for path in folder.glob(".gimv-*.part"):
        with suppress(OSError):
            status = path.lstat()
            if not _DRAFT.fullmatch(path.name) or status.st_uid != os.getuid():
                continue
            if status.st_size or time.time() - status.st_mtime > _UNBORN_SECONDS:
                with path.open("r+b") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    path.unlink()
