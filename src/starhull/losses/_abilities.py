"""What a loss can do for solvers and learners, beyond its value and its gradient.

Built-in losses declare these in private methods, whose names cannot clash with a user's. A subclass
that redefines `value` is another loss, so it loses whatever was derived from its parent's.
"""

from dataclasses import replace
from typing import Any

from starhull.losses._base import Interval, Loss
from starhull.losses._objective import Objective
from starhull.losses._probabilities import Log


def declared_objective(loss: Any, n_classes: int = 0) -> Objective:
    """That of the loss or of its parent. Without one it has no link, so learners refuse it."""
    return loss._objective(n_classes) if hasattr(loss, "_objective") else Objective(loss, loss)


def objective_of(loss: Loss, n_classes: int, target_range: Interval | None = None) -> Objective:
    """How learners train for this loss. `n_classes` is 0 for regression."""
    if loss._describes_value("_objective"):
        objective = declared_objective(loss, n_classes)
    elif loss.takes == "probabilities":
        # Every proper loss of probabilities has the same best prediction as the log loss.
        objective = replace(Log()._objective(n_classes), is_surrogate=True)
    else:
        objective = Objective(loss, loss)
    return replace(objective, loss=loss, target_range=target_range)


def has_conjugate(loss: Loss) -> bool:
    """A bound on a fit's gap needs it."""
    return loss._describes_value("conjugate")


def can_be_rounded(loss: Loss) -> bool:
    return loss._describes_value("_rounded")


def with_rounded_kink(loss: Loss, width: float) -> Loss:
    return loss._rounded(width)


def is_never_negative(loss: Loss) -> bool:
    """True of every loss in this package. A subclass may override anything."""
    return type(loss).__module__.startswith(f"{__package__}.")


def degree_of(loss: Loss) -> float | None:
    """The d with value(c m, c y) = c^d value(m, y) for every c > 0, if there is one."""
    return loss._degree if loss._describes_value("_degree") else None


def score_of_mean(loss: Loss, mean: float) -> float:
    """About the best constant prediction for targets with this mean."""
    return loss._score_of_mean(mean)


def outside_domain(loss: Loss, y: Any) -> Any:
    """Marks the regression targets that the loss cannot score."""
    low, high = loss.target_domain
    return ((y <= low) if loss.needs_positive_target else (y < low)) | (y > high)
