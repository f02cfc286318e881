"""The manual's sessions print what it says, its worked example is right, and its links lead on."""

import os
import re
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from support import ROOT, column, random_matrix, run_on_workers, table

import gimv

PAGES = sorted([ROOT / "README.md", *ROOT.glob("*/README.md"), *ROOT.glob("docs/*.md")])
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
DESIGN = (ROOT / "docs/design.md").read_text()
FRACTION = r"\d+\.\d+"
UNSTEADY = r"(?m)^load .*|after \d+ iterations"


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def assert_prints(printed, expected):
    """Times differ from run to run, and rounding can change the scores and the iterations."""
    printed, expected = (re.sub(UNSTEADY, "", each) for each in (printed, expected))
    assert re.sub(FRACTION, "", printed).split() == re.sub(FRACTION, "", expected).split()
    ours, theirs = (list(map(float, re.findall(FRACTION, each))) for each in (printed, expected))
    assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["tutorial", "input", "algorithms", "iterate", "clusters", "stored"]
)
def test_a_pages_sessions(name, request, tmp_path, monkeypatch, python):
    text = (ROOT / f"docs/{name}.md").read_text()
    if name == "tutorial":
        shutil.copy(request.getfixturevalue("public") / "real/facebook_combined.txt.gz", tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for session in blocks(text, "console"):
        for command, expected in re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", session):
            done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert_prints(done.stderr + done.stdout, expected)
    (tmp_path / "page.txt").write_text("\n".join(blocks(text, "pycon")))
    done = python("-m", "doctest", "page.txt")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def example(tmp_path, monkeypatch):
    """Adds the two files of docs/design.md to gimv. Returns the folder of the workers' one."""
    packages = "gimv.tasks.algorithms", "gimv._algorithms"
    for name, source in zip(packages, blocks(DESIGN, "python"), strict=False):
        (folder := tmp_path / name).mkdir()
        (folder / "generations.py").write_text(source)
        package = import_module(name)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
    monkeypatch.setitem(gimv._MODULES, "generations", "_algorithms.generations")
    return tmp_path / packages[0]


@pytest.mark.parametrize(
    "team", ["cpu1", "cpu2", pytest.param("gpu1", marks=pytest.mark.gpu)], indirect=True
)
def test_the_worked_example_agrees_with_networkx(team, example):
    matrix = sparse.triu(random_matrix(20_000, 100_000), 1, format="csr")
    theirs = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    expected = np.empty(len(theirs), int)
    for number, vertices in enumerate(nx.topological_generations(theirs)):
        expected[vertices] = number

    find = f"import gimv.tasks.algorithms as each; each.__path__.append({str(example)!r})"
    run_on_workers(team, exec, find)
    share = "from gimv.tasks.operators import levels; levels.HOST_LOAD = {}"
    run_on_workers(team, exec, share.format(500))  # so that two workers share most levels
    try:
        result = gimv.generations(matrix)
    finally:
        run_on_workers(team, exec, share.format(1 << 15))
    np.testing.assert_array_equal(column(result), expected)
    assert min(result.report.epochs[0].shares.values()) > 0
    with pytest.raises(gimv.InputError, match="cycle, so 3 vertices"):
        gimv.generations(table((0, 1), (1, 2), (2, 1), (2, 3)))


def test_the_worked_examples_command(example, python):
    [session] = blocks(DESIGN, "console")
    edges, expected = re.fullmatch(r"\$ printf '(.*?)' .*?\n(.*)", session, re.S).groups()
    script = f"""
import gimv._algorithms, gimv.tasks.algorithms
from gimv._cli import commands
for package in gimv._algorithms, gimv.tasks.algorithms:
    package.__path__.append({str(example.parent)!r} + "/" + package.__name__)
gimv._MODULES["generations"] = "_algorithms.generations"
exec({blocks(DESIGN, "python")[2]!r}, vars(commands.paths))
commands.cli.add_command(commands.paths.generations)
commands.main()
"""
    done = python("-c", script, "generations", "-", input=edges.replace("\\n", "\n"))
    assert_prints(done.stderr + done.stdout, expected)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_paths_exist(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
    folders = "hybrid|scheduler|tasks|tests|benchmarks|docker"
    for path in re.findall(rf"\b(?:{folders})/[\w./-]*(?=[` \n])", page.read_text()):
        assert "generations" in path or (ROOT / path.rstrip(".")).exists(), path
