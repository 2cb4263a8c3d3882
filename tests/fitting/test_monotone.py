"""Constraints hold exactly, for every learner that stays in and for the saved mixture."""

import warnings

import numpy as np
import pandas as pd
import pytest

from starhull import InputError, fit_table
from tests.fitting.test_holdout import reloaded
from tests.internals import use_candidates

CONSTRAINTS = {"increasing": ["amount", "day", "late", "grade"], "decreasing": ["income"]}
GRADES = pd.CategoricalDtype(["low", "fair", "high"], ordered=True)
GRIDS = {
    "amount": np.linspace(-9, 30, 79),
    "income": -np.linspace(-6, 6, 40),
    "day": pd.date_range("2021-12-20", periods=90, freq="131h"),
    "late": [False, True],
    "grade": GRADES.categories,
}


def loans(n_rows, task, seed=0):
    """Every constrained column has a true effect that goes both ways, and some have blanks."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "amount": rng.integers(20, size=n_rows) * 1.0,
            "income": rng.normal(size=n_rows),
            "day": pd.Timestamp("2022") + pd.to_timedelta(rng.integers(400, size=n_rows), "D"),
            "late": rng.random(n_rows) < 0.3,
            "grade": pd.Categorical.from_codes(rng.integers(3, size=n_rows), dtype=GRADES),
            "branch": [f"b{n}" for n in rng.integers(260, size=n_rows)],
            "kind": rng.choice(["car", "home"], n_rows),
        }
    )
    sign = np.where(table.kind == "car", 1, -1)
    score = table.amount / 8 + np.sin(table.amount) * sign + np.abs(table.income) - table.income / 2
    score += (table.day.dt.day_of_week > 4) + table.late * sign + (table.grade == "fair") - 2.5
    for name in ("amount", "income"):
        table[name] = table[name].mask(rng.random(n_rows) < 0.1)
    if task == "log_loss":
        return table.assign(y=score + rng.logistic(size=n_rows) > 0)
    return table.assign(y=rng.gamma(4, np.exp(score / 2)))


def assert_monotone(model, rows):
    varies = False
    for name, grid in GRIDS.items():
        swept = rows.loc[rows.index.repeat(len(grid))].assign(**{name: np.tile(grid, len(rows))})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "These rows are far")  # As they are meant to be.
            warnings.filterwarnings("ignore", "Categories unseen.* in '(branch|agent)'")
            predicted = model.predict(swept).iloc[:, -1].to_numpy().reshape(len(rows), -1)
        assert (np.diff(predicted) >= -1e-12 * predicted[:, 1:].clip(1)).all(), name
        varies |= np.ptp(predicted, axis=1).max() > 0.05
    assert varies


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize("loss", ["log_loss", "gamma"])
def test_a_saved_mixture_of_every_candidate_is_monotone(loss, tmp_path):
    table = loans(1100, loss)
    model = reloaded(fit_table(table, "y", loss=loss, max_models=None, **CONSTRAINTS), tmp_path)
    assert_monotone(model, table[:60])
    statuses = {line.name: line.status for line in model.summary.leaderboard}
    assert statuses["network"] == statuses["kernel"] == "not_monotone"


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize("loss", ["log_loss", "quantile:0.8"])
@pytest.mark.parametrize(
    "name",
    [
        "linear",
        "spline",
        "sparse_linear",
        "boosting_on_spline",
        "lightgbm",
        "lightgbm_formulas",
    ],
)
def test_each_learner_is_monotone_alone(name, loss, monkeypatch, tmp_path):
    use_candidates(monkeypatch, name)
    table = loans(1100, loss, seed=1)
    assert_monotone(reloaded(fit_table(table, "y", loss=loss, **CONSTRAINTS), tmp_path), table[:60])


@pytest.mark.parametrize("family", ["linear", "additive"])
def test_a_family_is_monotone(family):
    table = loans(800, "log_loss").drop(columns="branch")
    model = fit_table(table, "y", family=family, **CONSTRAINTS)
    assert_monotone(model, table[:40])
    assert any("probability of True never falls as 'amount'" in n for n in model.summary.notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"increasing": "kind"}, "needs a column with an order, but 'kind' was read as 2 categ"),
        ({"increasing": "amount", "decreasing": "amount"}, "cannot be both"),
        ({"increasing": "y"}, "not a feature"),
        ({"increasing": "amout"}, "amount"),
        ({"increasing": "amount", "target": "grade"}, "3 classes"),
        ({"increasing": "amount", "estimators": []}, "your own estimators"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        fit_table(loans(60, "log_loss"), **{"target": "y"} | options)
