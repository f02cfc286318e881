"""Choosing a GPU back end, and what is said of a card that is passed over."""

import os
from types import SimpleNamespace

import pytest
from support import BACKEND, HAS_GPU, distance, random_matrix, scipy_pagerank

import gimv
from gimv.tasks.devices.gpu import finding

ATOMICS = "cl_khr_int64_base_atomics cl_khr_int64_extended_atomics"
GPU, CPU = 4, 2  # OpenCL's kinds of device


@pytest.fixture
def machine(monkeypatch):
    """Gives OpenCL these devices, each as it differs from a good card."""
    cards = pytest.importorskip("gimv.tasks.devices.gpu.opencl.cards")
    good = {"type": GPU, "extensions": f"cl_khr_fp64 {ATOMICS}", "local_mem_size": 64 << 10}
    good |= {"svm_capabilities": 1, "address_bits": 64, "platform": SimpleNamespace(name="P")}

    def machine(asked="gpu", **devices):
        found = [SimpleNamespace(name=name, **good | each) for name, each in devices.items()]
        found = list(map(cards.Card, found))
        monkeypatch.setattr(cards, "cards", lambda: found)
        monkeypatch.setenv("GIMV_OPENCL_DEVICE", asked)
        return finding.account("opencl")

    return machine


@pytest.mark.parametrize(
    ("lack", "reason"),
    [
        ({"extensions": ATOMICS}, "has no double precision"),
        ({"extensions": "cl_khr_fp64"}, "has no 64-bit atomics"),
        ({"local_mem_size": 16 << 10}, "has under 32 KB of local memory"),
        ({"svm_capabilities": 0}, "has no shared virtual memory"),
    ],
)
def test_an_unfit_card_is_passed_over_with_its_reason(machine, lack, reason):
    usable, said = machine(Old=lack, New={})
    assert usable == 1
    assert f"device 0, Old (P), {reason}" in said
    assert said.endswith("device 1, New (P), is chosen")
    assert machine(Old=lack)[0] == 0
    with pytest.raises(gimv.InputError, match=rf"no GPU can be used: the Old \(P\) {reason}"):
        gimv.Cluster(gpu_backend="opencl")


def test_a_cpu_serves_as_a_gpu_only_when_it_is_asked_for(machine):
    usable, said = machine(Host={"type": CPU})
    assert (usable, "needs GIMV_OPENCL_DEVICE=0" in said) == (0, True)
    assert machine("cpu", Card={}, Host={"type": CPU})[1].endswith("Host (P), is chosen")
    assert machine("0", Host={"type": CPU})[0] == 1
    assert "no OpenCL driver has a device 3" in machine("3", Card={})[1]
    assert "must be gpu, cpu or a device's number, not 'arc'" in machine("arc", Card={})[1]


def test_a_back_end_is_checked_by_name(monkeypatch):
    with pytest.raises(gimv.InputError, match=r"gpu_backend .*opencl.*'metal'"):
        gimv.Cluster(gpu_backend="metal")
    with pytest.raises(gimv.InputError, match="only to an embedded cluster"):
        gimv.Cluster("tcp://127.0.0.1:1", gpu_backend="cuda")
    monkeypatch.setenv("GIMV_GPU_BACKEND", "metal")
    with pytest.raises(gimv.InputError, match="GIMV_GPU_BACKEND must be"):
        gimv.Cluster()


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
def test_the_error_gives_each_back_ends_reason():
    with pytest.raises(gimv.InputError, match=r"NVIDIA.*ROCm.*OpenCL"):
        gimv.Cluster(devices="gpu")


@pytest.mark.gpu
def test_a_back_end_that_is_named_is_used(python):
    matrix = random_matrix(3000, 20_000)
    with gimv.Cluster(devices="gpu", gpu_backend=BACKEND):
        ranks = gimv.pagerank(matrix, iterations=5)
    assert distance(ranks, scipy_pagerank(matrix, 5)) < 2e-6
    assert [each.kind for each in ranks.report.workers] == ["gpu"]
    other = {**os.environ, "GIMV_GPU_BACKEND": "cuda" if BACKEND == "rocm" else "rocm"}
    command = "-m", "gimv", "components", "grid:9", "--devices", "gpu"
    assert "no GPU can be used" in python(*command, env=other).stderr
    assert python(*command, "--gpu-backend", BACKEND, env=other).returncode == 0
