"""How long a scratch folder lasts.

Every process that uses a folder holds a shared lock on it, and the last to leave removes it. The
kernel drops a killed process's locks, so the next process to make a folder clears what is left.
It leaves other machines' folders alone, as it cannot see their locks. An annex lasts at least
as long as the folder that it belongs to.

filelock has no shared `flock`, and cannot lock a folder. Windows cannot open a folder, so there the
lock is a file in it. A folder with a file that is still mapped stays until the next one is made.
"""

import atexit
import contextlib
import errno
import os
import re
import shutil
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from pathlib import Path

from gimv.tasks.errors import RunError
from gimv.tasks.system import os_calls
from gimv.tasks.system.machines import suffix

SHARED_MEMORY = Path("/dev/shm")
ANNEX = "annex"  # in a folder: the link to its annex
TOKEN = "token"  # in a folder: written once its maker has the lock
_LOCK = "lock"  # in a folder, on Windows
_NAME = re.compile(r"(gimv-[0-9a-f]{32})(-annex-\w+)?(-on-\w+)?")  # as in `scratch.py`
_UNBORN_SECONDS = 60  # a folder with no token may be one whose maker is about to lock it
_SPARE_DESCRIPTORS = 24  # left for imports, connections and the files of a run


@dataclass(eq=False)
class _User:
    path: Path
    pid: int
    key: tuple[int, ...] = ()  # the process, and the folder's device and inode
    has_left: bool = False


_users: set[_User] = set()
_descriptors: dict[tuple[int, ...], int] = {}  # the users of one key share one
_still_mapped: set[Path] = set()  # files that Windows has refused to remove
_sharing = threading.RLock()  # a finalizer may run while it is held


class ScratchLock:
    """A lock on a folder, until `leave`, the end of the last reference to this, or exit."""

    def __init__(self, path: Path, *, make: bool) -> None:
        _users.add(user := _User(path, os.getpid()))  # first, for Ctrl-C may come at any line
        self.leave = weakref.finalize(self, _leave, user)
        if make:
            path.mkdir(mode=0o700, exist_ok=True)
        try:
            opened = _open(path, make=make)
        except OSError as error:
            raise (too_many_files() if error.errno == errno.EMFILE else error) from None
        status = os.fstat(opened)
        with _sharing:
            user.key = user.pid, status.st_dev, status.st_ino
            self.descriptor = _descriptors.setdefault(user.key, opened)
        os_calls.lock(self.descriptor, shared=True)
        if opened != self.descriptor:
            os.close(opened)
        elif 0 < os_calls.file_limit() - opened <= _SPARE_DESCRIPTORS:  # it was the lowest one free
            self.leave()
            raise too_many_files()


def _open(path: Path, *, make: bool = False) -> int:
    if sys.platform == "win32":
        return os.open(path / _LOCK, os.O_RDONLY | (os.O_CREAT if make else 0))
    else:  # noqa: RET505  (mypy skips only a branch)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)


def too_many_files() -> RunError:
    return RunError(
        f"a process has too many open files for its limit of {os_calls.file_limit():,}, and each "
        "live graph keeps two or three. Delete the graphs that you have finished with, or raise "
        "the limit with `ulimit -n` before starting Python and any workers."
    )


def _is_live_annex(path: Path) -> bool:
    match = _NAME.fullmatch(path.name)
    return bool(match and match[2] and (SHARED_MEMORY / match[1]).exists())


def _remove_if_unused(path: Path) -> None:
    if _is_live_annex(path):
        return
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            (path / _LOCK).unlink(missing_ok=True)  # refused while anyone has it open
            for file in set(path.iterdir()) - {path / TOKEN}:
                remove_once_unmapped(file)
            if set(path.iterdir()) <= {path / TOKEN}:  # else the token has it tried again soon
                shutil.rmtree(path)
        else:
            descriptor = _open(path)
            try:
                os_calls.lock_if_free(descriptor)
                annex = (path / ANNEX).readlink() if (path / ANNEX).is_symlink() else None
                shutil.rmtree(path)
                if annex and annex.name.startswith(f"{path.name}-annex-"):
                    _remove_if_unused(annex)
            finally:
                os.close(descriptor)


def remove_once_unmapped(path: Path) -> None:
    """A file that Windows refuses to remove is tried again by each later call."""
    if sys.platform == "win32":
        with _sharing:  # or another thread might remove the next file of this name
            _still_mapped.add(path)
            for each in _still_mapped.copy():
                with contextlib.suppress(PermissionError):
                    each.unlink(missing_ok=True)
                    _still_mapped.discard(each)
    else:
        path.unlink(missing_ok=True)


def _leave(user: _User) -> None:
    """If this is interrupted, it is finished when the process exits."""
    if user in _users and os.getpid() == user.pid:  # a forked child must leave its parent's alone
        with _sharing:
            user.has_left = True
            is_last = all(each.has_left for each in _users.copy() if each.key == user.key)
            if is_last and user.key in _descriptors:
                os_calls.unlock(_descriptors[user.key])
                os.close(_descriptors.pop(user.key))
        _remove_if_unused(user.path)
    _users.discard(user)


@atexit.register
def _leave_all() -> None:
    for user in _users.copy():
        _leave(user)


def _after_fork() -> None:
    global _sharing
    _sharing = threading.RLock()


os_calls.after_fork(_after_fork)


def clear_abandoned(root: Path) -> None:
    for path in root.glob("gimv-*"):
        with contextlib.suppress(OSError):
            status = path.lstat()
            match = _NAME.fullmatch(path.name)
            if not match or (match[3] or "") != suffix(root) or not os_calls.is_mine(status):
                continue
            born = "-annex-" in path.name or (path / TOKEN).exists()
            if born or time.time() - status.st_mtime > _UNBORN_SECONDS:
                _remove_if_unused(path)
