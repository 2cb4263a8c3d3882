"""Searching the categories and bins of a model's columns for those where its loss is highest."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from starhull.losses import Target
from starhull.model._diagnostics import RowSample
from starhull.model._scorecard import WeakSegment
from starhull.model.scoring._scores import error_bound, has_enough_units
from starhull.model.scoring._segments import Segments, cut
from starhull.model.task._metrics import mean
from starhull.tables import Schema, as_codes

_MAX_VALUES = 12  # A column with more numbers or dates is cut into bins.
_MAX_COLUMNS = 200  # The most important. More would add false leads, and raise the bar.
_MAX_ROWS = 50_000
_MIN_ROWS = 30  # In a segment, and outside it.
_MAX_SHARE = 2 / 3  # Most of the rows are no weak spot: it is the others that are easy.
_MIN_RATIO = 1.2  # Of its loss to the other rows'. Less is not worth a mention.
_N_TESTED = 20  # Of the segments that look worst.
_N_NAMED = 3
_MAX_OVERLAP = 0.5  # A segment that lies mostly in those already named says nothing new.
_FALSE_ALARM_RATE = 0.05  # For the whole search.


class _Lead(NamedTuple):
    """A segment, with a rough lower bound on how far its loss is above the other rows'."""

    excess: float
    column: str
    segments: Segments
    code: int


def sample_to_search(target: Target, n_features: int) -> RowSample:
    return RowSample(target, n_features, max_rows=_MAX_ROWS)


def find_weak_segments(
    sample: RowSample,
    schema: Schema,
    importance: dict[str, float],
    losses: np.ndarray,
    units: np.ndarray | None,
) -> tuple[WeakSegment, ...]:
    """The few whose loss is shown to be above the other rows', allowing for the search.

    `losses` and `units` are of all the rows that the sample was drawn from.
    """
    losses, weights = losses[sample.rows], sample.weights / sample.weights.sum()
    units = None if units is None else as_codes(units[sample.rows])
    shown = []
    with np.errstate(all="ignore"):
        leads = list(_find_leads(np.asarray(sample.X), schema, importance, losses, weights))
        for lead in sorted(leads, key=lambda lead: -lead.excess)[:_N_TESTED]:
            is_in = lead.segments.codes == lead.code
            inside, outside = (mean(losses, weights * side) for side in (is_in, ~is_in))
            if not inside.value > _MIN_RATIO * outside.value >= 0:
                continue
            # Bonferroni's correction, for every segment that could have been tested.
            alpha = _FALSE_ALARM_RATE / len(leads)
            error = error_bound(outside.influence - inside.influence, units, alpha)
            has_units = units is None or all(has_enough_units(units[s], 0) for s in (is_in, ~is_in))
            if has_units and (excess := inside.value - outside.value - error) > 0:
                weak = WeakSegment(
                    column=lead.column,
                    segment=lead.segments.labels[lead.code],
                    share=float(weights @ is_in),
                    loss=float(inside.value),
                    other_loss=float(outside.value),
                )
                shown.append((excess, weak, is_in))
    named, is_named = dict[str, WeakSegment](), np.zeros(len(losses), bool)
    for _, weak, is_in in sorted(shown, key=lambda each: -each[0]):
        if weak.column not in named and is_named[is_in].mean() <= _MAX_OVERLAP:
            named[weak.column], is_named = weak, is_named | is_in
    return tuple(named.values())[:_N_NAMED]


def _find_leads(
    X: np.ndarray,
    schema: Schema,
    importance: dict[str, float],
    losses: np.ndarray,
    weights: np.ndarray,
) -> Iterator[_Lead]:
    """Every segment that is neither too small nor too large."""
    features, centred = schema.features, weights * (losses - weights @ losses)
    searched = [j for j, feature in enumerate(features) if not (feature.part or feature.is_entity)]
    searched.sort(key=lambda j: -importance.get(features[j].name, 0.0))
    for j in searched[:_MAX_COLUMNS] if len(X) >= 2 * _MIN_ROWS else ():
        if (categories := features[j].categories) is None:
            segments = cut(X[:, j], features[j], _MAX_VALUES)
        else:
            codes = np.nan_to_num(X[:, j], nan=len(categories)).astype(np.intp)
            segments = Segments([*categories, "(blank or rare)"], codes)
        sizes, shares, totals, squares = (
            np.bincount(segments.codes, values) for values in (None, weights, centred, centred**2)
        )
        excess = (totals - 3 * np.sqrt(squares * (1 - shares))) / (shares * (1 - shares))
        has_rows = np.minimum(sizes, len(X) - sizes) >= _MIN_ROWS
        for code in np.flatnonzero(has_rows & (shares <= _MAX_SHARE)).tolist():
            yield _Lead(excess[code], features[j].name, segments, code)
