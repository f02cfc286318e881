"""Finding this machine's GPUs, and when to wake one. It imports nothing that takes time."""

import ctypes
import functools
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from gimv.tasks.errors import InputError
from gimv.tasks.system.cores import CPU_COUNT

# Work is counted in arcs that an algorithm runs over. Starting on a GPU takes about as long as one
# core takes for this many.
WORTHY_ARCS_PER_CORE = 1 << 24
BUILDING_WORK = 4  # for each arc that is read and sorted


def is_worth_a_gpu(arcs: int) -> bool:
    return arcs >= WORTHY_ARCS_PER_CORE * CPU_COUNT


def count_gpus(*, needs: tuple[str, ...] = ("cupy",)) -> int:
    """How many GPUs workers could use. Raises an error that says why, if none."""
    driver, count = _driver(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        raise InputError("no GPU can be used: the NVIDIA driver finds none")
    if not all(map(find_spec, needs)):
        raise InputError("no GPU can be used: install gimv with its cu12 or cu13 extra")
    return count.value


def may_have_gpu() -> bool:
    """Unlike `has_gpu`, it does not wait for the driver to start."""
    with suppress(InputError):
        return bool(_driver() and find_spec("cupy"))
    return False


def has_several_gpus() -> bool:
    if len(list(Path("/dev").glob("nvidia[0-9]*"))) == 1:
        return False
    return has_gpu() and count_gpus() > 1


def has_gpu() -> bool:
    try:
        return bool(count_gpus())
    except InputError:
        return False


@functools.cache
def wake() -> None:
    """Make the only GPU's context in the background. That takes a second, but not the GIL."""

    def make_context() -> None:
        with suppress(InputError):
            if count_gpus() == 1:
                _driver().cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=make_context, name="gimv-wake").start()


def _driver() -> ctypes.CDLL:
    if sys.platform != "linux":
        raise InputError("no GPU can be used: gimv uses GPUs only under Linux, which includes WSL2")
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise InputError("no GPU can be used: there is no NVIDIA driver") from None
