"""The calls on files and processes that Linux, macOS and Windows do not all have.

Windows refuses to remove, rename or shorten a file that any process has open or mapped. So there,
to keep a file open is to hold a shared lock on it.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

if sys.platform == "win32":
    _seeking = threading.Lock()

    @contextmanager
    def _at(descriptor: int, start: int) -> Iterator[None]:
        """It goes back afterwards, for a buffered file trusts the descriptor's position."""
        with _seeking:
            before = os.lseek(descriptor, 0, os.SEEK_CUR)
            os.lseek(descriptor, start, os.SEEK_SET)
            try:
                yield
            finally:
                os.lseek(descriptor, before, os.SEEK_SET)

    def read_at(descriptor: int, count: int, start: int) -> bytes:
        with _at(descriptor, start):
            return os.read(descriptor, count)

    def write_at(descriptor: int, data: memoryview, start: int) -> int:
        with _at(descriptor, start):
            return os.write(descriptor, data)

    def lock(descriptor: int, *, shared: bool) -> None:
        pass

    def unlock(descriptor: int) -> None:
        pass

    def user_id() -> int:
        return 0

    def is_mine(status: os.stat_result) -> bool:
        """`stat` names no owner, but each user has a temporary folder of their own."""
        return True

    def is_private(status: os.stat_result) -> bool:
        return True

    def file_limit() -> int:
        return 8192  # the C runtime's

    def resident_limit() -> int:
        return sys.maxsize

    def after_fork(in_child: Callable[[], None]) -> None:
        pass

else:
    import fcntl
    import resource

    read_at = os.pread
    write_at = os.pwrite

    def lock(descriptor: int, *, shared: bool) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)

    def lock_if_free(descriptor: int) -> None:
        """Raises `OSError` if another has a lock."""
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)

    def user_id() -> int:
        return os.geteuid()

    def is_mine(status: os.stat_result) -> bool:
        return status.st_uid == os.getuid()

    def is_private(status: os.stat_result) -> bool:
        return is_mine(status) and not status.st_mode & 0o077

    def file_limit() -> int:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def resident_limit() -> int:
        return resource.getrlimit(resource.RLIMIT_RSS)[1]

    def after_fork(in_child: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=in_child)


if sys.platform == "linux":

    def read_into(descriptor: int, buffer: memoryview, start: int) -> int:
        return os.preadv(descriptor, [buffer], start)

    def preallocate(descriptor: int, nbytes: int) -> None:
        os.posix_fallocate(descriptor, 0, nbytes)

    def bypass_page_cache(file: IO[bytes]) -> None:
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)

else:

    def read_into(descriptor: int, buffer: memoryview, start: int) -> int:
        data = read_at(descriptor, len(buffer), start)
        buffer[: len(data)] = data
        return len(data)

    def preallocate(descriptor: int, nbytes: int) -> None:
        """On macOS the file is sparse, so the disk may still fill while it is written."""
        os.ftruncate(descriptor, nbytes)

    def bypass_page_cache(file: IO[bytes]) -> None:
        pass
