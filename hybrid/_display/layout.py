"""Places a small graph's vertices in the plane, by Fruchterman and Reingold's forces (1991)."""

import numpy as np

from gimv.tasks.arrays import HostArray

SMOOTHINGS = 200  # of the random start, which would otherwise leave a mesh folded
STEPS = 120
GRAVITY = 0.6  # of the repulsion at the rim: it keeps small components near


def layout(vertices: int, src: HostArray, dst: HostArray) -> HostArray:
    """A complex number for each vertex, always the same for one graph. Edges are about 1 long."""
    ends, others = np.concatenate([src, dst]), np.concatenate([dst, src])
    degrees, radius = np.bincount(ends, minlength=vertices), vertices**0.5

    def total(values: HostArray) -> HostArray:
        parts = [np.bincount(ends, part, vertices) for part in (values.real, values.imag)]
        totals: HostArray = parts[0] + 1j * parts[1]
        return totals

    places = noise = np.random.default_rng(0).normal(size=2 * vertices).view(np.complex128)
    for _ in range(SMOOTHINGS):
        places = (places + total(places[others])) / (1 + degrees)
    placed: HostArray = radius * _spread_evenly(places) + noise / 10
    for heat in np.geomspace(radius / 5, 0.02, STEPS):
        along = placed[others] - placed[ends]
        force = _repulsion(placed) + total(along * np.abs(along)) - GRAVITY * placed
        placed += force * heat / np.maximum(np.abs(force), heat)
    return placed


def _spread_evenly(places: HostArray) -> HostArray:
    """Along each of their principal axes, by order alone, in a square around 0."""
    points = (places - places.mean()).view(np.float64).reshape(-1, 2)
    turned = points @ np.linalg.eigh(points.T @ points)[1]
    even: HostArray = (turned.argsort(axis=0).argsort(axis=0) + 0.5) / len(places) - 0.5
    return np.ascontiguousarray(even).view(np.complex128)[:, 0]


def _repulsion(places: HostArray) -> HostArray:
    """From every other vertex, falling with the distance."""
    x, y = places.real.astype(np.float32), places.imag.astype(np.float32)
    dx, dy = x[:, None] - x, y[:, None] - y
    nearness = 1 / (dx * dx + dy * dy + np.float32(1e-4))
    force: HostArray = np.einsum("ij,ij->i", dx, nearness) + 1j * np.einsum(
        "ij,ij->i", dy, nearness
    )
    return force
