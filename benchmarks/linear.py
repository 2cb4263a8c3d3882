"""The linear models against the fastest of scikit-learn, glum and skglm.

Each peer gets the loosest tolerance that reaches the workload's relative suboptimality, and its
best input format. starhull's time includes validation and the proof of that suboptimality.

Usage: python benchmarks/linear.py [WORKLOAD ...] [auto] [scaling] [plot]
"""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import _workloads as workloads
import numpy as np
from _timing import THREAD_COUNTS, median_seconds, threads
from glum import GeneralizedLinearRegressor
from scipy import sparse
from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, PoissonRegressor, Ridge
from sklearn.metrics import log_loss
from sklearn.svm import LinearSVC

from starhull import LinearClassifier, LinearRegressor, losses

# A peer maps (tolerance, alpha, number of rows) to an estimator.


def sklearn_logistic(solver, **extra):
    return lambda tol, alpha, n: LogisticRegression(
        C=1 / (n * alpha), solver=solver, tol=tol, max_iter=10_000, random_state=0, **extra
    )


def glum(family):
    return lambda tol, alpha, n: GeneralizedLinearRegressor(
        family=family, alpha=alpha, l1_ratio=0, gradient_tol=tol
    )


def skglm(datafit):
    return lambda tol, alpha, n: GeneralizedLinearEstimator(
        datafit(), penalties.L1_plus_L2(alpha, 0.0), solvers.ProxNewton(tol=tol, max_iter=200)
    )


LOGISTIC = {
    "newton-cholesky": sklearn_logistic("newton-cholesky"),
    "glum": glum("binomial"),
    "lbfgs": sklearn_logistic("lbfgs"),
    "newton-cg": sklearn_logistic("newton-cg"),
    "liblinear": sklearn_logistic("liblinear"),
    "skglm": skglm(datafits.Logistic),
}
TEXT = {
    "liblinear dual": sklearn_logistic("liblinear", dual=True),
    **{name: sklearn_logistic(name) for name in ("newton-cg", "lbfgs", "liblinear", "sag")},
}
SOFTMAX = {name: sklearn_logistic(name) for name in ("newton-cg", "lbfgs", "newton-cholesky")}
POISSON = {
    **{
        name: lambda tol, alpha, n, name=name: PoissonRegressor(
            alpha=alpha, solver=name, tol=tol, max_iter=10_000
        )
        for name in ("newton-cholesky", "lbfgs")
    },
    "glum": glum("poisson"),
}
RIDGE = {
    **{
        name: lambda tol, alpha, n, name=name: Ridge(n * alpha, solver=name, tol=tol)
        for name in ("cholesky", "lsqr", "sparse_cg")
    },
    "glum": glum("normal"),
}
HINGE = {
    "liblinear dual": lambda tol, alpha, n: LinearSVC(
        C=1 / (n * alpha), loss="hinge", tol=tol, max_iter=10**6, random_state=0
    )
}
POISSON_MODEL, HINGE_MODEL = partial(LinearRegressor, "poisson"), partial(LinearClassifier, "hinge")

# name: (data, our estimator, the loss, peers with the likely winner first, suboptimality)
WORKLOADS = {
    "tall": (
        lambda: workloads.dense(200_000, 100),
        LinearClassifier,
        losses.Logistic(),
        LOGISTIC,
        1e-8,
    ),
    "wide": (
        lambda: workloads.dense(40_000, 500),
        LinearClassifier,
        losses.Logistic(),
        LOGISTIC,
        1e-8,
    ),
    "text": (workloads.text, LinearClassifier, losses.Logistic(), TEXT, 1e-8),
    "flights": (workloads.flights, LinearClassifier, losses.Logistic(), LOGISTIC, 1e-8),
    "softmax": (
        lambda: workloads.classes(50_000, 100, 10),
        LinearClassifier,
        losses.Softmax(),
        SOFTMAX,
        1e-8,
    ),
    "poisson": (
        lambda: workloads.counts(200_000, 100),
        POISSON_MODEL,
        losses.Poisson(),
        POISSON,
        1e-8,
    ),
    "ridge": (
        lambda: workloads.numbers(200_000, 100),
        LinearRegressor,
        losses.Squared(),
        RIDGE,
        1e-8,
    ),
    "hinge": (lambda: workloads.dense(5_000, 100), HINGE_MODEL, losses.Hinge(), HINGE, 1e-4),
    "text-hinge": (workloads.text, HINGE_MODEL, losses.Hinge(), HINGE, 1e-4),
    "small": (
        lambda: workloads.dense(200, 10),
        LinearClassifier,
        losses.Logistic(),
        LOGISTIC,
        1e-8,
    ),
    "small-ridge": (
        lambda: workloads.numbers(200, 10),
        LinearRegressor,
        losses.Squared(),
        RIDGE,
        1e-8,
    ),
}


class Contest:
    """One workload at C = 1, with its optimum."""

    def __init__(self, name):
        make_data, ours, self.loss, self.peers, self.goal = WORKLOADS[name]
        self.X, self.y = make_data()
        self.alpha = 1 / len(self.y)
        self.ours = lambda tol: ours(alpha=self.alpha, tol=tol)
        solved = self.ours(self.goal * 1e-3).fit(self.X, self.y)
        self.optimum = solved.objective_ - solved.gap_
        # tol is relative to the best constant's loss, and the goal to the optimum.
        constant = ours(alpha=1.0).fit(np.zeros((len(self.y), 1)), self.y).objective_
        self.our_tol = self.goal * self.optimum / constant

    def suboptimality(self, model):
        coef = np.atleast_2d(model.coef_)
        scores = self.X @ coef.T + model.intercept_
        values = self.loss.value(scores if len(coef) > 1 else scores[:, 0], self.y)
        risk = values.mean() / (2 if self.loss == losses.Squared() else 1)
        return (risk + self.alpha / 2 * np.sum(coef**2)) / self.optimum - 1

    def job(self, name, tol):
        X = self.X
        if name in ("glum", "skglm"):  # They work by columns.
            X = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)
        make = (
            self.ours
            if name == "starhull"
            else lambda t: self.peers[name](t, self.alpha, len(self.y))
        )
        return lambda: make(tol).fit(X, self.y)

    def curve(self, name, give_up=np.inf):
        """(CPU seconds, suboptimality, job) at tighter tolerances, until the goal or `give_up`."""
        if name in ("starhull", "skglm"):  # These compile on first use.
            self.job(name, 10.0)()
        for tol in 10.0 ** (np.arange(0.5, -8, -0.5) if "dual" in name else -np.arange(1.0, 13)):
            job = self.job(name, tol)
            start = time.process_time()
            model = job()
            seconds, reached = time.process_time() - start, self.suboptimality(model)
            yield seconds, reached, job
            if reached <= self.goal or seconds > give_up:
                return

    def contenders(self):
        """The peers that reach the goal within half again the time of the fastest."""
        timings, fastest = {}, np.inf
        for name in self.peers:
            with threads(1):
                *_, (seconds, reached, job) = self.curve(name, give_up=1.5 * fastest)
            if reached <= self.goal:
                timings[name], fastest = (seconds, job), min(fastest, seconds)
        return {
            name: job for name, (seconds, job) in timings.items() if seconds <= 1.5 * fastest + 0.01
        }


def race(name):
    contest = Contest(name)
    jobs = {"starhull": contest.job("starhull", contest.our_tol), **contest.contenders()}
    assert contest.suboptimality(jobs["starhull"]()) <= contest.goal
    if name == "flights":
        jobs["starhull, dense"] = partial(
            contest.ours(contest.our_tol).fit, contest.X.toarray(), contest.y
        )
    report(name, jobs, repeats=15 if "small" in name else 3)


def report(label, jobs, repeats):
    for count in THREAD_COUNTS:
        with threads(count):
            seconds = median_seconds(jobs, repeats)
        ours = {name: seconds.pop(name) for name in jobs if name.startswith("starhull")}
        peer = min(seconds, key=seconds.get)
        for name, taken in ours.items():
            print(
                f"{label}, {count} thread(s): {name} {seconds[peer] / taken:.1f}x "
                f"({taken:.3g} s, {peer} {seconds[peer]:.3g} s)",
                flush=True,
            )


def auto():
    X, y = workloads.dense(150_000, 100)
    models = {
        "starhull": LinearClassifier(),
        **{
            s: LogisticRegressionCV(solver=s, scoring="neg_log_loss")
            for s in ("lbfgs", "newton-cholesky")
        },
    }
    report("auto", {name: partial(m.fit, X[:50_000], y[:50_000]) for name, m in models.items()}, 3)
    for name, model in models.items():
        print(f"  test loss of {name}: {log_loss(y[50_000:], model.predict_proba(X[50_000:])):.6f}")


def scaling():
    for label, make in (("dense", partial(workloads.dense, d=100)), ("text", workloads.text)):
        data = {n: make(n) for n in (200_000, 2_000_000)}
        jobs = {n: partial(LinearClassifier(alpha=1 / n).fit, *pair) for n, pair in data.items()}
        seconds = median_seconds(jobs, repeats=3)
        for n, (X, _) in data.items():
            size = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
            tracemalloc.start()
            jobs[n]()
            share = tracemalloc.get_traced_memory()[1] / size
            tracemalloc.stop()
            print(
                f"{label}, {n} rows: {seconds[n] / seconds[200_000]:.1f}x as long, {share:.0%} of X"
            )


def plot():
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(2, 2, figsize=(10, 7), sharex=True, layout="constrained")
    colours, lines = {}, {}
    for panel, name in zip(panels.flat, ["tall", "text", "flights", "hinge"], strict=True):
        contest = Contest(name)
        for solver in ("starhull", *contest.peers):
            with threads(1):
                points = [(s, max(r, 1e-11)) for s, r, _ in contest.curve(solver, give_up=1.5)]
            colour = colours.setdefault(solver, f"C{len(colours)}")
            panel.loglog(*zip(*points, strict=True), "o-", color=colour, label=solver, markersize=4)
        panel.axhline(contest.goal, color="grey", linestyle=":")
        panel.set(title=name, xlabel="CPU seconds", ylabel="relative suboptimality")
        lines |= {line.get_label(): line for line in panel.lines[:-1]}
    figure.legend(handles=lines.values(), loc="outside right center")
    figure.savefig("suboptimality.png", dpi=90)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|glum|skglm")
    parts = {name: partial(race, name) for name in WORKLOADS} | {
        f.__name__: f for f in (auto, scaling, plot)
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
