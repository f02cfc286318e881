"""The command's ``--filter "COLUMN OPERATOR VALUE"``."""

import re
from typing import Any

import click

_CONDITION = re.compile(
    r"""\s*("[^"]+"|'[^']+'|[^<>=!]+?)\s*(<=|>=|==|!=|[<>=]|\s(?:not\s+)?in(?=[\s(\[]))\s*(\S.*?)\s*"""
)
_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,]*[^,\s])\s*(?:,|$)""")
_QUOTED = re.compile(r""""[^"]*"|'[^']*'""")
_JOINED = re.compile(r"^[<>=!]|(\s(and|or)\s|[&|]).*[<>=]", re.I)


def parse_condition(text: str) -> tuple[str, str, Any]:
    if not (found := _CONDITION.fullmatch(text)) or _JOINED.search(_QUOTED.sub("v", found[3])):
        raise click.BadParameter(
            f'{text!r} is not one condition, such as "day >= 2026-01-15" or "kind in a,b"; '
            "repeat the flag for several"
        )
    column, operator, value = found[1], " ".join(found[2].split()), found[3]
    column = column[1:-1] if _QUOTED.fullmatch(column) else column
    if "in" not in operator:
        return column, operator, _value(value)
    listed = value[1:-1] if value[0] + value[-1] in ("()", "[]") else value
    return column, operator, list(map(_value, _ITEM.findall(listed)))


def _value(text: str) -> Any:
    """What is quoted stays text, and so does a number that is not written plainly, such as 007."""
    if _QUOTED.fullmatch(text):
        return text[1:-1]
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", text) else text
