"""`exposure`, from a table to a saved model."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance

import starhull
from starhull import InputError, LinearRegressor, TableRegressor, fit_table
from starhull.cli import main
from tests.fitting.test_holdout import reloaded


def policies(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "years": rng.uniform(0.05, 3, n_rows).round(2),
            "age": rng.normal(size=n_rows),
            "area": rng.choice(["town", "farm"], n_rows),
        }
    )
    mean = table.years * np.exp(0.5 * table.age + 0.7 * (table.area == "town"))
    return table.assign(claims=rng.poisson(mean)), mean


TABLE, _ = policies(600)
TEST, MEAN = policies(3000, seed=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return reloaded(fit_table(TABLE, "claims", exposure="years"), tmp_path_factory.mktemp("m"))


def test_predictions_are_proportional_to_the_exposure(model):
    once, thrice, never = (
        model.predict(TEST.assign(years=factor * TEST.years)).prediction for factor in (1, 3, 0)
    )
    np.testing.assert_allclose(thrice, 3 * once)
    assert not never.any()
    assert (model.summary.loss, model.summary.exposure) == ("poisson", "years")


def test_scores_are_of_totals_and_the_constant_is_one_rate(model):
    constant = TABLE.years * TABLE.claims.sum() / TABLE.years.sum()
    assert model.summary.constant_loss == pytest.approx(
        mean_poisson_deviance(TABLE.claims, constant)
    )
    found = model.evaluate(TEST)
    deviance = mean_poisson_deviance(TEST.claims, model.predict(TEST).prediction)
    assert found.certificate.risk == pytest.approx(deviance)
    assert deviance < 1.02 * mean_poisson_deviance(TEST.claims, MEAN)


@pytest.mark.whole_portfolio
@pytest.mark.usefixtures("two_folds")
@pytest.mark.parametrize("loss", ["poisson", "squared_error"])
def test_every_learner_finds_the_rate(loss):
    model = fit_table(TABLE, "claims", exposure="years", loss=loss, test=TEST)
    assert all(line.loss < 0.8 * model.summary.constant_loss for line in model.summary.leaderboard)
    assert model.held_out.certificate.excess is not None


def test_another_estimator_is_fitted_as_with_an_offset(tmp_path):
    own = [("glm", PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12))]
    table = TABLE.drop(columns="area")
    model = reloaded(fit_table(table, "claims", exposure="years", estimators=own), tmp_path)
    offset = np.log(table.years)
    twin = LinearRegressor("poisson", alpha=0, tol=1e-12)
    twin.fit(table[["age"]], table.claims, offset=offset)
    expected = twin.predict(table[["age"]], offset=offset)
    np.testing.assert_allclose(model.predict(table).prediction, expected, rtol=1e-5)


def test_rows_with_no_exposure_and_no_claims_are_left_out(model):
    idle = TABLE[:7].assign(years=0.0, claims=0)
    padded = fit_table(pd.concat([idle, TABLE]), "claims", exposure="years")
    assert "Left out 7 of 607 rows: their exposure is 0." in padded.summary.notes
    assert padded.summary.honest_loss == model.summary.honest_loss
    assert model.evaluate(pd.concat([idle, TEST])) == model.evaluate(TEST)


@pytest.mark.parametrize("wrong", [-1.0, np.nan, np.inf])
def test_a_negative_or_blank_exposure_is_named(model, wrong):
    table = TABLE.assign(years=TABLE.years.mask(TABLE.index == 4, wrong))
    for use in (lambda t: fit_table(t, "claims", exposure="years"), model.predict, model.evaluate):
        with pytest.raises(InputError, match=r"[Rr]ow 5.*not an exposure"):
            use(table)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"years": 0.0}, {}, "exposure of 0, yet that row's 'claims' is"),
        ({"years": "long"}, {}, "not an exposure"),
        ({}, {"loss": "huber"}, "treats a rate as it does a total"),
        ({}, {"log_target": True}, "multiplies a mean"),
        ({}, {"task": "classification"}, "is for regression"),
        ({}, {"weight": "years"}, "not a feature"),
        ({}, {"increasing": ["years"]}, "no other role"),
    ],
)
def test_refusals(change, options, message):
    with pytest.raises(InputError, match=message):
        fit_table(TABLE.assign(**change), "claims", exposure="years", **options)


def test_the_command_with_ids_a_holdout_and_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table, _ = policies(1500)
    table.assign(agent=[f"a{row % 300}" for row in table.index]).to_csv(
        "t.csv", index=False, sep=";", decimal=","
    )
    fit = "fit t.csv --target claims --exposure years --holdout 0.2 --report r.html"
    assert main([*fit.split(), "--save-predictions", "oof.csv"]) == 0
    assert "Deviance explained" in capsys.readouterr().out
    assert "years" in pd.read_csv("oof.csv")
    assert starhull.load("t.starhull").held_out.metrics["d2"] > 0.25


def test_the_estimator_takes_a_column_of_x(model, tmp_path):
    X = TABLE.drop(columns="claims")
    starhull.save(TableRegressor(exposure="years").fit(X, TABLE.claims), tmp_path / "m")
    np.testing.assert_allclose(
        starhull.load(tmp_path / "m").predict(X), model.predict(X).prediction
    )
