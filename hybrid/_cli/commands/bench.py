"""The `gimv bench` command. It imports what is heavy only when it runs."""

import json
import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from gimv._bench.catalog import ALGORITHMS, FULL, MEASURES, QUICK, STUDY, TOOLS, Settings
from gimv._cli.options import CLUSTER, with_options
from gimv.tasks.errors import InputError

SECONDS = click.FloatRange(0, 86400, min_open=True)


@click.command()
@click.argument("graphs", nargs=-1)
@click.option("--full", is_flag=True, help="Every algorithm, tool and measure, on a larger suite.")
@click.option(
    "--graphs",
    "folder",
    metavar="DIR",
    help="The full suite's real graphs.  [default: GIMV_GRAPHS]",
)
@click.option(
    "--algorithm",
    "algorithms",
    type=click.Choice([*ALGORITHMS, *STUDY]),
    multiple=True,
    help="Repeatable.",
)
@click.option(
    "--against",
    type=click.Choice([*TOOLS, "none"]),
    metavar="TOOL",
    multiple=True,
    help=f"One of {', '.join(TOOLS)} or none. Repeatable.",
)
@click.option(
    "--measure",
    "measures",
    type=click.Choice(MEASURES),
    multiple=True,
    help="Calls on a loaded graph, whole processes from a text file, or hybrid against the GPU "
    "alone. Repeatable.",
)
@click.option(
    "--iterations", type=click.IntRange(1), default=20, show_default=True, help="Of PageRank."
)
@click.option(
    "--repeats", type=click.IntRange(1), default=5, show_default=True, help="Of each timing."
)
@click.option(
    "--row-seconds",
    type=SECONDS,
    metavar="S",
    help="Repeat a row less if it would take longer.  [default: 30; quick suite: 2]",
)
@click.option(
    "--timeout",
    type=SECONDS,
    metavar="S",
    default=120,
    show_default=True,
    help="For one preparation or one run.",
)
@click.option(
    "--fraction",
    "fractions",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    multiple=True,
    default=(0.75, 0.5, 0.25),
    show_default=True,
    help="Of the blocks, to leave room for on the GPU. Repeatable.",
)
@click.option("--json", "json_path", metavar="FILE", help="Also write every timing here.")
@click.option("--html", metavar="FILE", help="Write a report with its plots inside.")
@click.option("--plots", metavar="DIR", help="Write the plots here as PNG files.")
@click.option("--render", is_flag=True, help="Run nothing: the arguments are JSON files to show.")
@with_options(CLUSTER)
def bench(
    graphs: tuple[str, ...],
    json_path: str | None,
    html: str | None,
    plots: str | None,
    render: bool,
    **options: Any,
) -> None:
    """Time gimv on GRAPHS beside other tools, after checking that their answers agree.

    GRAPHS get PageRank and components unless more is asked for. Without any, a quick suite runs
    every algorithm, and PageRank from a text file.
    """
    from importlib.util import find_spec

    from gimv._files.output import check_writable, replacing

    for path in filter(None, (json_path, html)):
        check_writable(path)
    if (html or plots) and not find_spec("matplotlib"):
        raise InputError("plots need matplotlib; write --json here, and --render it elsewhere")
    if render and (json_path or not graphs or not (html or plots)):
        raise InputError("--render takes JSON files as its arguments, and writes --html or --plots")
    if plots:
        try:
            Path(plots).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot write plots in {plots}: {error.strerror}") from None
    if render:
        from gimv._bench.report import page

        page.write(list(map(page.read, graphs)), html, plots)
        return
    if sys.platform != "linux":
        raise InputError("gimv bench measures only under Linux; elsewhere it can only --render")
    from gimv._bench.compare import compare
    from gimv._files.output import is_stream

    def save() -> None:
        if json_path:
            with replacing(json_path) as file:
                file.write(json.dumps(results, indent=2).encode() + b"\n")

    running = {key: options.pop(key) for key in CLUSTER}
    names, settings = _choose(graphs, **options)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    once = json_path is not None and is_stream(json_path)
    with closing(compare(names, running, settings, click.echo)) as growing:
        for results in growing:  # noqa: B007
            if not once:
                save()
    if once:
        save()
    if html or plots:
        from gimv._bench.report import page

        page.write([page.Run(Path(json_path or "This run").name, results)], html, plots)


def _choose(
    graphs: tuple[str, ...], full: bool, folder: str | None, **options: Any
) -> tuple[tuple[str, ...], Settings]:
    if folder and (graphs or not full):
        raise InputError("--graphs adds to the suite of --full, so it needs that and no GRAPH")
    quick = not graphs and not full
    tools = options["against"] or [name for name, tool in TOOLS.items() if tool.usual or full]
    everything = *ALGORITHMS, *STUDY
    algorithms = options["algorithms"] or (
        everything if full else ALGORITHMS if quick else ALGORITHMS[:2]
    )
    options |= {
        "against": tuple(name for name in dict.fromkeys(tools) if name != "none"),
        "algorithms": tuple(each for each in everything if each in algorithms),
        "measures": options["measures"] or MEASURES[: 3 if full else 2 if quick else 1],
        "row_seconds": options["row_seconds"] or (2 if quick else 30),
    }
    suite = graphs or (QUICK if quick else (*_real(folder or os.environ.get("GIMV_GRAPHS")), *FULL))
    return suite, Settings(**options)


def _real(folder: str | None) -> list[str]:
    """The files in the folder, or in its subfolder ``real``, smallest first."""
    if not folder:
        click.echo("gimv: warning: no real graphs: give --graphs or set GIMV_GRAPHS", err=True)
        return []
    root = Path(folder, "real") if Path(folder, "real").is_dir() else Path(folder)
    try:
        files = [each for each in root.iterdir() if each.is_file() and each.name[0] != "."]
    except OSError as error:
        raise InputError(f"cannot list the graphs in {folder}: {error.strerror}") from None
    graphs = [each for each in files if each.suffix not in (".md", ".json")]
    return [str(each.absolute()) for each in sorted(graphs, key=lambda each: each.stat().st_size)]
