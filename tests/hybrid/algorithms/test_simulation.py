"""`gimv.iterate` with the iteration's number, random numbers, and vectors for arrays."""

import doctest
import itertools
import random
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import column, random_matrix, table

import gimv
from gimv._running import vertex_scope
from gimv.scheduler.planning import balancer
from gimv.tasks.worker.plan import Pace

MATRIX = random_matrix(20_000, 100_000)
COPY = {"initial": 0, "combine2": lambda weight, value: value, "combine_all": "max", "assign": max}
HEALTHY, ILL, RECOVERED = range(3)
RNG = np.random.default_rng(0)
MODEL = SimpleNamespace(rng=np.random.default_rng(1))


def is_rare():
    return RNG.random() < 1e-9


def draws(seed, iteration, count):
    """SplitMix64's sequence, whose seed is from the sequence of the user's."""

    def sequence(start, length):
        z = start + np.full(length, 0x9E3779B97F4A7C15, np.uint64).cumsum()
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9
        z = (z ^ z >> 27) * 0x94D049BB133111EB
        return z ^ z >> 31

    assert sequence(np.uint64(0), 1)[0] == 0xE220A8397B1DCDAF  # as its authors' code gives
    key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0] % 2**53
    return (sequence(sequence(key, iteration + 1)[-1], count) >> 11) / 2**53


def epidemic(graph, seed, days=12):
    """The ill stay at home on every third day. The second lane is the day of infection."""

    def assign(old, met, v):
        if old[0] == HEALTHY and v.random > 0.75 ** met[0]:
            return ILL, v.iteration
        return (RECOVERED, old[1]) if old[0] == ILL and v.random < 0.2 else old

    return gimv.iterate(
        graph,
        initial=lambda v: (v.random < 0.01, 0),
        send=lambda state, v: state[0] == ILL and v.iteration % 3 != 0,
        combine2=lambda weight, ill: ill,
        combine_all="sum",
        assign=assign,
        dtype="int32",
        width=2,
        iterations=days,
        seed=seed,
    )


def check_epidemic(graph, seed):
    state, since = (draws(seed, 0, 20_000) < 0.01).astype(int), np.zeros(20_000)
    for day in range(1, 13):
        met, chance = MATRIX.T @ ((state == ILL) * (day % 3 != 0) * 1), draws(seed, day, 20_000)
        caught = (state == HEALTHY) & (chance > 0.75**met)
        state[(state == ILL) & (chance < 0.2)] = RECOVERED
        state[caught], since[caught] = ILL, day
    assert np.bincount(state).min() > 1000
    found = epidemic(graph, seed)
    np.testing.assert_array_equal(found.to_pandas().iloc[:, 1:], np.c_[state, since])
    return found.report


@pytest.mark.extended
def test_an_epidemic_on_every_team_and_in_epochs_of_any_length(team, monkeypatch):
    graph = gimv.read(MATRIX)
    check_epidemic(graph, 2**70)
    monkeypatch.setattr(balancer.Balancer, "_pace", lambda *_: Pace(0, least_iterations=1))
    assert len(check_epidemic(graph, 1).epochs) > 1


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    def test_an_epidemic(self):
        assert check_epidemic(MATRIX, 0).iterations == 12

    def test_the_examples_in_the_docstring(self):
        outcome = doctest.testmod(sys.modules[gimv.iterate.__module__])
        assert outcome.attempted > outcome.failed == 0

    @pytest.mark.extended
    def test_the_numbers_are_uniform_and_independent(self, monkeypatch):
        monkeypatch.setattr(vertex_scope, "FLOAT32_RANKS", 64)
        options = COPY | {"assign": lambda old, _, v: v.random, "dtype": "float32"}
        found = [
            column(gimv.iterate(MATRIX, **options, seed=seed, iterations=count))
            for seed, count in [(0, 1), (0, 2), (1, 1), (1, 2)]
        ]
        np.testing.assert_array_equal(found[3], draws(1, 2, 20_000).astype(np.float32))
        assert stats.kstest(np.concatenate(found), "uniform").pvalue > 0.01
        assert abs(np.corrcoef([*found, np.roll(found[0], 1)]) - np.eye(5)).max() < 0.03

    @pytest.mark.extended
    def test_all_the_functions_of_an_iteration_see_its_number(self):
        found = gimv.iterate(
            table(("a", "b"), ("b", "a")),
            initial=lambda v: v.iteration,
            send=lambda value, v: v.iteration,
            combine2=lambda weight, sent: sent,
            combine_all="sum",
            sums={"both": lambda value, v: v.iteration},
            assign=lambda old, sent, v: 1000 * old + 100 * v.iteration + 10 * sent + v.both,
            change=lambda old, new, v: v.iteration < 3,
        )
        assert column(found).tolist() == [112_224_336] * 2

    @pytest.mark.extended
    def test_the_users_own_names_come_first(self):
        options = COPY | {"assign": lambda old, _, v: 10 * v.iteration + v.random, "iterations": 2}
        own = {"arrays": {"random": [1, 2]}, "parameters": {"iteration": 7}}
        assert column(gimv.iterate(table((0, 1)), **options, **own)).tolist() == [71, 72]
        own = {"sums": {"random": lambda value: 3}}
        assert column(gimv.iterate(table((0, 1)), **options, **own)).tolist() == [26, 26]

    def test_arrays_of_vectors(self):
        rows = np.arange(6).reshape(3, 2)
        arrays = {
            "rows": rows,
            "mapping": {"c": (100, 200)},
            "frame": pd.DataFrame([[10, 0, 20], [30, 0, 40]], ["b", "a"]),
        }
        assign = {"assign": lambda old, _, v: v.rows + v.mapping + (v.frame | 0)[::2]}
        graph = table(("a", "b"), ("b", "c"))
        found = gimv.iterate(graph, **COPY | assign, arrays=arrays, width=2, dtype="int64")
        expected = rows + np.array([[30, 40], [10, 20], [100, 200]])
        np.testing.assert_array_equal(found.to_pandas().iloc[:, 1:], expected)

    @pytest.mark.parametrize(
        "assign",
        [
            lambda old, total: np.random.random() < total,
            lambda old, total: 1 if np.random.random() < 1e-9 else old,
            lambda old, total: 1 if total and random.random() < 1e-9 else old,
            lambda old, total: 1 if RNG.random() < 1e-9 else old,
            lambda old, total: 1 if is_rare() else old,
            lambda old, total, model=MODEL: 1 if model.rng.random() < 1e-9 else old,
            lambda old, total, draw=RNG.random: 1 if draw() < 1e-9 else old,
            lambda old, total: np.random.default_rng().random(),
            lambda old, total, count=itertools.count(): next(count),  # noqa: B008
        ],
    )
    def test_a_function_that_draws_its_own_numbers_is_refused(self, assign):
        with pytest.raises(gimv.InputError, match=r"cannot compile assign of value: .* v\.random"):
            gimv.iterate("grid:2", **COPY | {"assign": assign})

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"seed": -1}, "seed must be a whole number of 0 or more"),
            ({"arrays": {"a": np.ones((3, 2))}}, r"the array a .* 4 vertices, .* \(3, 2\)"),
            ({"arrays": {"a": np.ones((4, 33))}}, "the array a must have 1 to 32 numbers"),
            ({"arrays": {"a": {0: [1], 1: [1, 2]}}}, "the array a must have equally many"),
            ({"arrays": {"a": np.eye(4) / 2}, "dtype": "int32"}, "has 0.5, which is no int32"),
            ({"sums": {"s": abs}, "send": lambda x, v: v.s}, "v.s is one of the sums"),
        ],
    )
    def test_refusals(self, options, message):
        with pytest.raises(gimv.InputError, match=message):
            gimv.iterate("grid:2", **COPY | options)
