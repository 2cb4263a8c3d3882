import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from starhull import StarhullWarning, fit_table
from tests.estimators.doubles import Column, ColumnClassifier
from tests.tabular import ALLOW_UNSAVABLE

pytestmark = ALLOW_UNSAVABLE


class AllColumns(ColumnClassifier):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y)

    def predict_proba(self, X):
        return super().predict_proba(X) if X.shape[1] == 1 else X / X.sum(axis=1, keepdims=True)


def as_table(prediction, y, weights):
    table = pd.DataFrame(prediction).add_prefix("p")
    return table.assign(y=y, w=1.0 if weights is None else weights)


@cache
def model_of_columns(width, classify, is_weighted):
    """It predicts what the table's columns say."""
    rng = np.random.default_rng(1)
    p = rng.dirichlet(np.ones(max(width, 2)), 30)
    return fit_table(
        as_table(p[:, :width], np.arange(30) % p.shape[1], None),
        "y",
        estimators=[("columns", AllColumns() if classify else Column())],
        independent=True,
        n_jobs=1,
        task="classification" if classify else "regression",
        **{"weight": "w"} if is_weighted else {"drop": ["w"]},
    )


def usual_metrics(prediction, y, classify, weights=None):
    model = model_of_columns(prediction[0].size, classify, weights is not None)
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        return model.evaluate(as_table(prediction, y, weights)).metrics


@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_are_those_of_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=80)
    # Eighths add up exactly, so rounding cannot break their ties.
    p = (1 + rng.multinomial(8 - n_classes, np.ones(n_classes) / n_classes, 80)) / 8
    given = p[:, 1] if n_classes == 2 else p
    scores = usual_metrics(given, y, True)
    del (
        scores["balanced_accuracy_at_base_rate"],
        scores["calibration_error"],
    )  # Not in scikit-learn.
    assert scores == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, p.argmax(axis=1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, p.argmax(axis=1)),
            "roc_auc": metrics.roc_auc_score(y, given, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(y, given),
            "log_loss": metrics.log_loss(y, p),
            "brier": metrics.brier_score_loss(y, given),
        },
        rel=1e-5,
    )
    assert usual_metrics(p[:, 0], y, False) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y, p[:, 0]),
            "mae": metrics.mean_absolute_error(y, p[:, 0]),
            "r2": metrics.r2_score(y, p[:, 0]),
            "rmsle": metrics.root_mean_squared_log_error(y, p[:, 0]),
        }
    )
    assert usual_metrics(given, 0 * y, True)["roc_auc"] is None
    assert usual_metrics(p[:, 0], 0 * y, False)["r2"] is None


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_weighted_metrics_are_those_of_repeated_rows(n_classes):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(n_classes or 9, size=50), rng.integers(1, 5, 50)
    p = rng.integers(1, 4, (50, max(n_classes, 2)))
    p = (p / p.sum(axis=1, keepdims=True))[:, slice(None) if n_classes == 3 else 1]
    repeated = usual_metrics(p.repeat(weights, axis=0), y.repeat(weights), n_classes > 0)
    assert usual_metrics(p, y, n_classes > 0, weights) == pytest.approx(repeated)
