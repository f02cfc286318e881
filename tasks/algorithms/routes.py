"""Searches that end early: around some sources, and between pairs of vertices.

A pair is searched from both ends. Where that visits much of the graph, as on a map, many pairs
repay *landmarks* (Goldberg and Harrelson 2005): by the triangle inequality, the distances to and
from a few far vertices bound what is left to the target, which keeps the search near the path.
Pairs with one source share a search if that is cheaper. If they would visit much of the graph even
so, they are left to the caller, for whom a parallel search may be quicker than one on each core.
"""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.routes import LANDMARK_LANES, Landmarks
from gimv.tasks.devices.operator_kernels import GREATEST
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.operators.host import Host
from gimv.tasks.operators.routes import NOWHERE, VERTEX_BYTES, Route, Search

NEAR_SHARE = 32  # after this fraction of the graph, a parallel search of it all is as quick
TRIED_PAIRS = 16
LANDMARKS = LANDMARK_LANES // 2
LANDMARK_REPAYS = 2  # times its own load must be at stake
LARGE_SHARE = 8  # of the graph: a parallel search costs about as much whatever its targets
STARTING_LOAD = (
    1 << 20
)  # one core visits this much in the time that a parallel search takes to start
LEVEL_LOAD = 1 << 14  # and this much for each of its levels, so that on a map it never pays
MOST_LOAD_SECONDS = 50e-9  # a search that seems slower is so short that Python takes its time
GUIDED_COST = 2  # of visiting an arc with landmarks, against without
EXACT_FLOATS = 2.0**52  # a bound is a float, which must hold every distance
UNREACHED = np.float32(1e30)  # two such have a difference of 0, where infinities would have none
NO_ROUTE = Route(GREATEST, NOWHERE, 0)


class Near(NamedTuple):
    """By ascending rank. A distance is an int64, or the bits of a float64."""

    ranks: HostArray
    distances: HostArray
    parents: HostArray
    load: int


def search_near(
    sources: HostArray, targets: HostArray | None, cutoff: int, weighted: bool, host: Host
) -> Near | None:
    """All that is no further than the cutoff and the furthest target, or None if that is much."""
    stored, manifest = host.stored, host.manifest
    search = Search(stored.outgoing, manifest.vertices, weighted)
    if not search.spread(
        stored.position[sources],
        NOWHERE if targets is None else stored.position[targets],
        cutoff=cutoff,
        ties=True,
        gives_up=lambda load: load > max(manifest.arcs // NEAR_SHARE, 1 << 20),
    ):
        return None
    vertices, distances, parents = search.settled()
    order = (ranks := stored.rank[vertices]).argsort()
    parents[parents != NO_VERTEX] = stored.rank[parents[parents != NO_VERTEX]]
    return Near(ranks[order], distances[order], parents[order], search.load)


class LargeSearch(NamedTuple):
    rows: HostArray  # of the pairs, which have one source
    seconds: float  # that it should take one core


class Routes(NamedTuple):
    distances: HostArray  # as in `Route`
    lengths: HostArray  # of the paths, in vertices
    paths: HostArray  # ranks, one path after another
    guided: bool = False  # by landmarks
    left: tuple[LargeSearch, ...] = ()  # the longest first. Their pairs have no path yet.
    threads: int = 1  # that searched side by side


@dataclass(frozen=True)
class ShortestRoutes:
    pairs: HostArray  # of ranks, a row each
    greatest_weight: float | None  # without it, every weight is 1
    leaves_large: bool = False

    def __call__(self, host: Host) -> Routes:
        ends, which = np.unique(host.stored.position[self.pairs], axis=0, return_inverse=True)
        router, left = _Router(host, ends, self.greatest_weight), np.arange(len(ends))
        whole = host.manifest.arcs + host.manifest.vertices
        tried = left[:: len(left) // TRIED_PAIRS + 1]
        method, load = router.from_both_ends, router.find(router.from_both_ends, tried)
        left = np.delete(left, tried)
        groups = np.split(left, np.flatnonzero(np.diff(ends[left, 0])) + 1)
        at_stake = sum(min(len(group) * load, whole) for group in groups)
        preparing = LANDMARKS * (1 + host.manifest.directed) * whole
        guided = at_stake > LANDMARK_REPAYS * preparing and router.choose_landmarks()
        if guided:
            guided_load = GUIDED_COST * router.find(router.by_landmarks, tried)
            if guided := guided_load < load:
                method, load = router.by_landmarks, guided_load
        levels = max((len(route.path) for route in router.found.values()), default=0)
        most = whole / LARGE_SHARE + STARTING_LOAD + LEVEL_LOAD * levels  # of a parallel search
        leaves = self.leaves_large and whole > most
        large = sorted((g for g in groups if leaves and len(g) * load > most), key=len)[::-1]
        rate = router.load_seconds()
        groups = [g for g in groups if not (leaves and len(g) * load > most)]
        host.pool.across(router.from_one_source, [g for g in groups if len(g) * load > whole])
        router.find(method, [pair for g in groups if len(g) * load <= whole for pair in g])
        routes = [router.found.get(pair, NO_ROUTE) for pair in which.ravel().tolist()]
        return Routes(
            np.array([route.distance for route in routes], np.int64),
            np.array([len(route.path) for route in routes], np.int64),
            host.stored.rank[np.concatenate([NOWHERE, *(route.path for route in routes)])],
            guided,
            tuple(
                LargeSearch(rows, rate * min(len(group) * load, whole))
                for group, rows in zip(large, _rows_of(large, which.ravel()), strict=True)
            ),
            host.pool.threads,
        )


def _rows_of(groups: list[HostArray], which: HostArray) -> list[HostArray]:
    """``which`` has the distinct pair of each row. A group is a run of those, less the tried."""
    pairs = which[order := which.argsort()]
    return [order[slice(*pairs.searchsorted([group[0], group[-1] + 1]))] for group in groups]


def along_parents(distances: HostArray, parents: HostArray, targets: HostArray) -> Routes:
    """From a search's parents, by rank. ``distances`` are the targets', as in `Route`."""
    rows = [np.flatnonzero(distances != GREATEST)]
    steps = [targets[rows[0]].astype(np.uint32)]
    while len(rows[-1]):
        goes_on = (above := parents[steps[-1]]) != NO_VERTEX
        steps.append(above[goes_on])
        rows.append(rows[-1][goes_on])
    owners, vertices = np.concatenate(rows[::-1]), np.concatenate(steps[::-1])
    lengths = np.bincount(owners, minlength=len(targets))
    return Routes(distances, lengths, vertices[owners.argsort(kind="stable")])


def with_rows(found: Routes, parts: list[tuple[HostArray, Routes]]) -> Routes:
    """Each part has the routes of some of its rows, which take the place of those that it has."""
    everything = [found, *(part for _, part in parts)]
    distances, lengths, paths = map(
        np.concatenate, zip(*(each[:3] for each in everything), strict=True)
    )
    chosen = np.arange(len(found.distances))
    chosen[np.concatenate([rows for rows, _ in parts])] = np.arange(len(chosen), len(distances))
    ends, lengths = lengths.cumsum()[chosen], lengths[chosen]
    places = (ends - lengths.cumsum()).repeat(lengths) + np.arange(lengths.sum())
    return Routes(distances[chosen], lengths, paths[places], found.guided)


class _Router:
    """Each method finds the routes of some rows of ``ends``, with its own thread's searches."""

    def __init__(self, host: Host, ends: HostArray, greatest_weight: float | None) -> None:
        self.found: dict[int, Route] = {}
        self._host, self._ends, self._greatest = host, ends, greatest_weight
        self._threads, self._rates = threading.local(), list[float]()
        self._landmarks: Landmarks = 0, 0.0
        host.reserve_for_threads(2 * VERTEX_BYTES * host.manifest.vertices, "finding routes")

    def find(self, method: Callable[[int], Route], pairs: "HostArray | list[int]") -> float:
        """Returns their mean load."""

        def find(pair: int) -> int:
            started, route = time.thread_time(), method(pair)
            if len(self._rates) < TRIED_PAIRS:
                self._rates.append((time.thread_time() - started) / max(route.load, 1))
            return self._keep(pair, route).load

        return sum(self._host.pool.across(find, list(pairs))) / max(len(pairs), 1)

    def load_seconds(self) -> float:
        """For one core, by the first few searches."""
        return min(statistics.median(self._rates or [0.0]), MOST_LOAD_SECONDS)

    def from_both_ends(self, pair: int) -> Route:
        (forward, backward), ends = self._searches(), self._ends[pair]
        return Route(0, ends[:1], 1) if ends[0] == ends[1] else forward.meet(backward, ends)

    def by_landmarks(self, pair: int) -> Route:
        search, ends = self._searches()[0], self._ends[pair]
        search.spread(ends[:1], ends[1:], landmarks=self._landmarks)
        return search.route_to(int(ends[1]))

    def from_one_source(self, pairs: HostArray) -> None:
        search, targets = self._searches()[0], self._ends[pairs, 1]
        search.spread(self._ends[pairs[0], :1], targets)
        for pair, target in zip(pairs.tolist(), targets.tolist(), strict=True):
            self._keep(pair, search.route_to(target))

    def choose_landmarks(self) -> bool:
        """Each is the vertex furthest from those before, and the first from the greatest hub.

        A vertex's lanes are its distances from each, and then to each, negated. So no lane grows
        along a path by more than the path's length.
        """
        host, vertices = self._host, self._host.manifest.vertices
        longest = (self._greatest or 1) * vertices
        if longest > EXACT_FLOATS or not host.has_room((4 * LANDMARK_LANES + 16) * vertices):
            return False
        lanes, furthest = np.empty((vertices, LANDMARK_LANES), np.float32), 0.0
        nearest = self._distances(0, 0)
        nearest[nearest == UNREACHED] = -1
        for lane in range(LANDMARKS):
            host.note(f"landmark {lane + 1} of {LANDMARKS}", None)
            measure = partial(self._distances, int(nearest.argmax()))
            both = host.pool.across(measure, range(1 + host.manifest.directed))
            lanes[:, lane], lanes[:, LANDMARKS + lane] = both[0], -both[-1]
            nearest = np.minimum(nearest if lane else np.sign(nearest) * UNREACHED, both[0])
            furthest = max(furthest, *(float(each[each < UNREACHED].max()) for each in both))
        self._lanes = lanes
        self._landmarks = address(lanes), furthest * 2.0**-22 + 1e-37
        return True

    def _distances(self, source: int, side: int) -> HostArray:
        search, manifest = self._searches()[side], self._host.manifest
        search.spread(np.array([source], np.uint32))
        vertices, found, _ = search.settled()
        are_floats = self._greatest is not None and manifest.weight_dtype != "int64"
        distances = np.full(manifest.vertices, UNREACHED)
        distances[vertices] = found.view(np.float64) if are_floats else found
        return distances

    def _keep(self, pair: int, route: Route) -> Route:
        self.found[pair] = route
        done, pairs = len(self.found), len(self._ends)
        self._host.note(f"{done:,} of {pairs:,} pairs", done / pairs)
        return route

    def _searches(self) -> list[Search]:
        """Forward and backward."""
        if not hasattr(self._threads, "searches"):
            host, weighted = self._host, self._greatest is not None
            self._threads.searches = [
                Search(rows, host.manifest.vertices, weighted)
                for rows in (host.stored.outgoing, host.stored.incoming)
            ]
        searches: list[Search] = self._threads.searches
        return searches
