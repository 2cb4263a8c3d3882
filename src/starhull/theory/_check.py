"""A numerical search for counterexamples to what a loss claims."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from starhull._runtime import TWO_OR_MORE, InputError
from starhull.losses import Constants, Interval, Loss, Modulus, check_interval, resolve_loss

_ROUNDING = 1e-13
_STEP = 1e-4  # Of a finite difference, as a fraction of the segment.
_HESSIAN_STEP = 1e-2  # Longer, since rounding grows with each derivative.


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
    TWO_OR_MORE.require(n_classes=n_classes, n_samples=n_samples)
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
        chords = _draw_chords(loss, predictions, targets, int(n_classes), int(n_samples), rng)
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


@dataclass(frozen=True)
class Inequality:
    """left <= c right on each segment, or c left <= right if `is_lower`, up to rounding `slack`."""

    claim: str
    left: np.ndarray
    right: np.ndarray
    slack: Any
    is_lower: bool = False

    def sides(self, constant: float) -> tuple[np.ndarray, np.ndarray, Any]:
        if self.is_lower:
            return constant * self.left, self.right, self.slack
        return self.left, constant * self.right, self.slack

    def best_constant(self) -> float:
        if self.is_lower:
            ratios = ((self.right + self.slack) / self.left)[self.left > 0]
            return max(0.0, float(ratios.min(initial=inf)))
        return float(((self.left - self.slack) / self.right)[self.right > 0].max(initial=0.0))


class Chords:
    """The loss f along segments from `a` to `b`, of shape (n,) or (n, k).

    Each inequality is exact for a segment of any length, so only rounding needs an allowance.
    """

    def __init__(self, loss: Loss, a: np.ndarray, b: np.ndarray, y: np.ndarray) -> None:
        self.loss, self.a, self.b, self.y = loss, a, b, y
        self.length, self.ones = _norm(b - a), np.ones(len(y))
        self.start, self.end = self._value(0), self._value(1)
        self.gradients = self._gradient(0), self._gradient(1)
        self.slopes = self._slope(0), self._slope(1)
        self.bregman = self.end - self.start - self.slopes[0]
        # What rounding can do to a value and to a gradient, the points' own rounding included.
        size, steepness = _norm(a) + _norm(b), _norm(self.gradients[0]) + _norm(self.gradients[1])
        curvature = _norm(self.gradients[1] - self.gradients[0]) / self.length
        magnitudes = abs(self.start) + abs(self.end)
        self.noise = _ROUNDING * (magnitudes + np.median(magnitudes) + steepness * size)
        self.gradient_noise = _ROUNDING * (steepness + np.median(steepness) + curvature * size)

    def finiteness(self) -> Inequality:
        is_finite = np.isfinite(self.bregman + self._value(0.5) + self.slopes[1])
        claim = "(count of NaN or infinite f and f' from a to b) <= 0"
        return Inequality(claim, 1.0 * ~is_finite, 0 * self.ones, 0.0)

    def gradient(self) -> Inequality:
        """The slope lies between the secants on its two sides, even at a kink."""
        middle, slope = self._value(0.5), self._slope(0.5)
        before = (middle - self._value(0.5 - _STEP)) / _STEP
        after = (self._value(0.5 + _STEP) - middle) / _STEP
        return Inequality(
            "|gradient - finite difference| at (a + b)/2 <= the difference's own error",
            abs(slope - (before + after) / 2) / self.length,
            (abs(after - before) / 2 + 1e-5 * abs(slope)) / self.length,
            (self.noise / _STEP + 1e-7 * abs(self.slopes[1] - self.slopes[0])) / self.length,
        )

    def convexity(self) -> Inequality:
        claim = "f((a + b)/2) <= (f(a) + f(b))/2"
        return Inequality(claim, self._value(0.5), (self.start + self.end) / 2, self.noise)

    def self_bounding(self) -> Inequality:
        claim = "|f'(a)|^2 <= 2 smoothness f(a)"
        squares = (_norm(self.gradients[0]) - self.gradient_noise).clip(0) ** 2
        return Inequality(claim, squares, 2 * (self.start + self.noise), 0.0)

    def upper_bounds(self) -> dict[str, Inequality]:
        rise, change = abs(self.end - self.start), _norm(self.gradients[1] - self.gradients[0])
        return {
            "range": Inequality("|f(b) - f(a)| <= range", rise, self.ones, self.noise),
            "lipschitz": Inequality(
                "|f(b) - f(a)| <= lipschitz |b - a|", rise, self.length, self.noise
            ),
            "smoothness": Inequality(
                "|f'(b) - f'(a)| <= smoothness |b - a|", change, self.length, self.gradient_noise
            ),
            "self_concordance": self._self_concordance(),
        }

    def lower_bounds(self) -> dict[str, Inequality]:
        (first, last), slack = self.slopes, self.gradient_noise * self.length

        def bound(claim: str, left: np.ndarray) -> Inequality:
            return Inequality(f"{claim} <= (f'(b) - f'(a))(b - a)", left, last - first, slack, True)

        return {
            "strong_convexity": bound("strong_convexity |b - a|^2", self.length**2),
            # The integral of f'' >= eta f'^2, which says that -1/f' rises at a rate of eta.
            "exp_concavity": bound("exp_concavity f'(a) f'(b) (b - a)^2", first * last),
        }

    def modulus(self, mu: Modulus) -> Inequality:
        of_losses = mu.distance == "loss"
        apart = abs(self.end - self.start) if of_losses else self.length
        d = "|f(b) - f(a)|" if of_losses else "|b - a|"
        claim = f"{mu.coefficient:.6g} {d}^{mu.power:g} <= f(b) - f(a) - f'(a)(b - a)"
        return Inequality(claim, apart**mu.power, self.bregman, self.noise, is_lower=True)

    def _self_concordance(self) -> Inequality:
        """|f'''| <= 2 S f''^1.5 says that f''^-1/2 is S-Lipschitz."""
        near = (self._slope(_HESSIAN_STEP) - self.slopes[0]) / _HESSIAN_STEP
        far = (self.slopes[1] - self._slope(1 - _HESSIAN_STEP)) / _HESSIAN_STEP
        noise = self.gradient_noise * self.length / _HESSIAN_STEP + np.finfo(float).tiny
        flatter = np.minimum(near, far).clip(0) + noise
        steeper = np.maximum(np.maximum(near, far) - noise, flatter)
        claim = "|f''(b)^-1/2 - f''(a)^-1/2| <= self_concordance |b - a|"
        return Inequality(claim, (flatter**-0.5 - steeper**-0.5) * self.length, self.length, 0.0)

    def _point(self, t: float) -> np.ndarray:
        return (1 - t) * self.a + t * self.b

    def _value(self, t: float) -> np.ndarray:
        return _shaped(self.loss.value(self._point(t), self.y), self.y.shape, "value")

    def _gradient(self, t: float) -> np.ndarray:
        return _shaped(self.loss.gradient(self._point(t), self.y), self.a.shape, "gradient")

    def _slope(self, t: float) -> np.ndarray:
        """The derivative along the segment, for a step of its whole length."""
        return (self._gradient(t) * (self.b - self.a)).reshape(len(self.y), -1).sum(axis=1)


def _draw_chords(
    loss: Loss,
    predictions: Interval,
    targets: Interval | None,
    n_classes: int,
    count: int,
    rng: np.random.Generator,
) -> Chords:
    """Segments of lengths over three orders of magnitude, many with an end on the boundary."""

    def within(interval: Interval, shape: tuple[int, ...]) -> np.ndarray:
        fractions = rng.uniform(-0.1, 1.1, shape).clip(0, 1)
        return (1 - fractions) * interval[0] + fractions * interval[1]

    shape = (count, n_classes) if n_classes > 2 or not loss.binary else (count,)
    if len(shape) == 2 and loss.takes == "probabilities":
        probabilities = rng.dirichlet(np.full(n_classes, 0.3), (2, count))
        a, far = predictions[0] + (1 - n_classes * predictions[0]) * probabilities
    else:
        a, far = within(predictions, (2, *shape))
    y = rng.integers(n_classes, size=count) if targets is None else within(targets, (count,))
    fractions = (10 ** rng.uniform(-3, 1, count)).clip(max=1).reshape(-1, *[1] * (len(shape) - 1))
    b = (1 - fractions) * a + fractions * far
    is_long = _norm(b - a) > 1e-6 * (predictions[1] - predictions[0])
    return Chords(loss, a[is_long], b[is_long], y[is_long])


def _norm(values: np.ndarray) -> np.ndarray:
    return abs(values) if values.ndim == 1 else np.linalg.norm(values, axis=1)


def _shaped(values: Any, shape: tuple[int, ...], method: str) -> np.ndarray:
    if np.shape(values) != shape:
        raise InputError(
            f"The loss's {method} returned shape {np.shape(values)}, not {shape}: it must give "
            "each row's own, without a sum or a mean."
        )
    return np.asarray(values, dtype=np.float64)


def _worst(chords: Chords, test: Inequality, constant: float) -> Counterexample | None:
    left, right, slack = test.sides(constant)
    excess = np.nan_to_num(left - right - slack - 1e-9 * abs(right), nan=0.0)
    index = int(excess.argmax())
    if excess[index] <= 0:
        return None
    a, b, y = (values[index].tolist() for values in (chords.a, chords.b, chords.y))
    return Counterexample(test.claim, a, b, y, float(left[index]), float(right[index]))
