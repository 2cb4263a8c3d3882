"""Each plan of `theory.plan`, carried out on a distribution so small that risks are exact."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit
from scipy.stats import uniform_direction

from starhull.estimators import LinearClassifier, OnlineClassifier
from starhull.losses import Hinge, Logistic, Loss
from starhull.theory._plan import Plan, plan
from starhull.theory.experiments._outcome import Outcome

_RADIUS = 4.0
# On rows of length 1. Both losses are at most 1 at w = 0.
_PROBLEMS = {
    "Lipschitz, hinge loss": (Hinge(), {"lipschitz": 1.0}),
    "Smooth, logistic loss": (Logistic(), {"smoothness": 1 / 4}),
}


class _LinearTruth:
    """Forty rows, each with both labels, whose probabilities follow a steep logistic model."""

    def __init__(self, loss: Loss, rng: np.random.Generator) -> None:
        points = uniform_direction(dim=4).rvs(40, random_state=rng)
        probs = expit(6 * points[:, 0])
        self.X, self.y = np.vstack([points, points]), np.repeat([1, 0], len(points))
        self.masses, self.loss = np.concatenate([probs, 1 - probs]) / len(points), loss
        best = LinearClassifier(loss, alpha=0, radius=_RADIUS, fit_intercept=False, tol=1e-6)
        self.min_risk = best.fit(self.X, self.y, self.masses).objective_

    def excess(self, w: np.ndarray) -> float:
        return float(self.masses @ self.loss.value(self.X @ w, self.y) - self.min_risk)

    def learn(self, planned: Plan, rng: np.random.Generator) -> np.ndarray:
        """The weights that `planned` finds on a fresh sample."""
        if planned.alpha is not None:
            batch = LinearClassifier(self.loss, alpha=planned.alpha, fit_intercept=False, tol=1e-5)
            return batch.fit(self.X, self.y, rng.multinomial(planned.n_rows, self.masses)).coef_[0]
        assert planned.step is not None
        rows = rng.choice(len(self.y), planned.n_rows, p=self.masses)
        online = OnlineClassifier(
            self.loss, alpha=0, fit_intercept=False, step=planned.step, average=True, shuffle=False
        )
        return online.partial_fit(self.X[rows], self.y[rows], classes=[0, 1]).coef_[0]


def run(targets: Sequence[float] = (0.025, 0.05, 0.1, 0.2), runs: int = 20) -> Outcome:
    rng, outcome = np.random.default_rng(0), Outcome()
    for title, (loss, constants) in _PROBLEMS.items():
        problem = _LinearTruth(loss, rng)
        excesses: dict[str, list[float]] = {"RLM": [], "SGD": []}
        for target in targets:
            for planned in plan(target, _RADIUS, **constants):
                trials = [problem.excess(problem.learn(planned, rng)) for _ in range(runs)]
                excesses[planned.method.upper()].append(float(np.mean(trials)))
        start = problem.excess(np.zeros(problem.X.shape[1]))
        claim = f"{title}: there is something to learn, as w = 0 misses every target"
        outcome.check(claim, "its excess", start, low=max(targets))
        for method, means in excesses.items():
            claim = f"{title}: {method} meets every target with the planned rows"
            ratio = np.divide(means, targets).max()
            outcome.check(claim, "largest mean excess / target", ratio, high=1)
        axes = "Target excess risk", "Mean excess risk at the planned rows", targets
        theory = {"target": targets, "w = 0": np.full(len(targets), start)}
        outcome.plot(title, *axes, excesses, theory, x_scale="linear", y_scale="linear")
    return outcome
