"""The experiments on the claims of the Convex Learning slides."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
from scipy.special import expit
from scipy.stats import uniform_direction

from starhull.estimators import LinearClassifier, LinearRegressor, OnlineClassifier, OnlineRegressor
from starhull.losses import Hinge, Logistic, Loss
from starhull.solvers import minimize
from starhull.theory._convex_learning import Plan, measure_stability, plan, stability_bound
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


def run_sample_sizes(targets: Sequence[float] = (0.025, 0.05, 0.1, 0.2), runs: int = 20) -> Outcome:
    """Each plan of `theory.plan`, carried out on a distribution so small that risks are exact."""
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


_N_ROWS = 40
_STANDARD_ERRORS = 4


def run_stability(
    penalties: Sequence[float] = (0.001, 0.003, 0.01, 0.03, 0.1), runs: int = 150
) -> Outcome:
    """Penalised logistic regression on few rows: stability, the gap, and the bounds on both."""
    rng = np.random.default_rng(0)
    X = uniform_direction(dim=20).rvs(20_000, random_state=rng)
    y = rng.random(len(X)) < expit(6 * X[:, 0])
    estimators = [LinearClassifier(alpha=2 * lam, fit_intercept=False) for lam in penalties]
    results = [
        measure_stability(estimator, X, y, "log_loss", n_rows=_N_ROWS, n_trials=runs)
        for estimator in estimators
    ]
    rises, rise_errors, gaps, gap_errors, training = np.transpose(
        [astuple(each) for each in results]
    )
    bounds = {
        "Lipschitz": [stability_bound(lam, _N_ROWS, lipschitz=1) for lam in penalties],
        "smooth": [
            stability_bound(lam, _N_ROWS, smoothness=1 / 4, training_risk=risk)
            for lam, risk in zip(penalties, training, strict=True)
        ],
    }
    outcome, z_score = Outcome(), (abs(rises - gaps) / np.hypot(rise_errors, gap_errors)).max()
    claim = "Replace-one stability equals the generalisation gap, at every penalty"
    outcome.check(claim, "largest difference, in standard errors", z_score, high=_STANDARD_ERRORS)
    for kind, bound in bounds.items():
        claim = f"The gap is within the bound for a {kind} loss"
        outcome.check(claim, "largest gap / bound", (gaps / bound).max(), high=1)
    claim = "A larger penalty narrows the gap"
    outcome.check(claim, "largest change in the gap", np.diff(gaps).max(), high=0)
    claim = "A larger penalty fits the sample less well"
    outcome.check(claim, "smallest change in training risk", np.diff(training).min(), low=0)

    axes, gap = ("Penalty lambda", "Log loss", penalties), {"generalisation gap": gaps}
    theory = {f"{kind} bound": bound for kind, bound in bounds.items()}
    outcome.plot("Stability is the gap", *axes, {"replace-one stability": rises, **gap}, theory)
    curves = {"training risk": training, **gap, "their sum, the true risk": training + gaps}
    outcome.plot("Fitting against stability", *axes, curves, y_scale="linear")
    return outcome


_EXAMPLES = {"12.8": ("an unbounded class", None), "12.9": ("unbounded gradients", 1.0)}
_MIN_EXCESS = 0.25


def run_unlearnable(sizes: Sequence[int] = (10, 100, 1000, 10_000)) -> Outcome:
    """Examples 12.8 and 12.9 of Shalev-Shwartz and Ben-David (2014), with the loss (w x - y)^2.

    One distribution always gives the common row; the other gives a rare row with probability u. A
    sample of m common rows is likely under both, and no answer to it suits both.
    """
    outcome, prob = Outcome(), min((1 - _rarity(m)) ** m for m in sizes)
    claim = "Both laws give a sample of common rows alone at least 99% of the time"
    outcome.check(claim, "smallest probability", prob, low=0.99)
    for example, (flaw, radius) in _EXAMPLES.items():
        estimators = {
            "least squares": LinearRegressor(alpha=0),
            "ridge": LinearRegressor(alpha=3),
            "SGD": OnlineRegressor(alpha=0, step=0.1, average=True, tol=None, max_iter=1),
        }
        title, curves = f"Example {example}: {flaw}", {}
        for name, estimator in estimators.items():
            estimator.set_params(radius=radius, fit_intercept=False)
            curves[name] = [worse_excess(estimator, m) for m in sizes]
            claim = f"Example {example}, {flaw}: {name} fails under one law at every m"
            outcome.check(claim, "smallest excess", min(curves[name]), low=_MIN_EXCESS)
        bound = {"no learner is below 1/4": np.full(len(sizes), _MIN_EXCESS)}
        outcome.plot(title, "Rows", "Excess risk under the worse law", sizes, curves, bound)
    return outcome


def worse_excess(estimator: LinearRegressor | OnlineRegressor, m: int) -> float:
    """The larger of the two distributions' excess risks, after learning from m common rows."""
    u = _rarity(m)
    rare_x, common_x = (1.0, u) if estimator.radius is None else (1 / u, 1.0)
    w = estimator.fit(np.full((m, 1), common_x), np.full(m, -1.0)).coef_[0]
    common_loss, rare_loss = (w * common_x + 1) ** 2, (w * rare_x) ** 2
    min_mixed_risk = (1 - u) / (1 + u * (1 - u))
    return float(max(common_loss, u * rare_loss + (1 - u) * common_loss - min_mixed_risk))


def _rarity(m: int) -> float:
    return float(np.log(100 / 99) / (2 * m))


# The ravine lies along the axes, which favours the rules with a step for each coordinate.
_CURVATURES = np.geomspace(1e-3, 1, 10)
_STEPS = {"sgd": 1.0, "momentum": 1.0, "adagrad": 0.5, "rmsprop": 0.01, "adam": 0.01}
_N_STEPS = 300
_ALPHA = 1e-3
_TOLERANCE = 1e-3


def run_optimizers(passes: Sequence[int] = (1, 2, 4, 8, 16, 32), n_rows: int = 5000) -> Outcome:
    """The five update rules: with exact gradients in a ravine, and row by row on a classifier."""
    steps = np.arange(1, _N_STEPS + 1)
    excesses = {name: _descend(name, step) for name, step in _STEPS.items()}
    bound = _CURVATURES.max() * len(_CURVATURES) / (2 * steps)
    gaps, outcome = _gaps(passes, n_rows), Outcome()
    claim = "After t steps of 1/beta, gradient descent is within beta |w*|^2 / (2 t)"
    outcome.check(claim, "largest excess / bound", (excesses["sgd"] / bound).max(), high=1)
    for name, values in excesses.items():
        if name != "sgd":
            claim = f"In a ravine, {name} ends lower than plain gradient descent"
            outcome.check(claim, "ratio of the excesses", values[-1] / excesses["sgd"][-1], high=1)
    for name, (*_, last) in gaps.items():
        claim = f"Row by row, {name} nears the batch solver's optimum"
        outcome.check(claim, f"excess after {passes[-1]} passes", last, low=-1e-9, high=_TOLERANCE)

    # Some rules reach rounding error, which would flatten the rest of the picture.
    visible = {
        f"{name}, step {_STEPS[name]:g}": np.where(values > 1e-9, values, np.nan)
        for name, values in excesses.items()
    }
    title, y_label = "Exact gradients, condition number 1,000", "Excess over the minimum"
    outcome.plot(title, "Steps", y_label, steps, visible, {"bound for sgd": bound})
    title = "Logistic regression, derived steps"
    outcome.plot(title, f"Passes over {n_rows:,} rows", y_label, passes, gaps)
    return outcome


def _descend(optimizer: str, step: float) -> np.ndarray:
    """The value after each step, from 0, of a quadratic that is least at (1, ..., 1)."""
    path: list[np.ndarray] = []
    minimize(
        lambda w: _CURVATURES * (w - 1),
        np.zeros(len(_CURVATURES)),
        step=step,
        n_steps=_N_STEPS,
        optimizer=optimizer,
        callback=path.append,
    )
    return (np.array(path) - 1) ** 2 @ _CURVATURES / 2


def _gaps(passes: Sequence[int], n_rows: int) -> dict[str, list[float]]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20)) + rng.normal(size=(n_rows, 1))
    y = rng.random(n_rows) < expit(X @ rng.normal(0, 0.4, 20))
    min_risk = LinearClassifier(alpha=_ALPHA, tol=1e-10).fit(X, y).objective_

    def gap(optimizer: str, n_passes: int) -> float:
        model = OnlineClassifier(optimizer=optimizer, alpha=_ALPHA, tol=None, max_iter=n_passes)
        return model.fit(X, y).objective_ - min_risk

    return {name: [gap(name, n_passes) for n_passes in passes] for name in _STEPS}
