"""Checkpoints, and the pauses that give a traversal something to resume from."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import ROOT, beside, run_on_workers, until

import gimv
from gimv._readers.formats import stored
from gimv._running import checkpoint
from gimv.scheduler.planning import balancer
from gimv.scheduler.running import epochs
from gimv.tasks.operators import neighbourhoods

STORED = ROOT / "tests" / "stored" / "checkpoints-v1"
JOBS = {
    "pagerank": lambda g: gimv.pagerank(g, restart_at=[3, 5], tol=1e-10),
    "push": lambda g: gimv.pagerank(g, method="push", tol=0.05),
    "hits": lambda g: gimv.hits(g, tol=1e-3),
    "rwr": lambda g: gimv.rwr(g, source=range(18), alpha=0.05, tol=1e-7, top=1),
    "communities": lambda g: gimv.communities(g, iterations=5),
    "radius": gimv.radius,
    "exact": lambda g: gimv.radius(g, exact=True),
    "triangles": gimv.triangles,
    "cores": gimv.core_number,
    "betweenness": lambda g: gimv.betweenness(g, k=5),
    "iterate": lambda g: gimv.iterate(
        g,
        initial=lambda v: v.id,
        combine2=lambda weight, label: label,
        combine_all="min",
        assign=min,
        dtype="int64",
    ),
    "closeness": lambda g: gimv.closeness(g, k=70, harmonic=True),
    "warm": lambda g: gimv.pagerank(g, nstart={1: 5, 2: 1}, iterations=9, dtype="float64"),
    "eigenvector": gimv.eigenvector,
    "katz": lambda g: gimv.katz(g, alpha=0.05),
    "random": lambda g, seed=3: gimv.iterate(
        g,
        initial=lambda v: v.random,
        send=lambda value, v: value * v.random,
        combine2=lambda weight, sent: sent,
        combine_all="max",
        assign=lambda old, most, v: max(old, most) + v.iteration * v.random,
        iterations=9,
        seed=seed,
    ),
}


def edges(vertices=1100, shift=0):
    """By a formula, so that the stored checkpoints stay those of this graph."""
    src = np.arange(4 * vertices) // 4
    dst = (src * src + (np.arange(len(src)) % 4) ** 3 + shift) % (src // 2 + 40)
    return pd.DataFrame({"src": src, "dst": dst}).drop_duplicates()


def graph_for(job):
    return gimv.read(edges(1100 if job == "exact" else 100))


@pytest.fixture
def eager(short_epochs, monkeypatch):
    """An epoch is one iteration, and is followed by a checkpoint."""
    monkeypatch.setattr(balancer, "LONG_EPOCH_SECONDS", 0.0)
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0.0)
    monkeypatch.setattr(checkpoint, "WORK_PER_SAVE", 0)
    monkeypatch.setattr(neighbourhoods, "LEAST_PART_ARCS", 1)


def interrupt(job, graph, folder, file="*.npz"):
    execute = epochs.execute

    def spy(*arguments):
        if list(folder.glob(file)):
            raise KeyboardInterrupt
        return execute(*arguments)

    def offer(self, *arguments, offer=checkpoint.Checkpoint.offer):
        offer(self, *arguments)
        self._settle()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(epochs, "execute", spy)
        patch.setattr(checkpoint.Checkpoint, "offer", offer)
        with pytest.raises(KeyboardInterrupt):
            JOBS[job](graph)


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.to_pandas(), expected.to_pandas(), rtol=1e-9, atol=1e-13)
    assert getattr(result, "neighbourhood", None) == getattr(expected, "neighbourhood", None)


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
def test_an_interrupted_run_resumes(either_cpu, tmp_path, request, job):
    graph = graph_for(job)
    expected = JOBS[job](graph)
    request.getfixturevalue("eager")
    with beside(either_cpu, checkpoint=tmp_path):
        interrupt(job, graph, tmp_path, "rwr.npz" if job == "rwr" else "*.npz")
        result = JOBS[job](graph_for(job))
    assert_same(result, expected)
    assert "resumed from a checkpoint" in result.report.explain()
    assert job == "rwr" or result.report.iterations == expected.report.iterations
    assert not list(tmp_path.iterdir())


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
def test_checkpoints_of_version_1_resume(either_cpu, tmp_path, job):
    expected = JOBS[job](graph := graph_for(job))
    with beside(either_cpu, checkpoint=shutil.copytree(STORED / job, tmp_path / job)):
        result = JOBS[job](graph)
    assert_same(result, expected)
    assert result.report.resumed_from is not None


@pytest.mark.extended
@pytest.mark.parametrize(
    "team",
    [
        "cpu2",
        pytest.param("both2", marks=pytest.mark.gpu),
        pytest.param("gpu1", marks=pytest.mark.gpu),
    ],
    indirect=True,
)
@pytest.mark.parametrize(
    "job",
    ["push", "communities", "radius", "exact", "triangles", "cores", "betweenness", "closeness"],
)
def test_pausing_changes_no_answer(team, request, monkeypatch, job):
    expected = JOBS[job](graph := gimv.read(edges()))
    request.getfixturevalue("eager")
    monkeypatch.setattr("gimv.tasks.operators.copies.MOST_COPIES", 2)  # or all go in one step
    run_on_workers(
        team, exec, "from gimv.tasks.operators import neighbourhoods as t; t.LEAST_PART_ARCS = 1"
    )
    result = JOBS[job](graph)
    assert_same(result, expected)
    assert len(result.report.epochs) > 1


@pytest.mark.usefixtures("eager")
def test_what_does_not_fit_is_refused_and_kept(either_cpu, tmp_path):
    graph, file = graph_for("pagerank"), tmp_path / "pagerank.npz"
    with beside(either_cpu, checkpoint=tmp_path):
        interrupt("pagerank", graph, tmp_path)
        saved = file.read_bytes()
        for other, options, message in [
            (edges(100, shift=1), {}, "is of another graph"),
            (edges(100) + 1, {"restart_at": [4, 6]}, "is of another graph"),
            (graph, {"alpha": 0.9}, "another alpha: 0.85"),
            (graph, {"restart_at": 3}, "another choice of personalization"),
            (graph, {"method": "push"}, "another method: pull"),
            (graph, {"tol": 1e-9}, "another tol"),
            (graph, {"nstart": {1: 1}}, "another choice of nstart"),
        ]:
            with pytest.raises(gimv.InputError, match=message):
                gimv.pagerank(other, **{"restart_at": [3, 5], "tol": 1e-10, **options})
        assert file.read_bytes() == saved

        flipped = bytearray(saved)
        flipped[-500] ^= 1
        entry = saved.rindex(b"PK\x01\x02")  # of ZIP's directory, which has no checksum
        misdescribed = [saved[: entry + at] + b"\xff" + saved[entry + at + 1 :] for at in (8, 10)]
        for content in (saved[:-30], b"", bytes(flipped), *misdescribed):
            file.write_bytes(content)
            with pytest.raises(gimv.InputError, match=r"pagerank\.npz is damaged"):
                JOBS["pagerank"](graph)
        np.savez(file, header=np.frombuffer(b'{"version": 2}', np.uint8))
        with pytest.raises(gimv.InputError, match="needs a later gimv"):
            JOBS["pagerank"](graph)
    with pytest.raises(gimv.InputError, match="it is a file"):
        beside(either_cpu, checkpoint=file)


def test_a_damaged_graph_is_not_blamed_on_the_checkpoint(either_cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "AT_ONCE_BYTES", 0)
    graph_for("radius").save(path := tmp_path / "graph.gimv")
    data = bytearray(path.read_bytes())
    data[4096] ^= 1
    path.write_bytes(data)
    with (
        beside(either_cpu, checkpoint=shutil.copytree(STORED / "radius", tmp_path / "kept")),
        pytest.raises(gimv.InputError, match=r"^(?!the checkpoint).*does not match its checksum"),
    ):
        gimv.radius(path)


@pytest.mark.extended
@pytest.mark.usefixtures("eager")
def test_parameters_in_another_order_are_another_program(either_cpu, tmp_path, monkeypatch):
    def job(graph, first="a", second="b"):
        return gimv.iterate(
            graph,
            initial=0,
            combine2=lambda weight, value: value,
            combine_all="sum",
            assign=lambda old, _, v: old + getattr(v, first) - getattr(v, second),
            parameters={name: {"a": 1, "b": 5}[name] for name in (first, second)},
            iterations=9,
        )

    monkeypatch.setitem(JOBS, "ordered", job)
    with beside(either_cpu, checkpoint=tmp_path):
        interrupt("ordered", "grid:3", tmp_path)
        with pytest.raises(gimv.InputError, match="another choice of parameters"):
            job("grid:3", "b", "a")


@pytest.mark.extended
@pytest.mark.usefixtures("eager")
def test_another_seed_is_another_run(either_cpu, tmp_path):
    with beside(either_cpu, checkpoint=tmp_path):
        interrupt("random", "grid:3", tmp_path)
        with pytest.raises(gimv.InputError, match="another seed: 3"):
            JOBS["random"]("grid:3", seed=4)


@pytest.mark.extended
def test_the_same_command_resumes_after_a_kill(tmp_path, python):
    script = (
        "from gimv.scheduler.planning import balancer\n"
        "from gimv.scheduler.running import snapshots\n"
        "from gimv._cli.commands import main\n"
        "balancer.LONG_EPOCH_SECONDS, snapshots.SNAPSHOT_SECONDS = 0.1, 0; main()"
    )
    words = "pagerank grid:40 --alpha 0.9999 --iterations 30000 --dtype float64 --report r.json"
    resumable = [*words.split(), "--checkpoint", "kept", "-o", "out.csv"]
    with subprocess.Popen([sys.executable, "-c", script, *resumable], cwd=tmp_path) as first:
        until((tmp_path / "kept" / "pagerank.npz").exists, 100)
        first.kill()
    assert not (tmp_path / "out.csv").exists()
    assert python("-m", "gimv", *resumable, "--alpha", 0.5).returncode == 2
    assert python("-m", "gimv", *resumable).returncode == 0
    assert 0 < json.loads((tmp_path / "r.json").read_text())["resumed_from"] < 30000
    assert not list((tmp_path / "kept").iterdir())
    python("-m", "gimv", *words.split(), "-o", "plain.csv")
    resumed, plain = (pd.read_csv(tmp_path / name) for name in ("out.csv", "plain.csv"))
    pd.testing.assert_frame_equal(resumed, plain, rtol=1e-10, atol=0)
