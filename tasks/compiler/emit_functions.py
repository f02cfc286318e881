"""Writes an operator's traced function as source code, for the templates of each device.

It becomes ``function(given, a, b, weight)``, where ``given`` holds the words of its `Call`. It
returns whether it gave anything, and then its results.
"""

from gimv.tasks.compiler.emit_expressions import C_TYPES, GpuStatements, NumbaStatements, indented
from gimv.tasks.compiler.expression import Node
from gimv.tasks.compiler.functions import BIT, Branch, Leaf, TracedFunction


def gpu_function(traced: TracedFunction) -> str:
    """With the types ``scalar``, ``weight_type``, ``Given`` and ``Result``."""
    slots, signature = traced.slots, traced.signature

    def read(node: Node, index: list[str]) -> str:
        if isinstance(slot := node.value, str):
            return slot
        if slots[slot].dtype == BIT:
            return f"has(given.s{slot}, {index[0]})"
        return f"given.s{slot}[{index[0]}]" if index else f"given.s{slot}"

    def write(body: Branch | Leaf, names: dict[Node, str]) -> list[str]:
        code = GpuStatements(read, names)
        if isinstance(body, Branch):
            test = code.name(body.condition)
            yes, no = write(body.yes, code.names), write(body.no, code.names)
            return [*code.lines, f"if ({test}) {{", *indented(yes), "}", *no]
        stores = [
            f"put_bit(given.s{slot}, a, {code.name(value)});"
            if slots[slot].dtype == BIT
            else f"given.s{slot}[a] = {code.name(value)};"
            for slot, value in body.writes
        ]
        results = body.results and f"true, {{{', '.join(map(code.name, body.results))}}}"
        return [
            *code.lines,
            *stores,
            f"const Result result = {{{results or 'false'}}};",
            "return result;",
        ]

    members = [
        ("GLOBAL {}* s{};" if slot.is_field else "{} s{};").format(
            "u32" if slot.dtype == BIT else C_TYPES[slot.dtype], number
        )
        for number, slot in enumerate(slots)
    ]
    return "\n".join(
        [
            f"typedef {C_TYPES[signature.result_dtype]} scalar;",
            f"typedef {C_TYPES[signature.weight or 'int64']} weight_type;",
            f"#define WEIGHTED {int(bool(signature.weight))}",
            f"#define RESULTS {signature.results}",
            f"typedef struct {{ {' '.join(members) or 'i64 unused;'} }} Given;",
            "typedef struct { bool present; scalar at[RESULTS]; } Result;",
            "FUNCTION Result function(Given given, i64 a, i64 b, weight_type weight) {",
            *indented(write(traced.body, {})),
            "}",
        ]
    )


def numba_function(traced: TracedFunction, name: str) -> str:
    slots, signature = traced.slots, traced.signature
    nothing = ", ".join(["False", *[f"np.{signature.result_dtype}(0)"] * signature.results])

    def read(node: Node, index: list[str]) -> str:
        if isinstance(slot := node.value, str):
            return slot
        if slots[slot].dtype == BIT:
            return f"has(words_at(given[{slot}]), {index[0]})"
        if index:
            return f"pointer(given[{slot}], np.{node.dtype})[{index[0]}]"
        return f"reinterpret(given[{slot}], np.{node.dtype})"

    def write(body: Branch | Leaf, names: dict[Node, str]) -> list[str]:
        code = NumbaStatements(read, names)
        if isinstance(body, Branch):
            test = code.name(body.condition)
            yes, no = write(body.yes, code.names), write(body.no, code.names)
            return [*code.lines, f"if {test}:", *indented(yes), *no]
        stores = [
            f"put_bit(words_at(given[{slot}]), a, {code.name(value)})"
            if slots[slot].dtype == BIT
            else f"pointer(given[{slot}], np.{value.dtype})[a] = {code.name(value)}"
            for slot, value in body.writes
        ]
        results = body.results and f"True, {', '.join(map(code.name, body.results))}"
        return [*code.lines, *stores, f"return {results or nothing}"]

    first = f"@inlined\ndef {name}(given, a, b, weight):"
    return "\n".join([first, *indented(write(traced.body, {}))])
