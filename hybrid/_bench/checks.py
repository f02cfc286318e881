"""Compares an answer with the first one given."""

from pathlib import Path
from typing import Any

import numpy as np

AGREEMENT = 1e-4  # L1 distance between PageRanks: TOL alone can leave two of them 1e-5 apart


def modularity_note(labels: Any, offsets: Any, columns: Any) -> str:
    """Of an undirected graph without weights or loops, by one formula for every tool."""
    degrees, labels = np.diff(offsets), np.asarray(labels)
    inside = np.mean(labels.repeat(degrees) == labels[columns])
    return f"modularity {inside - ((np.bincount(labels, degrees) / len(columns)) ** 2).sum():.4f}"


def disagreement(algorithm: str, answer: Any, reference: Path) -> str | None:
    """Labels are numbers under the vertex count, and an unreached vertex is infinitely far."""
    if algorithm == "leiden" or answer is None:  # no two need agree
        return None
    if algorithm in ("components", "scc"):
        smallest = np.full(len(answer), len(answer), np.int32)
        np.minimum.at(smallest, answer, np.arange(len(answer), dtype=np.int32))
        answer = smallest[answer]
    if not reference.exists():
        np.save(draft := reference.with_suffix(".draft.npy"), answer)
        draft.rename(reference)
        return None
    expected = np.load(reference, mmap_mode="r")
    if answer.shape != expected.shape:
        return f"it has {len(answer):,} vertices, not {len(expected):,}"
    if algorithm == "pagerank":
        distance = np.abs(expected - answer).sum(dtype=np.float64)
        return None if distance <= AGREEMENT else f"by {distance:.2g} in total"
    rounding = 1e-9 if algorithm in ("betweenness", "routes") else 0
    wrong = np.count_nonzero(
        ~np.isclose(expected, answer, rounding, 0) if rounding else expected != answer
    )
    return f"at {wrong:,} of {len(answer):,} vertices" if wrong else None
