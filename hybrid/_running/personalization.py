"""Where a random walk restarts."""

import os
from typing import Any

import numpy as np

from gimv._files.urls import shown
from gimv._graphs.graph import Graph
from gimv._readers.delimited.vertex_list import read_vertex_numbers
from gimv.tasks.compiler.program import SparseArray
from gimv.tasks.errors import InputError


def restart_distribution(graph: Graph, personalization: Any, restart_at: Any) -> SparseArray | None:
    """Chances that sum to 1, or None for a uniform restart."""
    if personalization is not None and restart_at is not None:
        raise InputError("give either personalization or restart_at, not both")
    role = "personalization"
    if restart_at is not None:
        role, pairs = "restart_at", [(each, 1.0) for each in graph._ids.listed(restart_at)]
    elif personalization is None:
        return None
    elif isinstance(personalization, str | os.PathLike):
        role = shown(os.fspath(personalization))
        pairs = read_vertex_numbers(os.fspath(personalization))
    elif hasattr(personalization, "items"):
        pairs = graph._ids.pairs(personalization)
    else:
        raise InputError("personalization must be a mapping from id to weight, or a file of pairs")

    weights = np.array([_weight(role, *pair) for pair in pairs])
    if not weights.any():
        raise InputError(f"{role} must give some vertex a weight above 0")
    ranks, slots = np.unique(
        graph._ids.ranks([each for each, _ in pairs], role), return_inverse=True
    )
    totals = np.bincount(slots, weights / weights.max())
    return SparseArray(ranks, totals / totals.sum())


def _weight(role: str, vertex: Any, weight: Any) -> float:
    try:
        if 0 <= float(weight) < np.inf:
            return float(weight)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{role} gives the vertex {vertex} the weight {weight}; it must be finite and 0 or more"
    )
