"""What a real browser shows of `gimv bench --render ... --html`."""

import copy
import json

import pytest

pytest.importorskip("matplotlib")
pytestmark = pytest.mark.extended
NAME = "<img src=x>.txt"


def timed(results, cpu, iterations=20, **seconds):
    """Those results, as if each algorithm had taken gimv and SciPy these times on that machine."""
    results = copy.deepcopy(results)
    results["machine"] |= {"cpu": cpu, "cores": 2, "gpus": []}
    results["iterations"] = iterations
    [graph] = results["graphs"]
    for row in graph["rows"]:
        times = seconds.get(row["algorithm"])
        row["seconds"] = [times[row["name"] == "scipy"]] if times else []
        row["problem"] = None if times else "timed out"
    return results


def test_the_report_has_one_winner_for_each_machine_graph_and_task(python, tmp_path, page):
    (tmp_path / NAME).write_text("1 2\n2 3\n")
    options = "--devices", "cpu", "--against", "scipy", "--repeats", "1", "--json", "real.json"
    assert python("-m", "gimv", "bench", NAME, *options).returncode == 0
    real = json.loads((tmp_path / "real.json").read_text())
    runs = {
        "kind.json": timed(real, "Old", pagerank=(1, 3), components=(1, 4)),
        "hard.json": timed(real, "Old", pagerank=(20, 10)),
        "long.json": timed(real, "Old", 100, pagerank=(2, 10)),
        "new.json": timed(real, "New", components=(1, 1.5)),
    }
    for name, results in runs.items():
        (tmp_path / name).write_text(json.dumps(results))
    done = python("-m", "gimv", "bench", "--render", *runs, "--html", "r.html")
    assert (done.returncode, done.stderr) == (0, "")
    page.set_viewport_size({"width": 683, "height": 800})
    page.goto((tmp_path / "r.html").as_uri())

    def texts(selector):
        found = page.locator(selector).all_inner_texts()
        return [each.replace("\N{MULTIPLICATION SIGN}", "x") for each in found]

    assert texts("h1 + .headline, .headline + .headline") == [
        "On 2 cores of Old, gimv wins 2 of 3 contests, by 4x to 5x. "
        "It loses 1, by 2x: scipy wins 1.",
        "On 2 cores of New, gimv wins 1 of 1 contest, by 1.5x.",
    ]
    assert texts(".winners h4") == [f"{NAME} 2 edges, directed"] * 2
    assert texts(".winners li") == [
        "PageRank, 20 iterations, --devices cpu: scipy is 2x as fast as gimv cpu. hard.json",
        "PageRank, 100 iterations, --devices cpu: gimv cpu is 5x as fast as scipy. long.json",
        "Components, --devices cpu: gimv cpu is 4x as fast as scipy. kind.json",
        "Components, --devices cpu: gimv cpu is 1.5x as fast as scipy. new.json",
    ]
    page.get_by_role("link", name="hard.json").click()
    opened = page.locator("body > details[open]")
    assert opened.locator("> summary").inner_text().startswith("hard.json")
    assert opened.get_by_alt_text("PageRank").is_visible()
    assert not opened.get_by_alt_text("Components").count()  # only another run has timed that
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert all(row.strip() for row in texts("tr"))
    assert not page.locator("table:not(:has(td)), img[src=x]").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 683
