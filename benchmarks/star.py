"""`star` against one read of its matrix, and at ten times the size.

Usage: python benchmarks/star.py [read] [others] [scaling]
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
from _timing import THREAD_COUNTS, median_seconds, threads
from scipy.special import expit

from starhull import star


def candidates(n, m, loss="log_loss", lead=0.0):
    """Noisy copies of one signal with correlated errors. One has the share `lead` less noise."""
    rng = np.random.default_rng(0)
    signal = rng.normal(size=n)
    loadings = rng.normal(size=(5, m))
    loadings /= np.linalg.norm(loadings, axis=0)
    scores = rng.standard_normal((n, m))
    scores += rng.normal(size=(n, 5)) @ loadings
    scores *= 0.4 * (1 + 0.2 * rng.random(m))
    scores[:, m // 2] *= 1 - lead
    scores += signal[:, None]
    if loss == "log_loss":
        return expit(scores, out=scores), (rng.random(n) < expit(signal)).astype(int)
    return scores, signal + rng.normal(size=n)


def in_reads(label, matrix, job):
    n, m = matrix.shape
    row, column = np.ones(m, matrix.dtype), np.ones(n, matrix.dtype)
    jobs = {"right": lambda: matrix @ row, "left": lambda: column @ matrix, "star": job}
    for count in THREAD_COUNTS:
        with threads(count):
            seconds = median_seconds(jobs, repeats=9)
        one_read = min(seconds["left"], seconds["right"])
        print(
            f"{label}, {count} thread(s): {seconds['star'] / one_read:.2f} reads "
            f"({seconds['star'] * 1e3:.0f} ms, one read {one_read * 1e3:.0f} ms)"
        )


def read():
    for loss in ("log_loss", "squared_error"):
        for field in ("close race", "clear winner"):
            matrix, y = candidates(100_000, 1_000, loss, lead=0.5 * (field == "clear winner"))
            for order in "CF":
                matrix = np.asarray(matrix, order=order)
                label = f"{loss}, {field}, order {order}"
                in_reads(label, matrix, partial(star, matrix, y, loss))


def others():
    matrix, y = candidates(100_000, 1_000)
    weights = np.random.default_rng(1).random(len(y))
    in_reads("log_loss, weighted", matrix, partial(star, matrix, y, sample_weight=weights))
    in_reads("huber", matrix, partial(star, matrix, y, "huber"))
    in_reads("log_loss, 5 members", matrix, partial(star, matrix, y, max_models=5))


def scaling():
    shapes = [(100_000, 300), (1_000_000, 300), (100_000, 3_000)]
    jobs = {shape: partial(star, *candidates(*shape)) for shape in shapes}
    seconds = median_seconds(jobs)
    for shape, job in jobs.items():
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(
            f"{shape}: {seconds[shape] / seconds[shapes[0]]:.1f}x the time, "
            f"{peak / 1e6:.0f} MB beside a matrix of {8 * shape[0] * shape[1] / 1e6:.0f} MB"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (read, others, scaling)}
    for name in sys.argv[1:] or parts:
        parts[name]()
