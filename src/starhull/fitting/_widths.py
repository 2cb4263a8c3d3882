"""How an interval's width grows with a row's exposure, and with how far ahead it lies."""

import numpy as np

from starhull.fitting._plan import FitPlan
from starhull.fitting.structure._cells import first_features, time_weights
from starhull.fitting.structure._clues import spell_dates
from starhull.graph import (
    Affine,
    Clip,
    Concatenate,
    Function,
    Part,
    Product,
    Select,
    Spline,
    apply_part,
    chain,
    identity,
)
from starhull.losses import (
    Objective,
    Target,
    degree_of,
)

_MIN_SPREAD_OF_EXPOSURES = 0.3  # With less spread in log exposure, the variance is not fitted.
_GROWTHS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)  # The width may grow by these over the validated time.
_MIN_GROWTH_BEYOND = 0.5  # After that time, it grows at least as a random walk's would.
_YEARS_AHEAD = 20
_LEVEL = 0.9  # Periods are compared by this quantile of their errors.
_VARIANCE_OF_QUANTILE = 0.8  # For normal errors, its logarithm's variance is this over the rows.
_MAX_SPREAD = 0.5
_SPREADS_TO_COVER = 1.5  # On real series, this gave 85% coverage or more nine times in ten.


def exposure_factor(
    target: Target, prediction: np.ndarray, n_features: int, objective: Objective
) -> tuple[Part, np.ndarray, Part]:
    """Returns the width's factor as a part, its value for each row, and a part for the rate.

    Chance adds variance in proportion to the exposure, and an error in the rate as its square.
    """
    assert target.exposure is not None
    usual = float(np.median(target.exposure))
    ratios, squares = target.exposure / usual, (target.y - prediction) ** 2

    def variances(share: float) -> np.ndarray:
        return (1 - share) * ratios + share * ratios**2

    def misfit(share: float) -> float:
        spreads = np.sqrt(variances(share) * (prediction / ratios).clip(1e-3 * target.y.mean()))
        return float(
            np.log(spreads).mean() + np.log(np.sqrt(np.mean(squares / spreads**2)) + 1e-300)
        )

    is_count = target.y.min() >= 0 and not (target.y % 1).any() and prediction.min() > 0
    share = float(np.clip(1 - (degree_of(objective.loss) or 0), 0, 1))
    if np.log(ratios).std() >= _MIN_SPREAD_OF_EXPOSURES and target.y.min() >= 0:
        share = min(np.linspace(0, 1, 21).tolist(), key=misfit)
    elif is_count and not share:
        # What a Poisson count would not have may be the rate's, so that is the cautious reading.
        excess = squares.sum() / prediction.sum() - 1 + np.sqrt(2 / len(ratios))
        share = max(excess, 0.0) / (1 + max(excess, 0.0))
    exposure = chain(
        Select(np.array([n_features - 1])), Clip(np.array([1e-100]), np.array([1e100]))
    )
    powers = Concatenate((identity(), Function("square")))
    weights = np.array([[(1 - share) / usual], [share / usual**2]])
    factor = chain(exposure, powers, Affine(weights, np.zeros(1)), Function("sqrt"))
    reciprocal = chain(exposure, Function("reciprocal"))
    return factor, np.sqrt(variances(share)), Product((Select(np.array([n_features])), reciprocal))


def horizon_factor(
    plan: FitPlan, times: np.ndarray, splits: np.ndarray, errors: np.ndarray
) -> tuple[Part | None, np.ndarray]:
    """Returns the factor as a part, and its value for each row. Time must be a feature for it."""
    training, every = plan.training, plan.training.data.target.time
    feature = first_features(training).get(name := plan.structure.time or "")
    assert every is not None
    if feature is None or training.schema.features[feature].categories is not None:
        return None, np.ones(len(times))
    evenly = _in_months(every) if spell_dates(every) else identity()
    times, every = (apply_part(evenly, values[:, None])[:, 0] for values in (times, every))
    ahead = times - np.array([every[train].max() for train, _ in plan.splits])[splits]
    reach = float(ahead.max())

    def misfit(growth: float) -> float:
        widths = 1 + growth * ahead / reach
        means = np.bincount(splits, np.abs(errors) / widths) / np.bincount(splits).clip(1)
        return float(np.mean(np.log(widths * means[splits] + 1e-300)))

    growth = min(_GROWTHS, key=misfit)
    beyond = max(growth, _MIN_GROWTH_BEYOND * (1 + growth))
    pieces = np.array([[1.0, 1.0, 1 + growth], [0.0, growth / reach, beyond / reach]])
    line = Spline(
        every.max() + np.array([0.0, reach]), pieces[..., None], np.array([1 + growth]), 0.0
    )
    weights = time_weights(training, name) if plan.structure.is_found else {feature: 1.0}
    return chain(clock_part(weights), evenly, line), 1 + growth * ahead / reach


def _in_months(stamps: np.ndarray) -> Part:
    """The part that turns numbers such as 202412, which jump at each new year, into months."""
    unit = 100 if stamps.max() > 1e6 else 1
    first, last = stamps.min() // (100 * unit), stamps.max() // (100 * unit)
    months = np.arange(12 * first, 12 * (last + _YEARS_AHEAD))
    starts = unit * (100 * (months // 12) + months % 12 + 1)
    pieces = np.array([np.append(months[0], months), np.full(len(months) + 1, 1 / 32)])
    return Spline(starts, pieces[..., None], np.array([months[-12 * (_YEARS_AHEAD - 1)]]), 0.0)


def clock_part(weights: dict[int, float]) -> Part:
    """The part that computes the time, as the sum of the features with these weights."""
    total = Affine(np.array(list(weights.values()))[:, None], np.zeros(1))
    return chain(Select(np.array(list(weights))), total)


def widen_for_periods(scores: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Widens the scores, as the next period may be like the latest, or vary as others did."""
    sizes, periods = np.abs(scores), np.unique(splits)
    pooled = np.quantile(sizes, _LEVEL)
    if not pooled or len(periods) < 2:
        return scores
    by_period = np.log(
        [max(np.quantile(sizes[splits == p], _LEVEL) / pooled, 0.1) for p in periods]
    )
    by_chance = _VARIANCE_OF_QUANTILE * len(periods) / len(sizes)
    spread = min(np.sqrt(max(by_period.var(ddof=1) - by_chance, 0.0)), _MAX_SPREAD)
    return scores * np.exp(max(by_period[0], 0.0) + _SPREADS_TO_COVER * spread)
