"""Clusters that require Dask's mutual TLS."""

import errno
import os
import shutil
import subprocess
from contextlib import ExitStack

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from everything import check_everything, ring_with_chords
from support import dask_worker, distance, scipy_pagerank

import gimv
from gimv._cli.certificates import write_certificates
from gimv.scheduler.cluster import tls

pytestmark = pytest.mark.extended
MATRIX = ring_with_chords(150_000)
REQUIRED = {"distributed.comm.require-encryption": True}


def as_environment(settings):
    names = {key: key.upper().replace(".", "__").replace("-", "_") for key in settings}
    return {f"DASK_{names[key]}": str(value) for key, value in settings.items()}


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return write_certificates(tmp_path_factory.mktemp("tls") / "certificates")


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
        assert graph._graph_source.keeper, "a worker built it"
        assert len(check_everything(graph, MATRIX).workers) == 2


def test_the_command(settings, address, edges, python, tmp_path):
    command = "-m", "gimv", "pagerank", edges, "--iterations", 5, "--scheduler", address
    done = python(*command, "-o", "a.csv", env={**os.environ, **as_environment(settings)})
    assert (done.returncode, done.stderr) == (0, "")
    found = pd.read_csv(tmp_path / "a.csv")["pagerank"].to_numpy()
    assert np.abs(found - scipy_pagerank(MATRIX, 5)).sum() < 2e-6


@pytest.mark.parametrize("given", ["nothing", "authority", "plain address", "another's"])
def test_a_client_with_no_certificate_is_refused(settings, address, python, tmp_path, given):
    authority = {key: path for key, path in settings.items() if key.endswith("ca-file")}
    known = {"authority": authority, "another's": write_certificates(tmp_path / "b") | authority}
    environment = {**os.environ, **as_environment(known.get(given, {}))}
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
    with dask.config.set(REQUIRED), gimv.Cluster(devices="cpu") as cluster:
        assert len(gimv.components("grid:2")) == 4, "workers in this process need no connection"
        with pytest.raises(gimv.InputError, match="install cryptography"):
            cluster.client  # noqa: B018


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


def test_the_certificates_command_prints_settings_for_a_shell(python, tmp_path):
    folder = tmp_path / "it's $HOME"
    done = python("-m", "gimv", "certificates", folder.name, umask=0)
    assert (done.returncode, done.stderr) == (0, "")
    modes = {path.name: path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())}
    assert modes == {folder.name: 0o700, "ca.pem": 0o644} | {
        f"{role}.{suffix}": mode
        for role in tls.ROLES
        for suffix, mode in (("pem", 0o644), ("key", 0o600))
    }
    shell = subprocess.check_output(["sh", "-c", f"{done.stdout}env"], env={}, text=True)
    environment = dict(line.split("=", 1) for line in shell.splitlines())
    found = dask.config.collect_env(environment)
    assert dask.config.get("distributed.comm.require-encryption", config=found) is True
    key = dask.config.get("distributed.comm.tls.worker.key", config=found)
    assert key == str(folder / "worker.key")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_openssl_accepts_the_certificates_until_they_expire(tmp_path):
    write_certificates(tmp_path / "a", days=3)
    for role in tls.ROLES:
        path = tmp_path / "a" / f"{role}.pem"
        verify = ["openssl", "verify", "-x509_strict", "-CAfile", path.with_stem("ca"), path]
        subprocess.run(verify, check=True)
        lasts = ["openssl", "x509", "-in", path, "-noout", "-checkend"]
        assert [subprocess.call([*lasts, str(days * 86400)]) for days in (2, 4)] == [0, 1]


def test_certificates_overwrite_nothing(tmp_path):
    write_certificates(tmp_path / "folder")
    (tmp_path / "file").write_text("mine")
    (tmp_path / "link").symlink_to("nowhere")

    def contents():
        return {path: path.is_file() and path.read_text() for path in tmp_path.rglob("*")}

    before = contents()
    for name, days, why in [
        ("folder", 1, "already exists"),
        ("file", 1, "already exists"),
        ("link", 1, "already exists"),
        ("missing/folder", 1, "No such file"),
        ("new", 0, "days must be"),
        ("new", 10**9, "days must be"),
    ]:
        with pytest.raises(gimv.InputError, match=why):
            write_certificates(tmp_path / name, days=days)
    assert contents() == before


def test_a_full_disk_leaves_no_certificates(tmp_path, monkeypatch):
    written = []

    def fsync(descriptor):
        written.append(descriptor)
        if len(written) == 4:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(gimv.InputError, match="No space left"):
        write_certificates(tmp_path / "new")
    assert list(tmp_path.iterdir()) == []
