"""A numerical search for counterexamples to what a loss claims."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Constants, Interval, Loss, Modulus, check_interval, resolve_loss
from starhull.theory._arguments import check_counts
from starhull.theory._chords import Chords, Inequality, draw_chords


@dataclass(frozen=True)
class Counterexample:
    """Two predictions, a and b, and a target at which `left <= right` fails beyond rounding."""

    claim: str
    a: Any
    b: Any
    y: Any
    left: float
    right: float

    def __str__(self) -> str:
        return (
            f"{self.claim} fails at a = {self.a}, b = {self.b}, y = {self.y}: "
            f"{self.left:.6g} > {self.right:.6g}"
        )


@dataclass(frozen=True)
class LossCheck:
    """The result of a search. To find no counterexample is evidence, not proof.

    Attributes
    ----------
    checked : tuple of str
        "finite", "gradient", "convexity", and each property for which a constant was claimed.
    counterexamples : dict of str to Counterexample
        The worst one for each property that failed.
    observed : Constants
        The best constants that the sampled points allow. The true ones can only be worse.
    passed : bool
    """

    checked: tuple[str, ...]
    counterexamples: dict[str, Counterexample]
    observed: Constants

    @property
    def passed(self) -> bool:
        return not self.counterexamples

    def __str__(self) -> str:
        if self.passed:
            return f"Found no counterexample to: {', '.join(self.checked)}."
        return "\n".join(f"{name}: {point}" for name, point in self.counterexamples.items())


def check_loss(
    loss: str | Loss,
    prediction_range: Interval | None = None,
    target_range: Interval | None = None,
    *,
    constants: Constants | None = None,
    n_classes: int = 2,
    n_samples: int = 20_000,
    random_state: Any = 0,
) -> LossCheck:
    """Look for a point at which a loss is not what it claims to be.

    The gradient and convexity are always checked. So is each claimed constant: "range",
    "lipschitz", "smoothness", "strong_convexity", "exp_concavity", "self_concordance", and every
    (mu, d) "modulus". "self_bounding", f'^2 <= 2 smoothness f, is checked unless the loss declares
    its smoothness for these ranges alone. Only `value` and `gradient` are called.

    Parameters
    ----------
    loss : str or starhull.losses.Loss
    prediction_range, target_range, n_classes
        As for `Loss.constants`. The ranges must be bounded.
    constants : Constants, optional
        The claims to test. By default, those that the loss declares.
    n_samples : int
        Pairs of predictions to try, near and far.
    random_state : int, Generator or None

    Examples
    --------
    >>> class Careless(Loss):
    ...     def value(self, prediction, y):
    ...         return (prediction - y) ** 2
    ...     def gradient(self, prediction, y):
    ...         return prediction - y
    >>> list(check_loss(Careless(), (0, 1)).counterexamples)
    ['gradient']
    >>> check_loss("squared_error", (-1, 1), constants=Constants(exp_concavity=1.0)).passed
    False
    """
    loss = resolve_loss(loss)
    check_counts(2, n_classes=n_classes, n_samples=n_samples)
    if n_classes > 2 and not loss.multiclass:
        raise InputError("This loss takes one number a row: leave out n_classes.")
    if loss.takes == "means":
        prediction_range = target_range if prediction_range is None else prediction_range
        target_range = prediction_range if target_range is None else target_range
    predictions = _bounded("prediction_range", prediction_range, loss.domain)
    targets = None
    if loss.task == "regression":
        targets = _bounded("target_range", target_range, loss.target_domain)
    claims = constants or loss.constants(predictions, targets, n_classes)
    # Self-bounding follows from smoothness only where that holds on the whole domain.
    everywhere = constants or loss.constants(loss.domain, targets, n_classes)
    rng = np.random.default_rng(random_state)
    # A faulty loss may overflow, and that is reported as a counterexample.
    with np.errstate(all="ignore"):
        chords = draw_chords(loss, predictions, targets, int(n_classes), int(n_samples), rng)
        if broken := _worst(chords, chords.finiteness(), 1.0):
            return LossCheck(("finite",), {"finite": broken}, Constants())
        bounds = chords.upper_bounds() | chords.lower_bounds()
        tests = [("gradient", chords.gradient(), 1.0), ("convexity", chords.convexity(), 1.0)]
        tests += [(name, test, getattr(claims, name)) for name, test in bounds.items()]
        if everywhere.smoothness == claims.smoothness:
            tests.append(("self_bounding", chords.self_bounding(), claims.smoothness))
        # This modulus only restates strong convexity, which has a test of its own.
        quadratic = Modulus(claims.strong_convexity / 2, 2, "prediction")
        moduli = [mu for mu in claims.moduli if mu != quadratic]
        tests += [("modulus", chords.modulus(mu), mu.coefficient) for mu in moduli]
        tests = [(name, test, c) for name, test, c in tests if c != (0 if test.is_lower else inf)]
        failures = {name: worst for name, test, c in tests if (worst := _worst(chords, test, c))}
        best = {name: test.best_constant() for name, test in bounds.items()}
    checked = dict.fromkeys(["finite", *(name for name, _, _ in tests)])
    return LossCheck(tuple(checked), failures, Constants(**best, uniform_convexity=None))


def _bounded(name: str, interval: Any, domain: Interval) -> Interval:
    low, high = check_interval(name, interval, domain)
    if not isfinite(high - low):
        raise InputError(f"Give a bounded {name}, such as (0, 5): points are drawn from it.")
    return low, high


def _worst(chords: Chords, test: Inequality, constant: float) -> Counterexample | None:
    left, right, slack = test.sides(constant)
    excess = np.nan_to_num(left - right - slack - 1e-9 * abs(right), nan=0.0)
    index = int(excess.argmax())
    if excess[index] <= 0:
        return None
    a, b, y = (values[index].tolist() for values in (chords.a, chords.b, chords.y))
    return Counterexample(test.claim, a, b, y, float(left[index]), float(right[index]))
