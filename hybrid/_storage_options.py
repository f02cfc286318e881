"""The command's ``--storage-option KEY=VALUE``."""

from collections.abc import Sequence
from typing import Any


def parse_options(pairs: Sequence[str]) -> dict[str, Any] | None:
    return dict(pair.split("=", 1) for pair in pairs) or None
