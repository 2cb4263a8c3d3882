"""What every loss declares."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any, ClassVar, Literal

from starhull._runtime import InputError

Interval = tuple[float, float]


@dataclass(frozen=True)
class Modulus:
    """The loss lies above each of its tangents by at least `coefficient * d ** power`.

    `d` is the distance between the two predictions, or between their losses. This is the
    (mu, d)-convexity of Vijaykumar (2021, Definition 1), with mu the call of this object.
    """

    coefficient: float
    power: float
    distance: Literal["prediction", "loss"]

    def __call__(self, d: Any) -> Any:
        return self.coefficient * d**self.power


@dataclass(frozen=True)
class Constants:
    """Bounds on a loss f, as a function of the prediction, over given ranges.

    The defaults claim nothing.

    Attributes
    ----------
    range : float
        At least the difference between two predictions' losses on one row.
    lipschitz : float
        At least |f'|.
    smoothness, strong_convexity : float
        Upper and lower bounds on f''.
    exp_concavity : float
        An eta for which exp(-eta f) is concave.
    self_concordance : float
        At least |f'''| / (2 f''^1.5). The loss is self-concordant if this is at most 1.
    uniform_convexity : Modulus or None
        A modulus that does not follow from the constants above.
    """

    range: float = inf
    lipschitz: float = inf
    smoothness: float = inf
    strong_convexity: float = 0.0
    exp_concavity: float = 0.0
    self_concordance: float = inf
    uniform_convexity: Modulus | None = None

    @property
    def moduli(self) -> tuple[Modulus, ...]:
        """Every known (mu, d) modulus. A loss with none has no fast rate."""
        moduli = [] if self.uniform_convexity is None else [self.uniform_convexity]
        if self.strong_convexity > 0:
            moduli.append(Modulus(self.strong_convexity / 2, 2, "prediction"))
        if self.exp_concavity > 0 and isfinite(self.range):
            # Proposition 11, sharpened by exp(-z) - 1 + z >= z^2 / (L + 2) for |z| <= L.
            moduli.append(Modulus(1 / (self.range + 2 / self.exp_concavity), 2, "loss"))
        return tuple(moduli)


class Loss(ABC):
    """A loss of one row's prediction. It is convex in the prediction, unless it says otherwise.

    To define your own, write `value` and `gradient` with NumPy. For a classification loss, `y`
    holds class indices 0, ..., k - 1.

    Attributes
    ----------
    task : "regression" or "classification"
    takes : "means", "probabilities" or "scores"
        What a prediction is. Means are in the target's own units.
    binary, multiclass : bool
        Whether predictions for classes may have shape (n,), and whether shape (n, k).
    smooth : bool
        Whether the gradient is continuous and, for predictions of shape (n,), `hessian` exists.
    is_convex : bool
        If False, `star` searches each segment from a grid, and bounds that need convexity are
        withheld. Linear models refuse such a loss.
    attains_minimum : bool
        False if a row's loss can fall for ever as its score grows.
    domain, target_domain : (float, float)
        Where predictions and regression targets may lie.
    needs_positive_target : bool
        True if a target of exactly 0 is not allowed either.

    Examples
    --------
    >>> import numpy as np
    >>> from starhull import losses, star
    >>> class Linex(losses.Loss):
    ...     def value(self, prediction, y):
    ...         return np.expm1(prediction - y) - (prediction - y)
    ...     def gradient(self, prediction, y):
    ...         return np.expm1(prediction - y)
    >>> star([[1.0, 3.0], [-3.0, -1.0]], [0.0, 2.0], loss=Linex()).weights
    array([0.75, 0.25])
    """

    task: ClassVar[Literal["regression", "classification"]] = "regression"
    takes: ClassVar[Literal["means", "probabilities", "scores"]] = "means"
    binary: ClassVar[bool] = True
    multiclass: ClassVar[bool] = False
    smooth: ClassVar[bool] = False
    is_convex: ClassVar[bool] = True
    attains_minimum: ClassVar[bool] = True
    domain: ClassVar[Interval] = (-inf, inf)
    target_domain: ClassVar[Interval] = (-inf, inf)
    needs_positive_target: ClassVar[bool] = False

    @abstractmethod
    def value(self, prediction: Any, y: Any) -> Any:
        """Each row's loss."""

    @abstractmethod
    def gradient(self, prediction: Any, y: Any) -> Any:
        """The derivative in the prediction; at a kink, any subgradient."""

    def hessian(self, prediction: Any, y: Any) -> Any:
        """The second derivative in the prediction, for predictions of shape (n,)."""
        raise NotImplementedError(f"{type(self).__name__} defines no second derivative.")

    def conjugate(self, slope: Any, y: Any) -> Any:
        """The maximum over s of `slope * s - value(s, y)`: infinite where there is none."""
        raise NotImplementedError(f"{type(self).__name__} defines no conjugate.")

    def constants(
        self,
        prediction_range: Interval | None = None,
        target_range: Interval | None = None,
        n_classes: int = 2,
    ) -> Constants:
        """Curvature and size of the loss while predictions and targets stay in these ranges.

        A range that is not given is the whole domain; but for a loss that takes means, one
        range stands for both.

        Examples
        --------
        >>> from starhull.losses import Squared
        >>> Squared().constants((-1, 1)).exp_concavity
        0.125
        """
        if self.takes == "means":
            prediction_range = target_range if prediction_range is None else prediction_range
            target_range = prediction_range if target_range is None else target_range
        if n_classes < 2:
            raise InputError(f"n_classes must be at least 2; got {n_classes}.")
        predictions = check_interval("prediction_range", prediction_range, self.domain)
        targets = check_interval("target_range", target_range, self.target_domain)
        if not self._describes_value("_constants"):
            return Constants()
        return self._constants(predictions, targets, n_classes)

    def _describes_value(self, method: str) -> bool:
        """False if `method` was inherited from above the class that last defined `value`."""
        owners = (vars(kind) for kind in type(self).__mro__)
        return method in next(names for names in owners if method in names or "value" in names)

    @property
    def _degree(self) -> float | None:
        return None

    def _constants(self, predictions: Interval, targets: Interval, n_classes: int) -> Constants:
        return Constants()

    def _score_of_mean(self, mean: float) -> float:
        return mean if self.task == "regression" else 2 * mean - 1

    def _rounded(self, width: float) -> "Loss":
        """For a loss with one kink, its Moreau envelope: a parabola replaces the kink."""
        raise InputError(
            f"{type(self).__name__} is not smooth, so linear models cannot minimise it. Define "
            "`hessian` and set `smooth = True`."
        )


def check_interval(name: str, interval: Any, domain: Interval) -> Interval:
    """`interval` as two floats inside `domain`, or the domain itself for None."""
    if interval is None:
        return domain
    try:
        low, high = map(float, interval)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be two numbers, (low, high); got {interval!r}.") from None
    if not domain[0] <= low < high <= domain[1]:
        raise InputError(f"{name} must have low < high, both within {domain}; got {interval!r}.")
    return low, high
