"""Writes a traced sweep program as source code: CUDA C++ for the GPU, Python for Numba."""

from gimv.tasks.compiler.emit_expressions import C_TYPES, CudaStatements, NumbaStatements, indented
from gimv.tasks.compiler.expression import Node
from gimv.tasks.compiler.program import Traced

_C_PARAMETERS = {
    "weight": "scalar",
    "v": "long long",
    "arrays": "const Arrays&",
    "scalars": "const Scalars&",
}
_BARE = "weight", "v"  # the inputs that have no index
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


def _in_cuda(name: str, parameters: tuple[str, ...], results: tuple[Node, ...]) -> str:
    def read(node: Node, _: list[str]) -> str:
        kind, index = node.value
        if kind == "array":
            return f"__ldg(arrays.at[{index}] + v)"
        return kind if kind in _BARE else f"{kind}{'s' * (kind == 'scalar')}.at[{index}]"

    body, result = CudaStatements(read), "Sums" if name == "terms" else "Value"
    last = f"return {result}{{{{{', '.join(map(body.name, results))}}}}};"
    declared = ", ".join(f"{_C_PARAMETERS.get(each, 'const Value&')} {each}" for each in parameters)
    first = f"__device__ __forceinline__ {result} {name}({declared}) {{"
    return "\n".join([first, *indented([*body.lines, last]), "}"])


def _in_numba(name: str, parameters: tuple[str, ...], results: tuple[Node, ...]) -> str:
    def read(node: Node, _: list[str]) -> str:
        kind, index = node.value
        if kind == "array":
            return f"pointer(arrays[{index}], scalar)[v]"
        return kind if kind in _BARE else f"{kind}{'s' * (kind == 'scalar')}[{index}]"

    body = NumbaStatements(read)
    last = f"return ({', '.join(map(body.name, results))},)"
    first = f"@inlined\ndef {name}({', '.join(parameters)}):"
    return "\n".join([first, *indented([*body.lines, last])])


def cuda_source(program: Traced) -> str:
    """The types and device functions that sweep.cu and update.cu are compiled after."""
    alignment = min(program.value_bytes & -program.value_bytes, 16)
    return "\n".join(
        [
            f"typedef {C_TYPES[program.dtype]} scalar;",
            f"constexpr int WIDTH = {program.width};",
            f"constexpr int SUMS = {len(program.terms)};",
            f"constexpr bool WEIGHTED = {int(program.weighted)};",
            f"#define ADDS {int(program.combine_all == 'sum' and program.dtype != 'int64')}",
            f"struct alignas({alignment}) Value {{ scalar at[WIDTH]; }};",
            "struct Sums { double at[SUMS]; };",
            f"struct Scalars {{ double at[{program.scalars}]; }};",
            f"struct Arrays {{ const scalar* at[{max(program.arrays, 1)}]; }};",
            *(_in_cuda(*each) for each in _functions(program)),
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
            *[_AS_VECTORS]
            * (program.width > 1 and program.combine_all == "sum" and "float" in program.dtype),
        ]
    )
