"""Clusters that require Dask's mutual TLS."""

import os
from contextlib import ExitStack

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security
from everything import check_everything, ring_with_chords
from support import dask_worker, distance, scipy_pagerank

import gimv
from gimv.scheduler import tls

pytestmark = pytest.mark.extended
MATRIX = ring_with_chords(150_000)
REQUIRED = {"distributed.comm.require-encryption": True}


def as_environment(settings):
    names = {key: key.upper().replace(".", "__").replace("-", "_") for key in settings}
    return {f"DASK_{names[key]}": str(value) for key, value in settings.items()}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    """Dask makes the certificate, with the cryptography package."""
    folder, made = tmp_path_factory.mktemp("tls"), Security.temporary()
    (cert := folder / "cert.pem").write_text(made.tls_ca_file)
    (key := folder / "key.pem").write_text(made.tls_client_key)
    files = {"ca-file": cert}
    for role in tls.ROLES:
        files |= {f"{role}.cert": cert, f"{role}.key": key}
    return REQUIRED | {f"distributed.comm.tls.{name}": str(path) for name, path in files.items()}


@pytest.fixture(scope="module")
def address(settings, tmp_path_factory):
    """Of a scheduler with two workers, which share memory with nobody."""
    options = {"host": "127.0.0.1", "protocol": "tls", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        with dask.config.set(settings):
            cluster = LocalCluster(
                n_workers=0, processes=False, scheduler_kwargs={"dashboard": False}, **options
            )
        stack.enter_context(cluster)
        for host in "ab":
            own = {"GIMV_SCRATCH": str(tmp_path_factory.mktemp(host)), **as_environment(settings)}
            stack.enter_context(dask_worker(cluster.scheduler_address, host, **own))
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=100)
            assert all(worker.startswith("tls://") for worker in client.nthreads())
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def edges(tmp_path_factory):
    path = tmp_path_factory.mktemp("edges") / "edges.txt"
    np.savetxt(path, np.column_stack(MATRIX.nonzero()), "%d")
    return path


def test_building_and_every_family_on_two_hosts(settings, address, edges):
    with dask.config.set(settings), gimv.Cluster(address, cpu_share=1):
        graph = gimv.read(edges)
        assert graph._origin.keeper, "a worker built it"
        assert len(check_everything(graph, MATRIX).workers) == 2


def test_the_command(settings, address, edges, python, tmp_path):
    command = "-m", "gimv", "pagerank", edges, "--iterations", 5, "--scheduler", address
    done = python(*command, "-o", "a.csv", env={**os.environ, **as_environment(settings)})
    assert (done.returncode, done.stderr) == (0, "")
    found = pd.read_csv(tmp_path / "a.csv")["pagerank"].to_numpy()
    assert np.abs(found - scipy_pagerank(MATRIX, 5)).sum() < 2e-6


@pytest.mark.parametrize("given", ["nothing", "authority", "plain address"])
def test_a_client_with_no_certificate_is_refused(settings, address, python, given):
    authority = {key: path for key, path in settings.items() if key.endswith("ca-file")}
    environment = {**os.environ, **as_environment(authority if given == "authority" else {})}
    address = address.replace("tls:", "tcp:") if given == "plain address" else address
    done = python("-m", "gimv", "pagerank", "grid:3", "--scheduler", address, env=environment)
    assert done.returncode in (1, 2)
    [message] = done.stderr.splitlines()
    assert message.startswith("gimv: error: ")
    assert address in message


@pytest.mark.parametrize("devices", ["cpu", pytest.param("hybrid", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("certificates", [True, False])
def test_an_embedded_cluster_obeys_the_configuration(settings, certificates, devices):
    options = {"devices": devices, "cpu_workers": 2, "cpu_share": 1 if devices == "cpu" else 0.5}
    with (
        dask.config.set(settings if certificates else REQUIRED),
        gimv.Cluster(**options) as cluster,
    ):
        assert all(worker.startswith("tls://127.0.0.1:") for worker in cluster.client.nthreads())
        assert distance(gimv.pagerank(MATRIX, iterations=5), scipy_pagerank(MATRIX, 5)) < 2e-6


def test_an_embedded_cluster_that_cannot_make_certificates_says_so(monkeypatch):
    monkeypatch.setattr(tls, "find_spec", lambda _: None)
    with dask.config.set(REQUIRED), pytest.raises(gimv.InputError, match="install cryptography"):
        gimv.Cluster(devices="cpu")


def test_a_client_is_told_which_setting_is_wrong(settings):
    missing = settings | {"distributed.comm.tls.client.cert": "missing.pem"}
    for given, scheme, why in [
        ({}, "tls", "needs a certificate"),
        (missing, "tls", "cannot load the TLS files"),
        (settings, "tcp", "must begin with tls://"),
    ]:
        with dask.config.set(given), pytest.raises(gimv.InputError, match=why):
            tls.check_client(f"{scheme}://127.0.0.1:1")
    with dask.config.set(settings):
        tls.check_client("tls://127.0.0.1:1")
