"""How the dashboard names a graph, and words a call's options and errors."""

import os
from collections.abc import Mapping
from numbers import Number
from typing import Any

import dask

from gimv._display.text import shortened
from gimv._files.urls import shown
from gimv.tasks.errors import GimvError

LONGEST_NAME, LONGEST_MESSAGE = 80, 600
SHOWN_IDS = 3
HIDDEN = "(hidden)"
_VERTICES = ("source", "target", "restart_at")
_CHOICES = ("method", "balance", "measure", "dtype", "combine_all", "format", "duplicates")
_UNSHOWN = ("cluster", "storage_options")


def shows_names() -> bool:
    """Whether the names of files, columns and vertices may leave this process."""
    return bool(dask.config.get("gimv.dashboard-names", True))


def of_source(source: Any) -> str:
    """A file's name without its folders or a URL's secrets, or else the kind of object."""
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__
    name = shown(os.fsdecode(source)).replace(os.sep, "/").rstrip("/").rpartition("/")[2]
    return "standard input" if name == "-" else shortened(name, LONGEST_NAME)


def of_options(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """Those that differ from their defaults."""
    return ", ".join(
        f"{name}={_of_value(name, value)}"
        for name, value in given.items()
        if name in defaults and name not in _UNSHOWN and not _is_usual(value, defaults[name])
    )


def of_error(error: BaseException) -> str:
    kind = type(error).__name__
    if not shows_names():
        return f"{kind}; only its client has the message"
    message = str(error) if isinstance(error, GimvError) else f"{kind}: {error}"
    return shortened(" ".join(message.splitlines()), LONGEST_MESSAGE)


def _is_usual(value: Any, default: Any) -> bool:
    if isinstance(value, list | tuple | dict):  # a command gives these empty
        return not value
    return value is None or (isinstance(value, str | Number) and bool(value == default))


def _of_value(name: str, value: Any) -> str:
    if name in _CHOICES or (isinstance(value, Number) and name not in _VERTICES):
        return shortened(str(value), LONGEST_NAME)
    if not shows_names():
        return HIDDEN
    if name in _VERTICES and isinstance(value, list | tuple):
        more = f" and {len(value) - SHOWN_IDS:,} more" * (len(value) > SHOWN_IDS)
        return shortened(" ".join(map(str, value[:SHOWN_IDS])), LONGEST_NAME) + more
    if name in _VERTICES and isinstance(value, str | Number):
        return shortened(str(value), LONGEST_NAME)
    return of_source(value)
