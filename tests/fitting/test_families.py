"""`family`, from a table to what `show` and the report print."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import starhull
from starhull import InputError, fit_table
from starhull.cli import main
from tests.fitting.test_holdout import reloaded

RNG, N = np.random.default_rng(0), 900
TABLE = pd.DataFrame(
    {
        "income": RNG.normal(40_000, 9_000, N),
        "age": RNG.uniform(18, 80, N).round(),
        "area": RNG.choice(["<b>coast", "farm", "town"], N, p=[0.2, 0.3, 0.5]),
    }
)
YEARS = RNG.uniform(0.2, 2, N)
SCORE = (TABLE.income / 20_000 - TABLE.age / 50 + 0.6 * (TABLE.area == "farm") - 1).to_numpy()
DESIGN = sm.add_constant(pd.get_dummies(TABLE, dtype=float).drop(columns="area_town"))
LOG = sm.families.links.Log()
CASES = {
    "squared_error": (500 + 30 * SCORE + 10 * RNG.normal(size=N), sm.families.Gaussian()),
    "log_loss": (1 * (RNG.random(N) < expit(SCORE)), sm.families.Binomial()),
    "poisson": (RNG.poisson(3 * YEARS * np.exp(SCORE)), sm.families.Poisson()),
    "gamma": (RNG.gamma(2, 700 * np.exp(SCORE)), sm.families.Gamma(LOG)),
}


@pytest.mark.parametrize("loss", CASES)
def test_an_unpenalised_table_matches_statsmodels(loss, tmp_path):
    (y, family), is_exposed = CASES[loss], loss == "poisson"
    table = TABLE.assign(y=y, **{"years": YEARS} if is_exposed else {})
    options = {"loss": loss, "exposure": "years" if is_exposed else None}
    model = reloaded(fit_table(table, "y", family="linear", **options), tmp_path)
    assert list(model.summary.members) == ["unpenalised"]
    glm = sm.GLM(y, DESIGN, family, exposure=YEARS if is_exposed else None)
    lines = pd.DataFrame(dict(model.summary.coefficients)).set_index("term")
    assert lines.estimate["area = town"] == 0
    lines = lines.drop("area = town")
    np.testing.assert_allclose(lines.estimate, glm.fit().params, rtol=2e-3)
    np.testing.assert_allclose(lines.std_error, glm.fit().bse, rtol=1e-3)
    np.testing.assert_allclose(lines.robust_std_error, glm.fit(cov_type="HC0").bse, rtol=1e-3)


@pytest.mark.parametrize(("name", "effect"), [("ridge", 0.1), ("lasso", 0.0)])
def test_the_printed_table_is_the_model(name, effect):
    # Many small effects suit the ridge, and many useless columns the lasso. Their total is
    # collinear with them, which rules out the fit with no penalty.
    extra = pd.DataFrame(np.random.default_rng(1).normal(size=(N, 30))).add_prefix("x")
    extra["total"] = extra.sum(axis=1)
    y = CASES["gamma"][0] * np.exp(effect * extra.iloc[:, :30] @ (-1.0) ** np.arange(30))
    table = TABLE.assign(y=y, age=TABLE.age.mask(TABLE.index % 9 == 0)).join(extra)
    model = fit_table(table, "y", family="linear", loss="gamma")
    assert list(model.summary.members) == [name]
    estimate = {row.term: row.estimate for row in model.summary.coefficients.rows}
    age = estimate["age"] * table.age.fillna(table.age.median())
    age += estimate["age is blank"] * table.age.isna()
    area = ("area = " + table.area).map(estimate)
    numbers = sum(estimate[column] * table[column] for column in ["income", *extra])
    expected = np.exp(estimate["intercept"] + numbers + age + area)
    np.testing.assert_allclose(model.predict(table).prediction, expected)
    assert any("The fit is penalised" in note for note in model.summary.coefficients.notes)


def test_the_printed_curves_are_the_model(tmp_path):
    table = TABLE.assign(y=CASES["gamma"][0] * np.exp(np.abs(TABLE.age - 50) / 15))
    model = reloaded(fit_table(table, "y", loss="gamma", family="additive"), tmp_path)
    assert len(model.summary.curves) == 3
    for curve in model.summary.curves:
        rows = table.loc[[5] * len(curve.labels)].assign(
            **{curve.column: curve.values or curve.labels}
        )
        logs = np.log(model.predict(rows).prediction.to_numpy())
        np.testing.assert_allclose(np.diff(logs), np.diff(curve.effects), atol=1e-9)


@pytest.mark.parametrize(("family", "expected"), [("linear", "base"), ("additive", "log-odds")])
def test_show_and_the_report_print_them(family, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    remarks = [" ".join(RNG.choice(fit_table.__doc__.split(), 9)) for _ in range(N)]
    day = pd.date_range("2020-01-01", periods=N)
    TABLE.assign(y=np.digitize(SCORE + RNG.normal(size=N), [0, 1]), remark=remarks, day=day).to_csv(
        "t.csv", index=False
    )
    assert main(f"fit t.csv --target y --family {family} --report r.html".split()) == 0
    assert "cannot print" in " ".join(capsys.readouterr().out.split())
    assert len(starhull.load("t.starhull").summary.members) == 1
    assert main(["show", "t.starhull"]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "r.html").read_text("utf-8")
    assert all(words in printed for words in (expected, "<b>coast"))
    assert all(words in page for words in (expected, "&lt;b&gt;coast"))
    assert "<b>coast" not in page


def test_too_many_categories_are_refused_by_name():
    table = pd.DataFrame({"zip": [f"z{n % 4100}" for n in range(9000)], "y": np.arange(9000) % 17})
    with pytest.raises(InputError, match="'zip' has 4,100 categories"):
        fit_table(table, "y", family="linear")
