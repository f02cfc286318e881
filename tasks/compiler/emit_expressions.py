"""Writes traced expressions as source code: C for a GPU, Python for Numba."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

from gimv.tasks.compiler.expression import COMPARISONS, FUNCTIONS, Node

C_TYPES = {
    "bool": "bool",
    "int32": "int",
    "int64": "i64",
    "uint32": "u32",
    "uint64": "u64",
    "float32": "float",
    "float64": "double",
}
_CALLED = {"//": "floor_divide", "%": "floor_remainder", "**": "pow"}  # in C
_KEEP_FLOATS = "+", "-", "*", "/", "abs"  # in Numba, these give their operands' type


class Statements(ABC):
    """Straight-line code, with one temporary for each distinct node.

    ``read`` writes an ``"input"`` node, given the names of its operands.
    """

    def __init__(
        self, read: Callable[[Node, list[str]], str], names: dict[Node, str] | None = None
    ) -> None:
        self.lines: list[str] = []
        self.names = dict(names or {})
        self._read = read

    def name(self, node: Node) -> str:
        """Of the temporary that holds it."""
        if node not in self.names:
            operands = list(map(self.name, node.operands))
            code = (self._read if node.op == "input" else self._compute)(node, operands)
            self.names[node] = name = f"t{len(self.names)}"
            self.lines.append(self._assign(name, node, code))
        return self.names[node]

    @abstractmethod
    def _compute(self, node: Node, operands: list[str]) -> str: ...

    @abstractmethod
    def _assign(self, name: str, node: Node, code: str) -> str: ...


class GpuStatements(Statements):
    def _compute(self, node: Node, operands: list[str]) -> str:
        match node.op, node.value:
            case "constant", float(value) if not math.isfinite(value):
                bits = "0x7fc00000" if math.isnan(value) else "0x7f800000"
                return f"{'-' if value < 0 else ''}__int_as_float({bits})"
            case "constant", float(value):
                return repr(value)
            case "constant", value:
                return f"{int(value) % 2**64:#x}u"
            case "cast", _:
                return operands[0]
            case "bits", _:
                return f"__double_as_longlong({operands[0]})"
            case "abs", _:
                zero = f"({C_TYPES[node.dtype]})0"
                return f"{operands[0]} < {zero} ? {zero} - {operands[0]} : {operands[0]}"
            case "select", _:
                return "{} ? {} : {}".format(*operands)
            case name, _ if name in FUNCTIONS or name in _CALLED:
                return f"{_CALLED.get(name, name)}({', '.join(operands)})"
        return f" {node.op} ".join(operands)

    def _assign(self, name: str, node: Node, code: str) -> str:
        return f"const {C_TYPES[node.dtype]} {name} = ({C_TYPES[node.dtype]})({code});"


class NumbaStatements(Statements):
    def _compute(self, node: Node, operands: list[str]) -> str:
        match node.op, node.value:
            case "constant", float(value) if not math.isfinite(value):
                return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
            case "constant", value:
                return repr(value)
            case "cast", _:
                return operands[0]
            case "bits", _:
                return f"reinterpret({operands[0]}, np.int64)"
            case "abs", _:
                return f"abs({operands[0]})"
            case "select", _:
                return "{1} if {0} else {2}".format(*operands)
            case name, _ if name in FUNCTIONS:
                return f"np.{name}({operands[0]})"
        return f" {node.op} ".join(operands)

    def _assign(self, name: str, node: Node, code: str) -> str:
        """A cast takes Numba longer to compile than what it casts, so none is needless."""
        is_exact = node.dtype.startswith("float") and node.op in _KEEP_FLOATS
        if is_exact or node.op in ("select", *COMPARISONS):
            return f"{name} = {code}"
        return f"{name} = np.{'bool_' if node.dtype == 'bool' else node.dtype}({code})"


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]
