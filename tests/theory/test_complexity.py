from itertools import product

import numpy as np
import pandas as pd
import pytest

from starhull import InputError, StarhullWarning, losses, star
from starhull.theory import Complexity, Margin, linear_offset_complexity, margin, offset_complexity

RNG = np.random.default_rng(0)
P, Y = RNG.uniform(0.05, 0.95, (40, 3)), RNG.integers(2, size=40)
LOG, CUBE = losses.Log(0.2), losses.Power(3)
M = np.log(10)  # The range of LOG.


def omega(t, anchor):
    z = abs(t) * np.sqrt(LOG.hessian(anchor, Y))
    return z - np.log1p(z)


CASES = {
    "general": (
        losses.Brier(),
        "general",
        False,
        lambda e, g, t, a: -2 * e * g - (1 + e) * t**2 / 9,
    ),
    "15": (LOG, "exp_concave", False, lambda e, g, t, a: 20 / 9 * e * g - g**2 / (9 * (M + 2))),
    "15 printed": (LOG, "exp_concave", True, lambda e, g, t, a: 4 * e * g - g**2 / (18 * M)),
    "16": (
        CUBE,
        "uniformly_convex",
        False,
        lambda e, g, t, a: 12 * e * t - (2 - 2**0.5) * abs(t / 3) ** 3,
    ),
    "concordant": (
        LOG,
        "self_concordant",
        False,
        lambda e, g, t, a: 4 * e * g - (1 + e) * omega(t, a),
    ),
    "concordant printed": (
        LOG,
        "self_concordant",
        True,
        lambda e, g, t, a: 4 * e * g - omega(t, a),
    ),
}


def brute_force(P, y, loss, term, n_steps, n_draws=8):
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(y), n_draws)).T
    by_anchor = []
    for anchor in P.T:
        means = []
        for first, second, share in product(P.T, P.T, np.linspace(0, 1, n_steps + 1)):
            f = (1 - share) * first + share * second
            g = loss.value(f, y) - loss.value(anchor, y)
            means.append(term(signs, g, f - anchor, anchor).mean(axis=1))
        by_anchor.append(np.max(means, axis=0))
    return max(by_anchor, key=np.mean)


@pytest.mark.parametrize("case", CASES)
def test_every_form_matches_brute_force(case):
    loss, form, printed, term = CASES[case]
    limits = (0, 1) if loss is CUBE else None
    actual = offset_complexity(
        P, Y, loss, form=form, printed=printed, target_range=limits, n_draws=8, n_steps=4
    )
    draws = brute_force(P, Y, loss, term, 4)
    assert (actual.value, actual.error) == pytest.approx((draws.mean(), draws.std(ddof=1) / 8**0.5))
    assert actual.value <= brute_force(P, Y, loss, term, 40).mean() + 1e-9 <= actual.upper
    assert "diagnostic" in str(actual)


def test_the_quadratic_form_needs_no_grid():
    rng = np.random.default_rng(1)
    P, y = rng.integers(2, size=(20_000, 2)) * 1.0, rng.integers(2, size=20_000)
    fine = brute_force(P, y, losses.Brier(), lambda e, g, t, a: 8 * e * t - t**2 / 9, 30).mean()
    actual = offset_complexity(P[:, [0, 1, 0]], y, "brier", form="uniformly_convex", n_draws=8)
    assert fine <= actual.value == actual.upper < 1.005 * fine


@pytest.mark.parametrize("form", ["general", "exp_concave", "uniformly_convex"])
def test_the_mean_complexity_bounds_the_mean_excess(form):
    # A fair coin and three constants, of which 0.5 is the best: every sample can be listed.
    P, excess, complexity = np.tile([0.5, 0.1, 0.9], (4, 1)), [], []
    for y in product([0, 1], repeat=4):
        excess.append((star(P, y, "brier").combine(P)[0] - 0.5) ** 2)
        complexity.append(offset_complexity(P, y, "brier", form=form, anchor=0).value)
    assert 0 < np.mean(excess) < np.mean(complexity)


def test_layouts_agree():
    expected = offset_complexity(P, Y, anchor=1)
    assert isinstance(expected, Complexity)
    both = np.stack([1 - P, P], axis=2)
    for given, anchor in [(both, 1), (list(P.T), 1), (pd.DataFrame(P, columns=[*"abc"]), "b")]:
        assert offset_complexity(given, Y, anchor=anchor).value == pytest.approx(expected.value)
    assert offset_complexity(P[:, :1], Y).upper == pytest.approx(0, abs=1e-12)


def test_linear_class_matches_least_squares_on_every_sign_vector():
    X = np.random.default_rng(0).normal(size=(6, 2))
    signs = np.array(list(product([-1.0, 1.0], repeat=6))).T
    t = X @ np.linalg.lstsq(X, 36 * signs)[0]
    awkward = np.column_stack([X * [1, 1e18], 2 * X[:, 0], np.zeros(6)])
    actual = linear_offset_complexity(awkward, losses.Squared().constants((0, 1)))
    assert actual.value == pytest.approx(np.mean(8 * signs * t - t**2 / 9))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"form": "15"}, "form` must be 'general'"),
        ({"anchor": 7}, "anchor"),
        ({"loss": "hinge"}, "exp-concave"),
        ({"loss": "hinge", "form": "general"}, "no modulus"),
        ({"loss": CUBE, "form": "self_concordant"}, "at most 1"),
        ({"n_steps": 10**12}, "limit"),
        ({"predictions": P * np.nan}, "finite"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        offset_complexity(**{"predictions": P, "y": Y, **options})


@pytest.mark.parametrize("angle", [1.0, 0.1])
def test_the_margins_constant_is_sharp(angle):
    angles = np.array([0, -angle, angle])
    residuals = np.array([np.cos(angles), np.sin(angles)]) * [1 - 1e-9, 1, 1]
    actual = margin(star(residuals, [0, 0], "squared_error"), residuals, [0, 0])
    assert actual.holds
    assert actual.ratio == pytest.approx(np.sqrt(1 + 8 * np.cos(angle / 2) ** 2), rel=1e-5)


@pytest.mark.parametrize("loss", ["log_loss", "brier"])
def test_the_margin_holds_for_the_star_and_not_for_selection(loss):
    rng = np.random.default_rng(0)
    laws, y, weights = rng.dirichlet([1, 1, 1], (30, 5)), np.arange(30) % 3, rng.random(30)
    laws[:, 1] = 0.999 * laws[:, 0][np.arange(30)[::-1]] + 0.001 / 3
    mix = star(laws, y, loss, weights)
    actual = margin(mix, laws, y, sample_weight=weights)
    np.testing.assert_allclose(actual.gaps, mix.risks - mix.risk)
    assert actual.holds
    assert (actual.required > 0).all()
    tied = np.column_stack([P[:, 0], P[::-1, 0]])
    assert not margin(star(tied, Y * 0, loss, max_models=1), tied, Y * 0).holds


def test_the_margin_skips_a_failed_candidate_and_clips():
    given = {"a": 3 * P[:, 0], "failed": P[:, 1] * np.nan, "c": P[:, 2]}
    with pytest.warns(StarhullWarning):
        mix = star(given, Y, "squared_error", target_range=(0, 1))
    actual = margin(mix, given, Y)
    assert isinstance(actual, Margin)
    assert actual.candidates == ["a", "c"]
    np.testing.assert_allclose(actual.gaps, mix.risks[[0, 2]] - mix.risk)
