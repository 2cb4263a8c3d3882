"""Gamma, Tweedie, quantile and RMSLE fits, from a table to a saved model."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import TweedieRegressor

from starhull import InputError, LinearRegressor, fit_table
from tests.fitting.test_holdout import reloaded


def amounts(n_rows, seed, zeros=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.choice(list("uvw"), n_rows)})
    mean = 100 * np.exp(0.6 * table.a + 0.5 * (table.b == "u"))
    y = rng.gamma(3, mean / 3) * (rng.random(n_rows) >= zeros) / (1 - zeros)
    return table.assign(y=y), mean.to_numpy()


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie:1.4", 1.4)])
def test_every_candidate_nears_the_true_mean(loss, power, tmp_path):
    (table, _), (test, mean) = (amounts(n, n, zeros=0.5 * (power < 2)) for n in (600, 4000))
    model = reloaded(fit_table(table, "y", loss=loss), tmp_path)
    assert model.summary.loss == loss
    assert all(line.loss < model.summary.constant_loss for line in model.summary.leaderboard)
    found, predicted = model.evaluate(test), model.predict(test)["prediction"]
    deviance = metrics.mean_tweedie_deviance(test.y, predicted, power=power)
    assert found.certificate.risk == pytest.approx(deviance)
    assert found.metrics["d2"] == pytest.approx(
        metrics.d2_tweedie_score(test.y, predicted, power=power)
    )
    assert deviance < 1.04 * metrics.mean_tweedie_deviance(test.y, mean, power=power)


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
def test_a_quantile_covers_its_share_of_new_rows(tmp_path):
    level = 0.1
    (table, _), (test, mean) = amounts(800, 0), amounts(4000, 1)
    model = reloaded(fit_table(table, "y", loss=f"quantile:{level}"), tmp_path)
    assert all(line.loss or line.status == "unsupported_loss" for line in model.summary.leaderboard)
    found = model.evaluate(test)
    assert found.metrics["coverage"] == pytest.approx(level, abs=0.03)
    best = mean * np.quantile(test.y / mean, level)
    assert found.certificate.risk < 1.15 * metrics.mean_pinball_loss(test.y, best, alpha=level)


def test_rmsle_takes_zeros_and_beats_a_fit_of_the_mean(tmp_path):
    (table, _), (test, _) = amounts(400, 0, zeros=0.2), amounts(2000, 1, zeros=0.2)
    model = reloaded(fit_table(table, "y", loss="rmsle"), tmp_path)
    found = model.evaluate(test)
    expected = metrics.root_mean_squared_log_error(test.y, model.predict(test)["prediction"])
    assert found.metrics["rmsle"] == pytest.approx(expected) == found.certificate.risk**0.5
    assert expected < 0.95 * fit_table(table, "y").evaluate(test).metrics["rmsle"]


def test_a_zero_is_named_by_its_row_and_column():
    table, _ = amounts(50, 0)
    wrong = table.assign(y=table.y.mask(table.index == 6, 0))
    message = r"every 'y' to be above 0, but it is 0 in row 7.*tweedie:1.5"
    with pytest.raises(InputError, match=message):
        fit_table(wrong, "y", loss="gamma")
    with pytest.raises(InputError, match=message):
        fit_table(table, "y", loss="gamma").evaluate(wrong)


@pytest.mark.parametrize(("loss", "power"), [("gamma", 2), ("tweedie:1.1", 1.1), ("tweedie", 1.5)])
def test_linear_models_match_scikit_learn(loss, power):
    table, _ = amounts(500, 0, zeros=0.5 * (power < 2))
    X = np.column_stack([table.a, table.b == "u"])
    ours = LinearRegressor(loss, alpha=0.01, tol=1e-10).fit(X, table.y)
    theirs = TweedieRegressor(power=power, alpha=0.01, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(ours.coef_, theirs.fit(X, table.y).coef_, rtol=1e-4)
    assert ours.converged_
