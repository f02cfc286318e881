"""Files that appear whole or not at all, and leave no draft behind."""

import errno
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from gimv.tasks.system import os_calls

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
                os_calls.lock(file.fileno(), shared=False)  # filelock would open it again, by name
            with suppress(FileNotFoundError):
                shutil.copymode(target, _link_to(file) if unnamed else draft)
            yield file
            file.flush()
            if publish:
                if durable:
                    os.fsync(file.fileno())
                if unnamed:  # only given a descriptor does Python follow the link, which it must
                    os.link(_link_to(file), draft, src_dir_fd=file.fileno())
                _rename(file, draft, target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _rename(file: IO[bytes], draft: Path, target: Path) -> None:
    if sys.platform == "win32":
        file.close()
        try:
            draft.replace(target)
        except PermissionError:
            reason = "it is read-only, or this program or another has it open"
            raise PermissionError(errno.EACCES, reason) from None
    else:
        draft.replace(target)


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
            if not _DRAFT.fullmatch(path.name) or not os_calls.is_mine(status):
                continue
            is_old = time.time() - status.st_mtime > _UNBORN_SECONDS
            if sys.platform == "win32":
                if is_old:  # else its writer may have closed it to rename it
                    path.unlink()
            elif status.st_size or is_old:
                with path.open("r+b") as file:
                    os_calls.lock_if_free(file.fileno())
                    path.unlink()
