"""Fits every candidate on a case once, and keeps what it predicted and how long it took."""

import time
from pathlib import Path

import numpy as np
from _trials import trials

from starhull._runtime import Deadline
from starhull.fitting._compile import compile_for
from starhull.fitting._reading import read_and_plan
from starhull.fitting._recipes import recipes_for
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._job import Job
from starhull.fitting.selection._runner import Runner, Workers, one_thread_per_fit
from starhull.graph import texts_of, with_texts
from starhull.model import FitOptions
from starhull.tables import open_table

# Splits are planned as under a long limit, since a replay can drop some but not add any.
_SECONDS = 600


def store_case(case, folder):
    """Writes `NAME.npz` for each candidate that has none, and `case.npz` for the targets."""
    options = FitOptions("target", **case.options)
    plan = read_and_plan(case.train, options, Deadline(_SECONDS))
    with open_table(case.test).parse(list(case.test)[:-1]) as parsed:
        batches = list(plan.training.schema.encode(parsed))
    X_test = with_texts(np.concatenate(batches), texts_of(batches[-1]))
    data, folder = plan.training.data, Path(folder, case.name)
    recipes = recipes_for(data.target, plan.objective, plan.sizing)
    learners = {name: recipe.build(0) for name, recipe in (recipes | trials(recipes)).items()}
    folder.mkdir(parents=True, exist_ok=True)
    compile_for(data, plan.objective, learners.values(), 1)
    runner = Runner(learners, data, plan.objective, plan.splits, Workers(1), measures_latency=True)
    rows = [split.validation for split in plan.splits]
    np.savez(
        folder / "case.npz",
        kind=case.kind,
        n_rows=len(data),
        fold_sizes=list(map(len, rows)),
        y=data.target.y[np.concatenate(rows)],
        y_test=case.test["target"],
    )
    for name in learners:
        if not (path := folder / f"{name}.npz").exists():
            start = time.perf_counter()
            with one_thread_per_fit():
                arrays = _fit(name, CrossValidation(runner), X_test)
            if arrays:
                np.savez(path, **arrays)
            print(
                case.name, name, f"{time.perf_counter() - start:.1f} s" * bool(arrays), flush=True
            )


def _fit(name, cv, X_test):
    cv.run([Job(name, split, keeps_model=True) for split in range(len(cv.splits))])
    if failure := cv.failure(name):
        return print(failure)
    fits = list(cv.fits[name].values())
    [refit] = cv.runner.run([cv.refit_job(name, Deadline())])
    return {
        "out_of_fold": cv.predictions(name).astype(np.float32),
        "test": refit.model.predict(X_test).astype(np.float32),
        "test_by_fold": np.array([fit.model.predict(X_test) for fit in fits], np.float32),
        "fold_seconds": np.mean([fit.fit_time - fit.shared_seconds for fit in fits]),
        "refit_seconds": refit.fit_time - refit.shared_seconds,
        "shared_seconds": np.mean([fit.shared_seconds for fit in fits]),
        "encoders": repr(getattr(cv.runner.learners[name], "encoders", ())),
        "latency": fits[0].latency,
    }
