import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import Ridge

from starhull import StarhullWarning, fit_table
from starhull.cli import main
from tests.worlds import fit


def leaks(y, numbers=(), categories=(), groups=None):
    """The columns that a fit says may have been made from the target."""
    columns = {**dict(numbers), **dict(categories)}
    is_class = y.dtype.kind == "i"
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        summary = fit_table(
            pd.DataFrame(columns | {"y": y} | ({} if groups is None else {"shop": groups})),
            "y",
            task="classification" if is_class else "regression",
            categorical=list(categories),
            group=None if groups is None else "shop",
            independent=True,
            estimators=[("constant", DummyClassifier() if is_class else DummyRegressor())],
            background_rows=0,
            n_jobs=1,
        ).summary
    named = [text.split(" may have been made")[0] for text in summary.warnings if "made" in text]
    return re.findall("'(.*?)'", "".join(named))


@pytest.mark.parametrize("n", [100, 50_000])
def test_of_a_number(n):
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, n))
    # Bands of equal counts would look like the entities of a panel, which are no leak.
    names = [first + second for first in "abcdef" for second in "vwxyz"]
    bands = rng.permutation(names)[(30 * ((np.argsort(np.argsort(y)) / n) ** 1.5)).astype(int)]
    leaking = {"falls": np.exp(-3 * y), "noisy": y + 0.02 * noise}
    leaking["gaps"] = np.where(noise > 0.7, np.nan, y)
    honest = {"strong": y + 0.35 * noise, "noise": noise, "few": np.where(y > 1.5, y, np.nan)}
    assert leaks(y, leaking | honest, {"band": bands, "sign": y > 0}) == [*leaking, "band"]


@pytest.mark.parametrize("n", [100, 50_000])
def test_of_a_class(n):
    rng = np.random.default_rng(0)
    score, noise = rng.normal(size=(2, n))
    y = (score > 0.3).astype(int)
    numbers = {"score": score, "filled": np.where(y, noise, np.nan), "strong": score + 0.3 * noise}
    categories = {"reason": y * 4 + rng.integers(4, size=n), "other": rng.integers(4, size=n)}
    assert leaks(y, numbers, categories) == ["score", "filled", "reason"]


def test_a_rare_class_is_in_the_sample():
    y = (np.arange(300_000) % 10_000 == 0).astype(int)
    assert leaks(y, {"flag": y, "row": np.arange(len(y))}) == ["flag"]


@pytest.mark.parametrize("n", [12, 40, 100, 300])
@pytest.mark.parametrize("share", [0.03, 0.2, 0.5, None])
def test_many_categories_on_few_rows_raise_no_alarm(n, share):
    rng = np.random.default_rng(0)
    # Sorted by the target, as many tables are.
    y = np.sort(rng.normal(size=n) if share is None else (np.arange(n) <= share * n).astype(int))
    columns = {f"c{k}": rng.integers(1 + k * n // 50, size=n) for k in range(100)}
    assert leaks(y, categories=columns) == leaks(y, columns) == []


def test_what_is_constant_in_a_group_is_no_leak():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 100
    y, age = rng.integers(2, size=30)[groups], rng.random(30)[groups]
    assert leaks(y, {"age": age}) == ["age"]
    assert leaks(y, {"age": age}, groups=groups) == []
    assert leaks(y, {"copy": y}, groups=groups) == ["copy"]


def test_the_fit_warns_and_the_model_remembers():
    table = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["size", "price"])
    with pytest.warns(StarhullWarning, match="^'tax' may have been made from .* `drop`") as caught:
        model = fit_table(table.assign(tax=table.price / 5), "price", estimators=[("r", Ridge())])
    assert str(caught[0].message) in model.summary.notes
    assert caught[0].filename == __file__


def churn(rate, count=3000):
    """The honest columns give an area of about 0.85 under the ROC curve."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 4)), columns=list("abcd"))
    score = 1.3 * table.a + table.b + rng.logistic(size=count)
    return table.assign(left=score > score.quantile(1 - rate)), rng


@pytest.mark.parametrize("rate", [0.04, 0.25])
@pytest.mark.parametrize("kind", ["reason", "status", "refund", "closed", "idle", "exit"])
def test_a_realistic_leak_is_named_with_the_score_without_it(kind, rate):
    table, rng = churn(rate)
    is_filled = table.left & (rng.random(len(table)) < (0.9 if kind == "reason" else 0.6))
    column = {
        "reason": np.where(is_filled, rng.choice(["price", "moved", "other"], len(table)), None),
        "status": np.where(table.left ^ (rng.random(len(table)) < 0.03), "closed", "open"),
        "refund": is_filled * rng.lognormal(size=len(table)),
        "closed": pd.Series(pd.date_range("2020-01-01", periods=len(table))).where(is_filled),
        "idle": rng.random(len(table)) + (table.left ^ (rng.random(len(table)) < 0.03)),
        "exit": np.where(is_filled & (table.index % 4 > 0), table.index, np.nan),
    }[kind]
    table.insert(0, kind, column)
    with pytest.warns(StarhullWarning, match=f"^'{kind}' may have been made from 'left'"):
        [warning] = fit(table, family="linear").summary.warnings
    honest = fit(table, family="linear", drop=[kind]).summary
    assert honest.warnings == ()
    without = float(re.search(r"([\d.]+) without", warning)[1])
    assert without == pytest.approx(honest.metrics["roc_auc"], abs=0.04)


@pytest.mark.filterwarnings("default:'status' may have been made")
def test_the_verdict_names_a_leak_and_does_not_say_to_ship(tmp_path, capsys):
    table, rng = churn(0.25, 800)
    table.assign(status=table.left ^ (rng.random(800) < 0.03)).to_csv(tmp_path / "t.csv")
    for command in (f"fit {tmp_path}/t.csv --target left --jobs 1 -o", "show"):
        assert main([*command.split(), f"{tmp_path}/m"]) == 0
        printed = capsys.readouterr().out
        assert "Not ready: 'status' may give the target away." in printed
        assert "Ship" not in printed


def test_a_copy_of_a_number_with_some_wrong_cells_is_named():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 2000))
    assert leaks(y, {"total": np.where(rng.random(2000) < 0.03, noise, 1.2 * y)}) == ["total"]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_columns_that_are_only_strong_are_not_named(load):
    assert fit(load(as_frame=True).frame, family="additive").summary.warnings == ()


def test_one_strong_measurement_is_not_named():
    rng = np.random.default_rng(0)
    is_ill = rng.random(2000) < 0.3
    table = pd.DataFrame({"age": rng.random(2000), "marker": 3.2 * is_ill + rng.normal(size=2000)})
    summary = fit(table.assign(is_ill=is_ill), family="linear").summary
    assert (summary.metrics["roc_auc"] > 0.98, summary.warnings) == (True, ())
