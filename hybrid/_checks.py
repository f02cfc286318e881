"""Checks of the options that algorithms share."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from gimv.tasks.errors import InputError


def fraction(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} must be from 0 to 1, not {value!r}")


def count(name: str, value: Any, least: int) -> None:
    if not (isinstance(value, Integral) and int(value) >= least):
        raise InputError(f"{name} must be a whole number of {least} or more, not {value!r}")


def amount(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise InputError(f"{name} must be a finite number of 0 or more, not {value!r}")


def choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(
            f"{name} must be {', '.join(choices[:-1])} or {choices[-1]}, not {value!r}"
        )


def stopping(tol: Any, max_iter: Any, iterations: Any) -> None:
    if not (isinstance(tol, Real) and 0 < float(tol) < math.inf):
        raise InputError(f"tol must be a number above 0, not {tol!r}")
    count("max_iter", max_iter, 1)
    if iterations is not None:
        count("iterations", iterations, 0)


def float_type(dtype: Any) -> str | None:
    try:
        name = None if dtype is None else str(np.dtype(dtype).name)
    except TypeError:
        name = ""
    if name not in (None, "float32", "float64"):
        raise InputError(f"dtype must be float32 or float64, not {dtype!r}")
    return name
