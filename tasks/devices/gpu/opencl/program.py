"""Compiles the kernels as OpenCL C, and launches them.

OpenCL C 1.2 lets no argument be a struct with a pointer in it, and takes no bare address. So each
kernel's heading is rewritten to take all its arguments as one block of words, which it unpacks.
"""

import logging
import re
from collections.abc import Sequence
from struct import pack
from typing import Any

import numpy as np
import pyopencl as cl

from gimv.tasks.devices.gpu.opencl.cards import Card
from gimv.tasks.devices.gpu.opencl.memory import Heap
from gimv.tasks.devices.gpu.sources import dialect
from gimv.tasks.system.cache import cache_folder

_HEADING = re.compile(r"^KERNEL(?: __launch_bounds__\((\w+).*\))?\s+(\w+)\(([^)]*)\) \{", re.M)
# PyOpenCL warns of any log, though it only says "done", and a filter can be overridden.
cl.compiler_output = logging.getLogger("pyopencl").debug


def opencl_source(source: str, subgroup: int, inline_ptx: bool) -> str:
    def rewrite(heading: re.Match[str]) -> str:
        threads, name, parameters = heading[1], heading[2], heading[3].split(",")
        attributes = [f"intel_reqd_sub_group_size({subgroup})"] * bool(subgroup)
        attributes += [f"reqd_work_group_size({threads}, 1, 1)"] * bool(threads)
        members = " ".join(f"{each.strip()};" for each in parameters)
        unpacking = " ".join(
            f"{each.strip()} = arguments_.named.{each.split()[-1]};" for each in parameters
        )
        return (
            f"typedef struct {{ {members} }} {name}_named; "
            f"typedef struct {{ u64 at[(sizeof({name}_named) + 7) / 8]; }} {name}_words; "
            f"__kernel __attribute__(({', '.join(attributes)})) void {name}({name}_words raw_) {{ "
            "__local uint warp[32]; "
            f"const union {{ {name}_words words; {name}_named named; }} arguments_ = {{raw_}}; "
            f"{unpacking}" + "\n" * heading[0].count("\n")
        )

    constants = f"#define SUBGROUP {subgroup}\n#define INLINE_PTX {int(inline_ptx)}\n"
    return constants + dialect("opencl") + _HEADING.sub(rewrite, source)


class OpenClProgram:
    def __init__(self, source: str, card: Card, heap: Heap) -> None:
        options = ["-w", "-cl-std=CL3.0" if card.subgroup else "-cl-std=CL1.2"]
        if card.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        source = opencl_source(source, card.subgroup, card.is_nvidias)
        program = cl.Program(heap.queue.context, source)
        program.build(options, cache_dir=str(cache_folder() / "opencl"))
        self._kernels = {kernel.function_name: kernel for kernel in program.all_kernels()}
        self._heap = heap
        heap.add_kernels()

    def launch(
        self,
        name: str,
        blocks: int,
        threads: int,
        arguments: Sequence[Any],
        shared_bytes: int,
        cooperative: bool,
    ) -> None:
        kernel, queue = self._kernels[name], self._heap.queue
        with self._heap.lock:  # a kernel keeps its arguments too
            kernel.set_arg(0, _words(arguments))
            self._heap.declare(kernel)
            cl.enqueue_nd_range_kernel(queue, kernel, (blocks * threads,), (threads,))
        queue.flush()


def _words(arguments: Sequence[Any]) -> bytes:
    """As C lays out a struct of them."""
    words = bytearray()
    for each in arguments:
        if isinstance(each, int):
            data = pack("q", each)
        elif isinstance(each, (np.ndarray, np.generic)):
            data = each.tobytes()
        else:
            data = pack("d", each) if isinstance(each, float) else pack("Q", each.data.ptr)
        if gap := -len(words) % 8:
            words += bytes(gap % len(data))
        words += data
    return bytes(words + bytes(-len(words) % 8))
