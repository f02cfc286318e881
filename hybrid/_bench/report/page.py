"""The report: one HTML file with its plots inside, from the results of one or several runs."""

import base64
import io
import json
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import UndefinedError

from gimv._bench.catalog import TIMED
from gimv._bench.report import plots, tables
from gimv._bench.report.tables import TITLES, Table, number
from gimv._display.templates import template
from gimv._files.output import replacing
from gimv.tasks.errors import InputError

Results = dict[str, Any]


def read(path: str) -> Results:
    try:
        results: Results = json.loads(Path(path).read_bytes())
        _page([([results], [])])
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, UndefinedError) as error:
        raise InputError(f"{path} is not what this gimv's bench --json writes: {error!r}") from None
    return results


def write(runs: list[Results], html: str | None, folder: str | None) -> None:
    """Runs on like machines share their plots."""
    machines: dict[str, list[Results]] = {}
    for run in runs:
        machines.setdefault(_title(run["machine"]), []).append(run)
    sections = []
    for index, alike in enumerate(machines.values(), 1):
        images = []
        for name, figure in plots.figures([entry for run in alike for entry in run["graphs"]]):
            figure.savefig(image := io.BytesIO(), format="png", dpi=130)
            if folder:
                prefix = f"{index}-" * (len(machines) > 1)
                with replacing(str(Path(folder, f"{prefix}{name}.png"))) as file:
                    file.write(image.getvalue())
            encoded = base64.b64encode(image.getvalue()).decode()
            images.append((TITLES[name.partition("-")[0]], encoded))
        sections.append((alike, images))
    if html:
        with replacing(html) as file:
            file.write(_page(sections).encode())


def _page(sections: list[tuple[list[Results], list[tuple[str, str]]]]) -> str:
    """A section has the runs on one machine, and the title and base64 of each plot."""
    return template("_bench/report/page.html").render(
        sections=sections, title=_title, summary=_summary, tables=_tables, words=tables.WORDS
    )


def _title(machine: dict[str, Any]) -> str:
    gpus = [each.split(",")[0] for each in machine["gpus"]]
    return " and ".join([f"{machine['cores']} cores of {machine['cpu']}", *gpus])


def _summary(entries: list[dict[str, Any]]) -> Table:
    def fastest(timed: list[dict[str, Any]]) -> str:
        ranked = sorted((median(row["seconds"]), row["name"]) for row in timed)
        if not ranked:
            return ""
        least, winner = ranked[0]
        rivals = [
            each for each in ranked if each[1].startswith("gimv") != winner.startswith("gimv")
        ]
        if not rivals:
            return f"{winner}, alone"
        return f"{winner}, {number(rivals[0][0] / least)}\N{MULTIPLICATION SIGN} {rivals[0][1]}"

    rows = [
        {"": Path(entry["graph"]).name, "edges": f"{entry['edges']:,}"}
        | {TITLES[each]: fastest(tables.comparable(entry, each)) for each in TIMED}
        for entry in entries
    ]
    return Table(rows, ["A cell has the winner, and its speed as a multiple of its best rival."])


def _tables(entry: dict[str, Any]) -> dict[str, Table]:
    found = {each: tables.of_rows(tables.rows_for(entry, each)) for each in TIMED}
    found["resident"] = tables.of_resident(entry["resident"])
    found["repay"] = tables.of_repayments(entry["repay"])
    return {TITLES[key]: table for key, table in found.items() if table.rows or table.remarks}
