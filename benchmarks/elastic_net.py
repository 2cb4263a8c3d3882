"""The L1 penalty against the fastest of skglm, celer, glum and scikit-learn.

Every fit, at every alpha, must come within a relative 1e-6 of the optimum. Each peer gets the
loosest tolerance that does so. starhull's time includes validation and the proof of that
suboptimality. The search for the peers' tolerances is slow, so its result is kept in `build/`.

Usage: python benchmarks/elastic_net.py [WORD ...], to run the workloads with all those words.
"""

import json
import multiprocessing
import sys
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

import _workloads as workloads
import numpy as np
from _sparse_peers import PEERS
from _timing import THREAD_COUNTS, median_seconds, threads

from starhull import LinearClassifier, LinearRegressor, losses

GOAL, SEED = 1e-6, 1
SEARCHES = Path(__file__).parents[1] / "build" / f"elastic-net-peers-{SEED}.json"
FAMILIES = {
    "lasso": (LinearRegressor, losses.Squared()),
    "logistic": (partial(LinearClassifier, fit_intercept=False), losses.Logistic()),
    "tweedie": (LinearRegressor, losses.Tweedie(1.5)),
}
# The path's last alpha and the single one, as fractions of the first at which a column enters.
FRACTIONS = {"tall": (1e-3, 1e-2), "wide": (1e-2, 5e-2), "text": (1e-3, 3e-3)}


class Contest:
    """One workload, with a lower bound on the optimum at each of its alphas."""

    def __init__(self, family, shape, length):
        self.family, self.shape = family, shape
        self.X, self.y = workloads.sparse_truth(family, shape, SEED)
        kind, self.loss = FAMILIES[family]
        self.model = partial(kind, self.loss, l1_ratio=1)
        (constant,) = self.model().fit_path(self.X, self.y, 1)
        last, single = FRACTIONS[shape]
        fractions = np.geomspace(1, last, 50) if length == "path" else np.array([single])
        self.alphas = constant.alpha * fractions
        solved = self.model(tol=GOAL / 1000).fit_path(self.X, self.y, self.alphas)
        self.optima = np.array([model.objective_ - model.gap_ for model in solved])
        self.n_used = np.count_nonzero(solved[-1].coef_)
        # tol is relative to the best constant's loss, and the goal to the optimum.
        self.our_tol = GOAL * self.optima.min() / constant.objective_

    def ours(self):
        model = self.model(alpha=self.alphas[0], tol=self.our_tol)
        if len(self.alphas) == 1:
            models = [model.fit(self.X, self.y)]
        else:
            models = model.fit_path(self.X, self.y, self.alphas)
        return [(model.coef_.ravel(), model.intercept_) for model in models]

    def job(self, name, tol):
        return partial(PEERS[self.family][name], self.family, self.X, self.y, self.alphas, tol)

    def suboptimality(self, fits):
        scale = 0.5 if self.family == "lasso" else 1.0
        objectives = [
            scale * self.loss.value(self.X @ coef + intercept, self.y).mean() + a * abs(coef).sum()
            for (coef, intercept), a in zip(fits, self.alphas, strict=True)
        ]
        return np.max(objectives / self.optima) - 1

    def attempt(self, name, tol, limit):
        """CPU seconds and suboptimality, from a process that is ended after `limit` seconds."""
        receiver, sender = multiprocessing.Pipe(duplex=False)

        def run():
            start = time.process_time()
            fits = self.job(name, tol)()
            sender.send((time.process_time() - start, self.suboptimality(fits)))

        process = multiprocessing.get_context("fork").Process(target=run)
        process.start()
        result = receiver.recv() if receiver.poll(limit) else (np.inf, np.inf)
        process.kill()
        process.join()
        return result

    def search(self, name, limit):
        """The time at the loosest tolerance that reaches the goal, to half a decade."""
        if name.startswith("skglm"):  # It compiles on first use.
            PEERS[self.family][name](self.family, self.X, self.y, self.alphas[:1], 1e3)
        for tol in 10.0 ** -np.arange(2, 13):
            seconds, reached = self.attempt(name, tol, limit)
            if seconds == np.inf:
                break
            if reached <= GOAL:
                faster, reached = self.attempt(name, tol * 10**0.5, limit)
                return (faster, tol * 10**0.5) if reached <= GOAL else (seconds, tol)
        return np.inf, None

    def contenders(self):
        """The tolerances of the peers within twice the fastest's time, which threads might undo."""
        names = [name for name in PEERS[self.family] if self.shape == "tall" or "Gram" not in name]
        timings, fastest = {}, 20.0
        with threads(1):
            # The likely winner goes first, so that the others can be cut short.
            for name in sorted(names, key=lambda name: (self.shape, name) != ("tall", "glum")):
                timings[name] = self.search(name, limit=3 * fastest + 0.3)
                fastest = min(fastest, timings[name][0])
        print("  " + ", ".join(f"{name} {seconds:.2g} s" for name, (seconds, _) in timings.items()))
        return {name: tol for name, (seconds, tol) in timings.items() if seconds <= 2 * fastest}


def race(label):
    """For each number of threads, the fastest peer's time over starhull's."""
    contest = Contest(*label.split())
    searches = json.loads(SEARCHES.read_text()) if SEARCHES.exists() else {}
    if label not in searches:
        searches[label] = contest.contenders()
        SEARCHES.parent.mkdir(exist_ok=True)
        SEARCHES.write_text(json.dumps(searches, indent=1))
    jobs = {name: contest.job(name, tol) for name, tol in searches[label].items()}
    assert contest.suboptimality(contest.ours()) <= GOAL
    ratios = []
    for count in THREAD_COUNTS:
        with threads(count):
            seconds = median_seconds(
                {"starhull": contest.ours, **jobs}, 1 if "path" in label else 5
            )
        ours, peer = seconds.pop("starhull"), min(seconds, key=seconds.get)
        ratios.append(seconds[peer] / ours)
        print(
            f"{label} ({contest.n_used} columns used), {count} thread(s): {ratios[-1]:.1f}x "
            f"({ours:.3g} s, {peer} {seconds[peer]:.3g} s)",
            flush=True,
        )
    return ratios


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn|glum|skglm|celer|multiprocessing")
    names = product(FAMILIES, FRACTIONS, ("one", "path"))
    table = [race(" ".join(words)) for words in names if set(sys.argv[1:]) <= set(words)]
    for count, ratios in zip(THREAD_COUNTS, zip(*table, strict=True), strict=True):
        mean = geometric_mean(ratios)
        print(f"{count} thread(s): geometric mean {mean:.1f}x, least {min(ratios):.1f}x")
