"""Serving the default fits of real tables, against LightGBM's 100 default trees on each.

One record goes from a dict to a dict; LightGBM takes a ready NumPy row. The two take turns.
"""

import json
import sys
import time
import warnings

import lightgbm
import numpy as np
import pandas as pd
from _real import CLASSIFICATIONS, REGRESSIONS, TEXTS, as_matrix, fitted, split

N_CALLS, TURN = 10_000, 500


def fit_peer(model, train, target):
    classes, X = model.schema.classes, as_matrix(model, train)
    y = train[target] if classes is None else train[target].map(classes.index).astype(int)
    kind = lightgbm.LGBMRegressor if classes is None else lightgbm.LGBMClassifier
    return kind(verbose=-1, n_jobs=1).fit(X, y).booster_


def microseconds(calls):
    """Each call's time for each of its inputs."""
    times = [[] for _ in calls]
    for start in range(0, N_CALLS, TURN):
        for (call, inputs), own in zip(calls, times, strict=True):
            for at in range(start, start + TURN):
                given, before = inputs[at % len(inputs)], time.perf_counter_ns()
                call(given)
                own.append(time.perf_counter_ns() - before)
    return np.array(times) / 1000


def compare(name):
    (train, test, target), model = split(name, n_test=2000), fitted(name, warm=True)
    peer, rows = fit_peer(model, train, target), as_matrix(model, test)[:, None]
    records = json.loads(test.drop(columns=target).to_json(orient="records"))
    own, theirs = microseconds(
        [(model.predict_one, records), (lambda row: peer.predict(row, num_threads=1), rows)]
    )
    batch, seconds = pd.concat([test] * (50_000 // len(test))), []
    for _ in range(3):
        start = time.perf_counter()
        model.predict(batch)
        seconds.append(time.perf_counter() - start)
    ratio = np.median(own) / np.median(theirs)
    figures = [np.median(own), np.quantile(own, 0.999), np.median(theirs)]
    cells = [
        *(f"{value:.0f}" for value in figures),
        f"{ratio:.2f}",
        f"{1e6 * min(seconds) / len(batch):.1f}",
    ]
    print(f"| {name} | {' + '.join(model.summary.members)} | {' | '.join(cells)} |", flush=True)
    return ratio


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Table | Members | Median, µs | 99.9% | LightGBM | Ratio | In a batch, µs a row |")
    ratios = [compare(name) for name in sys.argv[1:] or [*REGRESSIONS, *CLASSIFICATIONS, *TEXTS]]
    print(f"Ratio: median {np.median(ratios):.2f}, worst {max(ratios):.2f}")
