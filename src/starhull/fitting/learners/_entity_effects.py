"""What each fitted entity adds to a model that was made for new ones: shrunken random effects."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from starhull.graph import (
    Affine,
    Function,
    Lookup,
    Mix,
    Part,
    Product,
    Select,
    apply_part,
    as_prediction,
    chain,
)
from starhull.losses import Objective, Target

# The rows' worth of "no effect" that each entity is given. Leaving out one row at a time picks one.
_PRIORS = (0.03, 0.1, 0.3, 1.0, 2.0, 4.0, 8.0, 16.0, 40.0, 150.0, 1e9)
_SLOPE_PRIORS = (1e9, 30.0, 3.0, 0.3)
_MAX_ROWS_TO_TUNE = 30_000

# A factor and a term for each entity, and each row's prediction if that row were left out.
_Effects = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class EntityEffects:
    """An entity's predictions are multiplied by its factors, and then its term is added.

    Attributes
    ----------
    feature : int
        The position of the ids.
    ids : ndarray
        Ascending.
    factors, terms : ndarray of shape (n_ids, n_outputs)
    """

    feature: int
    ids: np.ndarray
    factors: np.ndarray
    terms: np.ndarray

    @classmethod
    def fit(
        cls,
        feature: int,
        ids: np.ndarray,
        prediction: np.ndarray,
        target: Target,
        objective: Objective,
    ) -> tuple[Self, np.ndarray]:
        """From each row's id, which may be blank, and its prediction as a new entity.

        Also gives each row's prediction with the effects that its entity's other rows would give.
        """
        rows, left_out = np.flatnonzero(~np.isnan(ids)), prediction.copy()
        distinct, codes = np.unique(ids[rows], return_inverse=True)
        is_ratio = target.exposure is not None or objective.link in ("log", "logit")
        effects = _ratios if is_ratio else _lines
        is_of_means = is_ratio or objective.predicts_mean
        step = 1 + len(rows) // _MAX_ROWS_TO_TUNE
        is_tuned_on = codes % step == 0
        tuning_rows, tuning_codes = rows[is_tuned_on], codes[is_tuned_on] // step
        sample = target.take(tuning_rows)

        def loss(priors: tuple[float, float]) -> float:
            predicted = effects(prediction[tuning_rows], sample, tuning_codes, *priors)[2]
            losses = objective.row_losses(np.maximum(predicted, objective.floor), sample.y)
            losses = losses if is_of_means else np.abs(predicted - sample.y)
            return float(np.nan_to_num(sample.weights @ losses, nan=np.inf))

        priors = min(product(_PRIORS, _SLOPE_PRIORS[: 1 if is_ratio else None]), key=loss)
        factors, terms, left_out[rows] = effects(
            prediction[rows], target.take(rows), codes, *priors
        )
        if not is_of_means:  # Effects are means, from which a quantile lies some way off.
            errors = Target(sample.y - left_out[tuning_rows], None, sample.weights)
            shift = errors.best_constant(Objective(objective.loss, objective.loss))
            terms, left_out[rows] = terms + shift, left_out[rows] + shift
        return cls(feature, distinct, factors, terms), objective.clip(
            np.maximum(left_out, objective.floor)
        )

    def around(self, member: Part) -> Part:
        """From a graph of all the features. A new or blank id leaves its prediction as it is."""
        scaled = Product((member, self._by_id(self.factors, 1.0)))
        if self.factors.shape[1] > 1:
            return chain(scaled, Function("normalize"))
        return Mix((scaled, self._by_id(self.terms, 0.0)), np.ones(2))

    def apply(self, prediction: np.ndarray, ids: np.ndarray) -> np.ndarray:
        """The same for predictions as a loss takes them."""
        outputs = _as_outputs(prediction, self.factors.shape[1])
        effects = type(self)(0, self.ids, self.factors, self.terms)
        graph = effects.around(Select(1 + np.arange(outputs.shape[1])))
        return as_prediction(apply_part(graph, np.column_stack([ids, outputs])))

    def is_known(self) -> Part:
        """From all the features to 1 for a fitted entity, and otherwise 0."""
        return self._by_id(np.ones((len(self.ids), 1)), 0.0)

    def _by_id(self, values: np.ndarray, otherwise: float) -> Part:
        if (values == otherwise).all():
            constant = Affine(np.empty((0, values.shape[1])), np.full(values.shape[1], otherwise))
            return chain(Select(np.arange(0)), constant)
        table = np.vstack([values, np.full(values.shape[1], otherwise)])
        return chain(Select(np.array([self.feature])), Lookup(self.ids, False, table))


def _as_outputs(prediction: np.ndarray, n_outputs: int) -> np.ndarray:
    """The inverse of `as_prediction`: each of two classes has a column again."""
    return np.column_stack([1 - prediction, prediction] if n_outputs == 2 else [prediction])


def _totals(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(codes, column) for column in values.T])


def _ratios(
    prediction: np.ndarray, target: Target, codes: np.ndarray, prior: float, _: float
) -> _Effects:
    """Each entity's total over what was expected of it, as in Bühlmann's credibility."""
    weights = (target.weights / target.weights.mean())[:, None]
    observed = target.ideal_outputs
    expected = _as_outputs(prediction, n_outputs := observed.shape[1])
    prior *= expected.mean() or 1.0
    actual, due = _totals(weights * observed, codes), _totals(weights * expected, codes)
    others_actual, others_due = actual[codes] - weights * observed, due[codes] - weights * expected
    left_out = expected * (others_actual.clip(0) + prior) / (others_due.clip(0) + prior)
    left_out /= left_out.sum(axis=1, keepdims=True) if n_outputs > 1 else 1.0
    return (actual + prior) / (due + prior), 0 * actual, as_prediction(left_out)


def _lines(
    prediction: np.ndarray, target: Target, codes: np.ndarray, prior: float, slope_prior: float
) -> _Effects:
    """Each entity's level, and how much more or less than others it follows the prediction."""
    weights, errors = target.weights / target.weights.mean(), target.y - prediction
    counts = np.bincount(codes, weights)
    centres = np.bincount(codes, weights * prediction) / counts
    moves = prediction - centres[codes]
    spreads = np.bincount(codes, weights * moves**2) + slope_prior * (np.mean(moves**2) or 1.0)
    levels = np.bincount(codes, weights * errors) / (counts + prior)
    # A slope under -1 would turn round a column that must only increase.
    slopes = (np.bincount(codes, weights * errors * moves) / spreads).clip(-1.0)
    leverages = weights * (1 / (counts + prior)[codes] + moves**2 / spreads[codes])
    left_over = (errors - levels[codes] - slopes[codes] * moves) / (1 - leverages).clip(1e-9)
    return 1 + slopes[:, None], (levels - slopes * centres)[:, None], target.y - left_over


def left_out_effects(errors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the shrunken mean error of its group's other rows."""
    others = _totals(errors, groups)[groups] - errors
    n_others = np.bincount(groups)[groups, None] - 1
    effects = (others / (n_others + prior) for prior in _PRIORS)
    return min(effects, key=lambda effect: float(np.sum((errors - effect) ** 2)))
