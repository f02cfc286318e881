"""When to wake this machine's GPUs. It imports nothing that takes time."""

import ctypes
import functools
import threading
from contextlib import suppress
from pathlib import Path

from gimv.tasks.devices.gpu import finding
from gimv.tasks.errors import InputError
from gimv.tasks.system.cores import CPU_COUNT

# Work is counted in arcs that an algorithm runs over. Starting on a GPU takes about as long as one
# core takes for this many.
WORTHY_ARCS_PER_CORE = 1 << 24
BUILDING_WORK = 4  # for each arc that is read and sorted


def is_worth_a_gpu(arcs: int) -> bool:
    return arcs >= WORTHY_ARCS_PER_CORE * CPU_COUNT


def has_several_gpus(backend: str = "auto") -> bool:
    if len(list(Path("/dev").glob("nvidia[0-9]*"))) == 1:
        return False
    return has_gpu(backend) and finding.find(backend).cards > 1


def has_gpu(backend: str = "auto") -> bool:
    try:
        return bool(finding.find(backend))
    except InputError:
        return False


@functools.cache
def wake(backend: str = "auto") -> None:
    """Make CUDA's one context in the background. That takes a second, but not the GIL."""

    def make_context() -> None:
        with suppress(InputError):
            if "cuda" in finding.candidates(backend) and finding.count("cuda") == 1:
                context = ctypes.byref(ctypes.c_void_p())
                finding.nvidia_driver().cuDevicePrimaryCtxRetain(context, 0)

    threading.Thread(target=make_context, name="gimv-wake").start()
