"""CPU kernels are compiled once, loaded without Numba, and refuse what they cannot do."""

import errno
import math
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from gimv._display import progress
from gimv.tasks.arrays import Span
from gimv.tasks.compiler import compiling
from gimv.tasks.compiler.jit import ahead, cache, compile_ahead, kernel
from gimv.tasks.compiler.jit.source import digest, llvm
from gimv.tasks.compiler.jit.symbols import undefined_symbols
from gimv.tasks.devices.cpu import bitmap
from gimv.tasks.errors import RunError

PLAIN = """
import math
import numpy as np
from gimv.tasks.compiler.jit import *
"""
SCALED = """
FACTOR = 3

@inlined
def scale(x):
    return FACTOR * x

@kernel
def f(x):
    return scale(x) + lowest_bit(8)
"""


def define(source):
    """As a new process would, if `restart` came first."""
    scope = {}
    exec(PLAIN + source, scope)
    return scope["f"]


def restart():
    cache.Variant._known.clear()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty cache. Kernels from `define` have no source file to be kept beside."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    restart()
    return tmp_path / "gimv" / "kernels"


@pytest.fixture
def compiled(monkeypatch):
    """The names of the kernels that this process compiles."""
    names, real = [], cache.compile_kernel

    def compile_kernel(function, signature):
        names.append(function.__name__)
        return real(function, signature)

    monkeypatch.setattr(cache, "compile_kernel", compile_kernel)
    return names


def test_scalars_and_tuples_keep_their_types():
    @kernel
    def echo(a, b, c, pairs, empty):
        return c, a, b, pairs[0][1], pairs[1], pairs[2], pairs[3] + len(empty)

    pairs = Span(1, 2), np.float32(0.5), np.uint64(2**64 - 1), np.int8(-3)
    returned = echo(-(2**63), 0.1, True, empty=(), pairs=pairs)
    assert returned == (True, -(2**63), 0.1, 2, 0.5, 2**64 - 1, -3)
    assert [type(each) for each in returned] == [bool, int, float, int, float, int, int]
    with pytest.raises(OverflowError, match="echo takes no int beyond int64"):
        echo(2**63, 0.1, True, pairs, ())


def test_arrays_of_any_layout():
    @kernel
    def add_rows(table, records):
        for row in range(table.shape[0]):
            for value in table[row]:
                records[row].total += value

    table = np.arange(24, dtype=np.int16).reshape(4, 6)
    table.flags.writeable = False
    for view in (table, table.T, table[::-1, 1::2], table[:0]):
        records = np.zeros(len(view), [("flag", "u1"), ("total", "f8")])
        assert add_rows(view, records) is None
        assert records["total"].tolist() == view.sum(axis=1).tolist()


def test_the_arithmetic_of_sweep_programs_needs_only_the_c_library():
    results = (
        "x ** y, x // y, x % y, x ** i, i ** j, i // j, i % j, np.sqrt(x), np.exp(x), np.log(x), "
        "np.log2(x), np.log1p(x), np.tanh(x), np.floor(x), np.ceil(x), abs(-y), math.log(y)"
    )
    f = define(f"@kernel\ndef f(x, y, i, j):\n    return {results}")
    for real, whole in ((np.float32, np.int32), (float, int)):
        values = {"x": real(7.5), "y": real(2.25), "i": whole(-7), "j": whole(3)}
        expected = eval(results, {"np": np, "math": math, **values})
        assert f(*values.values()) == pytest.approx(expected, rel=1e-6)


CALLER = """
@own = internal global double 2.0
declare double @tanh(double)
declare double @_private(double)
define double @entry(double %x) {
    %scale = load volatile double, double* @own
    %y = call double @tanh(double %x)
    %z = call double @_private(double %y)
    %remainder = frem double %z, %scale
    ret double %remainder
}
"""


@pytest.mark.parametrize(
    "triple",
    [
        *("x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc-elf"),
        *("x86_64-apple-darwin", "arm64-apple-darwin"),
    ],
)
def test_what_a_kernel_needs_is_found_in_each_systems_object_files(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(jit=True)
    except RuntimeError:
        pytest.skip("this llvmlite cannot write code for that processor")
    module = llvm.parse_assembly(CALLER)
    module.triple, module.data_layout = triple, str(machine.target_data)
    assert sorted(undefined_symbols(machine.emit_object(module))) == ["_private", "fmod", "tanh"]


@pytest.mark.parametrize(
    ("body", "argument", "message"),
    [
        ("return np.zeros(x)[0]", 1, "allocate nothing"),
        ("return x", np.zeros(1), "cannot be compiled"),
        ("return (x, (x, x))", 1, "which is not a number"),
        ("x[0] = 1", np.frombuffer(bytes(8)), "readonly"),
        ("print(x)", 1, "not in the C library|only in this process"),
        ("return math.frexp(x)[0]", 1.0, "needs numba_frexp, which is not in the C library"),
        ("return LARGE[x]\nLARGE = np.zeros(1 << 18)", 1, "only in this process"),
        ("pass", None, "not NoneType"),
        ("pass", [1], "not list"),
        ("pass", np.array([None]), "an array of object"),
        ("pass", np.zeros(1, ">i4"), "an array of >i4"),
    ],
)
def test_what_a_kernel_cannot_do_is_an_error(body, argument, message):
    with pytest.raises(TypeError, match=message):
        define(f"@kernel\ndef f(x):\n    {body}")(argument)


def test_an_exception_in_a_kernel_and_a_helper_outside_one():
    f = define("@kernel\ndef f(x):\n    if x:\n        raise ValueError")
    assert f(0) is None
    with pytest.raises(RunError, match="the kernel f raised"):
        f(1)
    with pytest.raises(TypeError, match="only a kernel can call words_at"):
        bitmap.words_at(0)


def test_the_digest_covers_what_a_kernel_reaches_and_no_more():
    def of(source):
        return digest(define(source).function)

    edits = [
        ("= 3", "= 4"),
        ("= 3", "= 3.0"),
        ("= 3", "= np.int32(3)"),
        ("= 3", "= np.arange(2000)"),
        ("= 3", "= np.arange(2000) * (np.arange(2000) != 999)"),
        ("FACTOR * x", "FACTOR + x"),
        ("@inlined", "@unordered"),
        ("FACTOR = 3", "FACTOR = 3; lowest_bit = count_bits"),
        ("FACTOR = 3", "FACTOR = 3; lowest_bit = fetch_add"),
        ("FACTOR = 3", "FACTOR = 3; lowest_bit = fetch_or"),
    ]
    assert len({of(SCALED), *(of(SCALED.replace(*edit)) for edit in edits)}) == len(edits) + 1
    assert of("\n\nUNUSED = 1" + SCALED) == of(SCALED)
    through_module = (
        "sizes = type(math)('sizes')\nsizes.N = {}\n@kernel\ndef f():\n    return sizes.N"
    )
    assert of(through_module.format(1)) != of(through_module.format(2))


def test_a_changed_constant_reaches_a_helper_that_was_compiled_before():
    f = define(SCALED)
    assert f(2) == 9
    f.function.__globals__["FACTOR"] = 4
    assert kernel(f.function)(2) == 11


def test_a_damaged_file_is_compiled_again(folder, compiled):
    assert define(SCALED)(2) == 9
    (path,) = folder.iterdir()
    whole = path.read_bytes()
    for content in (whole, b"", whole[:-9], whole[:200] + bytes([whole[200] ^ 1]) + whole[201:]):
        path.write_bytes(content)
        restart()
        compiled.clear()
        assert define(SCALED)(2) == 9
        assert len(compiled) == (content != whole)


def test_another_cpu_compiles_its_own(monkeypatch, compiled):
    define(SCALED)(2)
    monkeypatch.setattr(cache, "_toolchain", cache._toolchain.__wrapped__)
    monkeypatch.setattr(cache, "host_cpu", lambda: ("other", ""))
    define(SCALED)(2)
    assert len(compiled) == 2


def test_a_full_cache_only_costs_time(monkeypatch, folder):
    def atomic_file(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(cache, "atomic_file", atomic_file)
    assert define(SCALED)(2) == 9
    assert not any(folder.iterdir())


def test_threads_compile_once_and_run_without_the_gil(compiled):
    meet = define("""
@kernel
def f(address, threads):
    fetch_add(pointer(address, np.int64), 0, 1)
    while fetch_or(pointer(address, np.int64), 0, 0) < threads:
        pass
""")
    arrived = np.zeros(1, np.int64)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(meet, [arrived.ctypes.data] * 3, [3] * 3))
    assert compiled == ["f"]


def test_kernels_pickle_by_reference():
    assert pickle.loads(pickle.dumps(bitmap.mark)) is bitmap.mark


LATER_RUN = """
import importlib, pkgutil, sys
import gimv.tasks.devices.cpu as cpu
for module in pkgutil.iter_modules(cpu.__path__):
    if module.name != "template":
        importlib.import_module(f"{cpu.__name__}.{module.name}")
print("numba" in sys.modules, "llvmlite" in sys.modules)
import mine
print(mine.f(2), mine.g(0.0), "numba" in sys.modules)
"""


def test_a_later_run_never_imports_numba(tmp_path, python):
    source = PLAIN + SCALED + "@kernel\ndef g(x):\n    return np.tanh(x)"
    (path := tmp_path / "mine.py").write_text(source)
    exec(compile(source, path, "exec"), scope := {})
    assert (scope["f"](2), scope["g"](0.0)) == (9, 0)
    assert len(list(tmp_path.glob("__pycache__/*.kernel"))) == 2
    done = python("-c", LATER_RUN)
    assert done.stdout.split() == ["False", "False", "9", "0.0", "False"], done.stderr


def wait_for_processes():
    for driver in ahead._drivers:
        driver.join()


def test_spare_cores_compile_ahead(monkeypatch, compiled):
    monkeypatch.setattr(ahead, "CPU_COUNT", 16)
    monkeypatch.setattr(ahead, "MOST_PROCESSES", 2)
    monkeypatch.setattr(ahead, "available_memory", lambda: 1 << 40)
    f, wrong = define(SCALED), define("@kernel\ndef f(x):\n    return x.nothing")
    compile_ahead((wrong, 0), (f, 0), (f, 0.0), (f, np.uint8(0)))
    assert len(ahead._drivers) == 2
    wait_for_processes()
    restart()
    monkeypatch.setattr(threading, "Thread", None)  # what is cached starts nothing
    compile_ahead((f, 0), (f, 0.0))
    assert (f(2), f(0.5), f(np.uint8(1)), compiled) == (9, 4.5, 6, [])
    with pytest.raises(TypeError, match="nothing"):
        wrong(0)


@pytest.mark.parametrize("executable", ["/bin/false", "/nowhere"])
def test_a_process_that_fails_leaves_the_work_to_the_caller(monkeypatch, executable):
    monkeypatch.setattr(ahead, "CPU_COUNT", 2)
    monkeypatch.setattr(ahead, "_waiting", [])
    monkeypatch.setattr(sys, "executable", executable)
    kernels = [define(f"@kernel\ndef f(x: int):\n    return x + {n}") for n in range(2)]
    compile_ahead(*((each, 0) for each in kernels))
    wait_for_processes()
    assert [each(1) for each in kernels] == [1, 2]


def test_the_progress_line_tells_of_long_compiling(monkeypatch):
    drawn = []

    @contextmanager
    def terminal():
        yield lambda text, *_: drawn.append(text)

    def next_line():
        count = len(drawn)
        while len(drawn) < count + 2:
            time.sleep(0.001)
        return drawn[-1]

    monkeypatch.setattr(progress, "_on_terminal", terminal)
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(progress, "REFRESH_SECONDS", 0.001)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(compiling, "LONG_SECONDS", math.inf)
    with progress.Progress("Reading"):
        with compiling.compiling():
            assert next_line() == "Reading"
            monkeypatch.setattr(compiling, "LONG_SECONDS", 0)
            assert next_line() == progress.COMPILING
        assert next_line() == "Reading"
