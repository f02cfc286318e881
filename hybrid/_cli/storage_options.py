"""The command's ``--storage-option KEY=VALUE``. No message shows a value, which may be a secret."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gimv.tasks.errors import InputError

_WORDS = {"true": True, "false": False, "null": None, "none": None}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")  # not 007 or 12e34, which may be keys


def parse_options(pairs: Sequence[str]) -> dict[str, Any] | None:
    """Dots in a key nest it, as in ``client_kwargs.region_name=eu-west-1``."""
    options: dict[str, Any] = {}
    for number, pair in enumerate(pairs, 1):
        key, equals, text = pair.partition("=")
        if not equals or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key):
            raise InputError(f"--storage-option takes KEY=VALUE, which number {number} is not")
        *outer, last = key.split(".")
        group = options
        for name in outer:
            group = group.setdefault(name, {}) if isinstance(group, dict) else group
        if not isinstance(group, dict) or last in group:
            raise InputError(f"--storage-option sets {key} twice")
        group[last] = _value(key, text)
    return options or None


def _value(key: str, text: str) -> Any:
    if not (text.startswith(("{", "[", '"')) or _NUMBER.fullmatch(text)):
        return _WORDS.get(text.lower(), text)
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(
            f"--storage-option {key} starts as JSON does, but is not JSON; to give it as text, "
            "write it as a JSON string"
        ) from None
