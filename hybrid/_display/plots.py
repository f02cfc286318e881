"""Puts pictures on a figure, on the user's axes or in a file. matplotlib loads on first use."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gimv._files import output
from gimv._files.urls import StorageOptions, shown
from gimv.tasks.errors import InputError

Picture = Callable[[Any], None]  # draws on matplotlib axes
SUFFIXES = (".png", ".svg", ".pdf")
INCHES = 6.4, 4.0  # of each picture
FILE_DPI = 150


def check_path(path: str | os.PathLike[str], storage_options: StorageOptions = None) -> None:
    """So that a long run does not end in an error that could have come first."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must name a file, not a {type(path).__name__}; give axes as ax=")
    if output.suffix_of(path) not in SUFFIXES:
        name = shown(os.fspath(path))
        raise InputError(f"cannot write {name}: the name of a plot must end in .png, .svg or .pdf")
    output.check_writable(os.fspath(path), storage_options)


def choose(pictures: Mapping[str, Picture], kind: str | None) -> Picture:
    """By default, the first."""
    if kind not in (None, *pictures):
        raise InputError(f"there is no plot of the kind {kind!r} here, only {', '.join(pictures)}")
    return pictures[kind or next(iter(pictures))]


def draw(
    pictures: Sequence[Picture],
    path: str | os.PathLike[str] | None,
    ax: Any,
    storage_options: StorageOptions = None,
    inches: tuple[float, float] = INCHES,
) -> Any:
    from matplotlib.axes import Axes

    from gimv._display.figure import Figure

    if path is not None:
        check_path(path, storage_options)
    if ax is None:
        figure: Any = Figure((inches[0] * len(pictures), inches[1]), layout="constrained")
        panels = list(figure.subplots(1, len(pictures), squeeze=False)[0])
    elif isinstance(ax, Axes):
        figure, panels = ax.figure.figure, [ax]  # the first may be a subfigure
    else:
        raise InputError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}")
    for picture, panel in zip(pictures, panels, strict=True):
        picture(panel)
    if path is None:
        return figure if ax is None else ax
    with output.replacing(os.fspath(path), storage_options) as file:
        figure.savefig(file, format=output.suffix_of(path)[1:], dpi=FILE_DPI)
    return None
