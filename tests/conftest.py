import functools
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings
from support import BACKEND, HAS_GPU, dask_worker, gpu_device, start_team, three_hosts

import gimv
from gimv.scheduler.planning import balancer, tiling
from gimv.scheduler.running import run, snapshots
from gimv.tasks.devices.cpu.device import CpuDevice

settings.register_profile(
    "gimv", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("gimv")

# CPU workers, GPU workers, and the CPU's share. A fixed share makes every worker take blocks.
# Those with at most one of each kind are on Dask's local scheduler, and the others distributed.
TEAMS = {
    "cpu1": (1, 0, 1.0),
    "cpu2": (2, 0, 1.0),
    "cpu4": (4, 0, 1.0),
    "gpu1": (0, 1, 0.0),
    "gpu2": (0, 2, 0.0),
    "gpu4": (0, 4, 0.0),
    "both2": (1, 1, 0.5),
    "both4": (2, 2, 0.5),
}


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not HAS_GPU:
            item.add_marker(pytest.mark.skip(reason="needs a GPU"))
        elif item.get_closest_marker("cuda") and BACKEND != "cuda":
            item.add_marker(pytest.mark.skip(reason="needs CUDA"))


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that skips")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the user's remembered profiles out of the tests, and the tests' out of theirs."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder  # compile each once
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(name, marks=[pytest.mark.gpu] * (team[1] > 0)) for name, team in TEAMS.items()
    ],
)
def team(request):
    """A real cluster of each make-up, as the default one."""
    with start_team(*TEAMS[request.param]) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def cpu():
    with gimv.Cluster(devices="cpu", dashboard=False) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def distributed_cpu():
    with start_team(1, 0, distributed=True) as cluster:
        yield cluster


@pytest.fixture(scope="module", params=[False, True], ids=["local", "distributed"])
def distributed(request):
    return request.param


@pytest.fixture(scope="module")
def either_cpu(distributed):
    """One CPU worker, under each of Dask's schedulers in turn."""
    with start_team(1, 0, distributed=distributed) as cluster:
        yield cluster


@pytest.fixture
def tiles_at_once(monkeypatch):
    monkeypatch.setattr(tiling, "REPAYING_ITERATIONS", {"cpu": 0, "gpu": 0})


@pytest.fixture(scope="session")
def public():
    """The folder of public graphs."""
    if not (folder := os.environ.get("GIMV_GRAPHS")):
        pytest.skip("GIMV_GRAPHS does not name the folder of public graphs")
    return Path(folder)


@pytest.fixture(scope="session")
def real(public):
    """Gives a real graph and what is expected of it. The first cluster to ask builds it."""
    everything = json.loads((public / "expected.json").read_text())

    @functools.cache
    def real(name):
        expected = everything[f"real/{name}"]
        silent = name.startswith(
            ("ca-GrQc", "facebook")
        )  # they do not say that they are undirected
        graph = gimv.read(public / "real" / name, undirected=silent, duplicates="min")
        assert graph.directed == expected["directed"]
        return graph, expected

    return real


@pytest.fixture
def python(tmp_path):
    """Runs Python in a process and a folder of its own."""

    def python(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=200, **options
        )

    return python


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    """A device in this process."""
    if request.param == "cpu":
        return CpuDevice()
    return gpu_device()


@pytest.fixture
def read(tmp_path):
    """Reads a file with this content."""

    def read(content, name="edges.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return gimv.read(tmp_path / name, **options)

    return read


@pytest.fixture
def short_epochs(monkeypatch):
    """With a snapshot after each, and a pause wherever a traversal can make one."""
    monkeypatch.setattr(balancer, "LONG_EPOCH_SECONDS", 0.1)
    monkeypatch.setattr(snapshots, "SNAPSHOT_SECONDS", 0.0)
    monkeypatch.setattr(run, "PAUSE_SECONDS", 0.0)


@pytest.fixture
def client():
    """A scheduler with no workers yet."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=0, processes=False, scheduler_kwargs={"dashboard": False}, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def hire(client, tmp_path):
    """Starts plain workers. Those given different hosts share no folder, and so no memory."""
    with ExitStack() as stack:

        def hire(*, wait=True, flags=(), **hosts):
            count, processes = len(client.nthreads()) + len(hosts), {}
            for name, host in hosts.items():
                scratch = {}
                if host:
                    (tmp_path / host).mkdir(exist_ok=True)
                    scratch = {"GIMV_SCRATCH": str(tmp_path / host)}
                started = dask_worker(
                    client.scheduler.address, name, gpu=name == "gpu", flags=flags, **scratch
                )
                processes[name] = stack.enter_context(started)
            if wait:
                client.wait_for_workers(count, timeout=100)
            return processes

        yield hire


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with three_hosts(tmp_path_factory) as client:
        yield client


@pytest.fixture(scope="module")
def sharded(hosts):
    with gimv.Cluster(hosts, shards=3, cpu_share=1, dashboard=False) as cluster:
        yield cluster
