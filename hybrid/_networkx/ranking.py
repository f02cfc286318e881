"""NetworkX's PageRank, HITS, Katz and eigenvector centrality, in float64 as it computes them."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import networkx as nx
import numpy as np

import gimv
from gimv._networkx.errors import converging, handing_back
from gimv._networkx.numbered import Array, Numbered, column

Scores = dict[Hashable, float]

# NetworkX's HITS counts ARPACK's restarts, each of which takes up to this many products.
STEPS_PER_RESTART = 20
# `gimv.eigenvector` takes shorter steps on some graphs, and must not fail where NetworkX succeeds.
STEPS_PER_PRODUCT = 2


def pagerank(
    G: Numbered,
    alpha: float = 0.85,
    personalization: Mapping[Hashable, float] | None = None,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Mapping[Hashable, float] | None = None,
    weight: Any = "weight",
    dangling: Mapping[Hashable, float] | None = None,
) -> Scores:
    if not G:
        return {}
    restart = _distribution(G, personalization)
    if not restart.any():
        raise ZeroDivisionError("the personalization sums to 0")
    options: dict[str, Any] = {"tol": len(G) * float(tol), "max_iter": max_iter, "dtype": "float64"}
    with converging(max_iter), handing_back():
        graph = G.graph(weight, "sum")
        if nstart is None and dangling is None:
            shares = None if personalization is None else _nonzero(restart)
            ranks = gimv.pagerank(graph, alpha=float(alpha), personalization=shares, **options)
        else:
            exits = restart if dangling is None else _distribution(G, dangling)
            initial = _distribution(G, nstart)
            if not (exits.any() and initial.any()):
                raise nx.PowerIterationFailedConvergence(max_iter)  # NetworkX's scores are NaN
            ranks = gimv.iterate(
                graph,
                initial=initial,
                send=lambda score, v: score / (v.out_weight + (v.out_weight == 0)),
                combine2=lambda weight, sent: weight * sent,
                combine_all="sum",
                assign=lambda old, total, v: v.alpha * (total + v.stranded * v.exits) + v.restart,
                sums={"stranded": lambda score, v: score if v.out_weight == 0 else 0},
                parameters={"alpha": float(alpha)},
                arrays={"restart": (1 - float(alpha)) * restart, "exits": exits},
                name="pagerank",
                **options,
            )
    return G.by_node(column(ranks, "pagerank"))


def hits(
    G: Numbered,
    max_iter: int = 100,
    tol: float = 1e-8,
    nstart: None = None,
    normalized: bool = True,
    *,
    method: str = "svd",
) -> tuple[Scores, Scores]:
    """NetworkX passes ``method`` from 3.7 on, and used SVD before. Only the scale depends on it."""
    if not G:
        return {}, {}
    with converging(max_iter), handing_back():
        scores = gimv.hits(
            G.graph("weight", "sum"), tol=float(tol), max_iter=STEPS_PER_RESTART * max_iter
        )
    hubs, authorities = (column(scores, name).astype(np.float64) for name in ("hub", "authority"))
    if not normalized and method == "power_iteration":
        hubs, authorities = hubs / hubs.max(), authorities / authorities.max()
    elif not normalized:
        # NetworkX's authorities are then a unit vector a, and its hubs are A a.
        authorities /= np.linalg.norm(authorities)
        hubs *= _total_over_arcs(G, authorities)
    return G.by_node(hubs), G.by_node(authorities)


def katz_centrality(
    G: Numbered,
    alpha: float = 0.1,
    beta: Any = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-6,
    nstart: Mapping[Hashable, float] | None = None,
    normalized: bool = True,
    weight: Any = None,
) -> Scores:
    if not G:
        return {}
    try:
        betas: float | Array = float(beta)
    except (TypeError, ValueError, AttributeError) as error:
        if set(beta) != set(G.nodes):
            raise nx.NetworkXError("beta dictionary must have a value for every node") from error
        betas = _in_order(G, beta)
    with converging(max_iter), handing_back():
        scores = gimv.katz(
            G.graph(weight),
            alpha=float(alpha),
            beta=betas,
            tol=len(G) * float(tol),
            max_iter=max_iter,
            nstart=None if nstart is None else _in_order(G, nstart),
            normalized=normalized,
        )
    return G.by_node(column(scores, "katz"))


def eigenvector_centrality(
    G: Numbered,
    max_iter: int = 100,
    tol: float = 1e-6,
    nstart: Mapping[Hashable, float] | None = None,
    weight: Any = None,
) -> Scores:
    if not G:
        raise nx.NetworkXPointlessConcept("cannot compute centrality for the null graph")
    if nstart is not None and not any(nstart.values()):
        raise nx.NetworkXError("initial vector cannot have all zero values")
    if nstart is not None and set(nstart) != set(G.nodes):
        raise NotImplementedError("nstart is not for every node")
    with converging(max_iter), handing_back():
        scores = gimv.eigenvector(
            G.graph(weight),
            tol=len(G) * float(tol),
            max_iter=STEPS_PER_PRODUCT * max_iter,
            nstart=None if nstart is None else _in_order(G, nstart),
        )
    return G.by_node(column(scores, "eigenvector"))


def _distribution(G: Numbered, shares: Mapping[Hashable, float] | None) -> Array:
    """Uniform by default. It sums to 1, or is all 0 if the shares sum to 0."""
    if shares is None:
        return np.full(len(G), 1 / len(G))
    values = np.array([shares.get(node, 0) for node in G.nodes], np.float64)
    scaled: Array = values / (values.sum() or math.inf)
    return scaled


def _nonzero(values: Array) -> dict[int, float]:
    vertices = np.flatnonzero(values)
    return dict(zip(vertices.tolist(), values[vertices].tolist(), strict=True))


def _in_order(G: Numbered, values: Mapping[Hashable, float]) -> Array:
    return np.array([values[node] for node in G.nodes], np.float64)


def _total_over_arcs(G: Numbered, values: Array) -> float:
    """The sum of A x: each arc's weight times the value at its head."""
    heads = values[G.dst]
    if not G.directed:
        heads += values[G.src] * (G.src != G.dst)
    return float(G.weights("weight") @ heads)
