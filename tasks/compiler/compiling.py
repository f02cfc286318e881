"""Whether this process is waiting for a compiler, so that the user can be told."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

LONG_SECONDS = 1.0

_lock = threading.Lock()
_waiting = 0  # threads
_since = 0.0  # when the first of them began
_earlier_seconds = 0.0
_this_thread = threading.local()


@contextmanager
def compiling() -> Iterator[None]:
    """Any compiler wraps its work in this, on any thread."""
    global _waiting, _since, _earlier_seconds
    started = time.monotonic()
    with _lock:
        if not _waiting:
            _since = started
        _waiting += 1
    try:
        yield
    finally:
        _this_thread.seconds = seconds_compiling() + time.monotonic() - started
        with _lock:
            _waiting -= 1
            if not _waiting:
                _earlier_seconds += time.monotonic() - _since


def seconds_compiling() -> float:
    """That this thread has spent so far."""
    return getattr(_this_thread, "seconds", 0.0)


def process_seconds_compiling() -> float:
    """During which any thread was compiling, so far."""
    with _lock:
        return _earlier_seconds + (time.monotonic() - _since if _waiting else 0.0)


def is_compiling_long() -> bool:
    """A kernel is being compiled, and together with those before it that has taken long."""
    with _lock:
        return _waiting > 0 and _earlier_seconds + time.monotonic() - _since > LONG_SECONDS
