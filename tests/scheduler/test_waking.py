"""A GPU that sleeps through short jobs, and joins long ones."""

import json
from types import SimpleNamespace

import pytest
from support import HAS_GPU

import gimv
from gimv._algorithms.pagerank import _program
from gimv._running import waking
from gimv.scheduler.cluster import gpus, local_session, proven
from gimv.scheduler.options import Options
from gimv.tasks.graph.store import Manifest
from gimv.tasks.operators.sweep import SweepSpec
from gimv.tasks.worker import local_worker
from gimv.tasks.worker.plan import Stopping

ARCS = 1 << 28
TO_TOLERANCE = Stopping(1000, 1e-6)
# In a process of its own, because a GPU that has woken stays awake.
JOINING = """
import json, sys, numpy, gimv
from gimv._running import waking
from gimv.scheduler.cluster.local_session import LocalSession, is_started
from gimv.scheduler.running import run

waking.WAKING_SECONDS = waking.STREAMING_SWEEPS = run.JOINING_SECONDS = 0
wake = LocalSession.wake_gpu
LocalSession.wake_gpu = lambda session, wait=False: (wake(session), *[
    meeting.result() for meeting in session._meetings.values()
])
graph = gimv.read("rmat:13")
with gimv.Cluster(devices="cpu"):
    expected = gimv.pagerank(graph, iterations=12).to_numpy("pagerank")
with gimv.Cluster(devices="hybrid", gpu_memory=json.loads(sys.argv[1])):
    was_started = is_started("gpu")
    result = gimv.pagerank(graph, iterations=12)
print(json.dumps([
    was_started,
    float(abs(result.to_numpy("pagerank") - expected).sum()),
    result.report.to_dict(),
    [layout for placed in graph._residences.values() for layout, _ in placed._balancers],
]))
"""


@pytest.fixture
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(proven, "_path", lambda: tmp_path / "proven")


def watch(stopping=TO_TOLERANCE, budget=None):
    """A `Waking` for a large graph, and what it asks of its session."""
    asked = []
    session = SimpleNamespace(
        options=Options(gpu_memory=budget),
        has_sleeping_gpu=True,
        begin_run=lambda *work: asked.append(work),
        wake_gpu=lambda: asked.append("wake"),
    )
    manifest = Manifest(1 << 20, 1 << 20, ARCS, False, None, 0, 0, False)
    spec = SweepSpec.of(_program(manifest.vertices, 0.85, None, "float32", False))
    return waking.Waking(session, spec, manifest, spec.work(manifest), stopping), asked


@pytest.mark.parametrize(
    ("stopping", "budget", "work"),
    [
        (TO_TOLERANCE, None, (ARCS, 0)),
        (TO_TOLERANCE, 8 * ARCS, (ARCS, 0)),
        (TO_TOLERANCE, ARCS, (0, ARCS)),
        (Stopping(5), None, (ARCS // 4, 0)),
        (Stopping(20), ARCS, (0, ARCS)),
        (Stopping(40), ARCS, (2 * ARCS, 0)),
    ],
)
def test_few_iterations_and_streaming_make_a_gpu_worth_less(stopping, budget, work):
    assert watch(stopping, budget)[1] == [work]


@pytest.mark.parametrize(
    ("seconds", "steps", "left", "budget", "wakes"),
    [
        (0.2, 9, 36, None, True),
        (0.2, 9, 2, None, False),
        (0.01, 9, 36, None, False),
        (1.0, 9, 13.5, ARCS, False),
        (0.2, 9, 36, ARCS, True),
        (1.0, 20, 20, ARCS, False),
        (0.2, 20, 60, ARCS, True),
        (0.2, 5, 600, ARCS, False),
    ],
)
def test_a_gpu_wakes_if_enough_is_left(monkeypatch, seconds, steps, left, budget, wakes):
    clock = iter([0, (steps - 1) * seconds])
    monkeypatch.setattr(waking, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    watcher, asked = watch(budget=budget)
    watcher.note(1, 1)
    watcher.note(steps, left)
    assert ("wake" in asked) == wakes


def test_work_that_one_run_cannot_repay_wakes_the_gpu_for_the_next(monkeypatch):
    started = []
    monkeypatch.setattr(local_session, "may_find", lambda _: True)
    monkeypatch.setattr(local_session, "is_started", lambda _: False)
    with gimv.Cluster() as cluster:
        monkeypatch.setattr(session := cluster._session, "_start", started.append)
        for expected in ([], ["gpu"]):
            session.begin_run(0, 1 << 40)
            assert (started, session._awaited) == (expected, {"cpu"})


@pytest.mark.usefixtures("own_cache")
def test_a_proof_lapses_when_other_cards_are_chosen_or_the_gpu_fails(monkeypatch):
    assert not proven.is_proven("auto")
    proven.record("auto", works=True)
    assert proven.is_proven("auto")
    with monkeypatch.context() as changed:
        changed.setenv("CUDA_VISIBLE_DEVICES", "none of them")
        assert not proven.is_proven("auto")
    assert not proven.is_proven("rocm")
    proven.record("auto", works=False)
    assert not proven.is_proven("auto")


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
@pytest.mark.usefixtures("own_cache")
def test_a_gpu_that_has_gone_is_an_error_once_it_is_wanted(monkeypatch):
    monkeypatch.setattr(local_worker, "_workers", {})
    proven.record("auto", works=True)
    with gimv.Cluster(devices="hybrid"):
        report = gimv.components("grid:3").report
        assert [worker.kind for worker in report.workers] == ["cpu", "gpu"]
        assert report.epochs[-1].shares == {"cpu": 1, "gpu": 0}
        assert waking.ASLEEP in report.explain()
        monkeypatch.setattr(gpus, "WORTHY_ARCS_PER_CORE", 1)
        with pytest.raises(gimv.InputError, match="no GPU can be used"):
            gimv.components("rmat:16:32")
    with pytest.raises(gimv.InputError, match="no GPU can be used"):
        gimv.Cluster(devices="hybrid")


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("options", "calls", "awake"),
    [("", 1, False), ("", 2, True), ("cpu_share=0.5", 1, True), ("host_memory='1GB'", 1, True)],
)
def test_hybrid_lets_a_proven_gpu_sleep_through_one_short_job(python, options, calls, awake):
    python("-m", "gimv", "components", "grid:3", "--devices", "gpu", check=True)
    script = (
        "import gimv; from gimv.tasks.worker.local_worker import is_started\n"
        f"with gimv.Cluster(devices='hybrid', {options}):\n"
        f"    reports = [gimv.components('grid:3').report for _ in range({calls})]\n"
        "print(is_started('gpu'), *(worker.kind for worker in reports[-1].workers))"
    )
    done = python("-c", script)
    assert (done.stdout, done.stderr) == (f"{awake} cpu gpu\n", "")


@pytest.mark.gpu
@pytest.mark.parametrize(("budget", "layout"), [(None, "row"), (900_000, "tiled")])
def test_a_gpu_joins_a_run_that_began_without_it(python, budget, layout):
    python("-m", "gimv", "components", "grid:3", "--devices", "gpu", check=True)
    done = python("-c", JOINING, json.dumps(budget))
    assert done.stderr == ""
    was_started, error, report, layouts = json.loads(done.stdout)
    assert (was_started, report["iterations"], report["recoveries"]) == (False, 12, 0)
    assert error < 1e-6
    assert [list(report["epochs"][at]["shares"]) for at in (0, -1)] == [["cpu"], ["cpu", "gpu"]]
    assert layouts[-1].startswith(layout)
