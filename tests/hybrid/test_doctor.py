"""`gimv doctor`: findings from made-up facts, and the command on real clusters."""

import json
import os
import signal
import socket
import time
from dataclasses import replace

import pytest
from support import BACKEND, HAS_GPU, dask_worker, until

from gimv._cli import doctor as command
from gimv._cli.findings import diagnose
from gimv.scheduler.cluster import checkup, deadlines
from gimv.scheduler.cluster.checkup import Card, Facts, Process, Route, Worker
from gimv.scheduler.options import Options
from gimv.tasks.system import cores
from gimv.tasks.worker import probe, survey
from gimv.tasks.worker.probe import Gpu, Setup

GB = 1 << 30
VERSIONS = {
    "gimv": "1.0",
    "python": "3.12.1",
    "dask": "2026.7.1",
    "distributed": "2026.7.1",
    "cupy": "14",
    "dask-cuda": "26.10",
    "cuda": "12.8",
}
HOME = Process(
    VERSIONS, "home", "m", 4, [0, 1, 2, 3], 32 * GB, None,
    {"/dev/shm": 16 * GB, "/tmp": 99 * GB}, [], [("127.0.0.1", 8786)],
)  # fmt: skip
CPU = Setup("cpu", "x86", None, None, True, "/tmp/dask", 99 * GB)
GPU = replace(CPU, kind="gpu")
CARDS = [Card("H100", 79 * GB, 80 * GB)]
FAST = Gpu(79 * GB, 80 * GB, 50e9)


def process(versions=None, **changes):
    return replace(HOME, versions=VERSIONS | (versions or {}), **changes)


def worker(name="a", **changes):
    return replace(Worker(name, f"tcp://{name}", 1, None, "ready", None, HOME, CPU, "h"), **changes)


def absent(state, **changes):
    return worker("b", state=state, setup=None, host=None, **changes)


def cluster(*workers, **changes):
    facts = Facts(HOME, False, None, "tcp://127.0.0.1:8786", HOME, 0.001, "h", None, [*workers])
    return replace(facts, **changes)


def having(**changes):
    return cluster(worker(process=process(**changes)))


def found(facts, **options):
    return [f"{each.level} {each.code}" for each in diagnose(facts, Options(**options))]


EXPOSED = process(listening=[("0.0.0.0", 8786)])
CASES = {
    "healthy": (cluster(worker()), []),
    "healthy hybrid": (cluster(worker(), worker("g", setup=GPU, gpu=FAST)), []),
    "no scheduler": (Facts(HOME, False, "refused"), ["fail no-scheduler"]),
    "no workers": (cluster(), ["fail no-workers"]),
    "the only worker is busy": (cluster(absent("busy")), ["fail no-workers", "slow busy"]),
    **{
        state: (cluster(worker(), absent(state)), [f"slow {state}"])
        for state in ("busy", "silent", "paused", "broken")
    },
    "an error in measuring": (cluster(worker(), worker("b", state="broken")), ["fail broken"]),
    "no gimv": (
        cluster(worker(), absent("unfit", process=process({"gimv": None}))),
        ["slow version"],
    ),
    "another Python": (
        cluster(worker(), absent("unfit", process=process({"python": "3.13.0"}))),
        ["fail version"],
    ),
    "scheduler's Dask": (cluster(scheduler=process({"dask": "2026.11.0"})), ["fail version"]),
    "scheduler's Python patch": (cluster(worker(), scheduler=process({"python": "3.12.9"})), []),
    "Docker's shm": (having(scratch={"/dev/shm": 64 << 20, "/tmp": 9 * GB}), ["slow small-shm"]),
    "little scratch": (having(scratch={"/s": 64 << 20}), ["slow scratch"]),
    "full scratch": (having(scratch={"/s": 0}), ["fail scratch"]),
    "client's scratch": (cluster(worker(), client=process(scratch={"/s": None})), ["fail scratch"]),
    "spill": (cluster(worker(setup=replace(CPU, spill_bytes=None))), ["fail spill"]),
    "cache": (cluster(worker(setup=replace(CPU, cache_writable=False))), ["slow cache"]),
    "cgroup": (having(cores=2), ["slow cpu-limit"]),
    "low limit": (cluster(worker(memory_limit=2 * GB)), ["slow memory-limit"]),
    "Dask's default limit": (cluster(worker(memory_limit=40 * GB)), []),
    "rivals": (cluster(worker(), worker("b")), ["slow many-cpu-workers"]),
    "own cores": (cluster(worker(), worker("b", process=process(affinity=[4, 5, 6, 7]))), []),
    "two machines": (cluster(worker(), worker("b", process=process(machine="n"), host="i")), []),
    "unshared": (cluster(worker(), worker("g", setup=GPU, host="i")), ["slow unshared"]),
    "client apart": (cluster(worker(host="i")), ["slow unshared"]),
    "idle GPU": (having(cards=CARDS), ["slow gpu-idle"]),
    "idle AMD card": (having(backends={"rocm": (1, "1 GPU")}), ["slow gpu-idle"]),
    "no card": (having(backends={"rocm": (0, "there is no ROCm driver")}), []),
    "no CuPy": (having(cards=CARDS, versions={"cupy": None}), ["slow gpu-packages"]),
    "unusable GPU": (cluster(worker(setup=replace(CPU, gpu_problem="no"))), ["slow gpu-unusable"]),
    "GPU worker did not start": (cluster(worker(), gpu_start_error="no"), ["slow gpu-start"]),
    "slow link": (
        cluster(worker(setup=GPU, gpu=replace(FAST, link_speed=3e9))),
        ["slow slow-link"],
    ),
    "taken GPU": (
        cluster(worker(setup=GPU, gpu=replace(FAST, free_bytes=GB))),
        ["slow gpu-memory"],
    ),
    "slow network": (cluster(worker(), network=[Route("a", "b", 1e8)]), ["slow slow-network"]),
    "fast network": (cluster(worker(), network=[Route("a", "b", 1e9)]), []),
    "no route": (cluster(worker(), network=[Route("a", "b", None, "no")]), ["fail no-route"]),
    "far scheduler": (cluster(worker(), round_trip=0.1), ["slow far-scheduler"]),
    "exposed": (cluster(worker(), scheduler=EXPOSED), ["unsafe no-tls"]),
    "TLS": (cluster(worker(), scheduler=EXPOSED, address="tls://10.0.0.1:8786"), []),
}


@pytest.mark.parametrize(("facts", "expected"), CASES.values(), ids=CASES)
def test_findings(facts, expected):
    assert found(facts) == expected
    findings = diagnose(facts, Options())
    assert command.describe(facts, findings).count("\n  fix ") == len(expected)
    assert len(json.loads(command.to_json(facts, findings))["findings"]) == len(expected)


def test_findings_follow_the_options():
    assert found(cluster(worker()), devices="hybrid") == ["fail no-gpu-worker"]
    assert found(cluster(worker(setup=GPU)), devices="cpu") == ["fail no-cpu-worker"]
    assert found(having(cards=CARDS), devices="cpu") == []
    home = process(backends={"rocm": (0, "there is no ROCm driver")})
    bare = cluster(worker(process=home), client=home)
    assert found(bare, gpu_backend="rocm") == ["fail no-backend"]
    assert "on home: there is no ROCm driver" in command.describe(bare, [])
    assert found(cluster(worker()), gpu_memory=8) == ["fail tiny-budget"]
    assert found(cluster(worker()), host_memory=64 * GB) == ["slow host-budget"]
    assert found(cluster(worker(memory_limit=2 * GB)), host_memory=GB) == []
    assert found(cluster(worker(setup=GPU, gpu=FAST)), gpu_memory=90 * GB) == ["slow gpu-memory"]


def test_one_finding_names_every_worker_and_the_extra_fits_the_driver():
    bare = [process({"cupy": None}, machine=name, cards=CARDS) for name in "ab"]
    facts = cluster(*(worker(each.machine, process=each) for each in bare))
    (finding,) = diagnose(facts, Options())
    assert finding.subjects == ("worker a", "worker b")
    assert "[cu12]" in finding.fix


def test_names_are_printed_as_text():
    name = "\x1b[2J\nwould fail"
    facts = cluster(worker(name, process=process(hostname=name, cores=1), copy_speed=1e9))
    text = command.describe(facts, diagnose(facts, Options()))
    assert "\x1b" not in text
    assert "\nwould fail" not in text
    assert r"Worker \x1b[2J\nwould fail" in text


def test_cards_are_read_from_nvidia_smi(tmp_path, monkeypatch):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho '580.1, 100, 200, A, B'\necho '580.1, [N/A], [N/A], C'\n")
    tool.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    seen = checkup.this_process()
    assert seen.versions["driver"] == "580.1"
    assert seen.cards == [Card("A, B", 100 << 20, 200 << 20), Card("C", None, None)]


def test_the_survey_sees_listening_ports():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert server.getsockname() in survey.survey()["listening"]


def test_the_survey_counts_cores_as_a_run_does(monkeypatch):
    """Dask's count misses some cgroup limits."""
    monkeypatch.setattr(cores, "CPU_COUNT", 1)
    monkeypatch.setattr(survey, "CPU_COUNT", 64)
    assert survey.survey()["cores"] == 1


@pytest.mark.extended
def test_the_link_is_measured_on_any_device(device):
    assert 0 < probe.link_speed(device, 1 << 20) < 1e13


@pytest.fixture
def doctor(python):
    def doctor(*arguments, **environment):
        done = python("-m", "gimv", "doctor", "--json", *arguments, env=os.environ | environment)
        assert done.stderr == ""
        report = json.loads(done.stdout)
        return done.returncode, report, {each["code"]: each for each in report["findings"]}

    return doctor


@pytest.mark.extended
def test_embedded(doctor, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    status, report, _ = doctor("--devices", "cpu", GIMV_SCRATCH=str(scratch))
    (only,) = report["workers"]
    assert (status, only["state"], only["setup"]["kind"]) == (0, "ready", "cpu")
    assert only["host"] == report["client_host"] is not None
    assert only["copy_speed"] > 0
    assert not list(scratch.iterdir())


@pytest.mark.extended
def test_an_awkward_host(doctor, tmp_path):
    (file := tmp_path / "file").touch()
    status, _, findings = doctor(
        "--devices", "hybrid", GIMV_SCRATCH=str(file), XDG_CACHE_HOME=str(file)
    )
    assert status == 1
    assert {"scratch", "cache"} <= findings.keys()
    assert ("no-gpu-worker" in findings) != HAS_GPU


@pytest.mark.extended
def test_a_mixed_up_cluster(doctor, client, hire, tmp_path):
    address = client.scheduler.address
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/gimv.py").write_text("raise ModuleNotFoundError('gimv')")
    with dask_worker(address, "bare", PYTHONPATH=str(tmp_path / "hidden")) as bare:
        client.wait_for_workers(1, timeout=100)
        hire(a="one", b="one", c="two")
        status, report, findings = doctor("--scheduler", address, "--devices", "cpu")
        assert bare.poll() is None
    hosts = {each["name"]: each["host"] for each in report["workers"]}
    assert status == 0
    assert hosts["a"] == hosts["b"] != hosts["c"]
    assert findings["version"]["subjects"] == ["worker bare"]
    assert {"unshared", "many-cpu-workers"} <= findings.keys()
    assert [(each["source"], each["target"]) for each in report["network"]] == [("a", "c")]
    assert report["network"][0]["speed"] > 0
    until(lambda: not any([*(tmp_path / "one").iterdir(), *(tmp_path / "two").iterdir()]))


@pytest.mark.extended
def test_busy_and_stopped_workers_do_not_hang_it(client, hire, monkeypatch):
    address = client.scheduler.address
    with dask_worker(address, "busy", flags=["--nthreads", "1"]):
        client.wait_for_workers(1, timeout=100)
        hire(stopped=None)["stopped"].send_signal(signal.SIGSTOP)
        blocking = client.submit(time.sleep, 200, workers=["busy"])
        until(lambda: any(client.processing().values()))
        monkeypatch.setattr(checkup, "TIMEOUT", 4)
        monkeypatch.setattr(deadlines, "TIMEOUT", 4)
        facts, findings = command.examine(address)
        assert not blocking.done()
    assert [(each.name, each.state) for each in facts.workers] == [
        ("busy", "busy"),
        ("stopped", "silent"),
    ]
    assert findings[0].code == "no-workers"


@pytest.mark.extended
def test_a_scheduler_that_never_answers(doctor):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        status, _, findings = doctor("--scheduler", f"tcp://127.0.0.1:{mute.getsockname()[1]}")
    assert status == 1
    assert "no-scheduler" in findings


@pytest.mark.gpu
def test_gpu(doctor):
    status, report, findings = doctor("--devices", "hybrid")
    cpu, gpu, *_ = report["workers"]
    assert (status, gpu["setup"]["kind"], gpu["host"]) == (0, "gpu", cpu["host"])
    assert 0 < gpu["gpu"]["free_bytes"] <= gpu["gpu"]["total_bytes"]
    assert gpu["gpu"]["link_speed"] > 0
    assert gpu["process"]["backends"][BACKEND][0] > 0
    if BACKEND == "cuda":
        assert gpu["process"]["versions"]["cuda"]
        assert gpu["process"]["cards"]
    assert not {"gpu-idle", "gpu-packages", "gpu-unusable", "gpu-start"} & findings.keys()
