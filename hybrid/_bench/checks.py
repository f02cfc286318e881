"""Compares an answer with the first one given."""

from pathlib import Path
from typing import Any

import numpy as np

AGREEMENT = 1e-4  # L1 distance between PageRanks: TOL alone can leave two of them 1e-5 apart


def disagreement(algorithm: str, answer: Any, reference: Path) -> str | None:
    """Labels are numbers under the vertex count, and an unreached vertex is infinitely far."""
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
    wrong = np.count_nonzero(expected != answer)
    return f"at {wrong:,} of {len(answer):,} vertices" if wrong else None
