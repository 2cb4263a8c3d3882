"""Slow, obvious versions of what `star` computes, and problems to run both on."""

import cvxpy as cp
import numpy as np
from scipy.special import expit, softmax

from starhull import losses


class Linex(losses.Loss):
    def value(self, prediction, y):
        return np.expm1(prediction - y) - (prediction - y)

    def gradient(self, prediction, y):
        return np.expm1(prediction - y)


class Tube(losses.Loss):
    def value(self, prediction, y):
        return np.maximum(np.abs(prediction - y) - 0.3, 0)

    def gradient(self, prediction, y):
        return np.sign(prediction - y) * (np.abs(prediction - y) > 0.3)


# (loss, numbers per row and candidate)
CASES = [
    *[(loss, k) for loss in (losses.Log(), losses.Brier()) for k in (1, 2, 4)],
    (losses.Log(floor=1e-30), 1),
    (losses.Log(floor=0.3), 3),
    (losses.Softmax(), 3),
    *[
        (loss, 1)
        for loss in (
            *(losses.Squared(), losses.Power(1.2), losses.Power(3), losses.Huber(0.5)),
            *(losses.Absolute(), losses.Quantile(0.8), losses.Poisson(), losses.PoissonDeviance()),
            *(losses.Logistic(), losses.Hinge(), losses.SquaredHinge(), Linex(), Tube()),
        )
    ],
]


def case_id(case):
    loss, k = case
    return f"{type(loss).__name__}{''.join(f'-{v}' for v in vars(loss).values())}-k{k}"


def make_problem(loss, k, seed, n=120, m=11):
    """Noisy copies of one signal, in the form that the loss takes."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(n, 1, k))
    scores = signal + rng.normal(size=(n, m, k)) * rng.uniform(0.3, 1.2, size=(m, 1))
    if k > 1:
        y = (signal[:, 0] + rng.gumbel(size=(n, k))).argmax(axis=1)
        y[:k] = range(k)
        return (softmax(scores, axis=2) if loss.takes == "probabilities" else scores), y
    signal, scores = signal[:, 0, 0], scores[:, :, 0]
    if loss.task == "classification":
        y = (rng.random(n) < expit(2 * signal)).astype(int)
        y[:2] = 0, 1
        return (expit(2 * scores) if loss.takes == "probabilities" else scores), y
    if loss.target_domain[0] == 0:
        return (np.exp(scores) if loss.takes == "means" else scores), rng.poisson(np.exp(signal))
    return scores, signal + 0.5 * rng.normal(size=n)


def risk(loss, prediction, y, weights=None):
    return np.average(loss.value(np.asarray(prediction, dtype=float), y), weights=weights)


def lowest_on_segment(objective):
    low, high = 0.0, 1.0
    for _ in range(70):
        left, right = high - 0.618034 * (high - low), low + 0.618034 * (high - low)
        low, high = (low, right) if objective(left) <= objective(right) else (left, high)
    return objective(low), low


def brute_force_star(loss, predictions, y, weights=None, q_penalty=0.0):
    """Every risk, then (objective, step, partner) of the best of all M line searches."""
    columns = np.asarray(predictions, dtype=float).swapaxes(0, 1)
    risks = np.array([risk(loss, column, y, weights) for column in columns])
    best = risks.argmin()

    def search(k):
        def objective(t):
            mixed = risk(loss, (1 - t) * columns[best] + t * columns[k], y, weights)
            return (1 - q_penalty) * mixed + q_penalty * ((1 - t) * risks[best] + t * risks[k])

        return (*lowest_on_segment(objective), k)

    return risks, min(search(k) for k in range(len(columns)))


def convex_oracle(loss, predictions, y, weights):
    """The best convex combination's weights, by CVXPY, from formulas written afresh."""
    x = cp.Variable(predictions.shape[1], nonneg=True)
    if predictions.ndim == 3:
        p = cp.vstack([predictions[:, :, c] @ x for c in range(predictions.shape[2])]).T
        outcomes = np.eye(predictions.shape[2])[y]
    else:
        p = predictions @ x
        if loss.takes == "probabilities":
            p, outcomes = cp.vstack([1 - p, p]).T, np.eye(2)[y]
    if p.ndim == 2:
        k, observed = p.shape[1], cp.sum(cp.multiply(p, outcomes), axis=1)
    formulas = {
        "Log": lambda: -cp.log((1 - loss.floor) * observed + loss.floor / k),
        "Brier": lambda: cp.sum(cp.square(p - outcomes), axis=1),
        "Softmax": lambda: cp.log_sum_exp(p, axis=1) - observed,
        "Squared": lambda: cp.square(p - y),
        "Power": lambda: cp.power(cp.abs(p - y), loss.p),
        "Huber": lambda: cp.huber(p - y, loss.delta),
        "Absolute": lambda: cp.abs(p - y),
        "Quantile": lambda: cp.maximum(loss.level * (y - p), (1 - loss.level) * (p - y)),
        "Poisson": lambda: cp.exp(p) - cp.multiply(y, p),
        "PoissonDeviance": lambda: p - cp.multiply(y, cp.log(p)),
        "Logistic": lambda: cp.logistic(-cp.multiply(2 * y - 1, p)),
        "Hinge": lambda: cp.pos(1 - cp.multiply(2 * y - 1, p)),
        "SquaredHinge": lambda: cp.square(cp.pos(1 - cp.multiply(2 * y - 1, p))),
        "Linex": lambda: cp.exp(p - y) - (p - y),
        "Tube": lambda: cp.pos(cp.abs(p - y) - 0.3),
    }
    objective = formulas[type(loss).__name__]() @ (weights / weights.sum())
    cp.Problem(cp.Minimize(objective), [cp.sum(x) == 1]).solve(cp.CLARABEL)
    solution = np.maximum(x.value, 0)
    return solution / solution.sum()
