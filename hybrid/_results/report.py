"""`gimv.Report`: the scheduler's account of a run, with ways to show it."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

from gimv._display import html, pictures, plots
from gimv.scheduler.running import report
from gimv.tasks.errors import InputError


class Report(report.Report):
    """What a run did. docs/algorithms.md describes the fields."""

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
        if not (offered := self._pictures()):
            raise InputError(f"{self.algorithm} ran no epoch, so its report has nothing to draw")
        if kind is None and ax is None:
            return plots.draw(list(offered.values()), path, ax, storage_options)
        return plots.draw([plots.choose(offered, kind)], path, ax, storage_options)

    def _repr_html_(self) -> str:
        return html.of_report(self)

    def _pictures(self) -> dict[str, plots.Picture]:
        offered: dict[str, plots.Picture] = {}
        if self.epochs:
            offered["split"] = partial(pictures.split, self)
        if self.residual is not None and self._residuals:
            offered["convergence"] = partial(pictures.convergence, self)
        return offered

    @classmethod
    def _of(cls, plain: report.Report) -> Self:
        return cls(**vars(plain))
