"""The OpenCL devices of this machine: which can be used, why not, and how their warps work."""

import ctypes
import functools
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from gimv.tasks.devices.gpu.backend import Limits
from gimv.tasks.devices.gpu.opencl import OPENCL_DEVICE
from gimv.tasks.errors import InputError
from gimv.tasks.graph.layout import LANES

SUBGROUP = "GIMV_OPENCL_SUBGROUP"  # 32, 64, or 0 for none: to test each form on one device
SUBGROUP_SIZES = 0x4108  # the query of cl_intel_required_subgroup_size, which PyOpenCL lacks
SUBGROUP_EXTENSIONS = {
    "cl_intel_required_subgroup_size",
    "cl_khr_subgroup_ballot",
    "cl_khr_subgroup_shuffle",
}
LEAST_SHARED_BYTES = 32 << 10
MOST_THREADS = 1024
library = ctypes.CDLL(cl._cl.__file__)  # through which OpenCL's own functions are found


@dataclass(frozen=True)
class Card:
    device: Any

    @property
    def name(self) -> str:
        return f"{self.device.name.strip()} ({self.device.platform.name.strip()})"

    @property
    def is_cpu(self) -> bool:
        return bool(self.device.type & cl.device_type.CPU)

    @property
    def has_host_memory(self) -> bool:
        return bool(self.device.host_unified_memory)

    @property
    def problem(self) -> str | None:
        """Why it cannot be used."""
        if "cl_khr_fp64" not in self._extensions:
            return "has no double precision, which Intel's driver emulates if NEO_FP64_EMULATION=1"
        if not {"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= self._extensions:
            return "has no 64-bit atomics"
        if self.device.local_mem_size < LEAST_SHARED_BYTES:
            return f"has under {LEAST_SHARED_BYTES >> 10} KB of local memory"
        with suppress(cl.Error):
            if self.device.svm_capabilities and self.device.address_bits == 64:
                return None
        return "has no shared virtual memory"

    @property
    def is_nvidias(self) -> bool:
        return str(self.device.platform.name).startswith("NVIDIA")

    @functools.cached_property
    def subgroup(self) -> int:
        """A width that holds one warp or two, or else 0."""
        if (asked := os.environ.get(SUBGROUP)) in ("0", "32", "64"):
            return int(asked)
        sizes = (ctypes.c_size_t * 16)()
        # PoCL's subgroups on a CPU are barriers, which the whole block would have to reach.
        if self._extensions >= SUBGROUP_EXTENSIONS and "pocl" not in self.device.extensions:
            device, room = ctypes.c_void_p(self.device.int_ptr), ctypes.sizeof(sizes)
            library.clGetDeviceInfo(device, SUBGROUP_SIZES, ctypes.c_size_t(room), sizes, None)
        return next((width for width in (LANES, 2 * LANES) if width in sizes[:]), 0)

    @property
    def limits(self) -> Limits:
        threads = min(1 << self.device.max_work_group_size.bit_length() - 1, MOST_THREADS)
        return Limits(
            threads=threads if self.subgroup or self.is_nvidias else LANES,
            shared_bytes=self.device.local_mem_size,
            processors=self.device.max_compute_units,
            cooperative=False,
        )

    @property
    def _extensions(self) -> set[str]:
        return set(self.device.extensions.split())


@functools.cache
def cards() -> list[Card]:
    """Those with memory of their own come first, and CPUs last."""
    found: list[Card] = []
    with suppress(cl.Error):  # as it says that there is no driver
        for platform in cl.get_platforms():
            with suppress(cl.Error):
                found += map(Card, platform.get_devices(cl.device_type.GPU | cl.device_type.CPU))
    return sorted(found, key=lambda card: (card.is_cpu, card.has_host_memory))


def chosen_card() -> Card:
    """The first that can be used, among those that `OPENCL_DEVICE` allows."""
    asked = os.environ.get(OPENCL_DEVICE) or "gpu"
    if asked.isdecimal():
        allowed = cards()[int(asked) :][:1]
    elif asked in ("cpu", "gpu"):
        allowed = [card for card in cards() if card.is_cpu == (asked == "cpu")]
    else:
        raise InputError(f"{OPENCL_DEVICE} must be gpu, cpu or a device's number, not {asked!r}")
    for card in allowed:
        if not card.problem:
            return card
    if allowed:
        raise InputError(" and ".join(f"the {card.name} {card.problem}" for card in allowed))
    wanted = f"device {asked}" if asked.isdecimal() else asked.upper()
    raise InputError(f"no OpenCL driver has a {wanted}")


def listing() -> tuple[int, str]:
    """Whether a card is chosen, and every device with its number and what became of it."""
    try:
        chosen, lines = chosen_card(), []
    except InputError as error:
        chosen, lines = None, [] if any(card.problem for card in cards()) else [error.args[0]]
    for number, card in enumerate(cards()):
        fate = "is chosen" if card is chosen else f"needs {OPENCL_DEVICE}={number}"
        lines.append(f"device {number}, {card.name}, {card.problem or fate}")
    return int(chosen is not None), "; ".join(lines)
