"""How a kernel's arguments reach it: as a row of 8-byte words, where an array is its `id`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

WORD_BYTES = 8
SCALAR_CODES = "?bBhHiIlLqQfd"  # they mean the same to NumPy and to `struct`

Kinds = tuple[Any, ...]  # the arguments' types, in the form that is quickest to find


@dataclass(frozen=True)
class ArrayType:
    dtype: np.dtype[Any]
    ndim: int
    contiguous: bool
    writable: bool


Signature = tuple["np.dtype[Any] | ArrayType | Signature", ...]


def flatten(arguments: Iterable[Any], words: list[Any]) -> Kinds:
    """Add the arguments to ``words``. Every call of a kernel pays for this."""
    kinds = []
    for argument in arguments:
        kind: Any = type(argument)
        if kind is int:
            words.append(argument)
        elif isinstance(argument, np.ndarray):
            flags = argument.flags
            kind = ArrayType, argument.dtype, argument.ndim, flags.c_contiguous, flags.writeable
            words.append(id(argument))
        elif isinstance(argument, tuple):
            kind = flatten(argument, words)
        else:
            words.append(argument)
        kinds.append(kind)
    return tuple(kinds)


def signature_of(kinds: Kinds) -> Signature:
    return tuple(map(_type_of, kinds))


def word_format(signature: Signature) -> str:
    """For `struct`."""
    codes = []
    for each in signature:
        if isinstance(each, tuple):
            codes.append(word_format(each))
        elif isinstance(each, ArrayType):
            codes.append("Q")
        else:
            codes.append(each.char + "x" * (WORD_BYTES - each.itemsize))
    return "".join(codes)


def _type_of(kind: Any) -> np.dtype[Any] | ArrayType | Signature:
    if isinstance(kind, tuple):
        if not kind or kind[0] is not ArrayType:
            return signature_of(kind)
        array = ArrayType(*kind[1:])
        if array.dtype.hasobject or not array.dtype.isnative:
            raise TypeError(f"a kernel cannot take an array of {array.dtype}")
        return array
    if issubclass(kind, int) and kind is not bool:
        return np.dtype(np.int64)
    if issubclass(kind, bool | float | np.generic) and np.dtype(kind).char in SCALAR_CODES:
        scalar: np.dtype[Any] = np.dtype(kind)
        return scalar
    raise TypeError(f"a kernel takes arrays, numbers and tuples of them, not {kind.__name__}")
