"""Compiles a kernel source for cards that are not here."""

import ctypes
import os

import pytest

from gimv.tasks.devices.gpu.backend import Limits
from gimv.tasks.devices.gpu.sources import CUPY_OPTIONS, dialect

CARDS = {
    "sm_75": Limits(threads=1024, shared_bytes=64 << 10, processors=40, cooperative=True),
    "sm_90": Limits(threads=1024, shared_bytes=227 << 10, processors=132, cooperative=True),
    "gfx90a": Limits(threads=1024, shared_bytes=64 << 10, processors=104, cooperative=False),
    "gfx1100": Limits(threads=1024, shared_bytes=64 << 10, processors=48, cooperative=False),
}
ARCHITECTURES = [
    pytest.param(name, marks=[pytest.mark.extended] * (name != "sm_90")) for name in CARDS
]


def check_compiles(architecture, source, *given):
    """``source`` is a function of `sources`."""
    check = _nvrtc if architecture.startswith("sm_") else _hiprtc
    check(source(CARDS[architecture], *given), architecture)


def _nvrtc(source, architecture):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    text = (dialect("cuda") + source).encode()
    _, program = nvrtc.nvrtcCreateProgram(text, b"gimv.cu", 0, [], [])
    options = [option.encode() for option in (*CUPY_OPTIONS, f"--gpu-architecture={architecture}")]
    [status] = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def _hiprtc(source, architecture):
    if not (path := os.environ.get("GIMV_HIPRTC")):
        pytest.skip("GIMV_HIPRTC does not name libhiprtc.so")
    hip, program, size = ctypes.CDLL(path), ctypes.c_void_p(), ctypes.c_size_t()
    text = (dialect("rocm") + source).encode()
    assert hip.hiprtcCreateProgram(ctypes.byref(program), text, b"gimv.cu", 0, None, None) == 0
    options = [option.encode() for option in (*CUPY_OPTIONS, f"--offload-arch={architecture}")]
    passed = (ctypes.c_char_p * len(options))(*options)
    status = hip.hiprtcCompileProgram(program, len(options), passed)
    hip.hiprtcGetProgramLogSize(program, ctypes.byref(size))
    hip.hiprtcGetProgramLog(program, log := ctypes.create_string_buffer(size.value + 1))
    hip.hiprtcDestroyProgram(ctypes.byref(program))
    assert status == 0, log.value.decode()
