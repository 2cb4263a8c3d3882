"""Scores by segment, and the search for the weak ones."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fairlearn import metrics as fairlearn
from sklearn.metrics import accuracy_score, mean_absolute_error

from starhull import InputError
from starhull.cli import main
from tests.worlds import fit, homes, loans

LINEAR = {"candidates": "linear", "independent": True}


def people(count, seed):
    rng = np.random.default_rng(seed)
    extra = {"w": rng.integers(1, 5, count), "sex": rng.choice(["f", "m", "x"], count)}
    return pd.concat([pd.DataFrame(extra), loans(count, seed)], axis=1)


@pytest.fixture(scope="module")
def classifier():
    return fit(
        people(1200, 0), drop=["sex"], weight="w", positive="bad", false_negative_cost=8, **LINEAR
    )


@pytest.fixture(scope="module")
def regressor():
    return fit(homes(600), **LINEAR)


def test_the_rates_are_those_of_fairlearn(classifier):
    test = people(2000, 1)
    names = ["selection_rate", "false_positive_rate", "false_negative_rate"]
    metrics = {name: getattr(fairlearn, name) for name in names} | {"accuracy": accuracy_score}
    expected = fairlearn.MetricFrame(
        metrics=metrics,
        y_true=1 * (test["status"] == "bad"),
        y_pred=1 * (classifier.predict(test)["prediction"] == "bad"),
        sensitive_features=test["sex"],
        sample_params={name: {"sample_weight": test["w"]} for name in metrics},
    ).by_group
    segments = classifier.evaluate(test, by="sex").segments.set_index("sex")
    assert list(segments.index) == list(expected.index)
    for name in metrics:
        np.testing.assert_allclose(segments[name], expected[name])
        assert (segments[f"{name}_low"] < segments[name]).all()
        assert (segments[name] < segments[f"{name}_high"]).all()


def test_a_segment_is_scored_as_its_rows_alone_would_be(regressor):
    test = homes(900, 1)
    segments = regressor.evaluate(test, by="town").segments.set_index("town")
    predicted = regressor.predict(test, interval=0.9)
    for town, rows in test.groupby("town"):
        line, (prediction, lower, upper) = (
            segments.loc[town],
            predicted.loc[rows.index].T.to_numpy(),
        )
        assert line["n_rows"] == len(rows)
        assert line["mae"] == pytest.approx(mean_absolute_error(rows["price"], prediction))
        assert line["loss"] == pytest.approx(line["rmse"] ** 2)
        assert line["bias"] == pytest.approx(np.mean(prediction - rows["price"]))
        assert line["interval_coverage"] == rows["price"].between(lower, upper).mean()


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (np.arange(200) % 3 + 9, ["9", "10", "11"]),
        (np.arange(200) % 2 == 0, ["false", "true"]),
        (
            np.arange(200),
            [
                "up to 39",
                "over 39, up to 79",
                "over 79, up to 119",
                "over 119, up to 159",
                "over 159",
            ],
        ),
        (np.arange(200).clip(165) - 165, ["up to 0", "over 0"]),
        (["b", None, "a", "a"] * 50, ["a", "b", "(blank)"]),
        (pd.to_datetime(["2024-02-01", "2024-01-01"] * 100), ["2024-01-01", "2024-02-01"]),
        (["same"] * 200, ["same"]),
    ],
)
def test_any_column_gives_the_same_segments_from_a_frame_or_a_file(
    regressor, cells, labels, tmp_path
):
    test = homes(200, 1).assign(by=cells)
    test.to_csv(tmp_path / "test.csv", index=False)
    for table in (test, tmp_path / "test.csv"):
        segments = regressor.evaluate(table, by="by").segments
        assert list(segments["by"]) == labels
        assert sum(segments["n_rows"]) == 200


def test_the_result_is_of_the_kind_that_was_given(regressor):
    test = homes(100, 1).assign(loss=[0, 1] * 50)
    segments = regressor.evaluate(pl.from_pandas(test), by="loss").segments
    assert segments.columns[:3] == ["loss_", "n_rows", "loss"]
    assert regressor.evaluate(test).segments is None
    with pytest.raises(InputError, match="Is it 'town'"):
        regressor.evaluate(test, by="towns")


def test_the_command_prints_each_rate_over_its_interval(classifier, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    classifier.save("m.starhull")
    people(900, 1).to_csv("t.csv", index=False)
    assert main(["evaluate", "m.starhull", "t.csv", "--by", "sex", "--json"]) == 0
    first, *_ = json.loads(capsys.readouterr().out)["segments"]
    assert main(["evaluate", "m.starhull", "t.csv", "--by", "sex"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 80
    header = next(index for index, line in enumerate(lines) if "False positive rate" in line)
    assert lines[header + 2].split()[:3:2] == ["f", f"{first['false_positive_rate']:#.3g}"]
    assert f"{first['false_positive_rate_low']:#.3g} to " in lines[header + 3]


def test_spellings_that_the_model_takes_for_one_category_are_one_segment():
    model, table = fit(noisy(300, 0, 1), **LINEAR), noisy(300, 1, 1)
    shouted = table.assign(shop=table["shop"].mask(table["x1"] > 0, table["shop"].str.upper()))
    assert model.evaluate(shouted, by="shop").segments.equals(
        model.evaluate(table, by="shop").segments
    )


def noisy(count, seed, factor):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(count, 8))).add_prefix("x")
    table["shop"] = rng.choice([*"abcdefgh"], count)
    noise = rng.standard_t(5, count) * np.where(table["shop"] == "c", factor, 1)
    return table.assign(y=table["x0"] + noise)


def test_a_weak_segment_is_named_and_chance_seldom_is():
    model = fit(noisy(1500, 0, 2.5), **LINEAR)
    for card in (model.summary, model.evaluate(noisy(1500, 1, 2.5))):
        [weak] = card.worst_segments
        assert (weak.column, weak.segment) == ("shop", "c")
        assert (weak.share, weak.loss / weak.other_loss) == pytest.approx((1 / 8, 6.25), rel=0.3)
    n_alarms = sum(
        bool(model.evaluate(noisy(600, seed, 1)).worst_segments) for seed in range(2, 42)
    )
    assert n_alarms <= 2


def test_most_of_the_rows_are_not_called_a_weak_segment():
    table = noisy(1500, 0, 0.2)
    table["shop"] = np.where(table["shop"] == "c", "easy", "usual")
    assert fit(table, **LINEAR).summary.worst_segments == ()
