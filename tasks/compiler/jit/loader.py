"""Turns a kernel's object code into a function, with llvmlite alone."""

import ctypes
import functools
import struct
import sys
from contextlib import suppress
from typing import Any, NamedTuple

from gimv.tasks.compiler.jit.arguments import WORD_BYTES, Signature, word_format
from gimv.tasks.compiler.jit.source import llvm
from gimv.tasks.compiler.jit.symbols import undefined_symbols
from gimv.tasks.errors import RunError

ENTRY = "gimv_kernel"
# Where a kernel's calls lead. None is this process, and Numba uses Intel's SVML if it is there.
LIBRARIES = {
    "win32": ("ucrtbase", "vcruntime140", "ntdll", "svml_dispmd"),
    "darwin": (None, "libsvml.dylib"),
}.get(sys.platform, (None, "libm.so.6", "libsvml.so"))

# Numba's convention: a status, from where to put the result and an exception, and the arguments.
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
_UNREAD_EXCEPTION = ctypes.pointer(ctypes.c_void_p())


class Code(NamedTuple):
    result: str  # for `struct`, and in brackets if it is a tuple
    object_file: bytes


@functools.cache
def host_cpu() -> tuple[str, str]:
    """Its model and its features."""
    features = ""
    with suppress(RuntimeError):  # LLVM cannot tell them everywhere
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_host_cpu_name(), features


def target_machine() -> Any:
    with suppress(AttributeError, RuntimeError):  # llvmlite 0.44 wants it, and later ones refuse
        llvm.initialize()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target, (cpu, features) = llvm.Target.from_triple(llvm.get_process_triple()), host_cpu()
    reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
    return target.create_target_machine(cpu, features, opt=3, reloc=reloc, jit=True)


class Loaded:
    """A kernel's function. It takes the words that `flatten` lists, and ctypes releases the GIL."""

    def __init__(self, name: str, signature: Signature, code: Code) -> None:
        self._name, self._engine = name, _link(name, code.object_file)  # which owns the code
        self.address = self._engine.get_function_address(ENTRY)
        self.entry = _Entry(self.address)
        self.pack = struct.Struct(word_format(signature)).pack
        self._result, self._is_tuple = struct.Struct(code.result.strip("()")), "(" in code.result
        self.room = ctypes.c_int64 * (self._result.size // WORD_BYTES + 1)

    def __call__(self, words: list[Any]) -> Any:
        returned = self.room()
        return self.result(self.entry(returned, _UNREAD_EXCEPTION, self.pack(*words)), returned)

    def result(self, status: int, returned: Any) -> Any:
        if status:
            raise RunError(f"the kernel {self._name} raised an exception")
        if not self._result.size:
            return None
        values = self._result.unpack_from(returned)
        return values if self._is_tuple else values[0]


class Call:
    """A kernel with its arguments, which another kernel can make by its `words`."""

    def __init__(self, loaded: Loaded, words: list[Any], arguments: object) -> None:
        self._loaded, self._words, self._kept = loaded, words, arguments

    @functools.cached_property
    def words(self) -> tuple[int, ...]:
        """The function's address and its three arguments."""
        self._returned = self._loaded.room()
        self._packed = ctypes.create_string_buffer(self._loaded.pack(*self._words))
        given = self._returned, _UNREAD_EXCEPTION.contents, self._packed
        return self._loaded.address, *map(ctypes.addressof, given)

    def make(self) -> Any:
        return self._loaded(self._words)

    def result(self, status: int) -> Any:
        return self._loaded.result(status, self._returned)


def _link(name: str, object_file: bytes) -> Any:
    """LLVM would abort the process for a symbol that it cannot find, so each is found first."""
    for symbol in undefined_symbols(object_file):
        if (address := _find(symbol)) is None:
            raise TypeError(f"the kernel {name} needs {symbol}, which is not in the C library")
        if not llvm.address_of_symbol(symbol):
            llvm.add_symbol(symbol, address)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_file))
    engine.finalize_object()
    return engine


def _find(symbol: str) -> int | None:
    for library in LIBRARIES:
        with suppress(OSError, AttributeError):
            return ctypes.cast(ctypes.CDLL(library)[symbol], ctypes.c_void_p).value
    return None
