"""Columns that may have been made from the target, and how well it is predicted without them.

There are two signs. A column may predict the target almost perfectly: sorted by it, neighbouring
rows then have nearly the same target. For numbers that is close to the rank correlation of
Chatterjee, "A new coefficient of correlation" (2021), which no monotone change of either column
alters. Or a column may give away a class that the other columns together cannot come near, as a
status that is sometimes wrong does, or a reason that is filled in for most who left.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.stats import rankdata

from starhull._runtime import listing, option
from starhull.fitting.structure._cells import first_features, read_ids
from starhull.fitting.structure._clues import MIN_CLUES, as_columns, likely_entities, likely_times
from starhull.fitting.structure._headers import names_id, names_thing
from starhull.fitting.structure._probe import Probe
from starhull.losses import Target
from starhull.model import METRICS, metric_label
from starhull.tables import (
    Dataset,
    Feature,
    ParsedTable,
    Schema,
    Structure,
    TrainingTable,
    as_codes,
)

# The signs are sought in a sample of about this many cells, within these counts of rows.
_MAX_CELLS = 1_000_000
_MIN_ROWS = 2_000
_MAX_ROWS = 20_000
_MIN_ROWS_PER_CLASS = 30  # However rare it is.
_MIN_EXPECTED_DIFFERENCES = 20  # Neighbours that would differ by chance.
# The most that a leak leaves of the chance difference: about one wrong label in 80.
_MAX_SHARE_FOR_CLASSES = 0.05
_MAX_SHARE_FOR_RANKS = 0.0125
_SHARE_OF_PAIRS_KEPT = 0.9  # The others may be wrong cells.
# In a series, last period's value predicts this one's far better than shuffled rows suggest.
_STRICTNESS_IN_TIME = 0.01
# A column with more values is judged only by whether it is filled, and not 0.
_MAX_CATEGORIES = 50
_MAX_NUMBERS = 6
_MIN_ROWS_PER_STATE = 5  # A rarer one would tell its rows' classes by chance.
_MIN_AREA = 0.93  # Under the ROC curve. A flag that is wrong in 7% of rows has this.
# Of the area above a cut's ROC curve. Two normal classes that are that far apart leave 0.27.
_MIN_SHARE_LEFT_BY_ORDER = 0.5
# A state gives the rarer of two classes away if it is this pure, and holds this share of it.
_MIN_PURITY = 0.98
_MIN_RECALL = 0.35
_MIN_RISE = 1.5  # Of the probe's loss, without the columns.
_MIN_RISE_OF_AREA = 2.5  # Or of the area above its ROC curve, which suits a rare class.
_ROWS_TO_SCORE = 4_000  # Enough for the scores in the warning.
_MAX_SHARE_BLANK = 0.2  # Of an id.


def find_leaks(
    table: TrainingTable, parsed: ParsedTable, structure: Structure
) -> tuple[tuple[str, ...], str]:
    """Their headers, and a warning. Ids are none, nor are columns that are only strong."""
    schema, data = table.schema, table.data
    suspects = _suspects(schema, data)
    ids = (
        _ids_among(suspects, table, parsed) | {structure.group, structure.time} if suspects else ()
    )
    if not (names := tuple(name for name in suspects if name not in ids)):
        return (), ""
    sample = data.take(_sample(data.target, _ROWS_TO_SCORE))
    probe = Probe(sample, n_trees=24, leaf_size=int(np.clip(len(sample) // 100, 2, 8)))
    metric = "roc_auc" if data.target.n_classes else "r2"

    def scores(left_out: Collection[str]) -> tuple[float, float]:
        """The loss, and the familiar score."""
        hidden = (j for j, f in enumerate(schema.features) if f.name in left_out or f.name in ids)
        predictions = probe.predict(sample.target.groups, sample.target.time, hidden)
        is_scored = ~np.isnan(predictions[:, 0])
        Y, predictions = probe.Y[is_scored], predictions[is_scored]
        return float(np.sum((Y - predictions) ** 2)), _mean_score(metric, Y, predictions)

    (loss, before), (loss_without, after) = scores(()), scores(names)
    if not (loss_without > _MIN_RISE * loss or 1 - after > _MIN_RISE_OF_AREA * (1.01 - before)):
        if not (names := tuple(name for name in names if suspects[name])):
            return (), ""
        _, after = scores(names)
    it, they = ("it", "it is") if len(names) == 1 else ("them", "they are")
    can_drop = any(column.role == "target" for column in schema.columns)
    return names, (
        f"{listing(names)} may have been made from {schema.target!r}: a quick model's "
        f"{metric_label(metric)} is {before:.3f} with {it}, and {after:.3f} without. If {they} "
        f"not known at the time of prediction, leave {it} out"
        + f" with {option('drop')}" * can_drop
        + "."
    )


def _suspects(schema: Schema, data: Dataset) -> dict[str, bool]:
    """By header, and whether the sign is so sure that no rise in loss need confirm it."""
    sample, named = data.take(_sample(data.target, _MAX_CELLS // len(schema.features))), {}
    target = sample.target
    y = target.y if target.n_classes else rankdata(target.y)
    for position, feature in enumerate(schema.features):
        if feature.is_exposure:
            continue
        column = sample.columns.column(position)
        predicts_alone = not feature.is_text and _predicts_alone(column, feature, y, target)
        if predicts_alone or _is_filled_for_one_class(column, target):
            named[feature.name] = True
        elif target.n_classes and any(
            _gives_away(states, target) for states in _states(column, feature, target)
        ):
            named.setdefault(feature.name, False)
    return named


def _ids_among(names: Collection[str], table: TrainingTable, parsed: ParsedTable) -> set[str]:
    """Those that name a person, a thing, a series or its time, however well they predict."""
    features = first_features(table)
    labels = {n for n in names if n in features and table.schema.features[features[n]].categories}
    ids = {name for name in names if names_id(name) or (name in labels and names_thing(name))}
    ids |= {e.name for e in likely_entities(table, parsed) if e.is_label and e.n_clues > MIN_CLUES}
    for clock in likely_times(table, parsed):
        periods = as_codes(clock.times)
        if not table.data.target.n_classes:  # A date that tells classes apart may be an outcome's.
            ids.add(clock.name)
        for name in labels if 2 * clock.n_periods < len(periods) else ():
            codes = as_codes(read_ids(table, parsed, name))
            if len(np.unique(codes * clock.n_periods + periods)) == len(codes):
                ids.add(name)
    # An id that is often blank, such as a claim's, gives the target away by being there.
    blanks = {name: np.isnan(read_ids(table, parsed, name)).mean() for name in ids & {*names}}
    return {name for name, share in blanks.items() if share < _MAX_SHARE_BLANK}


def _mean_score(metric: str, Y: np.ndarray, predictions: np.ndarray) -> float:
    """Over the columns that vary, which for classes is each against the rest."""
    columns = np.flatnonzero(np.ptp(Y, axis=0))
    scores = [METRICS[metric].value(Y[:, k], predictions[:, k], None) for k in columns]
    return float(np.mean(scores or [np.nan]))


def _sample(target: Target, count: int) -> np.ndarray:
    """Shuffled rows, with some of every class however rare."""
    random = np.random.default_rng(0)
    order = random.permutation(len(target))
    strata = target.strata[order]
    is_taken = np.arange(len(order)) < np.clip(count, _MIN_ROWS, _MAX_ROWS)
    counts = np.bincount(strata[is_taken], minlength=strata.max() + 1)
    for label in np.flatnonzero(counts < _MIN_ROWS_PER_CLASS):
        is_taken[np.flatnonzero(strata == label)[:_MIN_ROWS_PER_CLASS]] = True
    return random.permutation(order[is_taken])


def _predicts_alone(column: np.ndarray, feature: Feature, y: np.ndarray, target: Target) -> bool:
    # Ties stay shuffled, or a table that is sorted by its target would seem to leak.
    order = np.argsort(column, kind="stable")
    values, is_pair = column[order], np.ones(len(y) - 1, dtype=bool)
    if feature.categories is not None:
        is_pair = np.diff(np.nan_to_num(values, nan=-1)) == 0
    if target.groups is not None:
        is_pair &= np.diff(target.groups[order]) != 0
    strictness = 1.0
    if target.time is not None:
        # Whatever follows the clock predicts a trend, and says nothing of the rows to come.
        periods = as_codes(target.time)
        is_pair &= np.abs(np.diff(periods[order])) >= min(2, periods.max() // 10)
        strictness = _STRICTNESS_IN_TIME
    # Missing cells sort last. Their being missing may be the leak, or may hide it.
    for end in {len(y), int(np.count_nonzero(~np.isnan(values)))}:
        first = np.flatnonzero(is_pair[: max(end - 1, 0)])
        left, right = y[order[first]], y[order[first + 1]]
        if 2 * len(first) >= len(y) and _agree(left, right, bool(target.n_classes), strictness):
            return True
    return False


def _agree(left: np.ndarray, right: np.ndarray, classify: bool, strictness: float) -> bool:
    _, counts = np.unique(left, return_counts=True)
    by_chance = len(left) - counts @ counts / len(left)
    if by_chance < _MIN_EXPECTED_DIFFERENCES:
        return False
    if not classify:
        squares, chance = (
            np.sort((left - other) ** 2)[: round(_SHARE_OF_PAIRS_KEPT * len(left))].mean()
            for other in (right, np.random.default_rng(0).permutation(right))
        )
        # Even a perfect column steps from each rank to the next.
        return bool(chance > 0 and squares <= max(strictness * _MAX_SHARE_FOR_RANKS * chance, 2))
    # Even a perfect column of numbers has to pass from each class to the next.
    borders = min(len(counts) - 1, by_chance / 10)
    return bool(np.count_nonzero(left != right) - borders <= _MAX_SHARE_FOR_CLASSES * by_chance)


def _is_filled_for_one_class(column: np.ndarray, target: Target) -> bool:
    """As a date of leaving is, even if only for some of those who left."""
    y = target.y[is_filled := ~np.isnan(column)]
    if target.n_classes != 2 or not _MIN_EXPECTED_DIFFERENCES <= len(y) <= len(column) / 2:
        return False
    is_pure = max(y.mean(), 1 - y.mean()) >= _MIN_PURITY
    return bool(is_pure and _gives_away(is_filled.astype(np.intp), target))


def _states(column: np.ndarray, feature: Feature, target: Target) -> Iterator[np.ndarray]:
    """The column as a few states: its own values, whether it is filled, or its side of a step."""
    values, codes = np.unique(column, return_inverse=True)
    if len(values) <= (_MAX_CATEGORIES if feature.categories else _MAX_NUMBERS):
        yield codes
        return
    if (is_empty := np.isnan(column) | (feature.is_number & (column == 0))).any():
        yield is_empty.astype(np.intp)
    if target.n_classes == 2 and not (feature.categories or feature.is_text):
        yield from _step(codes, target.y)


def _step(codes: np.ndarray, y: np.ndarray) -> Iterator[np.ndarray]:
    """Each row's side of the best cut, if the order within the sides says little more.

    An honest column, however strong, moves the odds all along its range.
    """
    negatives, positives = (np.bincount(codes, y == k) / max(np.sum(y == k), 1) for k in (0, 1))
    gaps = np.abs(np.cumsum(negatives - positives))
    area = positives @ (negatives.cumsum() - negatives / 2)
    if min(area, 1 - area) > _MIN_SHARE_LEFT_BY_ORDER * (1 - gaps.max()) / 2:
        yield (codes > gaps.argmax()).astype(np.intp)


def _gives_away(states: np.ndarray, target: Target) -> bool:
    """Whether they nearly tell the classes apart, or one marks much of the rarer class alone."""
    if target.groups is not None:  # What is constant in a group would be counted many times.
        rows = np.unique(target.groups, return_index=True)[1]
        states, target = states[rows], target.take(rows)
    Y, sizes = as_columns(target), np.bincount(states)
    if 2 * Y.var(axis=0).sum() * len(Y) < _MIN_EXPECTED_DIFFERENCES:
        return False
    Y = 1 - Y if target.n_classes == 2 and Y.mean() > 0.6 else Y
    counts = np.column_stack([np.bincount(states, indicator) for indicator in Y.T])
    is_pure = (counts[:, 0] >= _MIN_PURITY * sizes) & (counts[:, 0] >= _MIN_EXPECTED_DIFFERENCES)
    if target.n_classes == 2 and counts[is_pure].sum() >= _MIN_RECALL * Y.sum():
        return True
    # Most columns end here, since they have no state in which a class is much likelier.
    if np.sum(counts**2 / sizes[:, None].clip(1)) < 1.2 * np.sum(Y.sum(axis=0) ** 2) / len(Y):
        return False
    is_rare = sizes[states, None] < _MIN_ROWS_PER_STATE
    shares = np.where(is_rare, Y.mean(axis=0), (counts / sizes[:, None].clip(1))[states])
    return _mean_score("roc_auc", Y, shares) >= _MIN_AREA
