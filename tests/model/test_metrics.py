import numpy as np
import pytest
from sklearn import metrics

from starhull.losses import Log, Squared, Target
from starhull.model import ClassTask, NumberTask


def usual_metrics(prediction, y, classify, weights=None):
    classes = np.arange(2 if prediction.ndim == 1 else prediction.shape[1]) if classify else None
    task = ClassTask(loss=Log(), classes=list(classes)) if classify else NumberTask(loss=Squared())
    return task.scores(prediction, Target(y, classes, weights))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_metrics_are_those_of_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    y, p = rng.integers(n_classes, size=80), rng.integers(1, 4, (80, n_classes))
    p = p / p.sum(axis=1, keepdims=True)
    given = p[:, 1] if n_classes == 2 else p
    assert usual_metrics(given, y, True) == pytest.approx(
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
