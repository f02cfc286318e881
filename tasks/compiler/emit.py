"""Writes a traced program as source code: CUDA C++ for the GPU, Python for Numba."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from gimv.tasks.compiler.expression import FUNCTIONS, Node
from gimv.tasks.compiler.program import Traced

C_TYPES = {
    "bool": "bool",
    "int32": "int",
    "int64": "long long",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}
_CALLED = {"//": "floor_divide", "%": "floor_remainder", "**": "pow"}  # in CUDA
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


class _Writer(ABC):
    """Writes each function as straight-line code, with one temporary for each distinct node."""

    def __init__(self, program: Traced) -> None:
        self.program = program

    def functions(self) -> list[str]:
        program = self.program
        identity = (Node("constant", program.dtype, value=program.identity),) * program.width
        vertex = ("v", "arrays", "scalars")
        return [
            self._function("identity", (), identity),
            self._function("merge", ("left", "right"), _merge(program)),
            self._function("combine2", ("weight", "sent"), program.combine2),
            self._function("initial", vertex, program.initial),
            self._function("send", ("fresh", *vertex), program.send),
            self._function("assign", ("old", "combined", *vertex), program.assign),
            self._function("terms", ("old", "fresh", *vertex), program.terms),
        ]

    def _function(self, name: str, parameters: Sequence[str], results: Sequence[Node]) -> str:
        names: dict[Node, str] = {}
        steps: list[tuple[str, str, str]] = []

        def visit(node: Node) -> str:
            if node not in names:
                code = self.expression(node, [visit(operand) for operand in node.operands])
                names[node] = f"t{len(names)}"
                steps.append((names[node], node.dtype, code))
            return names[node]

        returned = [visit(result) for result in results]
        return self.definition(name, parameters, steps, returned)

    @abstractmethod
    def expression(self, node: Node, operands: list[str]) -> str: ...

    @abstractmethod
    def definition(
        self,
        name: str,
        parameters: Sequence[str],
        steps: list[tuple[str, str, str]],
        returned: list[str],
    ) -> str: ...


class _Cuda(_Writer):
    def expression(self, node: Node, operands: list[str]) -> str:
        match node.op, node.value:
            case "input", ("weight", _):
                return "weight"
            case "input", ("array", index):
                return f"__ldg(arrays.at[{index}] + v)"
            case "input", (kind, index):
                return f"{'scalars' if kind == 'scalar' else kind}.at[{index}]"
            case "constant", float(value) if not math.isfinite(value):
                bits = "0x7fc00000" if math.isnan(value) else "0x7f800000"
                return f"{'-' if value < 0 else ''}__int_as_float({bits})"
            case "constant", float(value):
                return repr(value)
            case "constant", value:
                return f"{int(value) % 2**64}ull"
            case "cast", _:
                return operands[0]
            case "abs", _:
                zero = f"({C_TYPES[node.dtype]})0"
                return f"{operands[0]} < {zero} ? {zero} - {operands[0]} : {operands[0]}"
            case "select", _:
                return "{} ? {} : {}".format(*operands)
            case name, _ if name in FUNCTIONS or name in _CALLED:
                return f"{_CALLED.get(name, name)}({', '.join(operands)})"
        return f" {node.op} ".join(operands)

    def definition(
        self,
        name: str,
        parameters: Sequence[str],
        steps: list[tuple[str, str, str]],
        returned: list[str],
    ) -> str:
        types = {
            "weight": "scalar",
            "v": "long long",
            "arrays": "const Arrays&",
            "scalars": "const Scalars&",
        }
        declared = ", ".join(f"{types.get(each, 'const Value&')} {each}" for each in parameters)
        result = "Sums" if name == "terms" else "Value"
        lines = [f"__device__ __forceinline__ {result} {name}({declared}) {{"]
        for temporary, dtype, code in steps:
            lines.append(f"  const {C_TYPES[dtype]} {temporary} = ({C_TYPES[dtype]})({code});")
        return "\n".join([*lines, f"  return {result}{{{{{', '.join(returned)}}}}};", "}"])


class _Numba(_Writer):
    def expression(self, node: Node, operands: list[str]) -> str:
        match node.op, node.value:
            case "input", ("weight", _):
                return "weight"
            case "input", ("array", index):
                return f"pointer(arrays[{index}], scalar)[v]"
            case "input", (kind, index):
                return f"{'scalars' if kind == 'scalar' else kind}[{index}]"
            case "constant", float(value) if not math.isfinite(value):
                return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
            case "constant", value:
                return repr(value)
            case "cast", _:
                return operands[0]
            case "abs", _:
                return f"abs({operands[0]})"
            case "select", _:
                return "{1} if {0} else {2}".format(*operands)
            case name, _ if name in FUNCTIONS:
                return f"np.{name}({operands[0]})"
        return f" {node.op} ".join(operands)

    def definition(
        self,
        name: str,
        parameters: Sequence[str],
        steps: list[tuple[str, str, str]],
        returned: list[str],
    ) -> str:
        lines = ["@inlined", f"def {name}({', '.join(parameters)}):"]
        for temporary, dtype, code in steps:
            lines.append(f"    {temporary} = np.{'bool_' if dtype == 'bool' else dtype}({code})")
        return "\n".join([*lines, f"    return ({', '.join(returned)},)"])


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
            *_Cuda(program).functions(),
        ]
    )


def numba_source(program: Traced) -> str:
    """The names that cpu/template.py is compiled with. Values are tuples."""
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
            *_Numba(program).functions(),
            *[_AS_VECTORS]
            * (program.width > 1 and program.combine_all == "sum" and "float" in program.dtype),
        ]
    )
