"""Where gimv keeps what it can always make again."""

import functools
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from gimv.tasks.system.atomic_files import atomic_file
from gimv.tasks.system.os_calls import is_private, user_id
from gimv.tasks.system.scratch import Scratch, new_name, temporary_root

ROOM_BYTES = 4 << 20  # a few programs' kernels


def cache_folder() -> Path:
    """``$XDG_CACHE_HOME/gimv``, else the user's own temporary one, else one for this process."""
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home
        # platformdirs would replace only this line, and none of the fallbacks.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gimv"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _has_room(folder):
            return folder
    with suppress(OSError):
        folder = temporary_root() / f"gimv-cache-{user_id()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()  # code is loaded from it, and anyone could have made it
        if is_private(status) and stat.S_ISDIR(status.st_mode) and _has_room(folder):
            return folder
    return _for_this_process().path


def write_whole(path: Path, text: str) -> None:
    """Write a file that other processes see whole or not at all."""
    with atomic_file(path, durable=False) as file:
        file.write(text.encode())


def _has_room(folder: Path) -> bool:
    return os.access(folder, os.W_OK) and shutil.disk_usage(folder).free >= ROOM_BYTES


@functools.cache
def _for_this_process() -> Scratch:
    return Scratch.create(new_name(), ROOM_BYTES, guessed=True)
