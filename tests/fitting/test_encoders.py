"""Encodings see only what a new row could, and the graph computes what the learner was shown."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.fitting.learners._crosses import Crosses, choose_crosses
from starhull.fitting.learners._encoded import Encoded, EncoderInput
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.fitting.learners._sparse_linear import SparseLinear, SparseScores
from starhull.fitting.learners._target_statistics import N_FOLDS, TargetStatistics, smoothing
from starhull.graph import apply_part
from starhull.losses import Log, Squared, Target, objective_of
from starhull.tables import FeatureColumns
from tests.tabular import dataset, fit_learner

SQUARED = objective_of(Squared(), 0)
TREES = LeafwiseBoosting(num_leaves=8, learning_rate=0.2, max_iter=60)
ENCODERS = (Crosses(), SparseScores(), TargetStatistics(10, 32))


def roles(kind, n_rows, rng):
    columns = {
        "groups": rng.integers(n_rows // 10, size=n_rows),
        "time": rng.integers(50, size=n_rows),
    }
    return {name: values for name, values in columns.items() if name in kind}


@pytest.mark.parametrize("kind", ["", "groups", "time", "groups and time"])
def test_a_row_learns_only_from_rows_that_a_new_one_could(kind):
    target = Target(np.zeros(600), **roles(kind, 600, np.random.default_rng(0)))
    folds, n_served = inner_folds(target, N_FOLDS), 0
    for sources, rows in map(folds.rows, range(len(folds.may_use))):
        assert not np.isin(rows, sources).any()
        if len(sources) and len(rows):
            n_served += len(rows)
            if target.groups is not None:
                assert not np.isin(target.groups[rows], target.groups[sources]).any()
            if target.time is not None:
                assert target.time[sources].max() < target.time[rows].min()
    assert n_served > 400


@pytest.mark.parametrize("kind", ["", "groups and time"])
def test_target_statistics_are_the_smoothed_means_of_other_rows(kind):
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(400) < 0.1, np.nan, rng.integers(20, size=400))
    y, weights = np.nan_to_num(codes) + 5 * rng.normal(size=400), rng.uniform(0.5, 2, 400)
    data = dataset(codes[:, None], y, [21], sample_weight=weights, **roles(kind, 400, rng))
    train = EncoderInput(data, SQUARED, 1)
    [(part, fitted, _)] = TargetStatistics(2).fit(train)

    rows = pd.DataFrame({"sum": train.weights * train.targets[:, 0], "count": train.weights})
    keys, folds = np.nan_to_num(codes, nan=21), inner_folds(data.target, N_FOLDS)
    totals = rows.groupby(keys).sum()
    prior = smoothing(totals["sum"].to_numpy(), totals["count"].to_numpy())
    for row, key in enumerate(keys):
        total, count = rows[(keys == key) & folds.may_use[folds.of_row[row]][folds.of_row]].sum()
        assert fitted[row, 0] == pytest.approx(total / (count + prior), abs=1e-6)
    # No row has the code 20, so it counts as a blank does.
    expected = [
        [total / (count + prior), np.log1p(count)] for total, count in totals.values[[3, -1]]
    ]
    np.testing.assert_allclose(apply_part(part, np.array([[3.0], [20.0]])), expected, rtol=1e-6)


def test_smoothing_is_the_ratio_of_the_variances():
    rng = np.random.default_rng(0)
    codes = rng.integers(2000, size=20_000)
    y = rng.normal(size=2000)[codes] + 2 * rng.normal(size=len(codes))
    sums = np.bincount(codes, (y - y.mean()) / y.std())
    assert smoothing(sums, np.bincount(codes)) == pytest.approx(4, rel=0.15)


def test_crosses_are_made_only_of_the_columns_that_act_together():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(12, size=(5000, 4)), rng.normal(size=5000)])
    X[:50, 1] = np.nan
    additive = X[:, 0] / 6 + X[:, 4] + rng.normal(size=5000)
    joint = rng.normal(size=(13, 12))[
        np.nan_to_num(X[:, 1], nan=12).astype(int), X[:, 3].astype(int)
    ]
    plain, crossed = (
        EncoderInput(dataset(X, y, [0, 0, 12, 12, 0]), SQUARED, 1)
        for y in (additive, additive + joint)
    )
    assert (choose_crosses(plain), choose_crosses(crossed)) == ([], [(1, 3)])
    [(part, fitted, n_categories)] = Crosses().fit(crossed)
    np.testing.assert_array_equal(apply_part(part, X), fitted)
    assert n_categories == len(np.unique(np.nan_to_num(X[:, [1, 3]], nan=-1), axis=0))
    assert np.isnan(apply_part(part, np.array([[0, 0.5, 0, 1, 0]]))).all()


def test_a_cross_knows_no_lone_combination_and_a_coarser_one_makes_up_for_it():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(8, size=3000), rng.integers(200, size=3000)]) + 0.0
    y = rng.normal(size=(8, 50))[X[:, 0].astype(int), X[:, 1].astype(int) // 4]
    exact, coarse = Crosses().fit(EncoderInput(dataset(X, y, [8, 0]), SQUARED, 1))
    for (part, fitted, _), step in ((exact, 1), (coarse, 4)):
        np.testing.assert_array_equal(apply_part(part, X), fitted)
        is_alone = ~pd.DataFrame(X // [1, step]).duplicated(keep=False)
        np.testing.assert_array_equal(np.isnan(fitted[:, 0]), is_alone)
    assert np.isnan(coarse.fitted).mean() < 0.01 < 0.1 < np.isnan(exact.fitted).mean()


@pytest.mark.parametrize("kind", ["", "groups", "time"])
@pytest.mark.parametrize(
    "learner", [Encoded(TREES, ENCODERS), SparseLinear()], ids=["trees", "linear"]
)
def test_random_ids_gain_nothing_and_cost_little(learner, kind):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=6000), rng.integers(1500, size=(6000, 2))])
    y, columns = X[:, 0] + rng.normal(size=6000), roles(kind, 6000, rng)
    train, test, losses = np.arange(3000), np.arange(3000, 6000), []
    for data in (dataset(X[:, :1], y, **columns), dataset(X, y, [0, 1500, 1500], **columns)):
        fit = fit_learner(learner, data, Squared(), train, test)
        losses.append(np.mean((fit.prediction - y[test]) ** 2))
    assert losses[1] / losses[0] == pytest.approx(1.005, abs=0.015)


def test_an_id_that_is_a_group_tells_a_training_row_nothing():
    """Its other rows would give the target away, which no row of a new group can count on."""
    groups = np.repeat(np.arange(300), 5)
    y = np.random.default_rng(0).normal(size=300)[groups]
    for columns, is_told in (({}, True), ({"groups": groups}, False)):
        train = EncoderInput(dataset(1.0 * groups[:, None], y, [300], **columns), SQUARED, 1)
        for encoder in (TargetStatistics(), SparseScores()):
            [(_, fitted, _)] = encoder.fit(train)
            assert (np.mean(fitted[:, 0] * train.targets[:, 0]) > 0.05) == is_told


@pytest.mark.parametrize("n_classes", [0, 2, 4])
@pytest.mark.parametrize(
    "learner", [Encoded(TREES, ENCODERS), Encoded(SparseLinear(), ENCODERS[:1])]
)
def test_the_graph_predicts_what_was_validated(learner, n_classes):
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefgh"), 3)) + f" w{index % 40}" for index in range(500)]
    X = np.column_stack([rng.normal(size=1500), rng.integers([6, 6, 400, 500], size=(1500, 4))])
    y = (
        X[:, 0]
        + 2 * (X[:, 1] == X[:, 2])
        + X[:, 3] % 2
        + [2 * ("a" in texts[int(index)]) for index in X[:, 4]]
    )
    X[rng.random(X.shape) < 0.05] = np.nan
    y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y
    data = dataset(X, y, [0, 6, 0, 400, 0], n_classes)
    data = replace(data, features=replace(data.features, texts=texts, is_text=np.arange(5) == 4))
    loss, test = Log() if n_classes else Squared(), np.arange(1000, 1500)
    fit = fit_learner(learner, data, loss, np.arange(1000), test, keeps_model=True)
    assert min(np.abs(fit.prediction - stage).max() for stage in fit.stage_predictions) < 1e-5
    constant = data.target.repeat(data.target.best_constant(objective_of(loss, n_classes)))[test]
    assert loss.value(fit.prediction, y[test]).mean() < 0.75 * loss.value(constant, y[test]).mean()


def test_columns_are_kept_in_the_narrowest_type_that_holds_them():
    rng = np.random.default_rng(0)
    whole = np.where(np.arange(2000) == 5, np.nan, rng.integers(128, size=2000))
    columns = [whole, whole + 1, -whole, rng.normal(size=2000), 2.0**31 + whole]
    X = FeatureColumns.from_columns(((values, 0) for values in columns), 2000)
    assert [X.blocks[block].dtype.str[1:] for block, _ in X.places] == [
        "i1",
        "i2",
        "f4",
        "f8",
        "f8",
    ]
    np.testing.assert_array_equal(X[:], np.column_stack(columns))


def test_a_very_long_column_is_rounded_only_where_that_keeps_its_values_apart():
    noise = np.random.default_rng(0).normal(size=10**6)
    X = FeatureColumns.from_columns(
        [(noise, 0), (1.7e9 + 1e3 * noise, 0), (1e50 * noise, 0)], 10**6
    )
    assert [X.blocks[block].dtype.str[1:] for block, _ in X.places] == ["f4", "f8", "f8"]
