"""The `gimv` command. Options have the names of the Python arguments."""

import atexit
import gc
import logging
import os
import signal
import sys
import traceback
import warnings
from typing import NoReturn

import click

import gimv
from gimv._cli.commands import bench, cluster, graphs, paths, ranking, structure
from gimv._cli.options import VERBOSE
from gimv._cli.running import say
from gimv.tasks.messages import use_flags

YOUNG_OBJECTS = 500_000  # between collections: more than the imports make


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(gimv.__version__, prog_name="gimv")
def cli() -> None:
    """Mine large graphs on CPU and GPU workers.

    GRAPH is a file, a folder, a quoted glob or a URL; - for standard input; or a generated graph:
    rmat:SCALE[:EDGE_FACTOR], uniform:SCALE[:EDGE_FACTOR] or grid:SIDE.
    """


cli.add_command(bench.bench)
for _module in (ranking, paths, structure, graphs, cluster):
    cli.commands.update(_module.commands.commands)
for _command in cli.commands.values():
    VERBOSE(_command)


class Terminated(KeyboardInterrupt):
    """SIGTERM, which must clear up all that Ctrl-C does."""


def _terminate(*_: object) -> NoReturn:
    raise Terminated


def _fail(message: object, status: int) -> NoReturn:
    if logging.getLogger().isEnabledFor(logging.CRITICAL):  # by --verbose
        traceback.print_exc()
    say("error", message)
    sys.exit(status)


def main() -> NoReturn:
    """Exit with 0 when done, 1 if the run failed, 2 for bad input, 130 or 143 after a signal."""
    # Searching the imported modules for garbage would take a quarter of a short command's time.
    gc.set_threshold(YOUNG_OBJECTS)
    atexit.register(gc.freeze)
    use_flags()
    warnings.showwarning = lambda message, *_, **__: say("warning", message)
    logging.disable()
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        sys.exit(cli.main(prog_name="gimv", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except gimv.GimvError as error:
        _fail(error, 2 if isinstance(error, gimv.InputError) else 1)
    except MemoryError as error:
        _fail(f"out of memory: {error}", 1)
    except (click.Abort, KeyboardInterrupt) as error:
        sys.exit(143 if isinstance(error.__cause__ or error, Terminated) else 130)
    except BrokenPipeError:  # as in `gimv ... -o - | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        _fail(f"unexpected {type(error).__name__}: {error}; --verbose shows where", 1)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # scratch folders are removed at exit
