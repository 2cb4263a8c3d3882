from math import ceil, inf, log, sqrt

import numpy as np
import pytest
from scipy.optimize import minimize

from starhull import InputError
from starhull.losses import Constants, Log, Squared
from starhull.theory import (
    chaining_bound,
    cover_bound,
    entropy_rate,
    finite_bound,
    floor_cost,
    log_loss_bound,
    power_loss_bound,
    softmax_bound,
)

Z = log(20)
UNIT = Squared().constants((0, 1))  # m = 1, eta = 1/2, K = 5.


@pytest.mark.parametrize(
    ("n_rows", "expected"),
    [
        (10**3, (3.53, 0.401, 5.31, 0.707)),
        (10**4, (0.419, 0.0455, 0.608, 0.0786)),
        (10**5, (0.0485, 0.00509, 0.0684, 0.00865)),
        (10**6, (0.00552, 0.000562, 0.00760, 0.00094)),
    ],
)
def test_finite_class(n_rows, expected):
    actual = [
        finite_bound(loss, n_rows, 100, prediction_range=(0, 1), printed=printed)
        for loss in (Squared(), Log(floor=0.02))
        for printed in (True, False)
    ]
    assert actual == pytest.approx(expected, rel=0.005)


@pytest.mark.parametrize(("n_rows", "n_candidates"), [(1, 2), (50, 3), (777, 10)])
def test_the_grid_is_the_best_one(n_rows, n_candidates):
    pairs = n_candidates * (n_candidates - 1) / 2
    sizes = [size for size in range(1, 500) if size * pairs >= 2]
    best = min(20 / 9 / size + 23.5 * (log(size * pairs) + Z) / n_rows for size in sizes)
    actual = finite_bound("brier", n_rows, n_candidates)
    assert actual == pytest.approx(best)
    assert actual < finite_bound("brier", n_rows, n_candidates, printed=True)
    assert finite_bound("brier", n_rows, 1) == 0


def test_the_three_forms_of_the_cover_bound():
    actual = [cover_bound(UNIT, 100, 0.9, 7, form=form) for form in ("sup", "l2", "printed")]
    assert actual == pytest.approx(
        [2 + 0.235 * (7 + Z), 2.25 + 1.15 * (7 + Z), 0.9 + 1.44 * (14 + Z)]
    )


@pytest.mark.parametrize(("size", "eta"), [(1, 0.5), (14, 1), (0.1, 30)])
def test_the_inequality_behind_the_sup_norm_bound(size, eta):
    claims = Constants(range=size, exp_concavity=eta)
    C = cover_bound(claims, 1, 0, 0) / Z
    g = np.linspace(-size, size, 1001)
    heights = 1 - g / C - np.exp(-(g + g**2 / (9 * (size + 2 / eta))) / C)
    assert heights.min() == 0


@pytest.mark.parametrize("p", [1.01, 1.5, 2, 4])
def test_power_loss(p):
    entropy = 2 * 5 + log(ceil(1.5 / 0.007))
    expected = (
        40 / 9 * p * 3 ** (p - 1) * 0.007 + 3**p * (5.5 + 9 * p / (p - 1)) * (entropy + Z) / 900
    )
    assert power_loss_bound(p, 1.5, 900, 0.007, 5) == pytest.approx(expected)


@pytest.mark.parametrize("floor", [1e-3, 0.1, 0.5])
def test_floor_cost(floor):
    p = np.geomspace(1e-9, 1, 100)
    rises = Log(floor).value(p, np.ones(100)) + np.log(p)
    assert floor_cost(floor) / 3 < rises.max() <= floor_cost(floor) <= 2 * floor


def test_log_loss_and_softmax():
    entropy = 2 * log(6 / (0.002 * 0.01)) + log(150_000)
    expected = -log(0.99) + 20 / 9 * 0.002 + (5.5 * log(300) + 9) * (entropy + Z) / 1000
    assert log_loss_bound(1000, 3, 0.01, 0.002, lambda r: -log(r)) == pytest.approx(expected)
    entropy = 2 * 3 * 4 * log(1 + 8 * 5 * 2 * 1000) + log(3e6)
    expected = -log(0.999) + 20 / 9000 + (5.5 * log(3000) + 9) * (entropy + Z) / 1000
    assert softmax_bound(1000, 3, 4, 5, 2) == pytest.approx(expected)


@pytest.mark.parametrize("q", [0.5, 1, 3])
def test_chaining_matches_the_exact_integral(q):
    n_rows = 10**9

    def bound(logs):
        a, g = np.sort(np.exp(logs)).clip(max=1)
        integral = (g ** (1 - q / 2) - a ** (1 - q / 2)) / (1 - q / 2)
        return 9 * a + 27 * integral / sqrt(n_rows) + g**2 / 15 + 225 * (g**-q + 2 * Z) / n_rows

    exact = minimize(lambda logs: log(bound(logs)), [-9, -3], method="Nelder-Mead").fun
    assert 1 <= chaining_bound(UNIT, n_rows, lambda s: s**-q) / np.exp(exact) < 1.01


@pytest.mark.parametrize(
    ("q", "glm", "any_class"), [(1, 2 / 3, 0.4), (2, 0.5, 0.25), (4, 0.25, 0.125)]
)
def test_rates(q, glm, any_class):
    assert entropy_rate(q, 1000, lipschitz=3) == pytest.approx(3**q * 1000**-glm)
    assert entropy_rate(q, 1000) == pytest.approx(1000**-any_class)
    small, large = (chaining_bound(UNIT, n, lambda s: s**-q) for n in (10**20, 10**22))
    assert log(small / large) / log(100) == pytest.approx(glm, abs=0.03)


def test_chaining_takes_an_entropy_that_is_infinite_at_small_scales():
    assert 0.09 < chaining_bound(UNIT, 10**8, lambda s: inf if s < 0.01 else 1) < 0.091


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: finite_bound("squared_error", 10, 2), "bounded, exp-concave"),
        (lambda: finite_bound("hinge", 10, 2, prediction_range=(-1, 1)), "exp-concave"),
        (lambda: finite_bound("brier", 0.5, 2), "n_rows"),
        (lambda: finite_bound("brier", 10, 2, confidence=95), "confidence"),
        (lambda: cover_bound(UNIT, 10, 0.1, 1, form="L2"), "form"),
        (lambda: chaining_bound(UNIT, 10, lambda s: s), "must not rise"),
        (lambda: chaining_bound(UNIT, 10, lambda s: np.nan), "at least 0"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(InputError, match=message):
        call()
