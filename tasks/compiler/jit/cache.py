"""Keeps kernels' object code in ``__pycache__`` beside their source, or else in gimv's cache."""

import functools
import hashlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from gimv.tasks.compiler.compiling import compiling
from gimv.tasks.compiler.jit.arguments import Signature
from gimv.tasks.compiler.jit.loader import Code, host_cpu
from gimv.tasks.compiler.jit.numba_internals import compile_kernel
from gimv.tasks.compiler.jit.source import digest
from gimv.tasks.errors import RunError
from gimv.tasks.system.atomic_files import atomic_file
from gimv.tasks.system.cache import cache_folder

Compiler = Callable[[Callable[..., Any], Signature], Code]


class Variant:
    """A kernel for one signature. Its file is three lines: a checksum, and the parts of `Code`."""

    _known: ClassVar["WeakValueDictionary[str, Variant]"] = WeakValueDictionary()

    def __init__(self, function: Callable[..., Any], signature: Signature, name: str) -> None:
        self.signature = signature
        self._function = function
        self._name = name
        self._code: Code | None = None
        self._lock = threading.Lock()

    @classmethod
    def of(cls, function: Callable[..., Any], signature: Signature) -> "Variant":
        """Equal kernels share one, so that a process compiles each once."""
        key = hashlib.sha256(f"{_toolchain()} {digest(function)} {signature}".encode())
        name = f"{function.__name__}-{key.hexdigest()[:32]}.kernel"
        return cls._known.setdefault(name, cls(function, signature, name))

    def cached(self) -> Code | None:
        if self._code is None and (code := self._read()):
            self._code = code
        return self._code

    def code(self) -> Code:
        if code := self.cached():
            return code
        with compiling():
            return self.compile(compile_kernel)

    def compile(self, compiler: Compiler) -> Code:
        """If another thread is at it, wait for that one."""
        with self._lock:
            if (code := self.cached()) is None:
                code = self._code = compiler(self._function, self.signature)
                self._write(code)
            return code

    def _read(self) -> Code | None:
        for folder in self._folders():
            with suppress(OSError):
                checksum, _, content = (folder / self._name).read_bytes().partition(b"\n")
                if checksum == self._checksum(content):
                    result, _, object_file = content.partition(b"\n")
                    return Code(result.decode(), object_file)
        return None

    def _write(self, code: Code) -> None:
        content = code.result.encode() + b"\n" + code.object_file
        for folder in self._folders():
            with suppress(OSError):  # it is read-only or full
                folder.mkdir(exist_ok=True)
                with atomic_file(folder / self._name, durable=False) as file:
                    file.write(self._checksum(content) + b"\n" + content)
                return

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + content).hexdigest().encode()

    def _folders(self) -> Iterator[Path]:
        source = Path(self._function.__code__.co_filename)
        if source.is_file():  # a sweep program has none
            yield source.parent / "__pycache__"
        with suppress(OSError, RunError):  # no folder can be written
            yield cache_folder() / "kernels"


@functools.cache
def _toolchain() -> str:
    """A digest of all else that decides a kernel's code. Numba's version is read, not imported."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    for package in ("numba", "llvmlite"):
        spec = importlib.util.find_spec(package)
        if spec and spec.origin:
            files += [Path(spec.origin), *Path(spec.origin).parent.glob("_version.py")]
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("NUMBA_") and not name.startswith(("NUMBA_CUDA", "NUMBA_CACHE"))
    )
    described = repr((sys.version, np.__version__, host_cpu(), settings)).encode()
    return hashlib.sha256(b"".join([described, *map(Path.read_bytes, files)])).hexdigest()
