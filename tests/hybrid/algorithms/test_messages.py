"""The command's errors name flags, and Python's name arguments."""

import sys

import pytest

import gimv
from gimv._display.progress import Progress
from gimv.tasks import messages


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    ("name", "options", "python", "command"),
    [
        ("closeness", {"k": 0}, "k must be", "--k must be"),
        ("leiden", {"resolution": -1}, "resolution must be", "--resolution must be"),
        ("katz", {"max_iter": 0}, "max_iter must be", "--max-iter must be"),
        ("bfs", {"source": 9}, "source names", "--source names"),
        ("bfs", {"source": 0, "target": 9}, "target names", "--target names"),
        ("pagerank", {"restart_at": 9}, "restart_at names", "--restart-at names"),
        ("pagerank", {"method": "push", "alpha": 1}, "method='push' needs", "--method push needs"),
    ],
)
def test_an_option_is_named_as_it_was_given(name, options, python, command, monkeypatch):
    with pytest.raises(gimv.InputError) as caught:
        getattr(gimv, name)("grid:2", **options)
    assert str(caught.value).startswith(python)
    monkeypatch.setattr(messages, "_in_command", True)
    assert str(caught.value).startswith(command)


@pytest.mark.extended
@pytest.mark.usefixtures("cpu")
def test_progress_counts_the_sources_of_a_long_call(monkeypatch):
    drawn = []

    def show(bar, text, fraction=None):
        drawn.extend([(text, fraction)] * bool(bar._thread))

    monkeypatch.setattr(Progress, "show", show)
    monkeypatch.setattr(Progress, "_run", lambda *_: None)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    graph = gimv.read("grid:8")
    drawn.clear()
    gimv.rwr(graph, source=range(32))
    assert drawn == [("rwr: 0 of 32 sources", 0), ("rwr: 16 of 32 sources", 0.5)]
    for name in ("closeness", "betweenness"):
        getattr(gimv, name)(graph, k=3)
        assert drawn[-1] == (f"{name}: 3 of 3 sources", 1)
