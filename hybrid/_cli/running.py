"""What the commands share: starting a cluster, reading the graph, running, and writing."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import gimv
from gimv._cli.options import (
    INPUT,
    OUTPUT,
    RUNNING,
)
from gimv._cli.starting import prepare
from gimv._display.text import printable
from gimv._files.urls import default_options, shown

if TYPE_CHECKING:
    from gimv._graphs.read import Unread


def start(name: str, options: dict[str, Any], algorithm: str = "") -> None:
    click.get_current_context().with_resource(default_options(options["storage_options"]))
    prepare(name, options, algorithm)


@contextmanager
def reading_graph(
    name: str, options: dict[str, Any], held: ExitStack | None = None
) -> Iterator["Unread"]:
    """Takes the options for input and running out of ``options``.

    A cluster with a dashboard stays open as long as ``held``, so that it shows the writing too.
    So does one whose workers keep the result.
    """
    from gimv._graphs.read import Unread

    reading, running = (
        {key: options.pop(key) for key in group if key in options} for group in (INPUT, RUNNING)
    )
    flags = [f"--{key}" for key in ("hold", "dashboard") if running.pop(key, False)]
    flag = flags[-1] if flags else None
    dashboard = bool(flag) or running["scheduler"] is not None
    with ExitStack() as stack:
        keeper = held if held and dashboard else stack
        cluster = keeper.enter_context(gimv.Cluster(**running, dashboard=dashboard))
        cluster._session.keeps_results = True
        if (flag or (dashboard and sys.stderr.isatty())) and (link := cluster.dashboard_link):
            say("dashboard", link)
        elif flag and running["scheduler"]:
            raise gimv.InputError(
                f"{flag} needs a scheduler that serves its dashboard, and has bokeh and gimv"
            )
        elif flag:
            raise gimv.InputError(f"{flag} needs the dashboard: pip install bokeh")
        unread = Unread(name, reading)
        yield unread
        if held and unread.graph and unread.graph._is_held:
            held.enter_context(stack.pop_all())
            held.callback(unread.graph.release)  # it is needed if the result's worker is lost
        unread.graph = None  # or closing the cluster would first copy it from the GPU


def run(algorithm: str, name: str, options: dict[str, Any], **shared: Any) -> None:
    """``shared`` are the input options that the algorithm takes too."""
    began = time.perf_counter()
    start(name, options, algorithm)
    from gimv._graphs.recording import recording
    from gimv._running.checkpoint import kept_until_done
    from gimv.scheduler.dashboard.calls import Call

    hold = options["hold"]
    with ExitStack() as held:
        with recording(Call("starting", began)), kept_until_done():
            _run_and_write(partial(getattr(gimv, algorithm), **shared), name, options, held)
        if hold:
            sys.stdout.flush()
            with suppress(KeyboardInterrupt):
                say("done", "the dashboard stays up until Ctrl-C")
                while True:
                    time.sleep(1)


def _run_and_write(
    algorithm: Callable[..., Any], name: str, options: dict[str, Any], held: ExitStack
) -> None:
    from gimv._cli import summary
    from gimv._files import output
    from gimv._files.folders import Folder, names_a_folder
    from gimv._results import parts
    from gimv.scheduler.dashboard.calls import current_call

    writing = {key: options.pop(key) for key in OUTPUT}
    if output_format := options.pop("output_format", None):
        writing["output"] = writing["output"] or "-"
    output.check_distinct({f"--{key}": writing[key] for key in ("output", "report", "plot")})
    if not output_format and names_a_folder(writing["output"] or "", but=output.DELIMITERS):
        parts.check_writable(folder := Folder.of(writing["output"]))
        for key in "report", "plot":
            if writing[key] and folder.would_hold(writing[key]):
                raise gimv.InputError(
                    f"--{key} names a file in {folder.name}, which is to hold only the result"
                )
    elif writing["output"] not in (None, "-"):
        (output.check_writable if output_format else output.check_table_path)(writing["output"])
    if writing["report"] is not None:
        output.check_writable(writing["report"])
    if writing["plot"] is not None:
        from gimv._display.plots import check_path

        check_path(writing["plot"])
    with reading_graph(name, options, held) as unread:
        try:
            result = algorithm(unread, **options)
        except gimv.ConvergenceError as error:
            _write_json(error.result.report.to_dict(), writing["report"])
            raise
        assert unread.graph is not None
        described = unread.graph._describe()
    current_call().settle_outcome()
    current_call().enter("writing")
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


def say(level: str, message: object) -> None:
    click.echo(f"gimv: {level}: {printable(' '.join(str(message).splitlines()))}", err=True)
