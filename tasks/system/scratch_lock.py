"""How long a scratch folder lasts.

Every process that uses a folder holds a shared lock on it, and the last to leave removes it. The
kernel drops a killed process's locks, so the next process to make a folder clears what is left.
An annex lasts at least as long as the folder that it belongs to.
"""

import atexit
import contextlib
import fcntl
import os
import re
import shutil
import time
import weakref
from pathlib import Path

SHARED_MEMORY = Path("/dev/shm")
ANNEX = "annex"  # in a folder: the link to its annex
TOKEN = "token"  # in a folder: written once its maker has the lock
_NAME = re.compile(r"(gimv-[0-9a-f]{32})(-annex-\w+)?")  # as `folder.py` names them
_UNBORN_SECONDS = 60  # a folder with no token may be one whose maker is about to lock it
_joined: dict[object, tuple[Path, list[int], int]] = {}  # a folder, its descriptor, and the process


class ScratchLock:
    """A lock on a folder, until `leave`, the end of the last reference to this, or exit."""

    def __init__(self, path: Path, *, make: bool) -> None:
        ticket = object()
        descriptors: list[int] = []
        _joined[ticket] = path, descriptors, os.getpid()  # first, for Ctrl-C may come at any line
        self.leave = weakref.finalize(self, _leave, ticket)
        if make:
            path.mkdir(mode=0o700, exist_ok=True)
        descriptors.append(os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        self.descriptor = descriptors[0]
        fcntl.flock(self.descriptor, fcntl.LOCK_SH)


def _is_live_annex(path: Path) -> bool:
    match = _NAME.fullmatch(path.name)
    return bool(match and match[2] and (SHARED_MEMORY / match[1]).exists())


def _remove_if_unused(path: Path) -> None:
    if _is_live_annex(path):
        return
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            annex = (path / ANNEX).readlink() if (path / ANNEX).is_symlink() else None
            shutil.rmtree(path)
            if annex and annex.name.startswith(f"{path.name}-annex-"):
                _remove_if_unused(annex)
        finally:
            os.close(descriptor)


def _leave(ticket: object) -> None:
    """If this is interrupted, it is finished when the process exits."""
    if (entry := _joined.get(ticket)) is None:
        return
    path, descriptors, pid = entry
    if os.getpid() == pid:  # a forked child shares its parent's lock, and must leave it alone
        if descriptors:
            fcntl.flock(descriptors[0], fcntl.LOCK_UN)
            os.close(descriptors.pop())
        _remove_if_unused(path)
    _joined.pop(ticket, None)


@atexit.register
def _leave_all() -> None:
    for ticket in list(_joined):
        _leave(ticket)


def clear_abandoned(root: Path) -> None:
    for path in root.glob("gimv-*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            if not _NAME.fullmatch(path.name) or status.st_uid != os.getuid():
                continue
            born = "-annex-" in path.name or (path / TOKEN).exists()
            if born or time.time() - status.st_mtime > _UNBORN_SECONDS:
                _remove_if_unused(path)
