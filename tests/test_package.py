"""What importing gimv loads, and the wheel that is built from the source."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import ROOT

FOLDERS = {"hybrid": "gimv", "scheduler": "gimv/scheduler", "tasks": "gimv/tasks"}


def test_importing_gimv_loads_nothing_heavy(python):
    done = python(
        "-c", "import gimv, sys; print({'dask', 'numba', 'cupy', 'pandas'} & set(sys.modules))"
    )
    assert done.stdout == "set()\n"


def test_ranking_a_file_of_integers_does_not_import_pandas(python, tmp_path):
    (tmp_path / "edges.txt").write_text("# Nodes: 3 Edges: 2\n5 7\n7 9\n")
    script = (
        "import gimv, sys; gimv.pagerank('edges.txt').write('-'); print('pandas' in sys.modules)"
    )
    *rows, imported = python("-c", script).stdout.splitlines()
    assert (len(rows), imported) == (4, "False")


@pytest.mark.extended
def test_the_wheel_is_complete_and_runs(tmp_path, python):
    pytest.importorskip("build")
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"{package}/{path.relative_to(source / folder)}"
        for folder, package in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(command, check=True, capture_output=True, cwd=tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("gimv/")} == expected
        wheel.extractall(site)
    script = "import gimv; print(gimv.__file__, len(gimv.components('grid:3')))"
    done = python("-c", script, env={**os.environ, "PYTHONPATH": str(site)})
    assert done.stdout == f"{site}/gimv/__init__.py 9\n", done.stderr
