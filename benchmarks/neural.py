"""The networks against scikit-learn's MLP with early stopping, on thirty real tasks.

    python benchmarks/neural.py

Times are CPU seconds on one thread, with the fits taken in turns.
"""

import time
import warnings
from collections import defaultdict

import numpy as np
from _tasks import SEEDS, TASKS, load_numeric
from _timing import threads
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from starhull import NeuralClassifier, NeuralRegressor, losses


def models(task, seed):
    """The peer gets standardised inputs and targets. All else is at its defaults."""
    settings = {"early_stopping": True, "random_state": seed}
    if task.kind == "regression":
        ours = NeuralRegressor
        peer = TransformedTargetRegressor(MLPRegressor(**settings), transformer=StandardScaler())
    else:
        ours, peer = NeuralClassifier, MLPClassifier(**settings)
    return {
        "star": ours(random_state=seed),
        "peer": make_pipeline(StandardScaler(), peer),
        "best checkpoint": ours(max_models=1, random_state=seed),
    }


def mean_loss(model, X, y):
    if hasattr(model, "predict_proba"):
        return losses.Log().value(model.predict_proba(X), np.searchsorted(model.classes_, y)).mean()
    return losses.Squared().value(model.predict(X), y).mean()


def measure(task, seeds):
    """Each model's test loss and seconds, averaged over the seeds."""
    results = defaultdict(list)
    for seed in seeds:
        X_train, X_test, y_train, y_test = load_numeric(task, seed)
        for name, model in models(task, seed).items():
            start = time.process_time()
            model.fit(X_train, y_train)
            seconds = time.process_time() - start
            results[name].append((mean_loss(model, X_test, y_test), seconds))
    return {name: np.mean(pairs, axis=0) for name, pairs in results.items()}


def summarise(label, ratios):
    gains = 100 * (1 - ratios)
    print(
        f"{label}: lower on {(ratios < 1).sum()} of {len(ratios)} tasks; reduction: mean "
        f"{gains.mean():.1f}%, median {np.median(gains):.1f}%, worst {gains.min():.1f}%"
    )


def main():
    warnings.filterwarnings("ignore", category=ConvergenceWarning, module="sklearn.neural_network")
    measure(TASKS[-3], SEEDS[:1])  # Warm up.
    measure(TASKS[4], SEEDS[:1])
    print(f"{'task':18} {'loss':>10} {'peer':>10} {'best ckpt':>10} {'seconds':>8} {'peer':>8}")
    rows = []
    for task in TASKS:
        rows.append(list(measure(task, SEEDS).values()))
        (loss, seconds), (peer_loss, peer_seconds), (best_loss, _) = rows[-1]
        print(
            f"{task.item:18} {loss:10.4g} {peer_loss:10.4g} {best_loss:10.4g} {seconds:8.3f} "
            f"{peer_seconds:8.3f}",
            flush=True,
        )
    ours, peer, best = np.transpose(rows, (1, 2, 0))
    summarise("Test loss against the peer", ours[0] / peer[0])
    summarise("Time against the peer", ours[1] / peer[1])
    summarise("Test loss against the best checkpoint", ours[0] / best[0])
    print(f"Lower loss in no more time on {((ours[0] < peer[0]) & (ours[1] <= peer[1])).sum()}.")
    print(f"Seconds for all tasks: {ours[1].sum():.1f}; the peer: {peer[1].sum():.1f}.")


if __name__ == "__main__":
    with threads(1):
        main()
