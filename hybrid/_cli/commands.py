"""The `gimv` command. Options have the names of the Python arguments."""

import atexit
import gc
import json
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import click

import gimv
from gimv._cli.bench import bench
from gimv._cli.options import (
    CLUSTER,
    INPUT,
    OUTPUT,
    PEGASUS,
    RUNNING,
    SEARCH,
    STOPPING,
    WALK,
    with_options,
)
from gimv._cli.starting import prepare
from gimv._display.text import printable
from gimv._files.urls import default_options, shown
from gimv._readers import OUTPUT_FORMATS
from gimv.tasks.messages import use_flags

if TYPE_CHECKING:
    from gimv._graphs.read import Unread

YOUNG_OBJECTS = 500_000  # between collections: more than the imports make


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(gimv.__version__, prog_name="gimv")
def cli() -> None:
    """Mine large graphs on CPU and GPU workers.

    GRAPH is a file, a folder, a quoted glob or a URL; - for standard input; or a generated graph:
    rmat:SCALE[:EDGE_FACTOR], uniform:SCALE[:EDGE_FACTOR] or grid:SIDE.
    """


@cli.command()
@click.argument("graph")
@with_options(WALK, STOPPING)
@click.option("--iterations", type=int, help="Run exactly this many.")
@click.option("--personalization", metavar="FILE", help="Rows of vertex and restart weight.")
@click.option("--restart-at", metavar="VERTEX", multiple=True, help="Restart here. Repeatable.")
@click.option("--dtype", type=click.Choice(["float32", "float64"]), help="Fix the precision.")
@click.option(
    "--method",
    type=click.Choice(["pull", "push"]),
    default="pull",
    show_default=True,
    help="push follows the residual.",
)
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def pagerank(graph: str, restart_at: tuple[str, ...], **options: Any) -> None:
    """Rank the vertices of GRAPH."""
    _run("pagerank", graph, {**options, "restart_at": list(restart_at) or None})


@cli.command()
@click.argument("graph")
@click.option("--strong", is_flag=True, help="Follow the edges' direction.")
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def components(graph: str, **options: Any) -> None:
    """Label the components of GRAPH."""
    _run("components", graph, options)


@cli.command()
@click.argument("graph")
@with_options(SEARCH)
@click.option("--depth-limit", type=int, metavar="N", help="Go no further than this.")
@click.option(
    "--method",
    type=click.Choice(["frontier", "legacy"]),
    default="frontier",
    show_default=True,
    help="legacy is Rodinia's.",
)
@click.option(
    "--balance",
    type=click.Choice(["local", "even", "strided"]),
    help="How a GPU divides the edges.  [default: for each level]",
)
@with_options(INPUT, RUNNING, OUTPUT)
def bfs(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Count the edges from a source to each vertex of GRAPH."""
    _run("bfs", graph, {**options, "source": list(source) or None})


@cli.command()
@click.argument("graph")
@with_options(SEARCH, INPUT, RUNNING, OUTPUT)
def sssp(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Find the shortest paths from a source in GRAPH, by weight."""
    _run("sssp", graph, {**options, "source": list(source) or None})


@cli.command()
@click.argument("graph")
@click.option("--distribution", is_flag=True, help="Write how many vertices have each degree.")
@with_options(INPUT, RUNNING, OUTPUT)
def degrees(graph: str, **options: Any) -> None:
    """Count the edges at each vertex of GRAPH."""
    _run("degrees", graph, options)


@cli.command()
@click.argument("graph")
@with_options({"source": SEARCH["source"]})
@click.option("--top", default=10, show_default=True, metavar="K", help="Rows for each source.")
@with_options(WALK, STOPPING, INPUT, RUNNING, OUTPUT)
def rwr(graph: str, source: tuple[str, ...], **options: Any) -> None:
    """Find the vertices of GRAPH nearest to each source, by a random walk with restart."""
    _run("rwr", graph, {**options, "source": list(source) or None})


@cli.command()
@click.argument("graph")
@click.option("--exact", is_flag=True, help="Search from every vertex, instead of estimating.")
@with_options(INPUT, RUNNING, OUTPUT, PEGASUS)
def radius(graph: str, **options: Any) -> None:
    """Estimate each vertex's radius, and the diameter of GRAPH."""
    _run("radius", graph, options)


@cli.command()
@click.argument("graph")
@with_options(STOPPING, INPUT, RUNNING, OUTPUT)
def hits(graph: str, **options: Any) -> None:
    """Score the hubs and authorities of GRAPH."""
    _run("hits", graph, options)


@cli.command()
@click.argument("graph")
@with_options(INPUT, RUNNING, OUTPUT)
def triangles(graph: str, **options: Any) -> None:
    """Count the triangles at each vertex of GRAPH, and its clustering coefficient."""
    _run("triangles", graph, options)


@cli.command()
@click.argument("graph")
@click.option("--iterations", default=10, show_default=True, help="The most to run.")
@with_options(INPUT, RUNNING, OUTPUT)
def communities(graph: str, **options: Any) -> None:
    """Find communities in GRAPH by label propagation."""
    _run("communities", graph, options)


@cli.command("core-number")
@click.argument("graph")
@with_options(INPUT, RUNNING, OUTPUT)
def core_number(graph: str, **options: Any) -> None:
    """Find the deepest k-core that each vertex of GRAPH is in."""
    _run("core_number", graph, options)


@cli.command()
@click.argument("graph")
@click.option("--k", type=int, metavar="K", help="Estimate from this many random sources.")
@click.option("--normalized/--no-normalized", default=True, help="Divide by the number of pairs.")
@with_options(INPUT, RUNNING, OUTPUT)
def betweenness(graph: str, **options: Any) -> None:
    """Count the shortest paths through each vertex of GRAPH."""
    _run("betweenness", graph, options, seed=options["seed"])


@cli.command()
@click.argument("graph")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--verify", is_flag=True, help="Check every block of a stored graph.")
@with_options(INPUT, CLUSTER)
def info(graph: str, as_json: bool, verify: bool, **options: Any) -> None:
    """Say what GRAPH holds, and what was assumed in reading it."""
    _start(graph, options)
    from gimv._cli import summary

    with _reading(graph, options) as found:
        facts = gimv.info(found, verify=verify)
    click.echo(json.dumps(facts, indent=2) if as_json else summary.describe(shown(graph), facts))


@cli.command()
@click.argument("graph")
@click.argument("out")
@click.option(
    "--output-format", type=click.Choice(OUTPUT_FORMATS), help="By default, from the name of OUT."
)
@with_options(INPUT, CLUSTER, {"raw_ids": OUTPUT["raw_ids"]})
def convert(graph: str, out: str, output_format: str | None, raw_ids: bool, **options: Any) -> None:
    """Write GRAPH to OUT: .gimv (the stored form), .parquet, .mtx, .rodinia, .csv, .tsv or .txt.

    With the networkx extra, also .graphml, .gexf, .gml or .net.
    Text may also end in .gz, .bz2, .xz or .zst, and - is an edge list on standard output.
    """
    _start(graph, options)
    from gimv._writers.target import Target

    Target.of(out, output_format)
    with _reading(graph, options) as found:
        gimv.convert(found, out, output_format=output_format, raw_ids=raw_ids)


cli.add_command(bench)


@cli.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@with_options({key: RUNNING[key] for key in ("devices", "scheduler", "gpu_memory", "host_memory")})
def doctor(as_json: bool, **options: Any) -> None:
    """Examine the cluster, and say what would make a run slow or fail."""
    from gimv._cli import doctor

    facts, findings = doctor.examine(**options)
    click.echo((doctor.to_json if as_json else doctor.describe)(facts, findings))
    sys.exit(int(any(finding.level == "fail" for finding in findings)))


@cli.command()
@click.argument("folder")
@click.option("--days", default=365, show_default=True, help="How long they are valid.")
def certificates(folder: str, days: int) -> None:
    """Make the new FOLDER of certificates for mutual TLS, and print Dask's settings for them."""
    from gimv._cli.certificates import as_exports, write_certificates

    click.echo(as_exports(write_certificates(folder, days=days)))


def _start(name: str, options: dict[str, Any]) -> None:
    click.get_current_context().with_resource(default_options(options["storage_options"]))
    prepare(name, options)


@contextmanager
def _reading(
    name: str, options: dict[str, Any], *, watched: bool = False, held: ExitStack | None = None
) -> Iterator["Unread"]:
    """Takes the options for input and running out of ``options``. ``held`` keeps the cluster."""
    from gimv._graphs.read import Unread

    reading, running = (
        {key: options.pop(key) for key in group if key in options} for group in (INPUT, RUNNING)
    )
    flag = "--dashboard" if running.pop("dashboard", False) else held and "--hold"
    dashboard = bool(flag) or (watched and running["scheduler"] is not None)
    with ExitStack() as stack:
        cluster = (held or stack).enter_context(gimv.Cluster(**running, dashboard=dashboard))
        if (flag or (dashboard and sys.stderr.isatty())) and (link := cluster.dashboard_link):
            _say("dashboard", link)
        elif flag and running["scheduler"]:
            raise gimv.InputError(
                f"{flag} needs a scheduler that serves its dashboard, and has bokeh and gimv"
            )
        elif flag:
            raise gimv.InputError(f"{flag} needs the dashboard: pip install bokeh")
        unread = Unread(name, reading)
        yield unread
        unread.graph = None  # or closing the cluster would first copy it from the GPU


def _run(algorithm: str, name: str, options: dict[str, Any], **shared: Any) -> None:
    """``shared`` are the input options that the algorithm takes too."""
    _start(name, options)
    from gimv._running.checkpoint import kept_until_done

    hold = options.pop("hold")
    with ExitStack() as held:
        with kept_until_done():
            _run_and_write(
                partial(getattr(gimv, algorithm), **shared), name, options, held if hold else None
            )
        if hold:
            sys.stdout.flush()
            with suppress(KeyboardInterrupt):
                _say("done", "the dashboard stays up until Ctrl-C")
                while True:
                    time.sleep(1)


def _run_and_write(
    algorithm: Callable[..., Any], name: str, options: dict[str, Any], held: ExitStack | None
) -> None:
    from gimv._cli import summary
    from gimv._files import output

    writing = {key: options.pop(key) for key in OUTPUT}
    if output_format := options.pop("output_format", None):
        writing["output"] = writing["output"] or "-"
    output.check_distinct({f"--{key}": writing[key] for key in ("output", "report", "plot")})
    if writing["output"] not in (None, "-"):
        (output.check_writable if output_format else output.check_table_path)(writing["output"])
    if writing["report"] is not None:
        output.check_writable(writing["report"])
    if writing["plot"] is not None:
        from gimv._display.plots import check_path

        check_path(writing["plot"])
    with _reading(name, options, watched=True, held=held) as unread:
        try:
            result = algorithm(unread, **options)
        except gimv.ConvergenceError as error:
            _write_json(error.result.report.to_dict(), writing["report"])
            raise
        assert unread.graph is not None
        described = unread.graph._describe()
    _write_json(result.report.to_dict(), writing["report"])
    if writing["output"] is None:
        click.echo(summary.summarize(shown(name), described, result))
    else:
        result.write(writing["output"], raw_ids=writing["raw_ids"], output_format=output_format)
    if writing["plot"] is not None:
        result.plot(writing["plot"])


def _write_json(value: Any, path: str | None) -> None:
    from gimv._files.output import replacing

    if path is not None:
        with replacing(path) as file:
            file.write(json.dumps(value, indent=2).encode() + b"\n")


def _say(level: str, message: object) -> None:
    click.echo(f"gimv: {level}: {printable(' '.join(str(message).splitlines()))}", err=True)


def main() -> NoReturn:
    """Exit with 0 when done, 1 if the run failed, 2 for bad input or usage, 130 if interrupted."""
    # Searching the imported modules for garbage would take a quarter of a short command's time.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    use_flags()
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    try:
        sys.exit(cli.main(prog_name="gimv", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except gimv.GimvError as error:
        _say("error", error)
        sys.exit(2 if isinstance(error, gimv.InputError) else 1)
    except MemoryError as error:
        _say("error", f"out of memory: {error}")
        sys.exit(1)
    except (click.Abort, KeyboardInterrupt):
        sys.exit(130)
    except BrokenPipeError:  # as in `gimv ... -o - | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
