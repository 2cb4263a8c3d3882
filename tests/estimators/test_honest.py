import pickle

import numpy as np
import pytest
from scipy.stats import entropy, sem
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
)

from starhull import StarClassifier, StarRegressor, star
from starhull.losses import Quantile, Softmax
from tests.estimators.doubles import Column, columns, noisy_copies


def losses_when_chosen_elsewhere(X, y, splits):
    mixed, single = np.zeros((2, len(y)))
    for train, test in splits:
        mixture = star(X[train], y[train], loss="squared_error")
        mixed[test] = (mixture.combine(X[test]) - y[test]) ** 2
        single[test] = (X[test, mixture.best] - y[test]) ** 2
    return mixed, single


def test_matches_choosing_on_the_other_folds():
    X, y = noisy_copies(scales=(0.5, 0.5, 0.5, 0.5))
    mixed, single = losses_when_chosen_elsewhere(X, y, KFold(5).split(X))
    honest = StarRegressor(columns(4)).fit(X, y).honest_
    assert honest.risk == pytest.approx(mixed.mean())
    assert honest.best_risk == pytest.approx(single.mean())
    assert honest.gain == pytest.approx((single - mixed).mean())
    swelling = single.mean() - ((X.T - y) ** 2).mean(axis=1).min()
    assert swelling > 0
    assert honest.gain_standard_error == pytest.approx(np.hypot(sem(single - mixed), swelling / 2))
    assert honest.beats_constant


def test_a_pickle_holds_the_estimate_and_not_the_predictions():
    X, y = noisy_copies(2000)
    model = StarRegressor(columns(3)).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < y.nbytes
    assert pickle.loads(stored).honest_ == StarRegressor(columns(3)).fit(X, y).honest_
    assert str(pickle.loads(stored).leaderboard_) == str(model.leaderboard_)


def test_groups_count_once_in_the_standard_error():
    X, y = noisy_copies()
    groups, cv = np.arange(60) // 4, GroupKFold(3)
    mixed, single = losses_when_chosen_elsewhere(X, y, cv.split(X, y, groups))
    honest = StarRegressor(columns(3), cv=cv).fit(X, y, groups=groups).honest_
    assert honest.gain_standard_error == pytest.approx(
        sem((single - mixed).reshape(15, 4).mean(axis=1))
    )


def test_repeats_add_no_evidence():
    X, y = noisy_copies(scales=(0.5, 0.5, 0.5, 0.5))
    once, thrice = (
        StarRegressor(columns(4), cv=RepeatedKFold(n_repeats=n, random_state=0)).fit(X, y).honest_
        for n in (1, 3)
    )
    assert vars(thrice) == pytest.approx(vars(once))


@pytest.mark.parametrize(
    "cv",
    [
        RepeatedKFold(n_splits=2, n_repeats=3, random_state=0),
        ShuffleSplit(6, test_size=0.5, random_state=0),
        ShuffleSplit(1, test_size=0.5, random_state=0),
        LeaveOneOut(),
    ],
)
def test_a_scored_row_never_helps_choose(cv):
    # Candidate j is right on row j alone, so only a choice that saw a row can score on it.
    X, y = np.eye(12), np.ones(12)
    model = StarRegressor(columns(12), cv=cv).fit(X, y)
    assert model.mixture_.risk < 0.95
    assert (model.honest_.risk, model.honest_.best_risk) == pytest.approx((1, 1))


def test_rows_of_weight_zero_do_not_count():
    X, y = noisy_copies()
    frozen = [(name, FrozenEstimator(e.fit(X, y))) for name, e in columns(3)]
    is_counted = np.arange(60) % 3 > 0
    weighted = StarRegressor(frozen).fit(X, y, sample_weight=is_counted * 2.5).honest_
    assert vars(weighted) == pytest.approx(
        vars(StarRegressor(frozen).fit(X[is_counted], y[is_counted]).honest_)
    )


def test_one_held_out_row_gives_no_estimate():
    X, y = noisy_copies()
    model = StarRegressor([("c0", Column())], cv=[(range(59), [59])]).fit(X, y)
    assert np.isnan(model.honest_.risk)
    assert "Too few" in str(model.leaderboard_)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", Quantile(0.9)])
def test_the_regression_constant_is_the_best(loss):
    y = np.random.default_rng(0).exponential(1000, size=41)
    model = StarRegressor([("mean", DummyRegressor())], loss=loss).fit(y[:, None], y)
    tried = [model.mixture_.loss.value(np.full(41, c), y).mean() for c in (*y, y.mean())]
    assert model.honest_.constant_risk == pytest.approx(min(tried))
    assert not model.honest_.beats_constant


@pytest.mark.parametrize("loss", ["log_loss", Softmax()])
@pytest.mark.parametrize("counts", [(10, 30), (10, 20, 30)])
def test_the_classification_constant_is_the_best(loss, counts):
    y = np.repeat(np.arange(len(counts)), counts)
    model = StarClassifier([("prior", DummyClassifier())], loss=loss).fit(y[:, None], y)
    assert model.honest_.constant_risk == pytest.approx(entropy(counts))
    assert not model.honest_.beats_constant


def test_a_close_race_rarely_overstates_the_gain_by_two_standard_errors():
    folds, overstated = PredefinedSplit(np.arange(1000) % 10), []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, y = 0.2 * rng.normal(size=(1000, 2)), rng.normal(size=1000)
        honest = StarRegressor(columns(2), cv=folds, n_jobs=1).fit(X, y).honest_
        largest_true_gain = 0.2**2 / 2
        overstated.append(honest.gain - 2 * honest.gain_standard_error > largest_true_gain)
    assert sum(overstated) <= 2
