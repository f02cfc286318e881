"""The report: one HTML file with its plots inside, from the results of one or several runs."""

import base64
import io
import json
from collections.abc import Iterator
from html import escape
from pathlib import Path
from statistics import median
from typing import Any

from gimv._bench import plots, tables
from gimv._bench.catalog import TIMED
from gimv._bench.tables import TITLES, Table, number, printable
from gimv._files.output import replacing
from gimv.tasks.errors import InputError

Results = dict[str, Any]
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>gimv bench</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: 2rem auto; padding: 0 1rem }
img { display: block; width: 100%; max-width: 62rem; margin: 1.5rem 0 }
div { overflow-x: auto } table { border-collapse: collapse; font-size: 13px }
th, td { padding: .2rem .5rem; border-bottom: 1px solid #ddd; text-align: right }
.words { text-align: left; white-space: nowrap } h4 { margin: 1.2rem 0 .2rem }
summary { cursor: pointer; padding: .3rem 0 } ul { margin: .3rem 0; color: #555; font-size: 13px }
</style>
<h1>gimv bench</h1>
<p>Answers were compared before any time was kept. Times are medians of interleaved runs; gimv's
include Dask's part. Rows that are not equal work are in the tables, but not in the plots or the
summary. A ring marks an interpolated crossover. Graphs named rmat, uniform and grid are synthetic.
"""


def read(path: str) -> Results:
    try:
        results: Results = json.loads(Path(path).read_bytes())
        "".join(
            [
                *_machine(results["machine"]),
                *_details(results),
                *_table(_summary(results["graphs"])),
            ]
        )
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not what this gimv's bench --json writes: {error!r}") from None
    return results


def write(runs: list[Results], html: str | None, folder: str | None) -> None:
    """Runs on like machines share their plots."""
    machines: dict[str, list[Results]] = {}
    for run in runs:
        machines.setdefault(_title(run["machine"]), []).append(run)
    parts = [HEAD]
    for index, alike in enumerate(machines.values(), 1):
        entries = [entry for run in alike for entry in run["graphs"]]
        parts += [*_machine(alike[0]["machine"]), "<h3>The fastest at equal work</h3>"]
        parts += _table(_summary(entries))
        for name, figure in plots.figures(entries):
            figure.savefig(image := io.BytesIO(), format="png", dpi=130)
            if folder:
                prefix = f"{index}-" * (len(machines) > 1)
                with replacing(str(Path(folder, f"{prefix}{name}.png"))) as file:
                    file.write(image.getvalue())
            encoded = base64.b64encode(image.getvalue()).decode()
            title = TITLES[name.partition("-")[0]]
            parts.append(f'<img alt="{title}" src="data:image/png;base64,{encoded}">')
        parts += ["<h3>Every row</h3>", *(part for run in alike for part in _details(run))]
    if html:
        with replacing(html) as file:
            file.write("\n".join([*parts, "</html>\n"]).encode())


def _text(value: Any) -> str:
    return escape(printable(str(value)))


def _title(machine: dict[str, Any]) -> str:
    gpus = [each.split(",")[0] for each in machine["gpus"]]
    return " and ".join([f"{machine['cores']} cores of {machine['cpu']}", *gpus])


def _machine(machine: dict[str, Any]) -> Iterator[str]:
    versions = {"gimv": machine["gimv"], **machine["versions"]}
    facts = [f"{machine['memory_bytes'] / 2**30:.0f} GiB", *machine["gpus"], machine["platform"]]
    facts.append(", ".join(f"{name} {version}" for name, version in versions.items()))
    yield f"<h2>{_text(_title(machine))}</h2><p>{_text('; '.join(facts))}</p>"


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


def _details(run: Results) -> Iterator[str]:
    for entry in run["graphs"]:
        kind = "directed" if entry["directed"] else "undirected"
        size = f"{entry['vertices']:,} vertices, {entry['edges']:,} edges, {kind}"
        yield f"<details><summary><b>{_text(entry['graph'])}</b>: {size}</summary>"
        settings = (
            f"Loaded in {entry['load']:.2f} s. PageRank ran {run['iterations']} iterations. "
            f"Up to {run['repeats']} runs were timed, with a time-out of {run['timeout']:g} s."
        )
        yield f"<p>{_text(settings)}</p>"
        found = {each: tables.of_rows(tables.rows_for(entry, each)) for each in TIMED}
        found["resident"] = tables.of_resident(entry["resident"])
        found["repay"] = tables.of_repayments(entry["repay"])
        for measure, table in found.items():
            if table.rows or table.remarks:
                yield f"<h4>{TITLES[measure]}</h4>"
                yield from _table(table)
        yield "</details>"


def _table(table: Table) -> Iterator[str]:
    def line(tag: str, row: dict[str, str]) -> str:
        kinds = {key: ' class="words"' * (key in tables.WORDS) for key in table.columns}
        return (
            "<tr>" + "".join(f"<{tag}{kinds[k]}>{_text(row[k])}</{tag}>" for k in kinds) + "</tr>"
        )

    yield "<div><table>" + line("th", {key: key for key in table.columns})
    yield from (line("td", row) for row in table.rows)
    yield "</table></div><ul>"
    yield from (f"<li>{_text(each)}</li>" for each in table.remarks)
    yield "</ul>"
