"""The options that commands share."""

import logging
from collections.abc import Callable
from typing import Any

import click

from gimv._cli.filter_option import parse_condition
from gimv._cli.storage_options import parse_options
from gimv._readers import FORMATS

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
COLUMN = "NAME|POSITION"

INPUT: dict[str, Decorator] = {
    "format": click.option("--format", type=click.Choice(FORMATS), help="Skip detection."),
    "directed": click.option(
        "--directed/--undirected", default=None, help="Override what the input says."
    ),
    "src": click.option("--src", metavar=COLUMN, help="The source column. Positions start at 1."),
    "dst": click.option("--dst", metavar=COLUMN, help="The destination column."),
    "weight": click.option("--weight", metavar=COLUMN, help="The weight column."),
    "unweighted": click.option("--unweighted", is_flag=True, help="Ignore any weights."),
    "header": click.option(
        "--header/--no-header", default=None, help="Whether the first row names the columns."
    ),
    "delimiter": click.option("--delimiter", metavar="CHARACTER", help="What divides the fields."),
    "encoding": click.option("--encoding", metavar="NAME", help="Of text that is not Unicode."),
    "skip_rows": click.option(
        "--skip-rows", default=0, metavar="N", help="Ignore the first N lines."
    ),
    "vertices": click.option("--vertices", metavar="FILE", help="More vertices, an id to a line."),
    "duplicates": click.option(
        "--duplicates",
        type=click.Choice(["min", "max", "sum"]),
        help="The weight that a repeated edge keeps.  [default: min]",
    ),
    "bipartite": click.option(
        "--bipartite", is_flag=True, help="The two columns have separate ids."
    ),
    "filters": click.option(
        "--filter",
        "filters",
        metavar="CONDITION",
        multiple=True,
        callback=lambda _context, _option, texts: list(map(parse_condition, texts)),
        help='Keep only rows such as "day >= 2026-01-15" or "kind in a,b". Repeatable.',
    ),
    "drop_self_loops": click.option(
        "--drop-self-loops", is_flag=True, help="Leave out edges from a vertex to itself."
    ),
    "drop_missing": click.option(
        "--drop-missing", is_flag=True, help="Leave out rows with a missing end."
    ),
    "id_type": click.option(
        "--id-type", type=click.Choice(["integer", "text"]), help="By default, from the ids."
    ),
    "storage_options": click.option(
        "--storage-option",
        "storage_options",
        metavar="KEY=VALUE",
        multiple=True,
        callback=lambda _context, _option, pairs: parse_options(pairs),
        help="For fsspec, when reading or writing a URL. Repeatable.",
    ),
    "seed": click.option(
        "--seed", default=0, show_default=True, help="For a generated graph, or random choices."
    ),
}
CLUSTER: dict[str, Decorator] = {
    "devices": click.option(
        "--devices",
        type=click.Choice(["auto", "cpu", "gpu", "hybrid"]),
        default="auto",
        show_default=True,
        help="The kinds of worker to use.",
    ),
    "gpu_backend": click.option(
        "--gpu-backend",
        type=click.Choice(["auto", "cuda", "rocm", "opencl"]),
        default="auto",
        show_default=True,
        help="How to drive this machine's GPUs.",
    ),
    "scheduler": click.option(
        "--scheduler", metavar="ADDRESS", help="Use this Dask cluster, not an embedded one."
    ),
    "shards": click.option(
        "--shards",
        type=int,
        metavar="N",
        help="Divide the graph among N hosts.  [default: only if no host has room]",
    ),
    "gpu_memory": click.option(
        "--gpu-memory", metavar="SIZE", help="Budget for each GPU.  [default: 90% of free]"
    ),
    "host_memory": click.option(
        "--host-memory", metavar="SIZE", help="Budget for each host.  [default: 90% of free]"
    ),
    "cpu_share": click.option(
        "--cpu-share", type=float, metavar="FRACTION", help="Fix the CPU's share of the arcs."
    ),
}
RUNNING: dict[str, Decorator] = {
    **CLUSTER,
    "checkpoint": click.option(
        "--checkpoint", metavar="DIR", help="Save a long run's state here, and resume from it."
    ),
    "dashboard": click.option(
        "--dashboard",
        is_flag=True,
        help="Serve the dashboard during the run, and print its link.",
    ),
    "hold": click.option(
        "--hold", is_flag=True, help="Keep the dashboard up after the run, until Ctrl-C."
    ),
}
OUTPUT: dict[str, Decorator] = {
    "output": click.option(
        "-o",
        "--output",
        metavar="FILE",
        help="A .csv, .tsv or .parquet file, FOLDER/ for Parquet parts, or - for CSV.",
    ),
    "raw_ids": click.option(
        "--raw-ids", is_flag=True, help="Leave ids that look like formulas as they are."
    ),
    "plot": click.option("--plot", metavar="FILE", help="Draw the result in this image file."),
    "report": click.option("--report", metavar="FILE", help="Write the run's report as JSON."),
}
SEARCH: dict[str, Decorator] = {
    "source": click.option(
        "--source",
        metavar="VERTEX",
        multiple=True,
        help="Start here. Repeatable.  [default: a Rodinia file's]",
    ),
    "output_format": click.option(
        "--output-format", type=click.Choice(["rodinia"]), help="Write the result as Rodinia does."
    ),
}
PEGASUS: dict[str, Decorator] = {
    "output_format": click.option(
        "--output-format", type=click.Choice(["pegasus"]), help="Write the result as PEGASUS does."
    ),
}
STOPPING: dict[str, Decorator] = {
    "tol": click.option(
        "--tol", default=1e-6, show_default=True, help="Stop at a total change below this."
    ),
    "max_iter": click.option(
        "--max-iter", default=1000, show_default=True, help="Fail after this many."
    ),
}
WALK: dict[str, Decorator] = {
    "alpha": click.option(
        "--alpha", default=0.85, show_default=True, help="The chance of following an edge."
    ),
}


def _be_verbose(_context: click.Context, _option: click.Parameter, wanted: bool) -> None:
    if wanted:
        import dask

        dask.config.set({"gimv.verbose": True})
        logging.disable(logging.NOTSET)


VERBOSE: Decorator = click.option(
    "--verbose",
    is_flag=True,
    envvar="DASK_GIMV__VERBOSE",
    expose_value=False,
    callback=_be_verbose,
    help="Show Dask's log, and the traceback of an error.",
)


def with_options(*groups: dict[str, Decorator]) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed([option for group in groups for option in group.values()]):
            command = option(command)
        return command

    return decorate
