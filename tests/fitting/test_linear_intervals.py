"""The intervals that `family="linear"` prints, and which model it ships."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import expit

from starhull import fit_table

TRUTH = pd.Series({"a": 0.6, "b": -0.4, "c": 0.3})
N = 300


def fit(X, y, roles=None, **options):
    roles = roles or {}
    table = pd.DataFrame(X, columns=list("abcdefghijklmnopqrstuvwxz")[: X.shape[1]])
    table = table.assign(y=y, **roles)
    options |= {role: role for role in roles} | {"family": "linear"}
    return fit_table(table, "y", n_jobs=1, **options).summary


def lines(summary):
    return pd.DataFrame(dict(summary.coefficients)).set_index("term")


def draw(case, rng):
    X, noise, roles = rng.normal(size=(N, 3)), rng.normal(size=N), {}
    if case == "group":
        groups = roles["group"] = np.arange(N) % 15
        X, noise = X + rng.normal(size=(15, 3))[groups], noise + rng.normal(size=15)[groups]
    if case == "time":
        roles["time"] = np.arange(N)
        X, noise = (lfilter([0.6], [1, -0.8], values, axis=0) for values in (X, noise))
    if case == "weight":
        roles["weight"] = rng.lognormal(7, 0.5, N)
        return X, 1 * (rng.random(N) < expit(X @ TRUTH)), roles
    return X, X @ TRUTH + noise, roles


@pytest.mark.parametrize("case", ["plain", "group", "time", "weight"])
def test_the_printed_intervals_cover(case):
    rng, is_covered, shipped = np.random.default_rng(0), [], []
    for _ in range(20):
        summary = fit(*draw(case, rng))
        table = lines(summary).loc[TRUTH.index]
        is_covered.append(TRUTH.between(table.lower, table.upper))
        shipped += summary.members
    assert np.mean(is_covered) >= 0.88
    # With time, a penalty really helps: it keeps a chance trend from being carried forward.
    assert case == "time" or shipped.count("unpenalised") >= 17


@pytest.mark.parametrize("is_binary", [False, True])
def test_errors_by_group_match_statsmodels(is_binary):
    X, y, roles = draw("group", np.random.default_rng(0))
    y, family = (1 * (y > 0), sm.families.Binomial()) if is_binary else (y, None)
    expected = sm.GLM(y, sm.add_constant(X), family).fit(
        cov_type="cluster", cov_kwds={"groups": roles["group"]}
    )
    table = lines(fit(X, y, roles))
    np.testing.assert_allclose([table.std_error, table.robust_std_error], [expected.bse] * 2, 1e-3)


def test_the_scale_of_the_weights_changes_nothing():
    X, y, roles = draw("weight", np.random.default_rng(0))
    large, small = (lines(fit(X, y, {"weight": roles["weight"] / size})) for size in (1, 1000))
    pd.testing.assert_frame_equal(large, small, rtol=1e-4)


def test_a_penalty_ships_where_it_clearly_helps_and_its_intervals_hold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 25))
    y = X[:, 0] + rng.normal(size=60)
    summary, free = fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()
    table = lines(summary)
    assert "unpenalised" not in summary.members
    assert (table.lower.to_numpy() <= free.params - 1.2 * free.bse).all()
    assert (table.upper.to_numpy() >= free.params + 1.2 * free.bse).all()


@pytest.mark.parametrize("fault", ["collinear", "Separation"])
def test_estimates_that_do_not_exist_are_not_preferred(fault):
    X, y, _ = draw("weight", np.random.default_rng(0))
    extra = X[:, 0] - X[:, 1] if fault == "collinear" else y * (np.arange(N) < 20)
    summary = fit(np.c_[X, extra], y)
    assert "unpenalised" not in summary.members
    assert fault in str(summary.coefficients)
    assert lines(summary).lower[["c", "d"]].isna().tolist() == [False, True]


def test_curves_are_centred_on_the_weighted_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"area": rng.choice(["x", "z"], N)})
    table["w"] = np.where(table.area == "x", 9.0, 1.0)
    table["y"] = 10 * (table.area == "z") + rng.normal(size=N)
    [curve] = fit_table(table, "y", weight="w", family="additive").summary.curves
    effects = table.area.map(dict(zip(curve.labels, curve.effects, strict=True)))
    assert np.average(effects, weights=table.w) == pytest.approx(0, abs=0.02)
