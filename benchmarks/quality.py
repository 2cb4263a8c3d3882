"""`fit_table` against AutoGluon, with 60 seconds and one core each, on the same splits.

Run from the repository root, with OMP_NUM_THREADS=1:

    python benchmarks/quality.py FOLDER [autogluon] [starhull] [losses] [members] [OPTIONS]

The first two parts fit and keep models in FOLDER, and skip tasks that are already there. Each
takes up to half an hour. The others report. `--more` takes the second list of tasks, `--every=3`
every third task, and `--seeds=0,2` several splits of each task, which the reports average.
"""

import json
import sys
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from _tasks import MORE_TASKS, TASKS, geometric_mean, greedy_weights, load, risk

import starhull

SECONDS = 60
SIZES = (2, 3, 5)


def home(folder, system, task):
    return Path(folder) / system / f"{task.item}-{task.target}-{task.seed}"


def split(task):
    """Tables for fitting and for testing, and the test targets as numbers or class indices."""
    X_train, X_test, y_train, y_test = load(task, task.seed)
    classes = None if task.kind == "regression" else sorted(set(y_train))
    truth = y_test.to_numpy() if classes is None else np.searchsorted(classes, y_test)
    return X_train.assign(**{task.target: y_train}), X_test, truth, classes


def fit_each(folder, tasks, system, fit):
    for task in tasks:
        place = home(folder, system, task)
        if not (place / "result.json").exists():
            place.mkdir(parents=True, exist_ok=True)
            result = fit(task, place)
            (place / "result.json").write_text(json.dumps(result))
            print(system, task.item, result, flush=True)


def timed(job):
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    return result, {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def fit_autogluon(task, place):
    from autogluon.tabular import TabularPredictor

    table, X_test, _, classes = split(task)
    metric = "log_loss" if classes else "mean_squared_error"
    model = TabularPredictor(task.target, task.kind, metric, str(place / "model"), verbosity=0)
    options = {"num_cpus": 1, "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"}}
    _, times = timed(lambda: model.fit(table, time_limit=SECONDS, num_bag_folds=5, **options))
    found = model.predict_proba(X_test)[classes] if classes else model.predict(X_test)
    np.save(place / "test.npy", found.to_numpy())
    return times


def fit_starhull(task, place):
    """Afterwards, outside the limit, the whole pool is refitted for `members`."""
    from starhull._runtime import Deadline
    from starhull.fitting import _fit
    from starhull.tables import open_table

    table, X_test, _, classes = split(task)
    if classes:
        table[task.target] = np.searchsorted(classes, table[task.target])
    options = {"task": "classification" if classes else "regression", "n_jobs": 1}
    with patch.object(_fit, "choose_and_refit", wraps=_fit.choose_and_refit) as spy:
        model, times = timed(
            lambda: starhull.fit_table(
                table, task.target, time_limit=SECONDS, independent=True, **options
            )
        )
    model.save(place / "model.starhull")
    found = model.predict(X_test)
    np.save(place / "test.npy", found.iloc[:, 1:] if classes else found["prediction"])

    results = spy.call_args.args[0]
    [rows] = model.schema.encode(open_table(X_test))
    names = list(results.out_of_fold().predictions)
    refits = results.runner.run([results.refit_job(name, Deadline()) for name in names])
    test = {fit.name: fit.model.predict(rows) for fit in refits}
    np.savez(
        place / "pool.npz",
        names=names,
        y=results.validation_target().y,
        held_out=[results.predictions(name) for name in names],
        test=[test[name] for name in names],
    )
    return times | {"members": list(model.summary.members), "pool": len(names)}


def interval(statistic, *columns):
    """The statistic, and its 95% bootstrap interval over tasks."""
    columns = np.array(columns)
    draws = np.random.default_rng(0).integers(columns.shape[1], size=(5000, columns.shape[1]))
    low, high = np.quantile([statistic(*columns[:, draw]) for draw in draws], [0.025, 0.975])
    return f"{statistic(*columns):.3f} ({low:.3f} to {high:.3f})"


def by_task(values, tasks):
    """Means over each task's splits, which share a table and so are not independent."""
    return np.reshape(values, (-1, len({task.seed for task in tasks}), *np.shape(values)[1:])).mean(
        1
    )


def losses(folder, tasks):
    ratios = []
    for task in tasks:
        places = [home(folder, system, task) for system in ("starhull", "autogluon")]
        ours, theirs = (risk(np.load(p / "test.npy"), split(task)[2], task) for p in places)
        own, peer = (json.loads((p / "result.json").read_text()) for p in places)
        ratios.append(ours / theirs)
        seconds = ", ".join(
            f"{r['seconds']:.0f} s (CPU {r['cpu_seconds']:.0f})" for r in (own, peer)
        )
        print(f"{task.item:18} {ratios[-1]:.3f}  {seconds}  {' + '.join(own['members'])}")
    ratios = np.exp(by_task(np.log(ratios), tasks))
    print(f"Lower on {np.sum(ratios < 1)} of {len(ratios)}; median {np.median(ratios):.3f}")
    print(f"Geometric mean ratio {interval(geometric_mean, ratios)}")


def members(folder, tasks):
    """Each mixture's cut in test loss from the best single candidate, all chosen out of fold."""
    gains, sizes = [], []
    for task in tasks:
        pool, truth = np.load(home(folder, "starhull", task) / "pool.npz"), split(task)[2]
        held_out, test, y = list(pool["held_out"]), pool["test"], pool["y"]
        loss = "squared_error" if task.kind == "regression" else "log_loss"
        classes = None if task.kind == "regression" else np.arange(truth.max() + 1)
        mixtures = [starhull.star(held_out, y, loss, None, size, classes) for size in SIZES]
        weights = greedy_weights(held_out, y, task)
        found = [*(m.combine(list(test)) for m in mixtures), np.tensordot(weights, test, 1)]
        single = risk(test[mixtures[0].best], truth, task)
        gains.append([100 * (1 - risk(p, truth, task) / single) for p in found])
        sizes.append(np.count_nonzero(weights))
    *stars, greedy = by_task(gains, tasks).T
    print(f"Greedy, {np.mean(sizes):.1f} members: gain {interval(np.mean, greedy)}%")
    for size, gain in zip(SIZES, stars, strict=True):
        share = interval(lambda own, whole: own.mean() / whole.mean(), gain, greedy)
        print(f"At most {size}: gain {interval(np.mean, gain)}%, share of greedy's {share}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", starhull.StarhullWarning)  # Of categories only in test rows.
    folder, *words = sys.argv[1:]
    options = dict(word.split("=") for word in words if "=" in word)
    seeds = options.get("--seeds", "0").split(",")
    listed = (MORE_TASKS if "--more" in words else TASKS)[:: int(options.get("--every", 1))]
    tasks = [task._replace(seed=int(seed)) for task in listed for seed in seeds]
    for system, fit in (("autogluon", fit_autogluon), ("starhull", fit_starhull)):
        if system in words:
            fit_each(folder, tasks, system, fit)
    for part in (losses, members):
        if part.__name__ in words:
            part(folder, tasks)
