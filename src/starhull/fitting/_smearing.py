"""The mean of a target that was fitted as a logarithm, from the out-of-fold errors.

This is Duan's smearing, with a factor that follows the noise from row to row.
"""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from starhull.fitting._intervals import count_calibration_rows, features_for_scale
from starhull.fitting._other_rows import OtherRows
from starhull.fitting._plan import FitPlan
from starhull.fitting.learners._scale import fit_scale
from starhull.fitting.selection._selection import Selection
from starhull.graph import COLUMN_OF_ONES, Function, Mix, Part, Select, apply_part, chain
from starhull.losses import Target
from starhull.tables import Dataset

_MAX_SLOPE = 3.0  # Normal errors have pi / 4.
_ROWS_AT_ONCE = 10_000


def fit_smearing(
    plan: FitPlan,
    selection: Selection,
    honest: np.ndarray,
    kinds: Sequence[OtherRows | None],
) -> Part | None:
    """The means of the held-out rows add up to their targets, as do those of each other kind."""
    if not plan.options.log_target:
        return None
    data, counted = plan.table.data, np.flatnonzero(selection.target.weights)
    rows, prediction = data.take(selection.held_out.rows[counted]), honest[counted]
    size = min(len(rows), count_calibration_rows(plan))
    sample = np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))
    for_noise = _shift_for_noise(plan, rows.take(sample), prediction[sample])
    level = _level(for_noise, rows, prediction)
    terms, weights = [for_noise, COLUMN_OF_ONES], [1.0, level]
    for kind in kinds:
        if kind is not None and kind.marker is not None and len(kind.rows):
            terms.append(chain(Select(np.arange(data.columns.shape[1])), kind.marker))
            weights.append(_level(for_noise, data.take(kind.rows), kind.prediction) - level)
    return Mix(tuple(terms), np.array(weights))


def _shift_for_noise(plan: FitPlan, rows: Dataset, prediction: np.ndarray) -> Part:
    """A multiple of the squared size that each row's error tends to have, if that varies.

    Sizes are far easier to learn than the mean of the errors' exponentials, which has a long tail.
    """
    errors, shares = rows.target.y - prediction, rows.target.weights / rows.target.weights.sum()
    sizes = Target(np.abs(errors - np.median(errors)), groups=rows.target.groups)
    model, scales = fit_scale(rows.columns, features_for_scale(plan), prediction, sizes)
    if model is None:
        return COLUMN_OF_ONES

    def gamma_deviance(slope: float) -> float:
        return logsumexp(errors - slope * scales**2, b=shares) + slope * shares @ scales**2

    slope = minimize_scalar(gamma_deviance, bounds=(0, _MAX_SLOPE)).x
    return Mix((chain(model, Function("square")),), np.array([slope]))


def _level(shift: Part, rows: Dataset, prediction: np.ndarray) -> float:
    """What must be added to `shift` for the weighted totals to agree."""
    blocks = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(rows), _ROWS_AT_ONCE))
    inputs = (np.column_stack([rows.columns[block], prediction[block]]) for block in blocks)
    shifted = prediction + np.concatenate([apply_part(shift, X)[:, 0] for X in inputs])
    weights = rows.target.weights
    return float(logsumexp(rows.target.y, b=weights) - logsumexp(shifted, b=weights))
