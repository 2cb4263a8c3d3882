from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom

import starhull
from starhull import theory
from starhull.theory import TITLES, run_experiment
from starhull.theory.experiments import _paper, _slides
from starhull.theory.experiments._outcome import Check, Outcome

SMALL = {
    "rates": {"powers": (2, 3), "sizes": (101, 201)},
    "sharpness": {"runs": 5},
    "logistic": {"sizes": (10**4, 10**7), "runs": 25, "star_runs": 1},
    "offset": {"sizes": (100, 10_000), "runs": 60, "complexity_runs": 1},
    "sample-sizes": {"targets": (0.2,), "runs": 2},
    "stability": {"penalties": (0.003, 0.1), "runs": 20},
    "unlearnable": {"sizes": (10, 100)},
    "optimizers": {"passes": (32,), "n_rows": 1000},
}


def disputed(name, **sizes):
    outcome = run_experiment(name, **SMALL[name] | sizes)
    return [check.claim for check in outcome.checks if not check.agrees]


@pytest.mark.parametrize("name", TITLES)
def test_each_experiment_agrees_at_a_small_size(name):
    outcome = run_experiment(name, **SMALL[name])
    assert len(outcome.checks) >= 4
    assert [check for check in outcome.checks if not check.agrees] == []
    for panel in outcome.panels:
        assert set(map(np.shape, (panel.measured | panel.theory).values())) == {np.shape(panel.x)}


def test_a_run_repeats_exactly():
    first, second = (run_experiment("sample-sizes", **SMALL["sample-sizes"]) for _ in range(2))
    assert first.checks == second.checks


def selection(*arguments, **options):
    return starhull.star(*arguments, max_models=1, **options)


def short_plan(*arguments, **options):
    return [replace(recipe, n_rows=8) for recipe in theory.plan(*arguments, **options)]


def tight_bound(*arguments, **options):
    return theory.stability_bound(*arguments, **options) / 20


def no_complexity(*_, **__):
    return theory.Complexity(1e-9, 0, 1e-9)


def heavy_floor(**options):
    return starhull.StarGLMClassifier(floor=0.99, **options)


@pytest.mark.parametrize(
    ("name", "part", "broken", "claim"),
    [
        ("rates", "star", selection, "the star nears the best mixture"),
        ("sharpness", "star", selection, "no random problem needs more than 3"),
        ("logistic", "StarGLMClassifier", heavy_floor, "The star beats the best model"),
        ("offset", "offset_complexity", no_complexity, "Proposition 7 bounds"),
        ("sample-sizes", "plan", short_plan, "SGD meets every target"),
        ("stability", "stability_bound", tight_bound, "within the bound for a smooth loss"),
        ("unlearnable", "_rarity", lambda m: 1 / m, "99% of the time"),
        ("optimizers", "OnlineClassifier", partial(starhull.OnlineClassifier, step=1e-6), "nears"),
    ],
)
def test_a_broken_part_is_found_out(name, part, broken, claim, monkeypatch):
    monkeypatch.setattr(_paper if hasattr(_paper, part) else _slides, part, broken)
    assert any(claim in words for words in disputed(name))


@pytest.mark.parametrize("p", [1.5, 4])
def test_the_star_s_mean_excess_matches_its_closed_form(p):
    n, chance = 51, (1 + 51**-0.5) / 2
    counts = np.arange(1, n)
    mixed = np.tanh(np.log(counts / (n - counts)) / (2 * (p - 1))).clip(-0.5, 0.5)

    def risk(f):
        return chance * (1 - f) ** p + (1 - chance) * (1 + f) ** p

    selected, starred, _ = _paper.mean_excesses(p, n, 0.5)
    wrong = binom.cdf(n // 2, n, chance)
    assert selected == pytest.approx(wrong * (risk(-0.5) - risk(0.5)), rel=1e-4)
    assert starred == pytest.approx(
        binom.pmf(counts, n, chance) @ risk(mixed) - risk(0.5), rel=1e-4
    )


@pytest.mark.parametrize("radius", [None, 1.0])
def test_least_squares_on_twenty_common_rows(radius):
    learner = starhull.LinearRegressor(alpha=0, radius=radius, fit_intercept=False)
    assert _slides.worse_excess(learner, 20) == pytest.approx(3978.97, rel=1e-3)


@pytest.mark.parametrize(
    ("measured", "agrees"), [(0, True), (1, True), (1.01, False), (np.nan, False), (-np.inf, False)]
)
def test_a_check_agrees_only_with_a_number_in_its_range(measured, agrees):
    assert Check("claim", "quantity", measured, high=1).agrees is agrees


def test_a_slope_needs_the_right_power_and_positive_values():
    sizes, outcome = np.array([10, 100, 1000]), Outcome()
    for values, tol in (3 / sizes, 1e-9), (sizes**-0.5, 0.2), (-3 / sizes, 0.2):
        outcome.check_rate("claim", sizes, values, -1, tol)
    assert [check.agrees for check in outcome.checks] == [True, False, False]
