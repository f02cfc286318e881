"""What needs matplotlib itself, and so is imported on first use."""

import io
from contextlib import suppress
from functools import cache

from matplotlib import figure, font_manager


class Figure(figure.Figure):
    """A notebook shows it once: as a cell's value, and never again through pyplot."""

    def _repr_png_(self) -> bytes:
        """IPython can show a plain figure only after pyplot has made one."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def family_with(letter: str, preferred: tuple[str, ...]) -> str | None:
    """A font family that can draw this letter. matplotlib looks only in those that it is given."""
    installed = sorted(
        {
            font.name
            for font in font_manager.fontManager.ttflist
            if (font.style, font.weight) == ("normal", 400)
            and not font.name.lstrip(".").replace(" ", "").startswith("LastResort")  # all boxes
        }
    )
    return next((each for each in (*preferred, *installed) if _has(_file(each), letter)), None)


def _file(family: str) -> str:
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


@cache
def _has(file: str, letter: str) -> bool:
    with suppress(OSError, RuntimeError):  # a font that is broken, or has been removed
        return font_manager.get_font(file).get_char_index(ord(letter)) != 0
    return False
