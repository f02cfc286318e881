"""The report: one HTML file with its plots inside, from the results of one or several runs."""

import base64
import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from gimv._bench.catalog import TIMED
from gimv._bench.report import plots, tables, winners
from gimv._bench.report.tables import TITLES, Table
from gimv._bench.report.winners import Results
from gimv._display.templates import template
from gimv._files.output import replacing
from gimv.tasks.errors import InputError

_MALFORMED = ValueError, LookupError, TypeError, AttributeError, ArithmeticError, UndefinedError


@dataclass(frozen=True)
class Run:
    name: str
    results: Results
    images: list[tuple[str, str]] = field(default_factory=list)  # each plot's title and base64


def read(path: str) -> Run:
    try:
        run = Run(Path(path).name, json.loads(Path(path).read_bytes()))
        _page([run])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except _MALFORMED as error:
        raise InputError(f"{path} is not what this gimv's bench --json writes: {error!r}") from None
    return run


def write(runs: list[Run], html: str | None, folder: str | None) -> None:
    """Each run has its own plots, because only its own tools took turns."""
    for index, run in enumerate(runs, 1):
        for name, figure in plots.figures(run.results["graphs"]):
            figure.savefig(image := io.BytesIO(), format="png", dpi=130)
            if folder:
                prefix = f"{index}-" * (len(runs) > 1)
                with replacing(str(Path(folder, f"{prefix}{name}.png"))) as file:
                    file.write(image.getvalue())
            run.images.append((TITLES[name], base64.b64encode(image.getvalue()).decode()))
    if html:
        with replacing(html) as file:
            file.write(_page(runs).encode())


def _page(runs: list[Run]) -> str:
    alike: dict[str, dict[int, Results]] = {}
    for place, run in enumerate(runs):
        alike.setdefault(_title(run.results["machine"]), {})[place] = run.results
    return template("_bench/report/page.html").render(
        runs=runs,
        machines={machine: winners.by_graph(each) for machine, each in alike.items()},
        headline=winners.headline,
        title=_title,
        tables=_tables,
        words=tables.WORDS,
    )


def _title(machine: dict[str, Any]) -> str:
    gpus = [each.split(",")[0] for each in machine["gpus"]]
    return " and ".join([f"{machine['cores']} cores of {machine['cpu']}", *gpus])


def _tables(entry: dict[str, Any], iterations: int) -> dict[str, Table]:
    found = {each: tables.of_rows(tables.rows_for(entry, each)) for each in TIMED}
    found["resident"] = tables.of_resident(entry["resident"])
    found["repay"] = tables.of_repayments(entry["repay"])
    titles = TITLES | {"pagerank": f"{TITLES['pagerank']}, with --iterations {iterations}"}
    return {titles[key]: table for key, table in found.items() if table.rows or table.remarks}
