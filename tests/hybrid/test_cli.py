"""The command, in processes of its own."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest


@pytest.fixture
def gimv(python):
    return lambda *arguments, **options: python("-m", "gimv", *arguments, **options)


@pytest.mark.parametrize(
    "devices", ["auto", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("gpu", "hybrid"))]
)
def test_summary_and_report(gimv, public, tmp_path, devices):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    done = gimv(
        "pagerank", public / "real/wiki-Vote.txt.gz", "--report", "r.json", "--devices", devices,
        env={**os.environ, "GIMV_SCRATCH": str(scratch)},
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (0, "")
    assert "7,115 vertices, 103,689 edges, directed, unweighted" in done.stdout
    assert done.stdout.splitlines()[5].split()[0] == "4037"
    report = json.loads((tmp_path / "r.json").read_text())
    kinds = {"auto": {"cpu"}, "gpu": {"gpu"}, "hybrid": {"cpu", "gpu"}}[devices]
    assert report["converged"]
    assert {worker["kind"] for worker in report["workers"]} == kinds
    assert not list(scratch.iterdir())


def test_a_pipeline(gimv):
    done = gimv("components", "-", "-o", "-", input="b a\nc d\n")
    assert (done.stdout, done.stderr) == ("vertex,component\na,a\nb,a\nc,c\nd,c\n", "")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["bad.txt"], 2, "gimv: error: bad.txt, line 3: expected 2 fields, found 1 field;"),
        (["grid:3", "-o", "nowhere/out.csv"], 2, "there is no folder nowhere"),
        (["grid:3", "-o", "out.csv", "--report", "./out.csv"], 2, "--report both name ./out.csv"),
        (["grid:3", "--alpha", "much"], 2, "not a valid float"),
        (["grid:3", "--max-iter", "2", "-o", "out.csv"], 1, "did not converge in 2 iterations"),
    ],
)
def test_errors(gimv, tmp_path, arguments, status, message):
    (tmp_path / "bad.txt").write_text("1 2\n2 3\n4\n")
    done = gimv("pagerank", *arguments)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out.csv").exists()


def test_progress_on_a_terminal_and_an_interrupt(tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "gimv", "pagerank", "rmat:12", "--iterations", "100000000"]
    environment = {**os.environ, "TERM": "xterm", "GIMV_SCRATCH": str(tmp_path)}
    with subprocess.Popen(
        command,
        stderr=theirs,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        shown = b""
        while b"pagerank: iteration" not in shown:
            shown += os.read(ours, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    os.close(ours)
    assert not list(tmp_path.iterdir())


def test_convert_and_info(gimv):
    done = gimv("convert", "-", "out.gimv", "--undirected", input="a b\nb a\nc c\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    facts = json.loads(gimv("info", "out.gimv", "--json", "--verify").stdout)
    names = "vertices", "edges", "directed", "weighted", "self_loops", "duplicates", "isolated"
    assert [facts[name] for name in names] == [3, 2, False, False, 1, 1, 0]


def test_a_rodinia_file_gives_its_source_and_its_result(gimv):
    done = gimv(
        "bfs", "-", "--output-format", "rodinia", input="3\n0 1\n1 1\n2 0\n\n1\n\n2\n1 5\n2 6\n"
    )
    assert (done.stdout, done.stderr) == ("0) cost:-1\n1) cost:0\n2) cost:1\n", "")
