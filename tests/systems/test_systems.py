"""The CPU path on simulations of macOS and Windows, which startup/sitecustomize.py sets up."""

import json
import os
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from support import ROOT

HERE = Path(__file__).parent
JOBS = [
    *("algorithms", "files", "files_in_scratch", "checkpoints"),
    *("little_memory", "two_workers", "scratch_folders"),
]
AS_GIMV = """
scope = {{"__name__": "gimv.probe", "__package__": "gimv"}}
try:
    exec({code!r}, scope)
except (AttributeError, ImportError, OSError) as error:
    print(type(error).__name__)
"""


@pytest.fixture(params=["darwin", "win32"])
def system(request):
    return request.param


@pytest.fixture
def simulated(python, tmp_path, system):
    """Runs Python on that system, with a temporary folder of its own."""
    (tmp_path / "tmp").mkdir()
    paths = [HERE / "startup", ROOT / "tests", *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {name: value for name, value in os.environ.items() if name != "GIMV_SCRATCH"}
    environment |= {
        "SIMULATED_SYSTEM": system,
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "TMPDIR": str(tmp_path / "tmp"),
    }
    return lambda *arguments, **more: python(*arguments, env=environment | more)


@pytest.mark.parametrize(
    ("code", "on_macos", "on_windows"),
    [
        ("import os; os.posix_fallocate", "AttributeError", "AttributeError"),
        ("import socket; socket.AF_UNIX", "AttributeError", "AttributeError"),
        ("import os; os.listdir('/dev/shm')", "FileNotFoundError", "FileNotFoundError"),
        ("import fcntl", "", "ModuleNotFoundError"),
        ("import os; file = open('a', 'w'); os.remove('a')", "", "PermissionError"),
    ],
)
def test_the_simulation_takes_things_away(simulated, system, code, on_macos, on_windows):
    done = simulated("-c", AS_GIMV.format(code=code))
    assert (done.stdout.strip(), done.stderr) == (
        on_macos if system == "darwin" else on_windows,
        "",
    )


def test_the_command_ranks_a_file(simulated, system, tmp_path):
    graph = nx.gnm_random_graph(50, 400, seed=1, directed=True)
    nx.write_edgelist(graph, tmp_path / "edges.txt", data=False)
    done = simulated("-m", "gimv", "pagerank", "edges.txt", "-o", "out.parquet")
    assert done.returncode == 0, done.stderr
    ranks = pd.read_parquet(tmp_path / "out.parquet").set_index("vertex")["pagerank"]
    assert ranks.to_dict() == pytest.approx(nx.pagerank(graph, tol=1e-10), abs=1e-5)
    assert {path.name for path in tmp_path.iterdir()} == {"edges.txt", "out.parquet", "tmp"}
    left = list((tmp_path / "tmp").iterdir())
    if left and system == "win32":  # a file that was still mapped at the end waits for the next run
        simulated("-m", "gimv", "pagerank", "edges.txt")
    assert not any(path.exists() for path in left)


@pytest.mark.extended
@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_the_right_answers(simulated, job):
    done = simulated(HERE / "jobs.py", job)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@pytest.mark.extended
def test_only_windows_refuses_to_save_over_an_open_graph(simulated, system):
    done = simulated(HERE / "jobs.py", "saving_over_an_open_graph")
    refused = system == "win32"
    assert ("this program or another has it open" in done.stdout) == refused, done.stderr
    assert done.stdout.split()[-3:] == ["9", "9" if refused else "16", "done"]


@pytest.mark.extended
def test_kernels_compile_for_a_user_with_no_home(simulated, tmp_path):
    (tmp_path / "file").touch()
    done = simulated("-m", "gimv", "pagerank", "grid:4", XDG_CACHE_HOME=str(tmp_path / "file"))
    assert done.returncode == 0, done.stderr
    assert list(tmp_path.glob("tmp/gimv-cache-*/kernels/*.kernel"))


@pytest.mark.extended
def test_the_doctor_finds_no_fault(simulated, tmp_path):
    done = simulated("-m", "gimv", "doctor", "--json")
    facts = json.loads(done.stdout)
    assert [worker["state"] for worker in facts["workers"]] == ["ready"]
    assert list(facts["client"]["scratch"]) == [str(tmp_path / "tmp")]
    assert not [each for each in facts["findings"] if each["level"] == "fail"]


@pytest.mark.extended
@pytest.mark.parametrize("arguments", ["bench grid:4", "pagerank grid:4 --devices gpu"])
def test_what_needs_linux_says_so(simulated, arguments):
    done = simulated("-m", "gimv", *arguments.split())
    assert done.returncode == 2
    assert "only under Linux" in done.stderr
