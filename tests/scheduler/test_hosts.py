"""Small, full and read-only file systems, CPU limits, and workers that differ from the client."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from distributed import Client
from everything import check_everything, ring_with_chords
from support import dask_worker, in_mounts, read_only, until

import gimv
from gimv.scheduler.cluster import versions
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.memory.disk import SpillFile
from gimv.tasks.system import cache, cgroups, cores, scratch
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker.buffers import Buffers

SMALL_SHM = "mount -t tmpfs -o size=64m none /dev/shm"


CROWDED = """
import gc, glob, os, gimv, numpy as np
from everything import *
from support import as_matrix, scipy_labels, until
matrix = ring_with_chords(300_000)
with gimv.Cluster(devices="cpu", cpu_workers=2, cpu_share=1, dashboard=False):
    graphs = [gimv.read(matrix) for _ in range(2)]
    print(graphs[0]._stored.folder.path.parent)
    check_everything(graphs[0], matrix)
    [annex] = glob.glob(f"{os.environ['TMPDIR']}/{graphs[0]._stored.folder.name}-annex-*")
    print(oct(os.stat(annex).st_mode & 0o777))
    graphs += [gimv.read(name) for name in ("grid:3", "grid:500", "rmat:17", "rmat:18")]
    for graph in graphs:
        assert (column(gimv.components(graph)) == scipy_labels(as_matrix(graph))).all()
    del graphs, graph
    gc.collect()
    until(lambda: not os.listdir("/dev/shm") + glob.glob(f"{os.environ['TMPDIR']}/gimv-*"))
"""


@pytest.mark.extended
def test_graphs_and_buffers_that_outgrow_64_mb_of_shared_memory(tmp_path):
    assert in_mounts(tmp_path, SMALL_SHM, CROWDED) == ["/dev/shm", "0o700"]


OVERFLOW = """
import os, numpy as np
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.system.threads import Pool
if pid := os.fork():
    os.waitpid(pid, 0)
    print(len(os.listdir("/dev/shm")), len(os.listdir("tmp")))
    Scratch.create(new_name(), 0).close()
    print(len(os.listdir("/dev/shm")), len(os.listdir("tmp")))
else:
    maker = Scratch.create(new_name(), 0)
    reader = Scratch.find(maker.name)
    promised = maker.reserve("promised", 40 << 20, np.uint8)
    maker.allocate("later", 40 << 20, np.uint8, Pool())[:] = 7
    maker.commit(promised)
    maker.write("grown", (bytes([n]) * (10 << 20) for n in range(4)))
    maker.close()
    print(reader.open("later", np.uint8).min(), *reader.open("grown", np.uint8)[::10 << 20])
    print(end="", flush=True)
    os.kill(os.getpid(), 9)
"""


@pytest.mark.extended
def test_files_on_disk_outlive_their_maker_and_are_cleared_after_a_kill(tmp_path):
    assert " ".join(in_mounts(tmp_path, SMALL_SHM, OVERFLOW)) == "7 0 1 2 3 1 1 0 0"


COMPILE = """
import gimv
from gimv.tasks.system.cache import cache_folder
with gimv.Cluster(devices="cpu", cpu_workers=2, dashboard=False):
    print(gimv.pagerank("grid:3").top(1)["vertex"][0])
folder = cache_folder()
print(folder.parent, oct(folder.stat().st_mode & 0o777), any(folder.glob("kernels/*.kernel")))
"""


@pytest.mark.extended
@pytest.mark.parametrize("temporary", ["writable", "read-only"])
def test_a_read_only_install_and_home(tmp_path, temporary):
    """The second is `docker run --read-only`, where only shared memory can be written."""
    (home := tmp_path / "home").mkdir()
    installed = [Path(module.__file__).parent for module in (gimv, cache)]
    mounts, root = [SMALL_SHM, read_only(*installed, home)], tmp_path / "tmp"
    if temporary == "read-only":
        places = [each for each in ("/tmp", "/var/tmp", "/usr/tmp") if Path(each).is_dir()]
        mounts, root = [*mounts, read_only(tmp_path, *places), "cd home"], "/dev/shm"
    environment = {"HOME": str(home), "XDG_CACHE_HOME": ""}
    said = in_mounts(tmp_path, "\n".join(mounts), COMPILE, **environment)
    assert said == ["4", str(root), "0o700", "True"]


@pytest.mark.extended
def test_a_full_disk_under_the_caches(tmp_path):
    mounts = "mkdir full; mount -t tmpfs -o size=4k none full; echo > full/all"
    script = "import gimv; print(gimv.pagerank('grid:3').top(1)['vertex'][0])"
    full = {"XDG_CACHE_HOME": str(tmp_path / "full")}
    assert in_mounts(tmp_path, mounts, script, **full) == ["4"]


def test_a_temporary_cache_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr(cache, "temporary_root", lambda: tmp_path)
    usual = cache.cache_folder()
    assert usual.parent == tmp_path
    usual.chmod(0o777)
    assert cache.cache_folder() != usual
    assert cache.cache_folder().stat().st_mode & 0o077 == 0


V1 = {"cpu/a/cpu.cfs_period_us": "100000", "cpu/a/b/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "50000 100000"}, 1),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/a/b\n0::/",
            {**V1, "cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/b/cpu.cfs_quota_us": "-1"},
            4,
        ),
        ("1:cpu:/docker/x", {"cpu/cpu.cfs_quota_us": "5000", "cpu/cpu.cfs_period_us": "1000"}, 5),
    ],
)
def test_cgroup_cpu_limits(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(cores, "cpu_count", lambda: 64)
    write_cgroups(tmp_path, membership, files)
    assert cores.count_cores(tmp_path) == expected


def write_cgroups(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {**files, "proc/self/cgroup": membership}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def memory_group(folder, limit, used):
    stat = "file 130\nshmem 100\nactive_file 10\ninactive_file 20"
    files = {"memory.max": limit, "memory.current": used, "memory.stat": stat}
    return {folder + name: text for name, text in files.items()}


MEMORY_V1 = {
    "memory/memory.limit_in_bytes": 1000,
    "memory/memory.usage_in_bytes": 700,
    "memory/memory.stat": "active_file 1\ntotal_active_file 10\ntotal_inactive_file 20",
}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", memory_group("", 1000, 700), 330),
        ("0::/", memory_group("", 1000, 1100), 0),
        ("0::/a/b", memory_group("a/", 2000, 1900) | memory_group("a/b/", 1000, 100), 130),
        ("4:memory:/docker/x\n0::/", MEMORY_V1, 330),
        ("0::/", memory_group("", "max", 700), None),
        ("0::/", {"memory.max": 1000}, None),
    ],
)
def test_what_a_cgroup_uses_is_not_available(tmp_path, monkeypatch, membership, files, expected):
    write_cgroups(tmp_path, membership, files)
    monkeypatch.setattr(scratch, "memory_left", lambda: cgroups.memory_left(tmp_path))
    found = scratch.available_memory()
    assert found > 1000 if expected is None else found == expected


def other_gimv(folder, version):
    """The environment of a process that has another version of gimv, or none."""
    (folder / "other").mkdir()
    if version:
        text = f"import gimv.tasks; gimv.tasks.VERSION = {version!r}"
    else:
        text = "import sys; sys.modules['gimv'] = None"
    (folder / "other" / "sitecustomize.py").write_text(text)
    return {"PYTHONPATH": str(folder / "other")}


@pytest.mark.extended
@pytest.mark.parametrize(("version", "why"), [("0.0.1", "has gimv 0.0.1"), (None, "cannot run")])
def test_a_worker_with_another_gimv_or_none(client, tmp_path, python, version, why):
    address = client.scheduler.address
    with dask_worker(address, "odd", **other_gimv(tmp_path, version)):
        client.wait_for_workers(1, timeout=100)
        done = python("-m", "gimv", "pagerank", "grid:3", "--scheduler", address)
        assert done.returncode == 1
        assert why in done.stderr.splitlines()[-1]
        assert all(line.startswith("gimv: ") for line in done.stderr.splitlines())
        assert client.submit(abs, -1).result(30) == 1


@pytest.mark.extended
@pytest.mark.parametrize(("version", "why"), [("0.0.1", "has gimv 0.0.1"), (None, "has no gimv")])
def test_a_scheduler_with_another_gimv_or_none(tmp_path, version, why):
    file = tmp_path / "scheduler.json"
    command = [sys.executable, "-m", "dask", "scheduler", "--scheduler-file", file, "--port", "0"]
    command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, env={**os.environ, **other_gimv(tmp_path, version)}) as process:
        try:
            until(file.exists, 100)
            with Client(scheduler_file=file) as client, pytest.raises(gimv.RunError, match=why):
                versions.check_scheduler(client)
        finally:
            process.terminate()


@pytest.mark.extended
def test_workers_with_one_thread_several_and_memory_limits(client):
    address, matrix = client.scheduler.address, ring_with_chords(100_000)
    with (
        dask_worker(address, "one", flags=["--nthreads", "1"]),
        dask_worker(address, "four", flags=["--nthreads", "4", "--memory-limit", "1GB"]),
        gimv.Cluster(client, cpu_share=1),
    ):
        client.wait_for_workers(2, timeout=100)
        assert all(each["memory_limit"] for each in client.scheduler_info()["workers"].values())
        assert len(check_everything(gimv.read(matrix), matrix).workers) == 2


INTERRUPT = """
import os, sys
from gimv.tasks.system import scratch, scratch_lock
files = scratch.__file__, scratch_lock.__file__
for moment in range(10**6):
    if not (pid := os.fork()):
        lines = iter(range(10**6))
        def trace(frame, event, _):
            if frame.f_code.co_filename in files and next(lines) == moment:
                raise KeyboardInterrupt
            return trace
        try:
            sys.settrace(trace)
            scratch.Scratch.create(scratch.new_name(), 0).close()
        except KeyboardInterrupt:
            pass
        sys.settrace(None)
        scratch_lock._leave_all()  # as at exit, which would take a hundred times as long
        os._exit(next(lines) <= moment)
    finished = os.waitpid(pid, 0)[1]
    assert not os.listdir("scratch"), moment
    if finished:
        sys.exit(print(moment))
"""


@pytest.mark.extended
def test_an_interrupt_at_any_line_leaves_no_scratch_folder(python, tmp_path):
    (tmp_path / "scratch").mkdir()
    done = python("-c", INTERRUPT, env={**os.environ, "GIMV_SCRATCH": "scratch"})
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) > 40


@pytest.mark.extended
def test_an_embedded_cluster_is_private_and_cleared_after_a_kill(python, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    names = "TMPDIR", "GIMV_SCRATCH", "XDG_CACHE_HOME"
    options = {"env": {**os.environ, **dict.fromkeys(names, str(temporary))}, "umask": 0}
    script = "import gimv, os; g = gimv.read('grid:3'); gimv.Cluster().client; gimv.pagerank(g)"
    python("-c", f"{script}; os.kill(os.getpid(), 9)", **options)
    left = [*temporary.glob("gimv-*"), *temporary.glob("dask-scratch-space*/*/")]
    assert {each.name.split("-")[0] for each in left} == {"gimv", "scheduler", "worker"}
    assert all(each.stat().st_mode & 0o077 == 0 for each in [*left, temporary / "gimv"])
    assert python("-c", script, **options).returncode == 0
    assert not [*temporary.glob("gimv-*"), *temporary.glob("dask-scratch-space*/*/")]


def test_a_spill_file_is_private_and_has_no_name(tmp_path):
    file = SpillFile(str(tmp_path))
    status = os.fstat(file._file.fileno())
    file.close()
    assert (status.st_nlink, status.st_mode & 0o077) == (0, 0)


@pytest.mark.parametrize("keep", [False, True])
def test_buffers_close_though_unpinning_fails(keep):
    folder, device, unpin = Scratch.create(new_name(), 0), CpuDevice(), Mock(side_effect=OSError)
    device.pin = lambda _: unpin
    buffers = Buffers(folder, device)
    names = [buffers.take(100)[0].name for _ in range(2)]
    buffers.close(keep_files=keep)
    assert unpin.call_count == 2
    assert [(folder.path / name).exists() for name in names] == [keep, keep]
