"""Lets a task tell its client how long it waited for a compiler."""

from collections.abc import Callable
from typing import Any, TypeVar

from gimv.tasks.compiler.compiling import process_seconds_compiling

T = TypeVar("T")


def with_compile_time(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    before = process_seconds_compiling()
    return function(*arguments), process_seconds_compiling() - before
