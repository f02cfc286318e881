"""Compiles a kernel to object code. Every use of Numba's internals is here.

Numba only types the kernel and its helpers and lowers them to LLVM's IR. Left to itself it would
also optimize each helper and generate its machine code, and again for every caller. Here LLVM
does both once, for the whole kernel.
"""

import functools
import gc
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from types import CellType, FunctionType
from typing import Any

import numpy as np

from gimv.tasks.compiler.jit.arguments import SCALAR_CODES, ArrayType, Signature
from gimv.tasks.compiler.jit.loader import ENTRY, Code, target_machine
from gimv.tasks.compiler.jit.source import (
    Inlined,
    Intrinsic,
    Marked,
    Unordered,
    cgutils,
    digest,
    ir,
    llvm,
    names_in,
    numba,
    types,
)

_OPTIONS = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,  # Numba's allocator and reference counts, which a later run will not have
}
_ADDRESS = "numba.dynamic.globals"
MOST_GIVEN = 500
_lock = threading.Lock()
_given: dict[str, Any] = {}  # to Numba, by digest. It keeps a helper's IR for the next kernel.


def compile_kernel(function: Callable[..., Any], signature: Signature) -> Code:
    with _lock, _without_collection():
        if len(_given) > MOST_GIVEN:
            _given.clear()
        try:
            entry = _entry(_for_numba(Inlined(function)), signature)
            words = (types.CPointer(types.int64),)
            entry.compile(words)
            compiled = entry.overloads[words]
            result = _result_format(compiled.signature.return_type)
            object_file = _generate(entry.inspect_llvm(words), compiled.fndesc.mangled_name)
        except (numba.core.errors.NumbaError, TypeError) as error:
            raise TypeError(
                f"the kernel {function.__name__} cannot be compiled. It must keep to the rules in "
                f"gimv.tasks.compiler.jit, and allocate nothing: {error}"
            ) from error
    return Code(result, object_file)


# CPython maps and unmaps 16 KB of stack whenever a call crosses the end of the last piece, which
# takes an eighth of Numba's time. A frame this large gets a piece with room for all that it calls.
compile_kernel.__code__ = compile_kernel.__code__.replace(co_stacksize=1 << 16)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Numba makes so many objects that looking for cycles would slow it down."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _for_numba(value: Any) -> Any:
    """A marked function as Numba's, in a copy of its scope that has the same done to it."""
    if not isinstance(value, Marked):
        return value
    key = digest(value)
    if key not in _given:
        function: Any = value.function
        if isinstance(value, Intrinsic):
            _given[key] = numba.extending.intrinsic(function)
            return _given[key]
        scope: dict[str, Any] = {}
        cells = tuple(CellType(_for_numba(c.cell_contents)) for c in function.__closure__ or ())
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        _given[key] = _jit(copy, fastmath={"reassoc"} if isinstance(value, Unordered) else False)
        for name in function.__globals__.keys() & names_in(function.__code__):
            scope[name] = _for_numba(function.__globals__[name])
    return _given[key]


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    return numba.njit(pipeline_class=_lowering_only(), **_OPTIONS, **options)(function)


@functools.cache
def _lowering_only() -> type:
    """Numba's compiler, with a library of code that only collects IR."""
    codegen: Any = importlib.import_module("numba.core.codegen")
    compiler: Any = importlib.import_module("numba.core.compiler")

    def skip(*_: Any) -> None:
        pass

    class Library(codegen.JITCodeLibrary):  # type: ignore[misc]
        _optimize_functions = _optimize_final_module = _finalize_specific = skip

    class Codegen(codegen.JITCPUCodegen):  # type: ignore[misc]
        _library_class = Library
        _add_module = set_env = skip

    collector = Codegen("gimv")

    class Compiler(compiler.Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = collector.create_library(function.__name__)
            return super().compile_extra(function)

    return Compiler


def _entry(kernel: Any, signature: Signature) -> Any:
    """A function of one pointer, to the words of `arguments`."""
    taken = _numba_type(signature)

    def typed(_: Any, words: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            places = (cgutils.gep(builder, arguments[0], index) for index in count())
            return _read(context, builder, taken, places)

        return taken(words), generate

    read_arguments = numba.extending.intrinsic(typed)
    return _jit(lambda words: kernel(*read_arguments(words)))


def _numba_type(described: Any) -> Any:
    if isinstance(described, tuple):
        return types.Tuple([_numba_type(each) for each in described])
    if isinstance(described, ArrayType):
        element, layout = numba.from_dtype(described.dtype), "C" if described.contiguous else "A"
        return types.Array(element, described.ndim, layout, readonly=not described.writable)
    return numba.from_dtype(described)


def _read(context: Any, builder: Any, kind: Any, places: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = [_read(context, builder, each, places) for each in kind]
        return context.make_tuple(builder, kind, members)
    if isinstance(kind, types.Array):
        return _read_array(context, builder, kind, builder.load(next(places)))
    place = builder.bitcast(next(places), context.get_data_type(kind).as_pointer())
    return context.unpack_value(builder, kind, place)


def _read_array(context: Any, builder: Any, kind: Any, identity: Any) -> Any:
    """Where NumPy's C API has them: after the header come the data, ndim, shape and strides."""
    word = ir.IntType(64)

    def read_words(address: Any, number: int) -> list[Any]:
        start = builder.inttoptr(address, word.as_pointer())
        return [builder.load(cgutils.gep(builder, start, index)) for index in range(number)]

    data, _, shape, strides = read_words(builder.add(identity, word(object.__basicsize__)), 4)
    array = context.make_array(kind)(context, builder)
    context.populate_array(
        array,
        data=builder.inttoptr(data, array.data.type),
        shape=read_words(shape, kind.ndim),
        strides=read_words(strides, kind.ndim),
        itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
        meminfo=None,
    )
    return array._getvalue()


def _result_format(kind: Any) -> str:
    if kind == types.none:
        return ""
    if isinstance(kind, types.BaseTuple):
        return f"({''.join(map(_scalar_code, kind))})"
    return _scalar_code(kind)


def _scalar_code(kind: Any) -> str:
    for code in SCALAR_CODES:
        if _numba_type(np.dtype(code)) == types.unliteral(kind):
            return code
    raise TypeError(f"it returns {kind}, which is not a number")


def _generate(text: str, entry: str) -> bytes:
    module, machine = llvm.parse_assembly(text), target_machine()
    for each in (*module.functions, *module.global_variables):
        if each.name == entry:
            each.name = ENTRY
        elif not each.is_declaration and not each.name.startswith(_ADDRESS):
            each.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization, tuning.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    if any(each.name.startswith(_ADDRESS) for each in module.global_variables):
        raise TypeError("it reads a global whose address holds only in this process")
    return bytes(machine.emit_object(module))
