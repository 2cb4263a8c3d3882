"""`refit` beside a new fit of the same rows: its time, its test error and its coverage.

    python benchmarks/refit.py TABLES [--split=3] [--tables=NAME,NAME] [--time-limit=60]

TABLES is as for `arena.py`. Last month's model is fitted on 80% of a split's training rows, and
both this month's on all of them. Each has one core.
"""

import sys
import time
import warnings

import numpy as np
from _cases import error, load_case, tables_named
from _tasks import geometric_mean

import starhull


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def test_scores(model, case):
    """The error, and the share of rows that the 90% intervals or sets cover."""
    found, y = model.predict(case.test, interval=0.9), case.test["target"].to_numpy()
    if case.kind == "regression":
        is_covered = (found["lower"] <= y) & (y <= found["upper"])
        return error(case.kind, found["prediction"].to_numpy(), y), is_covered.mean()
    p, sets = (found.filter(regex=f"^{start}").to_numpy() for start in ("p_", "in_set_"))
    covered = sets[np.arange(len(y)), y].mean()
    return error(case.kind, p[:, 1] if case.kind == "binary" else p, y), covered


def measure(case, **options):
    earlier = case.train.sample(frac=0.8, random_state=0)
    old = starhull.fit_table(earlier, "target", **case.options, **options)
    fitted, fit_seconds = timed(starhull.fit_table, case.train, "target", **case.options, **options)
    refitted, refit_seconds = timed(old.refit, case.train, n_jobs=1)
    (stale, _), (new, covered), (again, still) = (
        test_scores(m, case) for m in (old, fitted, refitted)
    )
    print(
        f"{case.table:18}{len(case.train):7,} rows  fit {fit_seconds:5.1f} s  refit "
        f"{refit_seconds:5.1f} s ({refit_seconds / fit_seconds:.2f})  error {again / new:.3f}, "
        f"old model's {stale / new:.3f}  coverage {still:.3f}, fit's {covered:.3f}",
        flush=True,
    )
    return refit_seconds / fit_seconds, again / new, stale / new


if __name__ == "__main__":
    warnings.simplefilter("ignore", starhull.StarhullWarning)  # Of categories only in test rows.
    folder, *words = sys.argv[1:]
    given = dict(word.split("=") for word in words)
    limit = float(given["--time-limit"]) if "--time-limit" in given else None
    names, split = tables_named(folder, given.get("--tables")), int(given.get("--split", 3))
    ratios = np.array([measure(load_case(folder, name, split), time_limit=limit) for name in names])
    print("Geometric means of the time, the error and the old model's error, over the fit's:")
    print(*(f"{geometric_mean(column):.3f}" for column in ratios.T))
