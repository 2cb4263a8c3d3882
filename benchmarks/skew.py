"""How often the asymptotic bound misses on real squared errors, beside Student's.

On each regression task, two models are fitted on 60% of the rows. The other rows are
the population: the gain on them of the average over the better model is the truth, and samples
are drawn from it with replacement.

Usage, from the repository's root: python benchmarks/skew.py
"""

import numpy as np
from _tasks import MORE_TASKS, TASKS, load_numeric
from scipy.special import stdtrit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge

from starhull.mixing.certificates._comparison import bound_mean

SIZES, RUNS, ALPHA = (100, 1000), 2000, 0.05


def differences(task):
    """Each test row's squared error under the average, minus that under the better model."""
    X, X_test, y, y_test = load_numeric(task, seed=0)
    models = Ridge(), HistGradientBoostingRegressor(max_iter=30, learning_rate=0.2, random_state=0)
    errors = np.array([model.fit(X, y).predict(X_test) - y_test for model in models])
    return errors.mean(axis=0) ** 2 - errors[np.argmin((errors**2).mean(axis=1))] ** 2


def compare(population, n):
    """The share of misses of Student's bound and of starhull's, and the median ratio of widths."""
    samples = np.random.default_rng(n).choice(population, (RUNS, n))
    means = samples.mean(axis=1)
    student = means - stdtrit(n - 1, ALPHA) * samples.std(axis=1, ddof=1) / np.sqrt(n)
    own = np.array([bound_mean(sample, np.inf, ALPHA)() for sample in samples])
    misses = [np.mean(bound < population.mean()) for bound in (student, own)]
    return *misses, np.median((own - means) / (student - means))


if __name__ == "__main__":
    populations = [differences(task) for task in TASKS + MORE_TASKS if task.kind == "regression"]
    print(f"{len(populations)} tables, {RUNS:,} samples of each size")
    for n in SIZES:
        student, own, widths = np.array([compare(population, n) for population in populations]).T
        for name, misses in (("Student", np.sort(student)), ("starhull", np.sort(own))):
            print(
                f"n = {n}, {name}: missed {misses.mean():.1%} on average, {np.median(misses):.1%} "
                f"on the median table, {misses[-2]:.1%} and {misses[-1]:.1%} on the worst two"
            )
        print(f"n = {n}: {np.median(widths):.2f} times as wide on the median table")
