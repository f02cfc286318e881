"""Writes a traced sweep program as source code: C for a GPU, Python for Numba."""

from gimv.tasks.compiler.emit_expressions import C_TYPES, GpuStatements, NumbaStatements, indented
from gimv.tasks.compiler.expression import Node
from gimv.tasks.compiler.program import Traced, TracedAhead

_C_PARAMETERS = {
    "weight": "scalar",
    "v": "i64",
    "arrays": "Arrays",
    "scalars": "Scalars",
}
_BARE = "weight", "v"  # the inputs that have no index
_NEXT_PARAMETERS = "old", "fresh", "sent", "v", "arrays", "scalars"
_AS_VECTORS = """
from gimv.tasks.compiler.jit.lanes import add_lanes as merge, load_lanes, store_lanes

@inlined
def load(values, i):
    return load_lanes(values, i * WIDTH, identity())

@inlined
def store(values, i, value):
    store_lanes(values, i * WIDTH, value)
"""  # in Numba, these replace the functions of the same names for sums of several floats


def _merge(program: Traced) -> tuple[Node, ...]:
    """``combine_all`` of the two values ``left`` and ``right``."""
    dtype, reduction = program.dtype, program.combine_all
    lanes = []
    for lane in range(program.width):
        pair = tuple(Node("input", dtype, value=(side, lane)) for side in ("left", "right"))
        if reduction in ("min", "max"):
            first = Node("<" if reduction == "min" else ">", "bool", pair)
            lanes.append(Node("select", dtype, (first, *pair)))
        else:
            lanes.append(Node({"sum": "+", "or": "|", "and": "&"}[reduction], dtype, pair))
    return tuple(lanes)


def _next(program: Traced) -> dict[str, tuple[Node, ...]]:
    """A connected vertex's iteration, after `assign`. Compilers drop an unused load of `sent`."""
    fresh = tuple(Node("input", program.dtype, value=("fresh", i)) for i in range(program.width))
    value, sent, terms = fresh, program.send, program.terms
    if isinstance(program, TracedAhead):
        value, sent, terms = program.ahead_value, program.ahead_sent, program.ahead_terms
    return {"next_value": value, "next_sent": sent, "next_terms": terms}


def _functions(program: Traced) -> list[tuple[str, tuple[str, ...], tuple[Node, ...]]]:
    """Each one's name, parameters and results."""
    vertex = ("v", "arrays", "scalars")
    return [
        (
            "identity",
            (),
            (Node("constant", program.dtype, value=program.identity),) * program.width,
        ),
        ("merge", ("left", "right"), _merge(program)),
        ("combine2", ("weight", "sent"), program.combine2),
        ("initial", vertex, program.initial),
        ("send", ("fresh", *vertex), program.send),
        ("assign", ("old", "combined", *vertex), program.assign),
        ("terms", ("old", "fresh", *vertex), program.terms),
    ]


def _in_c(name: str, parameters: tuple[str, ...], results: tuple[Node, ...]) -> str:
    def read(node: Node, _: list[str]) -> str:
        kind, index = node.value
        if kind == "array":
            return f"__ldg(arrays.at[{index}] + v)"
        return kind if kind in _BARE else f"{kind}{'s' * (kind == 'scalar')}.at[{index}]"

    body, result = GpuStatements(read), "Sums" if name.endswith("terms") else "Value"
    last = f"const {result} result = {{{{{', '.join(map(body.name, results))}}}}}; return result;"
    declared = ", ".join(f"{_C_PARAMETERS.get(each, 'Value')} {each}" for each in parameters)
    first = f"FUNCTION {result} {name}({declared}) {{"
    return "\n".join([first, *indented([*body.lines, last]), "}"])


def _in_numba(name: str, parameters: tuple[str, ...], *results: tuple[Node, ...]) -> str:
    """Several results share a function, because Numba's time goes by the statement."""

    def read(node: Node, _: list[str]) -> str:
        kind, index = node.value
        if kind == "array":
            return f"pointer(arrays[{index}], scalar)[v]"
        return kind if kind in _BARE else f"{kind}{'s' * (kind == 'scalar')}[{index}]"

    body = NumbaStatements(read)
    last = "return " + ", ".join(f"({', '.join(map(body.name, each))},)" for each in results)
    first = f"@inlined\ndef {name}({', '.join(parameters)}):"
    return "\n".join([first, *indented([*body.lines, last])])


def gpu_source(program: Traced) -> str:
    """The types and device functions that sweep.cu and update.cu are compiled after."""
    alignment = min(program.value_bytes & -program.value_bytes, 16)
    return "\n".join(
        [
            f"typedef {C_TYPES[program.dtype]} scalar;",
            f"typedef u{8 * program.value_bytes // program.width} scalar_bits;",
            f"#define WIDTH {program.width}",
            f"#define SUMS {len(program.terms)}",
            f"#define WEIGHTED {int(program.weighted)}",
            f"#define ADDS {int(program.combine_all == 'sum' and program.dtype != 'int64')}",
            f"typedef struct ALIGNED({alignment}) {{ scalar at[WIDTH]; }} Value;",
            "typedef struct { double at[SUMS]; } Sums;",
            f"typedef struct {{ double at[{program.scalars}]; }} Scalars;",
            f"typedef struct {{ GLOBAL const scalar* at[{max(program.arrays, 1)}]; }} Arrays;",
            *(_in_c(*each) for each in _functions(program)),
            *(_in_c(name, _NEXT_PARAMETERS, each) for name, each in _next(program).items()),
        ]
    )


def numba_source(program: Traced) -> str:
    """The names that sweep_template.py is compiled with. Values are tuples."""
    places = [f"values[i * {program.width} + {lane}]" for lane in range(program.width)]
    sums = range(len(program.terms))
    return "\n\n".join(
        [
            f"scalar = np.{program.dtype}",
            f"WIDTH = {program.width}",
            f"WEIGHTED = {program.weighted}",
            f"NO_SUMS = (0.0,) * {len(sums)}",
            f"@inlined\ndef load(values, i):\n    return ({', '.join(places)},)",
            f"@inlined\ndef store(values, i, value):\n    ({', '.join(places)},) = value",
            "from gimv.tasks.compiler.jit import unordered",
            "@unordered\ndef add_sums(left, right):\n"
            f"    return ({', '.join(f'left[{i}] + right[{i}]' for i in sums)},)",
            *(_in_numba(*each) for each in _functions(program)),
            _in_numba("advance", _NEXT_PARAMETERS, *_next(program).values()),
            *[_AS_VECTORS]
            * (program.width > 1 and program.combine_all == "sum" and "float" in program.dtype),
        ]
    )
