"""Groups stay whole in the folds of the scikit-learn estimators."""

import pickle

import numpy as np
import pytest
from sklearn import config_context
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsRegressor

from starhull import InputError, StarClassifier, StarhullWarning, StarRegressor, StarSearchCV

RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.arange(300) // 5)
X = RNG.normal(size=(60, 3))[GROUPS] + RNG.normal(0, 0.01, (300, 3))
Y = X[:, 0] + RNG.normal(size=60)[GROUPS] + RNG.normal(0, 0.2, 300)
REGRESSORS = [("ridge", Ridge()), ("knn", KNeighborsRegressor(2))]
LOGISTIC = LogisticRegression()


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        (StarRegressor(REGRESSORS), Y),
        (StarClassifier([("logistic", LOGISTIC)], cv=3), Y > 0),
        (StarSearchCV(Ridge(), {"alpha": [1, 9]}), Y),
        (StarSearchCV(LOGISTIC, {"C": [1]}, cv=4), Y > 0),
    ],
)
def test_a_number_of_folds_keeps_groups_whole(model, y, routing):
    with config_context(enable_metadata_routing=routing):
        model.set_params(keep_predictions=True)
        assert np.isfinite(model.fit(X, y).honest_.risk)
        held_out = model.fit(X, y, groups=GROUPS.astype(str)).held_out_
    assert len(set(zip(GROUPS[held_out.rows], held_out.splits, strict=True))) == 60


def test_the_honest_loss_is_that_of_new_groups():
    assert StarRegressor(REGRESSORS).fit(X, Y, groups=GROUPS).honest_.risk > 0.7


def test_there_are_no_more_folds_than_groups():
    search = StarSearchCV(KMeans(n_init=1, random_state=0), {"n_clusters": [2]})
    assert search.fit(X, groups=GROUPS % 3).n_splits_ == 3
    with pytest.raises(InputError, match="one value"):
        search.fit(X, groups=0 * GROUPS)


@pytest.mark.parametrize(
    "model", [StarRegressor(REGRESSORS), StarSearchCV(Ridge(), {"alpha": [1]})]
)
def test_splits_that_divide_groups_give_no_honest_loss(model):
    with pytest.warns(StarhullWarning, match="GroupKFold"):
        model.set_params(cv=list(KFold(3).split(X))).fit(X, Y, groups=GROUPS)
    model = pickle.loads(pickle.dumps(model))
    assert np.isnan(model.honest_.risk)
    assert not model.honest_.beats_constant
    assert "no honest loss: cv trained on groups" in repr(model.leaderboard_)
