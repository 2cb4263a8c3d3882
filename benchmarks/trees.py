"""Predicting from a model file, against each tree ensemble's own `predict_proba`."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from _timing import THREAD_COUNTS, median_seconds, threads
from lightgbm import LGBMClassifier
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

import starhull

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(5_000, 20)), rng.normal(size=(20_000, 20))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * rng.normal(size=len(X)) > 0

    for model in (
        HistGradientBoostingClassifier(),
        LGBMClassifier(verbose=-1),
        ExtraTreesClassifier(),
    ):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.starhull"
            starhull.save(model.fit(X, y), path, X)
            loaded = starhull.load(path)
        for count in THREAD_COUNTS:
            if "n_jobs" in model.get_params():
                model.set_params(n_jobs=count)
            with threads(count):
                jobs = {"own": model.predict_proba, "file": loaded.predict_proba}
                seconds = median_seconds({name: partial(job, new) for name, job in jobs.items()})
            ratio = seconds["own"] / seconds["file"]
            print(f"{type(model).__name__}, {count} thread(s): {ratio:.1f}x as fast from the file")
