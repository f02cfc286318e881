"""Finding this machine's GPUs, and the back end for them. It imports nothing that takes time."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

from gimv.tasks.devices.gpu.opencl import OPENCL_DEVICE
from gimv.tasks.errors import InputError

if TYPE_CHECKING:
    from gimv.tasks.devices.gpu.backend import Backend

Choice = Literal["auto", "cuda", "rocm", "opencl"]
BACKENDS = get_args(Choice)[1:]  # in the order in which they are tried
CHOICE = "GIMV_GPU_BACKEND"  # takes the place of "auto"
CARD_FILES = "dri/renderD*", "nvidia[0-9]*", "dxg", "mali*"  # in /dev


class Found(NamedTuple):
    backend: str
    cards: int


def find(choice: str = "auto") -> Found:
    """The first back end that has a GPU to use. Raises an error that says why, if none."""
    reasons = []
    for name in candidates(choice):
        try:
            return Found(name, count(name))
        except InputError as error:
            reasons.append(error.args[0])
    raise InputError(f"no GPU can be used: {'; '.join(dict.fromkeys(reasons))}")


def count(backend: str) -> int:
    """At least one. Otherwise the error is the reason."""
    _PRESENCE[backend]()
    return _COUNTS[backend]()


def account(backend: str) -> tuple[int, str]:
    """How many GPUs it can use, and in words what it found and passed over."""
    try:
        _PRESENCE[backend]()
        if backend == "opencl":
            from gimv.tasks.devices.gpu.opencl.cards import listing

            return listing()
        cards = _COUNTS[backend]()
    except InputError as error:
        return 0, error.args[0]
    return cards, f"{cards} GPU{'s' * (cards > 1)}"


def may_find(choice: str = "auto") -> bool:
    """Unlike `find`, it waits for no driver to start."""
    for name in candidates(choice):
        try:
            _PRESENCE[name]()
            return True
        except InputError:
            pass
    return False


def candidates(choice: str) -> list[str]:
    choice = os.environ.get(CHOICE) or choice if choice == "auto" else choice
    if choice not in get_args(Choice):
        raise InputError(f"{CHOICE} must be auto, cuda, rocm or opencl, not {choice!r}")
    return list(BACKENDS) if choice == "auto" else [choice]


def open_backend(choice: str = "auto") -> "Backend":
    return _open(find(choice).backend)


@functools.cache
def _open(name: str) -> "Backend":
    if name == "opencl":
        from gimv.tasks.devices.gpu.opencl.backend import OpenClBackend

        return OpenClBackend()
    from gimv.tasks.devices.gpu.cupy_backend import CupyBackend

    if CupyBackend.name != name:
        raise InputError(f"the CuPy that is installed is built for {CupyBackend.name}, not {name}")
    return CupyBackend()


def nvidia_driver() -> ctypes.CDLL:
    _require_linux()
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise InputError("there is no NVIDIA driver") from None


def _require_linux() -> None:
    if sys.platform != "linux":
        raise InputError("gimv uses GPUs only under Linux, which includes WSL2")


def _may_use_cuda() -> None:
    nvidia_driver()
    if not find_spec("cupy"):
        raise InputError("for CUDA, install gimv with its cu12 or cu13 extra")


def _may_use_rocm() -> None:
    _require_linux()
    if not Path("/dev/kfd").exists():
        raise InputError("there is no ROCm driver")
    if not find_spec("cupy"):
        raise InputError("for ROCm, install gimv with its rocm extra")


def _may_use_opencl() -> None:
    _require_linux()
    has_card = any(any(Path("/dev").glob(each)) for each in CARD_FILES)
    if not (has_card or os.environ.get(OPENCL_DEVICE)):
        raise InputError("there is no graphics card for OpenCL")
    if not find_spec("pyopencl"):
        raise InputError("for OpenCL, install gimv with its opencl extra")


def _count_cuda() -> int:
    driver, cards = nvidia_driver(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(cards)) or not cards.value:
        raise InputError("the NVIDIA driver finds none")
    return cards.value


def _count_rocm() -> int:
    try:
        import cupy

        if not cupy.cuda.runtime.is_hip:
            raise InputError("for ROCm, install gimv with its rocm extra in place of cu12 or cu13")
        if cards := int(cupy.cuda.runtime.getDeviceCount()):
            return cards
    except (ImportError, RuntimeError) as error:
        raise InputError(f"ROCm does not start: {' '.join(str(error).split())}") from None
    raise InputError("ROCm finds none")


def _count_opencl() -> int:
    """One card can appear under several drivers, so only one is used."""
    from gimv.tasks.devices.gpu.opencl.cards import chosen_card

    chosen_card()
    return 1


_PRESENCE = {"cuda": _may_use_cuda, "rocm": _may_use_rocm, "opencl": _may_use_opencl}
_COUNTS: dict[str, Callable[[], int]] = {
    "cuda": _count_cuda,
    "rocm": _count_rocm,
    "opencl": _count_opencl,
}
