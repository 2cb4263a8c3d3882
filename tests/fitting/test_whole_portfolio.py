"""The real defaults, from a CSV file to a reloaded model's predictions, for each kind of target."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer

import starhull
from starhull import losses
from tests.fitting.test_ids_and_text import shops

pytestmark = pytest.mark.whole_portfolio

N_TRAIN = 250
FAMILIES = {"linear", "boosting", "spline", "kernel", "network", "lightgbm"}


def simulate(kind, n_rows=2000):
    """A table, and the best possible prediction for each of its rows."""
    rng = np.random.default_rng(0)
    size, age = rng.uniform(-2, 2, (2, n_rows))
    town, day = rng.choice(["Ely", "Rye", "Ayr"], n_rows), rng.integers(0, 300, n_rows)
    signal = np.sin(2 * size) + 0.8 * (town == "Rye") + 0.5 * age * (size > 0)
    if kind in ("binary", "multiclass"):
        odds = np.exp(np.outer(signal, [0, 2] if kind == "binary" else [-2, 0, 2]))
        best = odds / odds.sum(axis=1, keepdims=True)
        y = np.array(["a", "b", "c"])[(rng.random((n_rows, 1)) > best.cumsum(axis=1)).sum(axis=1)]
    elif kind == "counts":
        best = np.exp(1 + 0.7 * signal)
        y = rng.poisson(best)
    elif kind == "prices":
        best = 1e5 * np.exp(0.5 * signal)
        y = best * rng.lognormal(0, 0.15, n_rows)
    else:
        best, y = signal, signal + rng.normal(0, 0.3, n_rows)
    columns = {
        "size": size,
        "age": np.where(rng.random(n_rows) < 0.05, np.nan, age),
        "town": town,
        "sold": np.datetime64("2024-01-01") + day,
        "y": y,
    }
    return pd.DataFrame(columns), best


def plain_lightgbm(train, test, objective, **parameters):
    """The yardstick: default settings, with categories as such and a count of each word."""
    X = pd.concat([train, test], ignore_index=True).drop(columns="y")
    if "review" in X:
        words = CountVectorizer().fit(train["review"]).transform(X.pop("review"))
        X = X.join(pd.DataFrame(words.toarray()).add_prefix("word_"))
    X = X.astype({name: "category" for name in ("town", "shop_id") if name in X})
    X = X.astype({"sold": "int64"} if "sold" in X else {})
    y = np.unique(train.y, return_inverse=True)[1] if train.y.dtype.kind not in "fi" else train.y
    parameters |= {"objective": objective, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(parameters, lightgbm.Dataset(X[: len(train)], y))
    return booster.predict(X[len(train) :])


@pytest.mark.filterwarnings("ignore:Categories unseen")
@pytest.mark.parametrize("is_class", [False, True], ids=["number", "class"])
@pytest.mark.usefixtures("two_folds")
def test_it_beats_a_plain_lightgbm_on_ids_and_text(is_class):
    train, test = shops(1500), shops(2000, seed=1)
    if is_class:
        train, test = (table.assign(y=(table.y > 1).astype(int)) for table in (train, test))
    model = starhull.fit_table(train, "y", categorical="shop_id", independent=True, n_jobs=1)
    assert {"lightgbm", "sparse_linear"} < {line.name for line in model.summary.leaderboard}
    ours = model.predict(test)["p_1" if is_class else "prediction"].to_numpy()
    theirs = plain_lightgbm(train, test, "binary" if is_class else "l2")
    loss, y = losses.Log() if is_class else losses.Squared(), test.y.to_numpy()
    assert loss.value(ours, y).mean() < loss.value(theirs, y).mean()


# `share` is how much of the way from the constant's test loss to the best possible one the model
# must go. Each is about 0.03 under what the portfolio reaches.
@pytest.mark.parametrize(
    ("kind", "options", "loss", "share"),
    [
        ("binary", {}, losses.Log(), 0.6),
        ("multiclass", {}, losses.Log(), 0.7),
        ("numbers", {}, losses.Squared(), 0.94),
        ("numbers", {"loss": "absolute_error"}, losses.Absolute(), 0.91),
        ("prices", {}, losses.Squared(), 0.93),
        ("prices", {"log_target": True}, losses.Squared(), 0.94),
        ("counts", {"loss": "poisson"}, losses.PoissonDeviance(), 0.77),
    ],
    ids=["binary", "multiclass", "squared", "absolute", "skewed", "log-target", "poisson"],
)
def test_the_saved_model_comes_near_the_best_possible(
    kind, options, loss, share, tmp_path, request
):
    if options or kind == "prices":  # These differ from the others only in their learners' loss.
        request.getfixturevalue("two_folds")
    table, best = simulate(kind)
    table[:N_TRAIN].to_csv(tmp_path / "train.csv", index=False)
    fitted = starhull.fit_table(tmp_path / "train.csv", "y", n_jobs=1, **options)
    fitted.save(tmp_path / "model.starhull")
    test = table[N_TRAIN:]
    predicted = starhull.load(tmp_path / "model.starhull").predict(test)
    pd.testing.assert_frame_equal(predicted, fitted.predict(test), check_exact=True)

    leaderboard = fitted.summary.leaderboard
    assert {line.name.partition("_")[0] for line in leaderboard} >= FAMILIES
    assert [line.failure for line in leaderboard if line.failure and not line.was_stopped] == []

    if best.ndim == 2:
        y = np.unique(test.y, return_inverse=True)[1]
        prediction, constant = predicted.to_numpy()[:, 1:].astype(float), np.bincount(y) / len(y)
    else:
        y, prediction = test.y.to_numpy(), predicted["prediction"].to_numpy()
        constant = y.mean()
    predictions = np.broadcast_to(constant, prediction.shape), prediction, best[N_TRAIN:]
    worst, reached, lowest = (loss.value(values, y).mean() for values in predictions)
    assert (worst - reached) / (worst - lowest) > share

    objective = {"binary": "binary", "multiclass": "multiclass", "counts": "poisson"}.get(
        kind, "l2"
    )
    objective = "l1" if options.get("loss") == "absolute_error" else objective
    n_classes = 3 if kind == "multiclass" else 1
    yardstick = plain_lightgbm(table[:N_TRAIN], test, objective, num_class=n_classes)
    assert reached < loss.value(yardstick, y).mean()
