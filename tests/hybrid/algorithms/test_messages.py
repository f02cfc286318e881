"""The command's errors name flags, and Python's name arguments."""

import pytest

import gimv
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
