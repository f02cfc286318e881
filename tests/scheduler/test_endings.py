"""Whatever goes wrong, a process of the user's prints one message and leaves nothing behind."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import dask_worker, until

from gimv._cli.commands import cli

extended = pytest.mark.extended
CATCHING = """
import sys, gimv
from distributed import Client, LocalCluster
try:
    {}
except gimv.GimvError as error:
    sys.exit(f"gimv: error: {{error}}")
"""
VERBOSE = {"DASK_GIMV__VERBOSE": "True"}
OWN_CLUSTER = "LocalCluster(n_workers=1, host='127.0.0.1', dashboard_address='127.0.0.1:0')"


@pytest.fixture
def bad_files(tmp_path):
    """Large enough for the workers to read them."""
    ends = pd.DataFrame(np.random.default_rng(0).integers(9999, size=(300_000, 2)), columns=[*"ab"])
    ends.assign(a=ends["a"] + 0.5).to_parquet(tmp_path / "mistyped.parquet")
    ends.to_parquet(tmp_path / "damaged.parquet")
    with (tmp_path / "damaged.parquet").open("r+b") as file:
        file.seek(4)
        file.write(bytes(1000))


def messages(stderr):
    return [line for line in stderr.splitlines() if line and "gimv: dashboard:" not in line]


@contextmanager
def started(*arguments, **options):
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def test_every_command_can_be_verbose():
    for command in cli.commands.values():
        assert ["--verbose"] in [each.opts for each in command.params]


@extended
@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize(("name", "cause"), [("mistyped", "whole number"), ("damaged", "damaged")])
def test_dasks_log_is_shown_only_when_asked_for(python, name, cause):
    command = "-m", "gimv", "pagerank", f"{name}.parquet", "--dashboard"
    [message] = messages(python(*command).stderr)
    assert cause in message
    done = python(*command, "--verbose")
    assert (done.returncode, messages(done.stderr)[-1]) == (2, message)
    assert "Compute Failed" in done.stderr


@extended
@pytest.mark.usefixtures("bad_files")
@pytest.mark.parametrize("start", ["gimv.Cluster().client", f"Client({OWN_CLUSTER})"])
def test_a_bad_file_gives_python_only_an_exception(python, start):
    script = CATCHING.format(f"client = {start}; gimv.read('damaged.parquet')")
    [message] = messages(python("-c", script).stderr)
    assert "damaged or cut short" in message
    assert "Compute Failed" in python("-c", script, env=os.environ | VERBOSE).stderr


@extended
def test_the_users_own_tasks_are_still_logged(python):
    script = f"client = Client({OWN_CLUSTER}); gimv.components('grid:3'); "
    script += "client.submit(int, 'x').exception()"
    assert "Compute Failed" in python("-c", CATCHING.format(script)).stderr


def test_an_unexpected_error_is_one_line(python):
    script = "import gimv._cli.commands as c; c.ranking.run = lambda *_, **__: 1 / 0; c.main()"
    done = python("-c", script, "pagerank", "grid:3")
    [message] = messages(done.stderr)
    assert (done.returncode, "ZeroDivisionError: division by zero" in message) == (1, True)
    assert "Traceback" in python("-c", script, "pagerank", "grid:3", "--verbose").stderr


@extended
@pytest.mark.parametrize("way", ["command", "dashboard", "python"])
def test_a_killed_scheduler_is_one_line(tmp_path, way):
    options = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        scheduler = stack.enter_context(
            started("-m", "dask", "scheduler", *options, "--scheduler-file", "s", cwd=tmp_path)
        )
        with Client(scheduler_file=tmp_path / "s", set_as_default=False, timeout=60) as client:
            address = json.loads((tmp_path / "s").read_text())["address"]
            stack.enter_context(dask_worker(address, "a"))
            client.wait_for_workers(1, timeout=60)
            command = ["-m", "gimv", "pagerank", "grid:50", "--iterations", "1000000000"]
            command += ["--scheduler", address, *["--dashboard"] * (way == "dashboard")]
            if way == "python":
                call = f"gimv.Cluster({address!r}); gimv.pagerank('grid:50', iterations=10**9)"
                command = ["-c", CATCHING.format(call)]
            process = stack.enter_context(started(*command))
            until(lambda: "pagerank-cpu" in str(client.processing()), 60)
        scheduler.kill()
        assert messages(process.communicate(timeout=60)[1]) == [
            "gimv: error: the connection to the Dask scheduler is closed"
        ]


@extended
@pytest.mark.parametrize("flags", [[], ["--dashboard"]])
def test_sigterm_during_a_build_leaves_no_scratch(tmp_path, flags):
    environment = os.environ | {"GIMV_SCRATCH": str(tmp_path)}
    with started("-m", "gimv", "pagerank", "rmat:22", *flags, env=environment) as process:
        until(lambda: len(list(tmp_path.iterdir())) > 1, 60)
        process.terminate()
        assert not messages(process.communicate(timeout=60)[1])
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


@extended
@pytest.mark.parametrize("flags", [[], ["--nanny"]])
def test_sigterm_to_a_worker_that_is_building_leaves_no_scratch(client, hire, tmp_path, flags):
    worker, scratch = hire(a="host", flags=flags)["a"], tmp_path / "host"
    with started("-m", "gimv", "info", "rmat:22", "--scheduler", client.scheduler.address):
        until(lambda: len(list(scratch.iterdir())) > 1, 60)
        worker.terminate()
        worker.wait(60)
    assert not list(scratch.iterdir())
