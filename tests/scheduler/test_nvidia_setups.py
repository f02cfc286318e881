"""A card that is too old, and CUDA IPC that fails, with fakes in place of the driver."""

import json
import os

import pytest
from support import check_search, dask_worker, distance, random_matrix, scipy_pagerank, start_team

import gimv
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.exchange.vectors import Exchange

pytestmark = pytest.mark.extended

FAKE_CUPY = """
import os, sys
from unittest.mock import MagicMock
major, minor, version = map(int, os.environ["FAKE_CARD"].split())
cupy = sys.modules["cupy"] = MagicMock(__spec__=__spec__, ndarray=type("ndarray", (), {}))
cupy.cuda.runtime.is_hip = False
cupy.cuda.runtime.runtimeGetVersion.return_value = version
cupy.cuda.runtime.getDeviceProperties.return_value = dict(
    name=b"Card", major=major, minor=minor, maxThreadsPerBlock=1024, multiProcessorCount=80,
    sharedMemPerBlockOptin=96 << 10, cooperativeLaunch=1,
)
"""
FAKE_DRIVER = """
import ctypes
from unittest.mock import Mock
from gimv.tasks.devices.gpu import finding

def count(place):
    ctypes.cast(place, ctypes.POINTER(ctypes.c_int))[0] = 1

finding.nvidia_driver = lambda: Mock(cuInit=lambda _: 0, cuDeviceGetCount=count)
"""
RUN = """
import sys, gimv, fake_driver
from gimv.scheduler.cluster import gpus, local_session

gpus.WORTHY_ARCS_PER_CORE = local_session.LEAST_GPU_ARCS = 1
with gimv.Cluster(devices=sys.argv[1]):
    result = gimv.components("grid:30")
print(len(result), *(worker.kind for worker in result.report.workers))
"""
OPEN = "from fake_driver import finding; print(finding.open_backend().model)"
TOO_OLD = "the Card has compute capability 7.0, and CUDA 13 needs 7.5 or more"


@pytest.fixture
def card(tmp_path):
    """The environment of a process whose CuPy finds such a card."""
    (folder := tmp_path / "fakes").mkdir()
    (folder / "cupy.py").write_text(FAKE_CUPY)
    (folder / "fake_driver.py").write_text(FAKE_DRIVER)
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return lambda facts: {**os.environ, "PYTHONPATH": paths, "FAKE_CARD": facts}


@pytest.mark.parametrize("facts", ["7 0 12090", "7 5 13000", "12 0 13000"])
def test_a_card_that_its_cuda_compiles_for_is_opened(python, card, facts):
    done = python("-c", OPEN, env=card(facts))
    assert done.stdout == "Card\n", done.stderr


def test_an_old_card_is_passed_over_with_a_reason(python, card):
    done = python("-c", RUN, "auto", env=card("7 0 13000"))
    assert done.stdout == "900 cpu\n", done.stderr
    assert "carrying on without a GPU" in done.stderr
    assert TOO_OLD in done.stderr


@pytest.mark.parametrize("devices", ["gpu", "hybrid"])
def test_an_old_card_that_is_demanded_is_an_error(python, card, devices):
    error = python("-c", RUN, devices, env=card("7 0 13000")).stderr.splitlines()[-1]
    assert "InputError: no GPU can be used" in error
    assert TOO_OLD in error


def test_the_doctor_says_that_the_card_is_old(python, card, client):
    address = client.scheduler.address
    flags = ["--resources", "GPU=1", "--preload", "fake_driver"]
    with dask_worker(address, "old", flags=flags, **card("7 0 13000")):
        client.wait_for_workers(1, timeout=100)
        done = python("-m", "gimv", "doctor", "--json", "--scheduler", address)
    findings = {each["code"]: each for each in json.loads(done.stdout)["findings"]}
    assert TOO_OLD in findings["gpu-unusable"]["problem"]
    assert "cu12" in findings["gpu-unusable"]["fix"]


@pytest.mark.parametrize("call", ["ipcGetMemHandle", "ipcOpenMemHandle"])
def test_workers_whose_ipc_fails_copy_through_the_host(monkeypatch, call):
    def pose_as_gpus():
        def refuse(*_):
            raise RuntimeError(f"{call}: operation not supported")

        def export(device, nbytes):
            return device.empty(nbytes, "uint8"), b"handle"

        Exchange._is_direct = lambda exchange, _: exchange._plan.direct
        CpuDevice.export = refuse if call == "ipcGetMemHandle" else export
        CpuDevice.borrow = refuse

    for owner, name in (Exchange, "_is_direct"), (CpuDevice, "export"), (CpuDevice, "borrow"):
        monkeypatch.setattr(owner, name, getattr(owner, name))  # one worker is in this process
    matrix = random_matrix(20_000, 100_000)
    with start_team(2, 0, 1.0) as cluster:
        cluster.client.run(pose_as_gpus)
        graph = gimv.read(matrix)
        ranks = gimv.pagerank(graph, iterations=5)
        search = gimv.bfs(graph, source=(source := int(matrix.sum(axis=1).argmax())))
    assert distance(ranks, scipy_pagerank(matrix, 5)) < 2e-6
    check_search(matrix, [source], search, weighted=False)
    assert f"cannot share its GPU memory: {call}" in ranks.report.explain()
    assert [(each.report.recoveries, len(each.report.workers)) for each in (ranks, search)] == [
        (1, 2),
        (0, 2),
    ]
