"""The result of aggregation, which needs only NumPy."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from starhull._runtime import InputError, align, by_rows, is_dask, map_rows

if TYPE_CHECKING:
    from starhull.losses import Loss


@dataclass(frozen=True, eq=False, kw_only=True)
class Mixture:
    """A weighted average of a few candidates.

    Attributes
    ----------
    members : list
        The candidates to ship, in the order chosen: names if the input had names, else indices.
    weights : ndarray of shape (n_members,)
        Positive, and summing to 1.
    best : int or name
        The best single candidate. With more than two members, or under a latency budget, it may
        not be among them; under a budget it is the best that fits.
    risk : float
        The mixture's mean loss on the rows that chose it, so an optimistic estimate.
    risks : ndarray of shape (n_candidates,)
        Each candidate's mean loss, in input order; infinite for one that was left out.
    names : list or None
        Each candidate's name, if the input had names.
    loss : starhull.losses.Loss
        The loss that was minimised.
    classes : ndarray or None
        The label of each probability column. None for regression.
    target_range : (float, float) or None
        Members are clipped to this range before they are averaged.
    floor : float
        Members are raised to this, as estimators do with predicted counts. Targets may be lower.
    gap : float or None
        With `max_models=None`, a bound on how far the objective is above that of the best
        convex combination on the same rows. None if a latency budget rules that one out.
    cost : float or None
        The sum of the members' costs, if costs were given.
    chosen_on : "same", "out-of-fold" or "adapted"
        What `certify` must take the rows that chose it to be. Estimators set this.
    """

    members: list[Any]
    weights: np.ndarray
    best: Any
    risk: float
    risks: np.ndarray
    loss: Loss
    names: list[Hashable] | None = None
    classes: np.ndarray | None = None
    target_range: tuple[float, float] | None = None
    floor: float = -np.inf
    gap: float | None = None
    cost: float | None = None
    chosen_on: Literal["same", "out-of-fold", "adapted"] = "same"

    def combine(self, predictions: Any) -> np.ndarray:
        """The weighted average of the members' predictions, as float64.

        `predictions` holds all the candidates, laid out as for `star`, or is a mapping or data
        frame that holds at least the members. Dask arrays give a lazy Dask array.
        """
        if is_dask(predictions):
            predictions = by_rows(predictions, "predictions")
        columns = [self._pick(predictions, member) for member in self.members]
        columns = [by_rows(c, "predictions") if is_dask(c) else _floats(c) for c in columns]
        if len({column.shape for column in columns}) > 1:
            shapes = {m: column.shape for m, column in zip(self.members, columns, strict=True)}
            raise InputError(f"The members' predictions must share one shape; got {shapes}.")
        average = partial(_average, self.weights, self.prediction_range)
        rows = next(filter(is_dask, columns), None)
        if rows is None:
            return average(*columns)
        return map_rows(average, *(align(column, "predictions", rows) for column in columns))

    @property
    def prediction_range(self) -> tuple[float, float] | None:
        """What members are clipped to: the target range and the floor together."""
        if self.floor == -np.inf:
            return self.target_range
        low, high = self.target_range or (-np.inf, np.inf)
        return max(low, self.floor), high

    def alone(self, candidate: Hashable) -> Mixture:
        """One candidate in the place of the members, with its own risk, and clipped as they are."""
        risk = float(self.risks[self._position(candidate)])
        return replace(
            self, members=[candidate], weights=np.ones(1), risk=risk, gap=None, cost=None
        )

    def _position(self, candidate: Hashable) -> int:
        return candidate if self.names is None else self.names.index(candidate)  # type: ignore[return-value]

    def _pick(self, predictions: Any, member: Hashable) -> Any:
        is_frame = hasattr(predictions, "columns")
        if isinstance(predictions, Mapping) or (is_frame and self.names is not None):
            if member not in (list(predictions.columns) if is_frame else predictions):
                raise InputError(f"The predictions lack {member!r}: give each of {self.members}.")
            return predictions[member]
        if isinstance(predictions, list | tuple):
            by_candidate = predictions
        else:
            is_special = is_dask(predictions) or hasattr(predictions, "filled")
            matrix: Any = predictions if is_special else np.asarray(predictions)
            by_candidate = matrix.swapaxes(0, 1) if matrix.ndim > 1 else matrix
        if len(by_candidate) != len(self.risks):
            raise InputError(
                f"Got predictions of {len(by_candidate)} candidates, but the mixture was chosen "
                f"from {len(self.risks)}: give them all, or a mapping that holds {self.members}."
            )
        return by_candidate[self._position(member)]

    def __repr__(self) -> str:
        terms = " + ".join(
            f"{weight:.3g} * [{member!r}]"
            for weight, member in zip(self.weights, self.members, strict=True)
        )
        best_risk = self.alone(self.best).risk
        return f"Mixture({terms}, risk={self.risk:.6g}, best single={best_risk:.6g})"


def _floats(column: Any) -> np.ndarray:
    """Masked predictions become NaN, as in `star`."""
    return np.asarray(np.ma.filled(np.asanyarray(column, np.float64), np.nan))


def _average(weights: np.ndarray, limits: tuple[float, float] | None, *columns: Any) -> np.ndarray:
    mixed = np.zeros(columns[0].shape)
    for weight, column in zip(weights, columns, strict=True):
        column = np.asarray(column, dtype=np.float64)
        mixed += weight * (column if limits is None else np.clip(column, *limits))
    # Rounding can carry an average just past the range.
    return mixed if limits is None else np.clip(mixed, *limits)
