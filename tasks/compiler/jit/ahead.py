"""Compiles kernels in other processes before they are needed, since Numba holds the GIL.

The processes take the kernel that will be needed last. The caller compiles any that it needs
before one of them has taken it, so it never waits for a process to start, and loses only time if
one fails.
"""

import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gimv.tasks.compiler.jit.arguments import Signature
from gimv.tasks.compiler.jit.cache import Variant
from gimv.tasks.compiler.jit.loader import Code
from gimv.tasks.system.cores import CPU_COUNT
from gimv.tasks.system.scratch import available_memory

MOST_PROCESSES = 4  # starting one takes as long as compiling a few kernels
PROCESS_BYTES = 1 << 30  # of free memory for each, which uses a fifth of that
_SERVE = (
    "import sys; sys.path[:] = sys.argv[1:]\nimport gimv.tasks.compiler.jit.server as s; s.serve()"
)

_waiting: list[Variant] = []
_drivers: list[threading.Thread] = []
_lock = threading.Lock()


def compile_elsewhere(variants: Sequence[Variant]) -> None:
    if all(each.cached() for each in variants):
        return
    with _lock:
        _waiting[:] = [each for each in dict.fromkeys([*_waiting, *variants]) if not each.cached()]
        _drivers[:] = [each for each in _drivers if each.is_alive()]
        spare = min(CPU_COUNT - 1, available_memory() // PROCESS_BYTES, MOST_PROCESSES)
        while len(_drivers) < min(spare, len(_waiting)):
            _drivers.append(threading.Thread(target=_drive, name="gimv-compile", daemon=True))
            _drivers[-1].start()


def _drive() -> None:
    """Start a process and keep it busy. It ends when its input does, even if this one is killed."""
    import cloudpickle  # type: ignore[import-untyped]

    command, pipe = [sys.executable, "-P", "-c", _SERVE, *sys.path], subprocess.PIPE
    with (
        suppress(Exception),  # the caller will compile the kernel, and see any error in it
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process,
    ):
        requests, replies = process.stdin, process.stdout
        assert requests is not None
        assert replies is not None

        def compile_there(function: Callable[..., Any], signature: Signature) -> Code:
            cloudpickle.dump((function, signature), requests)
            requests.flush()
            return Code(*pickle.load(replies))

        pickle.load(replies)  # it is ready
        while variant := _take():
            variant.compile(compile_there)


def _take() -> Variant | None:
    with _lock:
        return _waiting.pop() if _waiting else None
