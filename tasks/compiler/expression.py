"""Tracing: call a plain Python function on symbols, and get the expression that it computes."""

import math
import operator
import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from gimv.tasks.errors import InputError

MAX_PATHS = 256
MAX_BRANCHES = 64  # on one path: a loop whose end depends on a value would branch for ever
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
FUNCTIONS = ("sqrt", "exp", "log", "log2", "log1p", "tanh", "floor", "ceil")
MAX_EXPONENT = 16  # a whole power up to this is multiplied out
BITWISE = ("&", "|", "^", "<<", ">>")


T = TypeVar("T")
_nodes: "WeakValueDictionary[Hashable, Node]" = WeakValueDictionary()
_nodes_lock = threading.RLock()


@dataclass(frozen=True, eq=False)
class Node:
    """An operation, a ``"constant"`` or an ``"input"``, with the NumPy type of its result.

    Equal nodes are one object, so comparing or hashing one never walks its operands.
    Checkpoints digest these fields, in this order.
    """

    op: str
    dtype: str
    operands: tuple["Node", ...] = ()
    value: Any = None

    def __new__(cls, op: str, dtype: str, operands: Hashable = (), value: Any = None) -> "Node":
        with _nodes_lock:
            return _nodes.setdefault((op, dtype, operands, repr(value)), super().__new__(cls))

    def __reduce__(self) -> tuple[Any, ...]:
        return Node, (self.op, self.dtype, self.operands, self.value)


def cast(value: Any, dtype: str) -> Node:
    if isinstance(value, Symbol):
        value = value.node
    if isinstance(value, Node):
        return value if value.dtype == dtype else Node("cast", dtype, (value,))
    if not isinstance(value, bool | int | float | np.number | np.bool_):
        raise TypeError(f"{value!r} is not a number")
    return Node("constant", dtype, value=np.dtype(dtype).type(value).item())


def _common_type(*values: Any) -> str:
    """NumPy's rule: a Python number takes the type of the value that it meets."""
    kinds = (value.node.dtype if isinstance(value, Symbol) else value for value in values)
    return np.result_type(*kinds).name


def _binary(op: str, *, swapped: bool = False) -> Callable[["Symbol", Any], Any]:
    def apply(self: "Symbol", other: Any) -> Any:
        if not isinstance(other, Symbol | bool | int | float | np.number | np.bool_):
            return NotImplemented
        dtype = _common_type(self, other)
        if op in BITWISE and dtype.startswith("float"):
            raise TypeError(f"{op} needs integers")
        if op in ("/", "**") and not dtype.startswith("float"):
            dtype = "float64"
        elif op in ("+", "-", "*", "//", "%", "<<", ">>") and dtype == "bool":
            dtype = "int64"
        operands = (cast(self, dtype), cast(other, dtype))
        result = "bool" if op in COMPARISONS else dtype
        return Symbol(Node(op, result, operands[::-1] if swapped else operands))

    return apply


@dataclass
class _Path:
    """The answers that one call of the traced function gets to its branches."""

    preset: tuple[bool, ...]
    asked: list[Node] = field(default_factory=list)

    def answer(self, condition: Node) -> bool:
        if condition not in self.asked:
            self.asked.append(condition)
        index = self.asked.index(condition)
        if index >= MAX_BRANCHES:
            raise TypeError("a loop runs for a number of steps that depends on a value")
        return self.preset[index] if index < len(self.preset) else True


_path: ContextVar[_Path] = ContextVar("path")


class Symbol:
    """Stands for a number while a function is traced."""

    def __init__(self, node: Node) -> None:
        self.node = node

    __add__, __radd__ = _binary("+"), _binary("+", swapped=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", swapped=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", swapped=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", swapped=True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", swapped=True)
    __mod__, __rmod__ = _binary("%"), _binary("%", swapped=True)
    __rpow__ = _binary("**", swapped=True)
    __and__, __rand__ = _binary("&"), _binary("&", swapped=True)
    __or__, __ror__ = _binary("|"), _binary("|", swapped=True)
    __xor__, __rxor__ = _binary("^"), _binary("^", swapped=True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", swapped=True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", swapped=True)
    __lt__, __le__, __gt__, __ge__ = _binary("<"), _binary("<="), _binary(">"), _binary(">=")
    __eq__, __ne__ = _binary("=="), _binary("!=")

    def __neg__(self) -> Any:
        return operator.sub(0, self)

    def __pos__(self) -> "Symbol":
        return self

    def __invert__(self) -> Any:
        dtype = np.dtype(self.node.dtype)
        if dtype.kind == "f":
            raise TypeError("~ needs integers")
        return self ^ ~np.zeros((), dtype)[()]

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and 0 <= exponent <= MAX_EXPONENT:
            return math.prod([self] * exponent)
        return _binary("**")(self, exponent)

    def __getattr__(self, name: str) -> Callable[[], "Symbol"]:
        """NumPy's functions call an object's method of their own name."""
        if name not in FUNCTIONS:
            raise AttributeError(f"{name} is not among the functions: {', '.join(FUNCTIONS)}")
        if name in ("floor", "ceil") and not self.node.dtype.startswith("float"):
            return lambda: self
        dtype = "float32" if self.node.dtype == "float32" else "float64"
        return lambda: Symbol(Node(name, dtype, (cast(self, dtype),)))

    def __floor__(self) -> "Symbol":
        return self.floor()

    def __ceil__(self) -> "Symbol":
        return self.ceil()

    def __float__(self) -> NoReturn:
        raise TypeError("float() and the math module need a known number; use NumPy's functions")

    def __index__(self) -> NoReturn:
        raise TypeError("int(), range() and indexing need a known number")

    def __abs__(self) -> "Symbol":
        return Symbol(Node("abs", self.node.dtype, (self.node,)))

    def __bool__(self) -> bool:
        return _path.get().answer(cast(self, "bool"))


def select(condition: Any, yes: Any, no: Any) -> Any:
    """``yes if condition else no``, without a branch to explore."""
    if not isinstance(condition, Symbol):
        return yes if condition else no
    dtype = _common_type(yes, no)
    return Symbol(
        Node("select", dtype, (cast(condition, "bool"), cast(yes, dtype), cast(no, dtype)))
    )


_BRANCHLESS: dict[Any, Any] = {
    np.minimum: np.frompyfunc(lambda a, b: select(a < b, a, b), 2, 1),
    np.maximum: np.frompyfunc(lambda a, b: select(a > b, a, b), 2, 1),
}


class Lanes(np.ndarray[Any, Any]):
    """A vector of symbols. A branch in each lane's minimum would multiply the ways to explore."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(items: Any) -> tuple[Any, ...]:
            return tuple(np.asarray(each) if isinstance(each, Lanes) else each for each in items)

        options |= {"out": plain(options["out"])} if "out" in options else {}
        result = getattr(_BRANCHLESS.get(ufunc, ufunc), method)(*plain(inputs), **options)
        return result.view(Lanes) if isinstance(result, np.ndarray) else result


def explore(call: Callable[[], T], join: Callable[[Node, T, T], T]) -> T:
    """Run ``call`` once for each way through its branches, and ``join`` the two sides of each.

    So ``if``, ``and``, ``min`` and ``max`` all work on symbols.
    """
    paths = 0

    def follow(preset: tuple[bool, ...]) -> T:
        nonlocal paths
        if (paths := paths + 1) > MAX_PATHS:
            raise TypeError(f"it has more than {MAX_PATHS} ways through its branches")
        path = _Path(preset)
        _path.set(path)
        taken = call()
        for index in reversed(range(len(preset), len(path.asked))):
            other = follow((*preset, *[True] * (index - len(preset)), False))
            taken = join(path.asked[index], taken, other)
        return taken

    return follow(())


def trace(name: str, call: Callable[[], Any], dtype: str, width: int) -> tuple[Node, ...]:
    """The ``width`` expressions that ``call`` returns, as ``dtype``. Branches become selects."""

    def results() -> tuple[Node, ...]:
        returned = call()
        if isinstance(returned, np.ndarray) and not returned.ndim:
            returned = returned.item()
        values = list(returned) if isinstance(returned, np.ndarray | tuple | list) else [returned]
        if len(values) not in (1, width):
            raise TypeError(f"it returns {len(values)} values, not {width}")
        return tuple(cast(value, dtype) for value in values) * (width // len(values))

    def join(condition: Node, taken: tuple[Node, ...], other: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(
            yes if yes is no else Node("select", dtype, (condition, yes, no))
            for yes, no in zip(taken, other, strict=True)
        )

    try:
        return explore(results, join)
    except Exception as error:  # the function is the user's
        raise InputError(f"cannot compile {name}: {error}") from error
