"""`gimv.Report`: the scheduler's account of a run, with ways to show it."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from gimv import _html, _pictures, _plots
from gimv.scheduler import report
from gimv.tasks.errors import InputError


class Report(report.Report):
    """What a run did. docs/python.md describes the fields."""

    def plot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        kind: str | None = None,
        ax: Any = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> Any:
        """Draw the ``"split"`` of the arcs among the workers over time, and ``"convergence"``.

        ``kind`` chooses one, and so does ``ax``, which has room only for the first. The arguments
        and what is returned are as for `Result.plot`.
        """
        if not (pictures := self._pictures()):
            raise InputError(f"{self.algorithm} ran no epoch, so its report has nothing to draw")
        if kind is None and ax is None:
            return _plots.draw(list(pictures.values()), path, ax, storage_options)
        return _plots.draw([_plots.choose(pictures, kind)], path, ax, storage_options)

    def _repr_html_(self) -> str:
        return _html.of_report(self)

    def _pictures(self) -> dict[str, _plots.Picture]:
        pictures: dict[str, _plots.Picture] = {}
        if self.epochs:
            pictures["split"] = partial(_pictures.split, self)
        if self.residual is not None and self._residuals:
            pictures["convergence"] = partial(_pictures.convergence, self)
        return pictures

    @classmethod
    def _of(cls, plain: report.Report) -> Self:
        return cls(**vars(plain))
