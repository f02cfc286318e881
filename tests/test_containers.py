"""The files in docker/, as far as they can be tried without a container engine.

A service runs as a process with its own network, mounts, process ids, host name and user. It gets
the command and environment that Compose works out, and folders in place of its volumes.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import mmwrite
from support import ROOT, random_matrix, scipy_pagerank, until

from gimv._cli.certificates import write_certificates

pytestmark = pytest.mark.extended
DOCKER = ROOT / "docker"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
HEALTH = ["python", DOCKER / "health.py"]
CONTAINER = """
mount --bind "$1" /dev/shm && mount --bind "$2" /etc/hosts && hostname "$3" && cd "$4" && shift 4 &&
exec unshare --map-user=1000 --map-group=1000 "$@"
"""
# Runs in the lab's container. It opens a kernel as a browser would, and runs a cell there.
BROWSER = """
import json, sys, urllib.error, urllib.request, websocket

token, cell = sys.argv[1:]
def ask(path, token=token, data=None):
    url = f"http://127.0.0.1:8888/api/{path}?token={token}"
    try:
        return json.load(urllib.request.urlopen(url, data))
    except urllib.error.HTTPError as error:
        return error.code

assert ask("contents", token="") == 403
assert "notebooks" in [entry["name"] for entry in ask("contents")["content"]]
kernel = ask("kernels", data=b"{}")["id"]
url = f"ws://127.0.0.1:8888/api/kernels/{kernel}/channels?token={token}"
channel = websocket.create_connection(url)
header = {"msg_id": "1", "msg_type": "execute_request", "session": "1", "version": "5.3"}
request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
channel.send(json.dumps(request | {"content": {"code": cell, "silent": False}}))
while (reply := json.loads(channel.recv()))["msg_type"] != "execute_reply":
    pass
assert reply["content"]["status"] == "ok", reply["content"].get("traceback")
"""
CELL = """
import json, pathlib, gimv
from distributed import Client

with Client(set_as_default=False) as client:
    client.wait_for_workers({workers}, timeout=100)
    addresses = list(client.nthreads())
graph = gimv.read("edges.mtx")
ranks = gimv.pagerank(graph, iterations=10)
ranks.write("found.csv")
gimv.convert(graph, "edges.gimv")
with gimv.Cluster(cpu_share={share}, shards={shards}):
    graph = gimv.read("edges.mtx" if {shards} else "edges.gimv")
    shared = gimv.pagerank(graph, iterations=10)
    shared.write("shared.csv")
    [residence] = graph._residences.values()
    hosts = {{room.host for room in residence._rooms.values()}}
facts = {{
    "addresses": addresses,
    "found": len(ranks.report.workers),
    "working": sum(share > 0 for share in shared.report.epochs[-1].shares.values()),
    "hosts": len(hosts),
    "shards": len(getattr(graph._graph_source, "shards", [])),
}}
pathlib.Path("facts.json").write_text(json.dumps(facts))
"""


def needed(thing, what):
    """CI installs every tool, so there a missing one is a failure."""
    if not thing:
        (pytest.fail if os.environ.get("GIMV_REQUIRE_TOOLS") else pytest.skip)(f"needs {what}")
    return thing


def program(name):
    return needed(shutil.which(name, path=PATH), name)


def compose(*, tls=False, shards=False, **variables):
    docker = shutil.which("docker")
    plugin = docker and not subprocess.run([docker, "compose"], capture_output=True).returncode
    command = [docker, "compose"] if plugin else [program("docker-compose")]
    command += ["-f", "compose.yaml", *["-f", "compose.tls.yaml"] * tls, "--env-file", os.devnull]
    command += ["-f", "compose.shards.yaml"] * shards
    command += ["--profile", "gpu", "config", "--format", "json"]
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIMV_")}
    return json.loads(subprocess.check_output(command, cwd=DOCKER, env=inherited | variables))


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True)


class Engine:
    """Stands in for Docker. A node is a container's network, or with host networking a machine."""

    def __init__(self, folder, stack):
        self.folder, self.stack, self.started = folder, stack, {}
        self.prefix = f"gimv-{uuid.uuid4().hex[:8]}-"
        self.hosts = folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost\n")
        self.addresses = {}
        self.namespace("hub")
        ip(f"-n {self.prefix}hub link add bridge0 up type bridge")

    def namespace(self, name):
        ip(f"netns add {self.prefix}{name}")
        self.stack.callback(ip, f"netns delete {self.prefix}{name}")
        ip(f"-n {self.prefix}{name} link set lo up")

    def node(self, name):
        number, inside, hub = len(self.addresses) + 2, self.prefix + name, self.prefix + "hub"
        self.addresses[name] = address = f"10.77.0.{number}"
        self.namespace(name)
        ip(f"-n {hub} link add port{number} type veth peer name eth0 netns {inside}")
        ip(f"-n {hub} link set port{number} master bridge0 up")
        ip(f"-n {inside} address add {address}/24 dev eth0")
        ip(f"-n {inside} link set eth0 up")
        ip(f"-n {inside} route add default dev eth0")
        with self.hosts.open("a") as file:
            file.write(f"{address} {name}\n")
        return address

    def place(self, *names):
        path = self.folder.joinpath(*names)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def start(self, project, name, node, machine="here"):
        service, label = project["services"][name], f"{node}-{name}"
        ipc = {"host": "host", "shareable": name, "private": label}.get(
            mode := service.get("ipc", label)
        )
        memory = self.place(machine, "ipc", ipc or mode.removeprefix("service:"))
        paths = {target: self.place(label, target[1:]) for target in ("/data", "/scratch")}
        for volume in service.get("volumes", []):
            paths[volume["target"]] = self.place(machine, volume.get("source", f"{label}-volume"))
        for secret in service.get("secrets", []):
            paths[secret["target"]] = project["secrets"][secret["source"]]["file"]
        own = {"TMPDIR": "/scratch", **service["environment"]}
        assert all(value in paths for value in own.values() if value.startswith("/"))
        environment = {key: str(paths.get(value, value)) for key, value in own.items()}
        environment |= {"PATH": PATH, "HOME": str(self.place(label, "home"))}
        kept = ("XDG_CACHE_HOME", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
        environment |= {key: os.environ[key] for key in kept if key in os.environ}
        self.started[name] = node, environment
        command = ["unshare", "--mount-proc", "--uts", "--pid", "--kill-child", "sh", "-c"]
        command += [CONTAINER, "sh", memory, self.hosts, node, paths["/data"], *service["command"]]
        log = self.folder / f"{label}.log"
        self.stack.callback(lambda: print(label, log.read_text(), sep="\n"))
        with log.open("w") as file:
            process = subprocess.Popen(
                self.within(node, command), env=environment, stdout=file, stderr=file
            )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        until(lambda: process.poll() is not None or not self.run(name, *HEALTH).returncode, 120)
        assert process.poll() is None
        return log

    def within(self, node, command):
        return [shutil.which("ip"), "netns", "exec", self.prefix + node, *command]

    def run(self, name, *command):
        node, environment = self.started[name]
        return subprocess.run(
            self.within(node, command), env=environment, capture_output=True, text=True, timeout=200
        )


@pytest.fixture
def engine(tmp_path):
    if os.geteuid() or not shutil.which("ip") or subprocess.call(["unshare", "-mnpufU", "true"]):
        pytest.skip("making namespaces needs root and iproute2")
    program("jupyter-lab")
    with ExitStack() as stack:
        yield Engine(tmp_path, stack)


def rank_in_a_notebook(engine, log, workers, share=1, shards=None):
    data, matrix = engine.place("here", "data"), random_matrix(200_000, 600_000)
    (data / "notebooks").mkdir()
    mmwrite(data / "edges.mtx", matrix, field="pattern")
    link = re.compile(r"http://127\.0\.0\.1:8888/lab\?token=([0-9a-f]{32,})")
    until(lambda: link.search(log.read_text()))
    token = link.search(log.read_text())[1]
    cell = CELL.format(workers=workers, share=share, shards=shards)
    done = engine.run("lab", "python", "-c", BROWSER, token, cell)
    assert done.returncode == 0, done.stderr
    for name in ("found.csv", "shared.csv"):
        found = pd.read_csv(data / name)["pagerank"].to_numpy()
        assert np.abs(found - scipy_pagerank(matrix, 10)).sum() < 2e-6
    return json.loads((data / "facts.json").read_text())


@pytest.mark.parametrize(
    "second", ["cpu", pytest.param("gpu", marks=[pytest.mark.gpu, pytest.mark.cuda])]
)
def test_a_notebook_runs_on_the_compose_workers_through_shared_memory(engine, second):
    project = compose()
    for node, name in [("scheduler", "scheduler"), ("a", "cpu"), ("b", second), ("lab", "lab")]:
        engine.node(node)
        log = engine.start(project, name, node)
    facts = rank_in_a_notebook(engine, log, 2, 1 if second == "cpu" else 0.5)
    assert (facts["found"], facts["working"], facts["hosts"]) == (2, 2, 1)


def test_the_workers_of_the_sharded_file_are_hosts(engine):
    project = compose(shards=True, GIMV_HOSTS="2")
    assert project["services"]["cpu"]["deploy"]["replicas"] == 2
    for node, name in [("scheduler", "scheduler"), ("a", "cpu"), ("b", "cpu"), ("lab", "lab")]:
        engine.node(node)
        log = engine.start(project, name, node)
    facts = rank_in_a_notebook(engine, log, 2, shards=2)
    assert (facts["working"], facts["hosts"], facts["shards"]) == (2, 2, 2)


def test_two_machines_with_tls(engine, tmp_path):
    write_certificates(tmp_path / "certificates")
    variables = {"tls": True, "GIMV_CERTIFICATES": str(tmp_path / "certificates")}
    here, there = engine.node("here"), engine.node("there")
    first = compose(**variables, GIMV_HOST=here)
    engine.start(first, "scheduler", "here")
    second = compose(**variables, GIMV_HOST=there, GIMV_SCHEDULER=here)
    assert "scheduler" not in second["services"]["cpu"]["depends_on"]
    engine.start(second, "cpu", "there", machine="there")
    engine.start(first, "cpu", "here")
    facts = rank_in_a_notebook(engine, engine.start(first, "lab", "here"), 2)
    assert (facts["found"], facts["working"], facts["hosts"]) == (2, 2, 2)
    assert {each.rsplit(":", 1)[0] for each in facts["addresses"]} == {
        f"tls://{here}",
        f"tls://{there}",
    }
    listening = {line.split()[3] for line in engine.run("lab", "ss", "-Hltn").stdout.splitlines()}
    exposed = [each for each in listening if not each.startswith("127.0.0.1:")]
    assert [each.split(":")[0] for each in exposed] == [here] * 3, "scheduler, nanny and worker"
    for each in exposed:
        shake = f"import ssl; ssl.get_server_certificate(('{here}', {each.split(':')[1]}))"
        assert engine.run("lab", "python", "-c", shake).returncode == 0


def test_the_health_check_fails_with_no_server(engine):
    engine.node("empty")
    engine.started["none"] = "empty", {"PATH": PATH, "HEALTH_URL": "http://127.0.0.1:8787/health"}
    done = engine.run("none", *HEALTH)
    assert (done.returncode, "refused" in done.stderr) == (1, True)


def test_only_the_pages_are_published_and_only_on_loopback():
    services = compose()["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(port["host_ip"], port["target"]) for port in ports} == {
        ("127.0.0.1", 8787),
        ("127.0.0.1", 8888),
    }
    assert [name for name in services if services[name].get("profiles")] == ["gpu"]
    stages = re.findall(r"^FROM runtime AS (\w+)", (DOCKER / "Dockerfile").read_text(), re.M)
    assert {service["build"]["target"] for service in services.values()} == set(stages)


@pytest.mark.parametrize("tls", [False, True])
def test_one_service_fills_the_volumes_before_any_other_mounts_them(tls):
    services = compose(tls=tls, GIMV_CERTIFICATES="certificates")["services"]
    setup = services.pop("setup")
    assert setup["restart"] == "no"
    for name in ("cpu", "gpu", "lab"):
        service = services.pop(name)
        assert service["volumes"] == setup["volumes"]
        assert service["depends_on"]["setup"]["condition"] == "service_completed_successfully"
        assert ("scheduler" in service["depends_on"]) == (not tls or name == "lab")
    assert not any("volumes" in service for service in services.values())


@pytest.mark.parametrize("tls", [False, True])
def test_dask_cuda_accepts_the_gpu_command(tls):
    cli = pytest.importorskip("dask_cuda.cli")
    command = compose(tls=tls, GIMV_CERTIFICATES="certificates")["services"]["gpu"]["command"]
    assert command[:3] == ["dask", "cuda", "worker"]
    assert cli.worker.make_context("worker", command[3:]).params["memory_limit"] == "0"


def test_hadolint():
    subprocess.run([program("hadolint"), DOCKER / "Dockerfile"], check=True)


def test_the_images_have_the_versions_that_are_tested():
    images, tested = (
        dict(re.findall(r"^([\w.-]+)==(\S+)", path.read_text().lower(), re.M))
        for path in (DOCKER / "pins.txt", DOCKER.parent / "constraints.txt")
    )
    both = images.keys() & tested.keys()
    assert "distributed" in both
    assert {name: images[name] for name in both} == {name: tested[name] for name in both}


def strict(schema):
    """Kubernetes drops a field that it does not know, so make that an error."""
    if isinstance(schema, dict):
        schema = {key: strict(value) for key, value in schema.items()}
        if schema.get("type") == "object" and "properties" in schema:
            schema.setdefault("additionalProperties", False)
    return schema


def test_the_manifest_fits_the_operators_schemas():
    package = needed(
        os.environ.get("GIMV_OPERATOR"), "GIMV_OPERATOR, a folder with dask-kubernetes"
    )
    from jsonschema import Draft7Validator

    documents = list(yaml.safe_load_all((DOCKER / "kubernetes.yaml").read_text()))
    assert [document["kind"] for document in documents] == ["DaskCluster", "DaskWorkerGroup"]
    for document in documents:
        [path] = Path(package).rglob(f"crds/{document['kind'].lower()}.yaml")
        definition = yaml.safe_load(path.read_text())["spec"]
        [version] = definition["versions"]
        assert document["apiVersion"] == f"{definition['group']}/{version['name']}"
        schema = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        validator = Draft7Validator(strict(schema))
        validator.validate(document["spec"])
        job = yaml.safe_load((DOCKER / "kubernetes-job.yaml").read_text())["spec"]["template"]
        validator.validate(document["spec"] | {"worker": job})
        document["spec"]["worker"]["spec"]["containers"][0]["imaje"] = "misspelt"
        assert not validator.is_valid(document["spec"])
