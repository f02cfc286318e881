"""The notebooks, and what gimv shows in a real kernel."""

import json
import re
import sys
from itertools import pairwise

import nbformat
import networkx as nx
import pandas as pd
import pytest
from jupyter_client.kernelspec import KernelSpec, KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from support import HAS_GPU, ROOT

import gimv

FOLDER = ROOT / "notebooks"


class ThisPython(KernelSpecManager):
    def get_kernel_spec(self, name):
        command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=command, language="python")


class Recorder(NotebookClient):
    """Keeps what was shown on the way, as well as what is saved."""

    def process_message(self, message, cell, index):
        if message["msg_type"] == "update_display_data":
            cell.metadata.setdefault("updates", []).append(message["content"]["data"]["text/html"])
        return super().process_message(message, cell, index)


def execute(notebook, folder, *more, warning=None):
    if isinstance(notebook, str):
        notebook = nbformat.read(FOLDER / f"{notebook}.ipynb", 4)
    notebook.cells += map(nbformat.v4.new_code_cell, more)
    kernel = AsyncKernelManager(kernel_spec_manager=ThisPython())
    client = Recorder(notebook, kernel, timeout=280, resources={"metadata": {"path": folder}})
    client.execute(cleanup_kc=True)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    errors = [each.text for cell in cells for each in cell.outputs if each.get("name") == "stderr"]
    errors = [each for each in errors if "font cache" not in each]
    assert [each for each in errors if not (warning and warning in each)] == []
    return cells


def images(*cells):
    return sum("image/png" in each.get("data", {}) for cell in cells for each in cell.outputs)


def printed(*cells):
    return "".join(each.get("text", "") for cell in cells for each in cell.outputs)


def test_notebooks_are_committed_without_outputs():
    notebooks = [nbformat.read(path, 4) for path in FOLDER.glob("*.ipynb")]
    assert len(notebooks) == 6
    cells = [cell for notebook in notebooks for cell in notebook.cells]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.extended
def test_first_analysis(tmp_path):
    assert images(*execute("1-first-analysis", tmp_path)) == 2
    ranked = pd.read_parquet(tmp_path / "accounts.parquet")["pagerank"]
    assert ranked.sum() == pytest.approx(1, abs=1e-4)
    assert ranked[19_000:].isna().all()
    assert gimv.read(tmp_path / "core.gimv").vertices == ranked.count() > 18_000


@pytest.mark.extended
def test_rebalancing(tmp_path):
    cells = execute("2-rebalancing", tmp_path, "import json; print(json.dumps(report.to_dict()))")
    epochs = json.loads(printed(cells[-1]))["epochs"]
    assert any(
        after["reason"] == "rebalance" and after["shares"]["cpu-1"] < before["shares"]["cpu-1"]
        for before, after in pairwise(epochs)
    )
    assert images(*cells) == 1


@pytest.mark.extended
def test_your_own_algorithm(tmp_path):
    assert images(*execute("3-your-own-algorithm", tmp_path)) == 2  # it checks its own answer


@pytest.mark.extended
@pytest.mark.parametrize(
    "real", [False, pytest.param(True, marks=[pytest.mark.gpu, pytest.mark.cuda])]
)
def test_when_hybrid_wins(tmp_path, monkeypatch, real):
    if HAS_GPU and not real:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cells = execute("4-when-hybrid-wins", tmp_path, "print(*table.iloc[[0, -1], -1])")
    assert ("SIMULATED" in printed(*cells)) != real
    roomy, tight = map(float, printed(cells[-1]).split())
    assert real or roomy == 0 < tight  # a real split depends on the machine
    assert images(*cells) == 1


@pytest.mark.extended
def test_fraud_rings(tmp_path):
    cells = execute("5-fraud-rings", tmp_path, "edges.to_parquet('edges')", warning="a missing end")
    assert re.search(r"1[5-8]\d of 180 found, in 12 rings", printed(*cells))
    month = pd.read_parquet(tmp_path / "payments.parquet").query("time.dt.month == 2").dropna()
    paid = month.groupby(["account", "device"])["amount"].sum()
    oracle = nx.Graph((("a", account), ("d", device)) for account, device in paid.index)
    rings = [each for each in nx.connected_components(oracle) if len(each) > 10]
    flagged = (
        pd.read_parquet(tmp_path / "flagged.parquet").groupby("ring")["account"].agg(frozenset)
    )
    assert set(flagged) == {frozenset(id for side, id in ring if side == "a") for ring in rings}
    edges = pd.read_parquet(tmp_path / "edges").set_index(["source", "target"])["weight"]
    assert edges.to_dict() == pytest.approx(paid.loc[sorted(set().union(*flagged))].to_dict())


@pytest.mark.extended
def test_social_network(tmp_path):
    cells = execute("6-social-network", tmp_path)
    assert "12 of the 12 top brokers are travellers" in printed(*cells)
    assert float(re.search(r"([\d.]+)% share", printed(*cells))[1]) > 95
    assert images(*cells) == 1


@pytest.mark.extended
def test_a_plot_shows_once_and_progress_leaves_nothing(tmp_path):
    _, before, saved, axes, after, slow, failed = execute(
        nbformat.v4.new_notebook(),
        tmp_path,
        "import time, gimv\nfrom gimv._display.progress import Progress\n"
        "r = gimv.degrees('grid:5')",
        "r.plot()",
        "r.plot('degrees.svg')",
        "import matplotlib.pyplot as plt\nr.plot(ax=plt.gca())",
        "r.plot()",
        "print('kept')\nwith Progress('') as bar:\n bar.show('<b>', 0.5)\n time.sleep(1.5)",
        "try:\n with Progress('x'):\n  time.sleep(1.5)\n  1 / 0\nexcept ArithmeticError:\n pass",
    )
    assert [images(cell) for cell in (before, saved, axes, after)] == [1, 0, 1, 1]
    assert re.match(r'<progress value="0.500"></progress> &lt;b&gt;', slow.metadata.updates[0])
    assert printed(slow) == "kept\n"
    for cell in (slow, failed):
        assert [each.data for each in cell.outputs if "data" in each] == [{"text/html": ""}]
