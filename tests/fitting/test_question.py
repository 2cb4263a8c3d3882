"""A fit answers the question that was meant: which class, which task, and on what scale."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import average_precision_score

import starhull
from starhull import InputError, TableClassifier, TableRegressor, fit_table
from starhull.cli import main
from starhull.losses import Huber
from tests.tables.fitting import read

LOGISTIC = {"estimators": [("logistic", LogisticRegression())], "n_jobs": 1, "independent": True}
LINE = {"estimators": [("line", LinearRegression())], "n_jobs": 1, "independent": True}
LINEAR = {"family": "linear", "n_jobs": 1, "independent": True}


def loans(bad="default", good="paid", seed=0, n=600):
    rng = np.random.default_rng(seed)
    debt = rng.normal(size=n)
    is_bad = rng.logistic(size=n) < 1.5 * debt - 2.5
    return pd.DataFrame({"debt": debt, "status": [bad if flag else good for flag in is_bad]})


def with_target(y):
    return pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(y)), "y": y})


@pytest.mark.parametrize("labels", [("default", "paid"), (2, 1)])
@pytest.mark.parametrize(
    "options",
    [{"false_negative_cost": 5}, {"false_positive_cost": 2}, {"decreasing": "debt"}],
)
def test_the_alphabet_never_gives_the_positive_class(labels, options):
    with pytest.raises(ValueError, match=f"Say which class `{next(iter(options))}` .* `positive`"):
        fit_table(loans(*labels), "status", **options)


@pytest.mark.parametrize(
    ("bad", "good"), [(1, 0), (1.0, -1.0), (True, False), ("Yes", "no"), ("Y", "N")]
)
def test_labels_that_say_yes_need_no_option(bad, good):
    table = loans(bad, good)
    model = fit_table(table, "status", false_negative_cost=5, **LOGISTIC)
    assert model.summary.positive == str(bad)
    assert model.summary.threshold == pytest.approx(1 / 6, abs=0.06)
    predicted = fit_table(table, "status", **LOGISTIC).predict(table, threshold=0.1)
    assert ((predicted.prediction == bad) == (predicted[f"p_{bad}"] >= 0.1)).all()


@pytest.mark.parametrize(
    ("labels", "typed"), [(("1.0", "0.0"), "1"), (("Default", "Paid"), "default")]
)
def test_the_positive_class_may_be_typed_in_another_way(labels, typed):
    model = fit_table(loans(*labels), "status", positive=typed, **LOGISTIC)
    assert model.summary.positive == labels[0]


def test_the_higher_of_two_ordered_labels_is_positive():
    table, order = loans("high", "low"), ["low", "middle", "high"]
    frames = (
        table.astype({"status": pd.CategoricalDtype(order, ordered=True)}),
        pl.DataFrame(table.to_dict("list")).cast({"status": pl.Enum(order)}),
    )
    for frame in frames:
        model = fit_table(frame, "status", false_negative_cost=5, **LOGISTIC)
        classifier = TableClassifier(increasing=["debt"], **LINEAR)
        classifier.fit(frame[["debt"]], frame["status"])
        assert model.summary.positive == classifier.model_.summary.positive == "high"


@pytest.mark.parametrize("family", ["linear", "additive"])
def test_everything_follows_the_saved_positive_class(family, tmp_path):
    options = LINEAR | {"family": family}
    fit_table(loans(), "status", positive="default", increasing=["debt"], **options).save(
        tmp_path / "m.starhull"
    )
    model, grid = starhull.load(tmp_path / "m.starhull"), pd.DataFrame({"debt": [-2.0, 0, 1, 2]})
    predicted = model.predict(grid, threshold=0.15)
    assert (np.diff(predicted.p_default) > 0.03).all()
    assert predicted.prediction.tolist() == ["paid", "paid", "default", "default"]
    assert model.predict_one({"debt": 1}, threshold=0.15)["prediction"] == "default"
    assert model.predict_one({"debt": 1})["prediction"] == "paid"
    assert set(model.explain(grid)["class"]) == {"default"}
    assert "The probability of 'default' never falls as 'debt' rises" in str(model.summary.notes)
    if family == "linear":
        table = model.summary.coefficients
        [debt] = [row for row in table.rows if row.term == "debt"]
        plain = LogisticRegression(C=1e9).fit(loans()[["debt"]], loans().status == "default")
        assert debt.lower < debt.estimate == pytest.approx(plain.coef_.item(), rel=0.01)
        assert "Ratios are of the odds of 'default'." in table.notes
    else:
        [curve] = model.summary.curves
        assert curve.effects[0] < 0 < curve.effects[-1]


def test_the_classifier_needs_the_positive_class_too():
    table = loans()
    X, classifier = table[["debt"]], TableClassifier(increasing=["debt"], **LINEAR)
    with pytest.raises(ValueError, match="Say which class"):
        classifier.fit(X, table.status)
    classifier.set_params(positive="default").fit(X, table.status)
    assert np.corrcoef(classifier.predict_proba(X)[:, 0], X.debt)[0, 1] > 0.7


def test_metrics_are_of_the_rare_class_and_name_it(tmp_path, capsys):
    model, test = (
        fit_table(loans(), "status", metric="average_precision", **LOGISTIC),
        loans(seed=1),
    )
    assert (model.summary.positive, model.summary.metrics_class) == (None, "default")
    assert model.summary.metrics["average_precision"] < 0.7
    predicted = model.predict(test)
    for given, label in ((None, "default"), ("paid", "paid")):
        evaluation = model.evaluate(test, positive=given)
        expected = average_precision_score(test.status == label, predicted[f"p_{label}"])
        assert evaluation.metrics["average_precision"] == pytest.approx(expected)
        assert (evaluation.positive, evaluation.threshold) == (label, None)
    with pytest.raises(ValueError, match="Say which class `threshold` is about"):
        model.predict(test, threshold=0.2)

    model.save(saved := str(tmp_path / "m.starhull"))
    test.to_csv(rows := str(tmp_path / "test.csv"), index=False)
    for command in (["show", saved], ["evaluate", saved, rows]):
        main(command)
        assert "Average precision of default" in capsys.readouterr().out
    main(["evaluate", saved, rows, "--json"])
    assert json.loads(capsys.readouterr().out)["positive"] == "default"


@pytest.mark.parametrize(
    ("first", "sizes", "task"),
    [
        (0, [414, 78, 17, 3, 2, 1, 1, 1, 1, 1], "regression"),  # Visits to a doctor.
        (0, [900, 90, 5], "regression"),
        (0, [400, 20, 45, 50, 30, 12, 3], "regression"),  # With extra zeros.
        (3, [4, 32, 290, 440, 176, 35, 1], "regression"),  # Ratings of wine.
        (0, [18] * 10, "multiclass"),
        (0, [400, 75, 25], "multiclass"),
        (0, [900, 12, 11, 13, 12], "multiclass"),  # No fault, and four kinds of fault.
        (1, [400, 160, 6], "multiclass"),
        (1, [212, 283, 36, 3, 9, 17, 20], "multiclass"),  # Kinds of forest.
    ],
)
def test_counts_are_numbers_and_codes_are_classes(first, sizes, task):
    table = with_target(np.repeat(first + np.arange(len(sizes)), sizes))
    assert read(table).schema.task == task


def test_an_option_for_classes_makes_counts_classes():
    table = with_target(np.repeat([0, 1, 2], [900, 90, 10]))
    assert fit_table(table, "y", **LINE).predict(table).prediction.sum() == pytest.approx(110)
    assert fit_table(table, "y", metric="accuracy", **LOGISTIC).schema.classes == [0, 1, 2]


def test_the_threshold_of_huber_has_the_scale_of_the_target(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    truth = 0.05 + 0.01 * x
    y = truth + 0.001 * rng.normal(size=500) + 0.5 * (rng.random(500) < 0.05)
    table = pd.DataFrame({"x": x, "y": y})
    rate = fit_table(table[:400], "y", loss="huber", **LINEAR)
    percent = fit_table(table[:400].assign(y=100 * table.y), "y", loss="huber", **LINEAR)
    predicted = rate.predict(table).prediction
    assert np.abs(predicted - truth).mean() < 0.001
    np.testing.assert_allclose(percent.predict(table).prediction, 100 * predicted, rtol=1e-4)

    rate.save(tmp_path / "m.starhull")
    loss = Huber(float(rate.summary.loss.removeprefix("huber:")))
    scored = starhull.load(tmp_path / "m.starhull").evaluate(table[400:])
    assert scored.loss == pytest.approx(loss.value(predicted[400:], y[400:]).mean())
    assert fit_table(table, "y", loss="huber:0.25", **LINE).summary.loss == "huber:0.25"


def claims(n, seed):
    """With each row's true mean. The noise is far larger where `kind` is positive."""
    rng = np.random.default_rng(seed)
    size, kind = rng.normal(size=(2, n))
    centre, spread = 7 + 0.5 * size, np.where(kind > 0, 1.2, 0.3)
    cost = np.exp(centre + spread * rng.normal(size=n))
    return pd.DataFrame({"size": size, "kind": kind, "cost": cost}), np.exp(centre + spread**2 / 2)


def test_a_log_target_gives_a_mean_that_adds_up(tmp_path):
    fit_table(claims(4000, 0)[0], "cost", log_target=True, **LINE).save(tmp_path / "m.starhull")
    model, (test, means) = starhull.load(tmp_path / "m.starhull"), claims(2000, 1)
    predicted = model.predict(test, interval=0.9)
    assert list(predicted) == ["prediction", "lower", "upper", "mean"]
    assert predicted.prediction.sum() < 0.7 * means.sum()
    for rows in (test.kind > 0, test.kind <= 0):
        assert predicted["mean"][rows].sum() == pytest.approx(means[rows].sum(), rel=0.08)
    expected = predicted.loc[0, ["prediction", "mean"]].to_dict()
    assert model.predict_one(test.loc[0].to_dict()) == pytest.approx(expected)


def test_the_mean_follows_the_weights():
    table = claims(3000, 0)[0]
    table["weight"] = np.where(table.pop("kind") > 0, 1.0, 20.0)
    predicted = fit_table(table, "cost", weight="weight", log_target=True, **LINE).predict(table)
    assert predicted["mean"] @ table.weight == pytest.approx(table.cost @ table.weight, rel=0.01)


def test_a_code_for_missing_in_the_target_stops():
    table = with_target(np.linspace(20, 180, 120)).assign(y=lambda t: t.y + t.x)
    coded = table.assign(y=table.y.mask(table.index % 6 == 0, -200), x=table.x + 1)
    message = "code for a missing target.* 20 of 120 rows.*missing='-200'.*missing=''"
    model = fit_table(table, "y", **LINE)
    for call in (lambda t, **o: fit_table(t, "y", **LINE, **o), model.evaluate, model.calibrate):
        with pytest.raises(InputError, match=message):
            call(coded)
    with pytest.raises(InputError, match="Drop those rows"):
        TableRegressor().fit(coded[["x"]], coded.y)
    assert fit_table(coded, "y", missing="-200", **LINE).summary.n_rows == 100
    assert fit_table(coded, "y", missing="", **LINE).summary.n_rows == 120


@pytest.mark.parametrize(
    ("labels", "mark"),
    [(["cat", "dog"], "NA"), (["cat", "dog"], "?"), (["no", "yes"], "None"), ([0, 1], -9)],
)
def test_a_label_that_may_be_missing_stops(labels, mark):
    table = with_target([*labels, mark] * 30)
    with pytest.raises(InputError, match=r"30 of 90 rows.*missing='[^']+'.*missing=''"):
        fit_table(table, "y")
    with pytest.raises(InputError, match="Drop those rows"):
        TableClassifier().fit(table[["x"]], table.y)
    assert fit_table(table, "y", missing=str(mark), **LOGISTIC).schema.classes == labels
    assert len(fit_table(table, "y", missing="", **LOGISTIC).schema.classes) == 3


@pytest.mark.parametrize("labels", [["+", "-"], ["mild", "none", "severe"], ["<=50K", ">50K"]])
def test_labels_with_one_reading_are_classes(labels):
    assert fit_table(with_target(labels * 30), "y", **LOGISTIC).schema.classes == labels


@pytest.mark.parametrize("labels", [["Yes", "no", "yes"], ["0", "1", "1.0"]])
def test_a_label_that_is_typed_in_two_ways_stops(labels):
    with pytest.raises(InputError, match="one class or two"):
        fit_table(with_target(labels * 30), "y")
    model = fit_table(with_target(labels * 30), "y", task="classification", **LOGISTIC)
    assert model.schema.classes == labels


def test_a_target_on_two_scales_stops():
    with pytest.raises(InputError, match="another scale"):
        fit_table(with_target([f"{value}{'%' * (value % 2)}" for value in range(1, 60)]), "y")


@pytest.mark.parametrize("n_limits", [10, 70])
def test_a_limit_in_the_target_stops(n_limits):
    numbers = [f"{value:.2f}" for value in np.linspace(0.5, 9, 100)]
    table = with_target(["<0.4"] * n_limits + numbers[n_limits:])
    with pytest.raises(InputError, match=r"'<0.4' in row 1 .* is a limit"):
        fit_table(table, "y")
    with pytest.raises(InputError, match=r"'<0.4' in row 1 "):
        fit_table(with_target(numbers), "y", **LINE).evaluate(table)
