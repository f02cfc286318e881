"""Workers on hosts that share no memory, no files and no loopback."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack

import pytest
from support import ROOT, dask_worker

HUB = "10.77.0.1"  # exists only inside the namespaces made here
CLIENT = f"""
import numpy as np, gimv
from distributed import Client, LocalCluster
from support import *

options = dict(host="{HUB}", protocol="tcp", scheduler_port=8786, dashboard_address="{HUB}:0")
with LocalCluster(n_workers=0, processes=False, **options) as cluster, Client(cluster) as client:
    client.wait_for_workers(2, timeout=100)
    matrix = random_matrix(200_000, 600_000)
    with gimv.Cluster(client, cpu_share=1):
        graph = gimv.read(matrix)
        ranks = gimv.pagerank(graph, iterations=10)
        assert distance(ranks, scipy_pagerank(matrix, 10)) < 2e-6
        assert (column(gimv.components(graph)) == scipy_labels(matrix)).all()
        [residence] = graph._residences.values()
        hosts = {{room.host for room in residence._rooms.values()}}
    shares = ranks.report.epochs[-1].shares
    print(sorted(name for name in shares if shares[name]), len(hosts))
"""
PRIVATE = """
mount -t tmpfs none /dev/shm && export TMPDIR=/dev/shm XDG_CACHE_HOME=/dev/shm && exec "$@"
"""


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


@pytest.mark.extended
def test_two_hosts():
    hub, *hosts = (f"gimv-{uuid.uuid4().hex[:8]}" for _ in range(3))
    if (
        os.geteuid()
        or not shutil.which("ip")
        or subprocess.run(["unshare", "-mn", "true"]).returncode
    ):
        pytest.skip("making network namespaces needs root and iproute2")
    with ExitStack() as stack:
        for name in (hub, *hosts):
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
        ip(f"-n {hub} link add bridge0 up type bridge")
        ip(f"-n {hub} address add {HUB}/24 dev bridge0")
        for number, name in enumerate(hosts, start=2):
            ip(f"-n {hub} link add port{number} type veth peer name eth0 netns {name}")
            ip(f"-n {hub} link set port{number} master bridge0 up")
            ip(f"-n {name} address add 10.77.0.{number}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            inside = ["ip", "netns", "exec", name, "sh", "-c", PRIVATE, "sh"]
            stack.enter_context(
                dask_worker(
                    f"tcp://{HUB}:8786", f"host{number}", prefix=inside, host=f"10.77.0.{number}"
                )
            )
        done = subprocess.run(
            ["ip", "netns", "exec", hub, sys.executable, "-c", CLIENT],
            cwd=ROOT / "tests",
            capture_output=True,
            text=True,
            timeout=200,
        )
    assert done.stdout == "['host2', 'host3'] 2\n", done.stderr


@pytest.mark.extended
def test_four_capped_hosts_and_a_slow_link_hold_a_graph_that_none_could(python):
    """The graph takes 33 MB once it is built."""
    if os.geteuid() or not shutil.which("tc") or subprocess.call(["unshare", "-mn", "true"]):
        pytest.skip("making network namespaces needs root and iproute2")
    done = python(ROOT / "benchmarks" / "shards.py", "--edges", 4_000_000, "--cap", "30MB")
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads(done.stdout)
    assert figures["wrong"] == []
    assert figures["vectors for each host"] < 1.2
