"""What keeping rows out of a model costs: its test loss over that of a fit with `keep_rows`.

Run from the repository root, with OMP_NUM_THREADS=1:

    python benchmarks/privacy.py [small] [real]

`small` is the tables of _tasks.py. `real` is those of real_tables.py, with ids and text, cut to
30,000 training rows. The fits have no time limit, so only the option differs. Each part takes about
half an hour.
"""

import sys
import warnings

import numpy as np
from _tasks import MORE_TASKS, TASKS, load
from real_tables import TABLES, split_table

import starhull

MAX_ROWS = 30_000


def small():
    for task in (*TASKS, *MORE_TASKS):
        yield f"{task.item}:{task.target}", task.kind, *load(task, 0)


def real():
    for table in TABLES:
        _, _, X, X_test, y, y_test = split_table(table)
        is_known = np.isin(y_test, y[:MAX_ROWS]) | (table.kind == "regression")
        yield table.name, table.kind, X[:MAX_ROWS], X_test[is_known], y[:MAX_ROWS], y_test[is_known]


def loss_on_test(kind, X, X_test, y, y_test, keep_rows):
    task = "regression" if kind == "regression" else "classification"
    options = {"task": task, "independent": True, "keep_rows": keep_rows, "n_jobs": 1}
    model = starhull.fit_table(X.assign(target_=y), "target_", **options)
    return model.evaluate(X_test.assign(target_=y_test)).loss


if __name__ == "__main__":
    warnings.simplefilter("ignore", starhull.StarhullWarning)
    for part in (small, real):
        if part.__name__ not in (sys.argv[1:] or [part.__name__]):
            continue
        ratios = []
        for name, *split in part():
            private, kept = (loss_on_test(*split, keep_rows) for keep_rows in (False, True))
            ratios.append(private / kept)
            print(f"{name:34} {private:12.6g} {kept:12.6g} {ratios[-1]:.3f}", flush=True)
        mean, least, most = np.exp(np.mean(np.log(ratios))), min(ratios), max(ratios)
        print(f"{len(ratios)} {part.__name__} tables: {mean:.4f}, from {least:.3f} to {most:.3f}")
