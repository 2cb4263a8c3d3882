"""Whether a batch is far from the training rows: in the spread of its columns, or in time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from starhull._runtime import listing, warn
from starhull.model._document import TableDocument
from starhull.model._profile import (
    BLANK,
    N_SHARES,
    TOO_HIGH,
    TOO_LOW,
    Drift,
    Profile,
    as_shares,
    count_cells,
    profiled,
    profiled_lines,
)
from starhull.tables import ParsedTable, Schema, Table, as_codes

MIN_DRIFT_ROWS = 50  # A few rows are often alike on purpose.
_ROWS_PER_BATCH = 2000  # More would slow `predict`, and show no more of a gross change.
_FALSE_ALARM_RATE = 0.001  # For a whole table.
_COLUMNS_NAMED = 3  # A warning stays a few lines long.
_PREDICTION_TOLERANCE = 0.5  # Of a column's. A shift there is one that the model acts on.
_MIN_SHARE_TO_VANISH = 0.08  # Smaller categories come and go.
_MIN_BREAK = 0.04  # Of the cells. A break in a tenth of a batch's rows seldom shows in fewer.
_BREAK_SLACK = 0.005  # Any source has a few stray values.
_MIN_MOVE = 0.1  # Of the cells, for a change that is worth a mention.
_MIN_LOG_ODDS = 5.0  # For taking a batch with no weights as like the weighted training rows.
# Each split of a fit in time predicts one period, and the last has five before it.
_VALIDATED_REACH = 1 / 5


class Change(NamedTuple):
    """`has_moved` is for any change that is plain to see and beyond chance, far or not."""

    drift: Drift
    has_moved: bool


class DriftCounter:
    """Counts the cells of a table against a profile, a batch at a time."""

    def __init__(self, document: TableDocument, profile: Profile) -> None:
        self._document, self._profile = document, profile
        self._features = list(profiled(document.schema).values())
        self._counts = np.zeros((len(profile.limits), N_SHARES))
        self._n_rows, self._squared_weights = 0, 0.0
        # The chance that two rows are of one group, if the groups are known.
        self._concentration: float | None = None

    def add(
        self, values: np.ndarray, n_rows: int, weights: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        """Counts a sample of what the schema's reader gave for `n_rows`."""
        schema, limits = self._document.schema, self._profile.limits
        model = self._document.root if len(limits) > self._profile.n_columns else None
        lines = profiled_lines(schema, schema.features_of(values), model)
        is_blank = np.isnan(values)
        readings: dict[str, list[int]] = {}
        for position, name in enumerate(schema.reader.names):
            readings.setdefault(name, []).append(position)
        for line, feature in zip(lines, self._features, strict=False):
            # A blank that the median fills still counts. A word such as ND, which has no value
            # either, does not: it is in the column's second reading.
            if feature.median is not None:
                line[is_blank[:, readings[feature.name]].all(axis=1)] = np.nan
        weights = weights / weights.sum() * n_rows
        self._counts += count_cells(lines, limits, self._features, weights)
        self._n_rows += n_rows
        self._squared_weights += float(weights @ weights)
        if groups is not None:
            by_group = np.bincount(as_codes(groups), weights) / n_rows
            self._concentration = float(by_group @ by_group)

    @property
    def _shares(self) -> np.ndarray:
        return as_shares(self._counts, self._n_rows)

    def looks_weighted(self) -> bool:
        """Whether these rows are like the population that the training weights stood for."""
        shares, (weighted, unweighted, _) = self._shares, self._profile.references
        gain = _divergence(shares, unweighted) - _divergence(shares, weighted)
        telling = _divergence(weighted, unweighted).argmax()
        return bool((self._effective_rows(shares) * gain).flat[telling] > _MIN_LOG_ODDS)

    def spans_calendar(self) -> bool:
        """Whether the columns that move with time are spread as in all the training periods."""
        profile = self._profile
        is_moving = (profile.within_period[:, :-1] == 1) & ~np.isnan(profile.limits)
        gaps = np.abs(self._shares - profile.references[0])[:, :-1]
        return bool(is_moving.any() and gaps[is_moving].max() < 2 * _MIN_MOVE)

    def changes(self) -> tuple[list[Change], list[Change]]:
        """Those of the columns and those of the predictions, each with the farthest first."""
        profile, shares = self._profile, self._shares
        references, n_effective = profile.references, self._effective_rows(shares)
        low, high = references.min(axis=0), references.max(axis=0)
        low[:, TOO_LOW:] = 0.0  # Fewer blanks, or fewer extreme values, are no fault.
        usual = shares.clip(low, high)
        # Chernoff's bound on the chance of this share, were the true one usual, or just tolerable.
        threshold, gaps = math.log(2 * max(shares.size, 1) / _FALSE_ALARM_RATE), abs(shares - usual)
        by_period = _divergence(shares, usual.clip(_BREAK_SLACK, 1 - _BREAK_SLACK))
        is_used = np.column_stack([~np.isnan(profile.limits), np.ones(len(shares), bool)])
        is_unusual = is_used & (n_effective * _divergence(shares, usual) > threshold)
        is_unusual &= by_period > threshold * profile.within_period
        tolerance, least = self._tolerances(usual, shares > usual)
        surprise = n_effective * _divergence(shares, shares.clip(low - tolerance, high + tolerance))
        is_far = is_unusual & (surprise > threshold) & (gaps > least)
        has_moved = is_far | (is_unusual & (gaps >= _MIN_MOVE))
        # Of two categories that trade rows, the one that gains them is named.
        sizes = abs(shares - references[0]) + 1e-6 * (shares > references[0])
        sizes[:, TOO_LOW:BLANK] /= 2  # A quantile says more than a fence that it implies.
        ranks = np.where(is_used & (n_effective > 0.5), sizes + has_moved + is_far, -1.0)
        columns: list[Change] = []
        predictions: list[Change] = []
        for line in np.flatnonzero(profile.varying).tolist():
            worst = line, int(ranks[line].argmax())
            drift = self._describe(*worst, float(shares[worst]), bool(is_far[worst]))
            changes = columns if line < profile.n_columns else predictions
            changes.append(Change(drift, bool(has_moved[worst])))
        return sorted(columns, key=_urgency), sorted(predictions, key=_urgency)

    def _effective_rows(self, shares: np.ndarray) -> np.ndarray:
        """How many independent rows would make the difference of each share as noisy as it is."""
        profile, is_of_filled = self._profile, np.arange(N_SHARES) < BLANK
        concentration = self._concentration or min(1.0, profile.rows_per_unit / self._n_rows)
        sides = (
            (shares, self._squared_weights / self._n_rows**2, concentration),
            (profile.references[0], 1 / profile.n_rows, 1 / profile.n_units),
        )
        variance = np.zeros(shares.shape)
        for side, per_row, per_unit in sides:
            filled = np.maximum(1 - side[:, BLANK:] * is_of_filled, 1e-9)
            variance += (per_row + profile.within_unit * max(per_unit - per_row, 0.0)) / filled
        return 1 / variance

    def _tolerances(self, usual: np.ndarray, has_risen: np.ndarray) -> tuple[np.ndarray, ...]:
        """The change that chance must not explain away, and the least one that is a break."""
        profile = self._profile
        tolerance = 0.1 + 0.5 * np.sqrt(usual * (1 - usual))
        tolerance[profile.n_columns :] *= _PREDICTION_TOLERANCE
        room = np.where(has_risen, 1 - usual, usual)
        np.minimum(tolerance, 0.9 * room, out=tolerance, where=room >= _MIN_SHARE_TO_VANISH)
        # In a column that is mostly one value, a break shows only in the other cells.
        scale = np.clip(4 * profile.varying[:, None], 0.1, 1.0)
        least = np.zeros(usual.shape)
        tolerance[:, TOO_LOW:BLANK], tolerance[:, BLANK] = _BREAK_SLACK * scale, _BREAK_SLACK
        least[:, TOO_LOW:BLANK], least[:, BLANK] = _MIN_BREAK * scale, _MIN_BREAK
        return tolerance, least

    def _describe(self, line: int, kind: int, share: float, is_far: bool) -> Drift:
        """Puts into words the batch's share of one kind of cell, such as `BLANK`."""
        profile, schema = self._profile, self._document.schema
        usual = float(profile.references[0, line, kind])
        limit = np.append(profile.limits[line], np.nan)[kind]  # A blank has none.
        if line < profile.n_columns:
            feature, of_class = self._features[line], ""
            name, categories, is_date = feature.name, feature.categories, feature.is_date
        else:
            name, categories, is_date = name_of_prediction(schema), None, False
            position = line - len(profile.limits)  # From the end: of two classes, only the second.
            of_class = self._document.task.qualify_output(position)
            limit = self._document.task.to_target_units(limit)
        if np.isnan(limit):
            cells = "blank" if categories is None else "blank or an unseen category"
        elif categories is not None:
            cells = repr(categories[int(limit)][:40])
        elif is_date:
            day = np.datetime64(int(np.clip(limit, -1e9, 1e9)), "D")
            cells = f"{'before' if kind == TOO_LOW else 'after'} {day}"
        else:
            side = {TOO_LOW: "below", TOO_HIGH: "above"}.get(kind, "at most")
            if kind < TOO_LOW and share <= usual:  # The side that has grown is named.
                side, share, usual = "above", 1 - share, 1 - usual
            cells = f"{side} {limit:,.6g}{of_class}"
        return Drift(name, cells, share, usual, is_far)


def read_watching_drift(
    document: TableDocument,
    table: Table | ParsedTable,
    keep: Sequence[str],
    texts: list[str] | None = None,
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """The batches of the schema's reader. After the last, it warns of drift."""
    counter = None
    for rows, copied in document.schema.reader.read(table, keep, texts):
        if document.profile and len(rows) >= (1 if counter else MIN_DRIFT_ROWS):
            counter = counter or DriftCounter(document, document.profile.without_predictions())
            size = min(len(rows), _ROWS_PER_BATCH)
            sample = np.random.default_rng(0).choice(len(rows), size, replace=False, shuffle=False)
            counter.add(rows[sample], len(rows), np.ones(size))
        yield rows, copied
    if counter and (far := [drift for drift, _ in counter.changes()[0] if drift.is_far]):
        others = [drift.column for drift in far[_COLUMNS_NAMED:]]
        warn(
            f"These rows are far from the training rows: "
            f"{'; '.join(map(str, far[:_COLUMNS_NAMED]))}. "
            + f"Also far: {listing(others)}. " * bool(others)
            + "Check the units and the source. If the change is real, fit again."
        )


class ValidatedTimes(NamedTuple):
    """The column of times, and the range in which the fit's validation says something."""

    name: str
    position: int
    first: float
    last: float

    def warn_if_outside(self, rows: np.ndarray) -> None:
        name, position, first, last = self
        times = rows[:, position]
        if len(times) == 1 and first <= times[0] <= last:  # One record cannot wait for arrays.
            return
        if ((times < first) | (times > last)).any():
            warn(
                f"Some rows' {name!r} is outside the fitted range by over {_VALIDATED_REACH:.0%} "
                "of its length. The model was not validated so far out, and does not carry a "
                "trend there. Fit on rows nearer in time, or predict changes in place of levels."
            )


def validated_times(document: TableDocument) -> ValidatedTimes | None:
    reader, summary = document.schema.reader, document.summary
    if summary.time_range is None or (name := summary.structure.time) not in reader.names:
        return None
    position = reader.names.index(name)
    column, (first, last) = reader.columns[position], summary.time_range
    if column.vocabulary or column.first.is_text:  # Its values are codes, and not times.
        return None
    reach = _VALIDATED_REACH * (last - first)
    return ValidatedTimes(column.first.name, position, first - reach, last + reach)


def name_of_prediction(schema: Schema) -> str:
    is_taken = any(feature.name == "prediction" for feature in schema.features)
    return "the model's prediction" if is_taken else "prediction"


def _urgency(change: Change) -> tuple[bool, bool, float]:
    drift = change.drift
    return not drift.is_far, not change.has_moved, -abs(drift.share - drift.training_share)


def _divergence(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's, between two coins."""
    p, q = p.clip(1e-12, 1 - 1e-12), q.clip(1e-12, 1 - 1e-12)
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
