"""OnlineClassifier against scikit-learn's SGDClassifier, and its memory over a long stream.

Run from the repository root: python benchmarks/online.py
"""

import resource
import time
from statistics import median

import _workloads
import numpy as np
from _timing import threads
from sklearn.linear_model import SGDClassifier

from starhull import LinearClassifier, OnlineClassifier

EPOCHS, REPEATS, ALPHA = 5, 5, 1e-4


def objective(model, X, y):
    margins = (2 * y - 1) * model.decision_function(X)
    return np.logaddexp(0, -margins).mean() + ALPHA / 2 * np.sum(model.coef_**2)


def race(name, X, y):
    """Whole fits in turns, in CPU time. The first round warms up."""
    shared = {"alpha": ALPHA, "tol": None, "max_iter": EPOCHS}
    models = {
        "starhull": OnlineClassifier(**shared),
        "SGDClassifier": SGDClassifier("log_loss", **shared),
        "SGDClassifier, averaged": SGDClassifier("log_loss", average=True, **shared),
    }
    runs = {label: [] for label in models}
    for seed in range(REPEATS + 1):
        for label, model in models.items():
            start = time.process_time()
            model.set_params(random_state=seed).fit(X, y)
            runs[label].append((time.process_time() - start, objective(model, X, y)))
    optimum = LinearClassifier(alpha=ALPHA).fit(X, y).objective_
    for label, results in runs.items():
        seconds, value = map(median, zip(*results[1:], strict=True))
        speed = EPOCHS * len(y) / seconds / 1e6
        print(f"{name}: {label}: {speed:.2f} million rows/s, excess {value - optimum:.1e}")


def stream(n_chunks=1000, height=10_000, width=20):
    rng, model = np.random.default_rng(0), OnlineClassifier()
    truth = rng.normal(size=width)
    for chunk in range(1, n_chunks + 1):
        X = rng.random((height, width)) - 0.5
        model.partial_fit(X, X @ truth > rng.logistic(size=height), classes=[False, True])
        if chunk in (10, 100, n_chunks):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"stream: {chunk * height:,} rows, peak resident memory {peak:.1f} MiB")


if __name__ == "__main__":
    with threads(1):
        stream()  # First, or the workloads would set the peak.
        race("tall", *_workloads.dense(200_000, 100))
        race("text-like", *_workloads.text())
