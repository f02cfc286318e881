"""Tracing a program, and compiling every kernel with NVRTC and hipRTC, which need no GPU."""

import gc
import math
import pickle
import re
import weakref
from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
from compilers import ARCHITECTURES, CARDS, check_compiles

import gimv
from gimv._algorithms.momentum import with_momentum
from gimv._algorithms.pagerank import _program
from gimv.tasks.compiler import emit
from gimv.tasks.compiler.functions import Signature, bind
from gimv.tasks.compiler.program import ITERATION, SparseArray, SweepProgram
from gimv.tasks.compiler.uniform import uniform
from gimv.tasks.devices.gpu import sources

LABELS = SweepProgram(
    name="labels",
    dtype="int64",
    initial=lambda v: 0,
    combine2=lambda weight, sent: sent,
    combine_all="min",
    assign=lambda old, arriving, v: old,
    sums={"changed": lambda old, new, v: np.sum(old != new)},
    residual=lambda sums: sums.changed,
)
RESTART = SparseArray(np.array([0]), np.array([1.0]))
PROGRAMS = [
    _program(9, 0.85, None, "float32", False),
    _program(9, 0.85, RESTART, "float32", True),
    _program(9, 0.85, RESTART, "float64", True),
    LABELS,
    replace(LABELS, dtype="float32", combine_all="max", width=3),
    replace(LABELS, dtype="uint64", combine_all="and", width=4),
    replace(LABELS, assign=lambda a, b, v: np.log1p(a // b) % 3 + a**0.5 // 2 + a % b),
    replace(LABELS, dtype="int32", combine_all="sum"),
    replace(LABELS, counts=True, assign=lambda a, b, v: uniform(a, getattr(v, ITERATION), b)),
]
ONE = bind(lambda *_: 1, Signature(3)).traced
SCORES = [
    bind(lambda u, v, shared: shared / np.sqrt(u * v), Signature(3, "float64", 1, dtype)).traced
    for dtype in ("uint32", "uint64")
]
SOURCES = [
    [sources.graph_source],
    [sources.frontier_source],
    [sources.neighbourhood_source],
    [sources.pair_source],
    [sources.match_source, SCORES[0], True],
    [sources.match_source, SCORES[1], False],
    [sources.intake_source],
    [sources.sort_source],
    [sources.walk_source, ONE, "sum", ONE],
    *([sources.grouping_source, for_hubs] for for_hubs in (False, True)),
    *([sources.operator_source, file, ONE, "sum"] for file in ("map.cu", "expand.cu", "find.cu")),
    *([sources.build_source, dtype] for dtype in ("int64", "float32", "float64")),
    [sources.program_source, "update.cu", with_momentum(PROGRAMS[0], 9, 8, directed=False).trace()],
    *(
        [sources.program_source, file, program.trace()]
        for program in PROGRAMS
        for file in sources.PROGRAM_FILES
    ),
]


@pytest.mark.parametrize(
    "assign",
    [
        lambda a, b, v: min(a, b, 3) - max(a, b),
        lambda a, b, v: a if 0 < a < b or b == -2 else abs(-b) * 2,
        lambda a, b, v: (a << 2 | b & 3) ^ (a > b) + (not a),
        lambda a, b, v: (a and b) + 7 * (a / 2 > 1),
    ],
)
def test_a_traced_function_computes_what_the_original_does(assign):
    namespace = {"np": np, "inlined": lambda function: function}
    exec(emit.numba_source(replace(LABELS, assign=assign).trace()), namespace)
    for a in range(-3, 6):
        for b in range(-3, 6):
            assert namespace["assign"]((a,), (b,), 0, None, None) == (assign(a, b, None),)


def test_momentum_is_traced_once_for_each_form():
    def traced(vertices, dtype="float32", restart=None):
        program = _program(vertices, 0.85, restart, dtype, False)
        fixed = with_momentum(program, vertices, 8, directed=False)
        assert fixed.trace() == replace(fixed, is_fixed=False).trace()
        return fixed.trace()

    assert traced(9) is traced(10)
    assert len({traced(9), traced(9, "float64"), traced(9, restart=object())}) == 3


def halve(a, b, v):
    while a > 1:
        a = a >> 1
    return a


@pytest.mark.parametrize(
    ("assign", "message"),
    [
        (lambda a, b, v: a @ b, "@"),
        (lambda a, b, v: math.sqrt(a), "the math module"),
        (lambda a, b, v: np.sin(a), "sin"),
        (lambda a, b, v: [1, 2][a], "indexing"),
        (lambda a, b, v: v.missing, "missing"),
        (lambda a, b, v: (a, b), "returns 2 values"),
        (halve, "a loop"),
    ],
)
def test_what_cannot_be_compiled_is_named(assign, message):
    with pytest.raises(gimv.InputError, match=f"cannot compile assign of labels: .*{message}"):
        replace(LABELS, assign=assign).trace()


def test_every_kernel_file_is_among_the_sources():
    files = {
        each.name
        for each in (resources.files("gimv.tasks.devices.gpu") / "kernels").iterdir()
        if each.name.endswith(".cu")
    }
    text = "".join(source(CARDS["sm_90"], *given) for source, *given in SOURCES)
    assert files == set(re.findall(r'#line 1 "(.*)"', text))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("index", range(len(SOURCES)))
def test_it_compiles(index, architecture):
    check_compiles(architecture, *SOURCES[index])


def test_a_value_that_is_used_many_times_is_traced_once():
    def newton(old, arriving, v):
        root = old
        for _ in range(60):  # 2^60 ways down
            root = (root + old / root) / 2
        return root if root > 1 else 1

    traced = replace(LABELS, dtype="float64", assign=newton).trace()
    assert pickle.loads(pickle.dumps(traced)) in {traced}
    exec(emit.numba_source(traced), namespace := {"np": np, "inlined": lambda function: function})
    assert namespace["assign"]((81.0,), (0.0,), 0, None, None) == (9.0,)


def test_the_code_of_old_programs_is_freed(monkeypatch):
    from gimv.tasks.devices.cpu import device, sweep

    monkeypatch.setattr(device, "MOST_PROGRAMS", 1)
    first = replace(LABELS, assign=lambda a, b, v: a + 4711).trace()  # which no other test holds
    cpu, second = device.CpuDevice(), PROGRAMS[1].trace()
    kernel = cpu.compile(first)._kernels.merge_partial
    kernel(0, 0, 0, 0)
    kept = [weakref.ref(each) for each in (*kernel.loaded.values(), *kernel._variants.values())]
    del kernel
    assert cpu.compile(second) is cpu.compile(second)
    assert sweep._load.cache_info().maxsize
    sweep._load.cache_clear()
    gc.collect()
    assert [each() for each in kept] == [None, None]
