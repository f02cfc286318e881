"""The measure ``resident``: hybrid against the GPU alone, as its budget shrinks."""

from statistics import median
from typing import Any

from gimv._bench.processes.process import ContenderError
from gimv._bench.processes.stage import Stage, agree


def resident(stage: Stage) -> list[dict[str, Any]]:
    """Budgets leave room for the vectors, and for a fraction of the blocks."""
    if "hybrid" not in stage.setup("ways"):
        return [{"problem": "missing: this needs both a GPU and CPU workers"}]

    def confine(way: str, budget: int | None) -> dict[str, Any]:
        arguments = "confine", way, budget, stage.reference("pagerank")
        found: dict[str, Any] = stage.gimv().ask(stage.settings.timeout, *arguments)
        agree(found.pop("problem"))
        return found

    points: list[dict[str, Any]] = []
    for fraction in (1, *stage.settings.fractions):
        point: dict[str, Any] = {"asked": fraction, "budget": None, "problem": None}
        whole = points[0]["gpu"] if points else None
        if whole:
            wanted = whole["gpu_bytes"] - (1 - fraction) * whole["block_bytes"]
            point["budget"] = int(wanted / whole["gpus"])
        points.append(point)
        try:
            gpu, hybrid = (confine(way, point["budget"]) for way in ("gpu", "hybrid"))
        except ContenderError as error:
            point["problem"] = str(error)
            if not whole or error.status == "timed out":
                break
            continue
        point["fraction"] = gpu["block_bytes"] / max((whole or gpu)["block_bytes"], 1)
        gain = median(gpu["seconds"]) / median(hybrid["seconds"])
        point.update(gpu=gpu, hybrid=hybrid, gain=gain)
    return points
