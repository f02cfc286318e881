"""A figure that a notebook shows once: as a cell's value, and never again through pyplot."""

import io

from matplotlib import figure


class Figure(figure.Figure):
    def _repr_png_(self) -> bytes:
        """IPython can show a plain figure only after pyplot has made one."""
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()
