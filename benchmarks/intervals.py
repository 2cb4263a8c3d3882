"""90% intervals and sets on real tables, against split conformal and MAPIE.

Split conformal is starhull fitted on 80% of the rows, with the absolute residuals of the rest.
MAPIE runs on LightGBM: CV+, and conformalised quantile regression. Its best is reported.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from _real import CLASSIFICATIONS, REGRESSIONS, as_matrix, fitted, split
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor, CrossConformalRegressor

LEVEL = 0.9


def interval_score(y, lower, upper):
    """Winkler's: the width, plus a penalty for how far a target lies outside."""
    return np.mean(upper - lower + 2 / (1 - LEVEL) * np.maximum(lower - y, y - upper).clip(0))


def split_conformal(name, train, test, target):
    cut, model = int(0.8 * len(train)), fitted(name, 0.8)
    residuals = np.sort(abs(train[target][cut:] - model.predict(train[cut:])["prediction"]))
    width = residuals[int(np.ceil((len(residuals) + 1) * LEVEL)) - 1]
    prediction = model.predict(test)["prediction"].to_numpy()
    return prediction - width, prediction + width


def mapie(X, y, X_test):
    cut = int(0.8 * len(y))
    for leaves in (8, 31):
        own = {"num_leaves": leaves, "n_estimators": 300, "learning_rate": 0.04, "verbose": -1}
        plus = CrossConformalRegressor(LGBMRegressor(**own), LEVEL, random_state=0)
        quantile = ConformalizedQuantileRegressor(
            LGBMRegressor(objective="quantile", alpha=0.5, **own), LEVEL
        )
        quantile.fit(X[:cut], y[:cut]).conformalize(X[cut:], y[cut:])
        for peer in (plus.fit_conformalize(X, y), quantile):
            yield peer.predict_interval(X_test)[1][..., 0].T


def regression(name):
    (train, test, target), model = split(name, n_test=10_000), fitted(name)
    found, y = model.predict(test, interval=LEVEL), test[target].to_numpy()
    covered = test[target].between(found["lower"], found["upper"])
    worst = covered.groupby(pd.qcut(found["prediction"], 5), observed=True).mean().min()
    own = interval_score(y, found["lower"], found["upper"])
    peers = mapie(as_matrix(model, train), train[target].to_numpy(), as_matrix(model, test))
    ratios = [
        own / interval_score(y, *split_conformal(name, train, test, target)),
        own / min(interval_score(y, *ends) for ends in peers),
    ]
    figures = f"{covered.mean():.1%} | {worst:.1%} | {ratios[0]:.2f} | {ratios[1]:.2f}"
    print(f"| {name} | {len(test):,} | {figures} |", flush=True)


def classification(name):
    (_, test, target), model = split(name), fitted(name)
    found = model.predict(test, interval=LEVEL)
    shares = [found[f"in_set_{c}"][test[target] == c].mean() for c in model.schema.classes]
    size = found.filter(like="in_set_").sum(axis=1).mean()
    print(f"| {name} | each class {min(shares):.1%} to {max(shares):.1%} | {size:.2f} labels |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = sys.argv[1:] or [*REGRESSIONS, *CLASSIFICATIONS]
    print("| Table | Test rows | Coverage | Worst fifth | Score over split's | Over MAPIE's |")
    for name in names:
        (regression if name in REGRESSIONS else classification)(name)
