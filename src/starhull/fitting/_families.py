"""`family`: the candidates of one readable kind, and the table or curves of the one that ships."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from starhull._runtime import InputError, option, warn
from starhull.fitting._plan import FitPlan
from starhull.fitting.learners._base import Learner, Model
from starhull.fitting.learners._exposure import PerExposureModel, as_rates
from starhull.fitting.learners._readable import GLM, GLMModel, ReadableAdditive, ScoredModel, Terms
from starhull.fitting.selection._race import Candidate
from starhull.graph import apply_part
from starhull.losses import Target, loss_name
from starhull.solvers import (
    MAX_COEFFICIENTS,
    Coefficient,
    CoefficientTable,
    Curve,
    FittedTerms,
    SolverStatus,
    needs_penalty,
    tabulate,
)
from starhull.tables import Dataset, Feature, FeatureColumns, Schema, blurred_cells

_POINTS_IN_CURVE = 33  # Quantiles of a number, with both ends.
_LEVELS_IN_CURVE = 500  # Of more categories, the commonest are shown.
_ROWS_FOR_CURVES = 5_000  # The sample that chooses those points.
_VALUES_FOR_MEAN = 1_000  # Evenly spaced quantiles, over which a curve is centred.
_UNPENALISED = "unpenalised"


def family_candidates(family: str, plan: FitPlan, seed: int) -> dict[str, Candidate]:
    """The family's candidates. Ridge goes first, since it has a solution whatever the columns."""
    if plan.objective.is_surrogate and not plan.training.schema.classes:
        raise InputError(
            f"{option('family')} has no coefficients for the {loss_name(plan.objective.loss)} "
            f"loss. Use {option('loss', 'poisson')} or {option('log_target', True)}."
        )
    if family == "additive":
        return {"spline": Candidate(ReadableAdditive(random_state=seed))}
    X, n_scores = plan.training.data.columns, plan.sizing.size.n_scores
    if (count := n_scores * int((X.n_categories + 2).sum())) > MAX_COEFFICIENTS:
        widest = plan.training.schema.features[int(X.n_categories.argmax())]
        n_levels = len(widest.categories or ())
        cause = f" {widest.name!r} has {n_levels:,} categories." if n_levels else ""
        raise InputError(
            f"{option('family', 'linear')} takes up to {MAX_COEFFICIENTS:,} coefficients, and "
            f"this table could need {count:,}.{cause} Merge rare categories, or use "
            f"{option('drop')}."
        )
    # A lasso's penalty meets a gradient, whose noise grows as the root of the number of rows.
    lasso = 8 * np.sqrt(X.shape[0]) * 0.5 ** np.arange(12)
    learners: dict[str, Learner] = {
        "ridge": GLM(penalties=tuple(1000 * 0.3 ** np.arange(10))),
        _UNPENALISED: GLM(),
        "lasso": GLM(penalties=tuple(lasso), l1_ratio=1.0),
    }
    if _needs_penalty(plan):
        del learners[_UNPENALISED]
    return {name: Candidate(learner) for name, learner in learners.items()}


def _needs_penalty(plan: FitPlan) -> bool:
    """Whether unpenalised estimates would be arbitrary or infinite, as validation cannot see."""
    data, objective = plan.training.data, plan.objective
    if objective.link == "logit" and objective.loss.takes != "probabilities":
        return False
    data = data.take(np.flatnonzero(data.target.weights))
    matrix = Terms.of(data.columns).matrix(data.columns)
    return needs_penalty(matrix, data.target.y, data.target.weights, objective.score_loss)


def preferred_candidate(family: str | None) -> str | None:
    """The unpenalised model is unbiased, so it ships unless a penalty clearly predicts better."""
    return _UNPENALISED if family == "linear" else None


def describe_terms(model: Model, plan: FitPlan) -> dict[str, Any]:
    """The summary's `coefficients` or `curves`, for a model that one of those candidates built."""
    data, schema = plan.training.data, plan.training.schema
    weights = data.target.weights
    # Scores are the log-odds of the second class, and are shown for the positive one.
    is_flipped = plan.task.is_reversed
    if isinstance(model, PerExposureModel):
        model, data = model.model, as_rates(data, plan.objective.loss)
    if isinstance(model, GLMModel):
        # The fit ignores the scale of the user's weights, so the errors must too.
        scaled = data.target.weights / weights[weights > 0].mean()
        target = replace(data.target, sample_weight=scaled)
        return {"coefficients": _coefficients(model, data.columns, target, schema, is_flipped)}
    assert isinstance(model, ScoredModel)
    return {"curves": tuple(_curves(model, data, schema, weights, is_flipped))}


def _coefficients(
    model: GLMModel, X: FeatureColumns, target: Target, schema: Schema, is_flipped: bool
) -> CoefficientTable:
    terms, numbers, features = model.terms, model.terms.numbers, schema.features
    names = [_name(features[column]) for column in numbers.columns]
    names += [f"{_name(features[column])} is blank" for column in numbers.with_blanks]
    bases: dict[int, list[str]] = defaultdict(list)  # By the line that they follow.
    for column, codes in terms.levels.items():
        name, categories = _name(features[column]), features[column].categories or ()
        labels = [*(f"{name} = {category}" for category in categories), f"{name} is blank"]
        base, *others = (labels[code] for code in codes)
        bases[len(names)].append(base)
        names += others
    # The table is in the columns' own units, and the fit was on standardised ones.
    n_numbers, coefs = len(numbers.columns), model.fit.weights.copy()
    coefs[:, :n_numbers] /= numbers.scales
    intercepts = model.fit.intercepts - coefs[:, :n_numbers] @ numbers.means
    unscaled = numbers._replace(means=np.zeros(n_numbers), scales=np.ones(n_numbers))
    objective, y, shift = model.objective, target.y, model.shift
    if objective.link == "log":  # Poisson errors need the real counts.
        intercepts, shift = intercepts + shift, 0.0
    elif objective.link == "identity":
        y = (y - shift) / model.scale
    elif is_flipped:
        y, coefs, intercepts = 1 - y, 0.0 - coefs, 0.0 - intercepts
    is_held = (X.monotone[numbers.columns] != 0) & (coefs[:, :n_numbers] == 0)
    fitted = FittedTerms(
        X=Terms(unscaled, terms.levels).matrix(X),
        target=replace(target, y=y),
        loss=objective.score_loss if objective.loss.smooth else objective.loss,
        coefs=coefs,
        intercepts=intercepts,
        is_penalised=model.fit.alpha > 0 or bool(is_held.any()),
        names=names,
        scale=model.scale,
        shift=shift,
    )
    table = tabulate(fitted)
    rows = []
    for number, row in enumerate(table.rows):
        rows.append(row)
        following = bases[number % (len(names) + 1)]
        rows += [Coefficient(base, 0.0, is_base_level=True) for base in following]
    notes = (*_reading_notes(model, schema, is_flipped), *table.notes)
    return replace(table, rows=tuple(rows), notes=notes)


def _reading_notes(model: GLMModel, schema: Schema, is_flipped: bool) -> Iterator[str]:
    if (fit := model.fit).status is not SolverStatus.CONVERGED:
        warn(message := f"The coefficients are not proven solved: the gap is {fit.gap:.3g}.")
        yield message
    if schema.task == "binary" and schema.classes:
        yield f"Ratios are of the odds of {schema.classes[0 if is_flipped else 1]!r}."
    if model.terms.levels:
        yield "Categories are compared with the commonest, the base level. New ones count as that."
    if len(model.terms.numbers.with_blanks):
        yield "A blank number counts as its column's median, plus the line for its being blank."


def _curves(
    model: ScoredModel, data: Dataset, schema: Schema, weights: np.ndarray, is_flipped: bool
) -> Iterator[Curve]:
    """In an additive model, changing one column of any row traces that column's whole term."""
    sample = data.columns.fixed_sample(_ROWS_FOR_CURVES)
    for column, feature in enumerate(schema.features[: sample.shape[1]]):
        values = sample.column(column)
        points = filled = np.sort(values[~np.isnan(values)])
        if feature.categories:
            counts = np.bincount(filled.astype(int))
            n_shown = min(_LEVELS_IN_CURVE, np.count_nonzero(counts))
            points = np.sort(np.argsort(-counts, kind="stable")[:n_shown])
        elif len(filled):
            levels = np.linspace(0, 1, _POINTS_IN_CURVE)[1:-1]
            inner = np.quantile(blurred_cells(filled), levels, method="nearest")
            points = np.unique([filled[0], *inner, filled[-1]])
        typical, shares = _typical_values(data.columns.column(column), weights)
        rows = np.repeat(sample[:1], len(points) + 1 + len(typical), axis=0)
        rows[:, column] = np.concatenate([points, [np.nan], typical])
        scores = (-1 if is_flipped else 1) * model.scale * apply_part(model.scores, rows)
        effects = scores[: len(points) + 1] - shares @ scores[len(points) + 1 :]
        if not len(points) or np.ptp(effects, axis=0).max() < 1e-9 * model.scale:
            continue
        labels = tuple(feature.describe_value(point) for point in points.tolist())
        positions = () if feature.categories else tuple(points.tolist())
        for score, (*at_points, blank) in enumerate(effects.T.tolist()):
            of = f"{schema.classes[score]}: " if schema.classes and effects.shape[1] > 1 else ""
            yield Curve(of + _name(feature), labels, positions, tuple(at_points), blank)


def _typical_values(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values, blanks among them, and shares that stand for the column's weighted distribution."""
    order = np.argsort(values)
    totals = weights[order].cumsum()
    levels = (np.arange(_VALUES_FOR_MEAN) + 0.5) / _VALUES_FOR_MEAN * totals[-1]
    typical, counts = np.unique(values[order[np.searchsorted(totals, levels)]], return_counts=True)
    return typical, counts / _VALUES_FOR_MEAN


def _name(feature: Feature) -> str:
    unit = feature.part or ("days since 1970" if feature.is_date else None)
    return feature.name if unit is None else f"{feature.name} ({unit})"
