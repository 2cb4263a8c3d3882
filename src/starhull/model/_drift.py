"""Whether a batch is far from the training rows: in the spread of its columns, or in time."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from starhull._runtime import listing, warn
from starhull.graph import Part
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
from starhull.tables import ParsedTable, Schema, Table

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

    def __init__(self, profile: Profile, schema: Schema) -> None:
        self._profile, self._schema = profile, schema
        self._counts = np.zeros((len(profile.limits), N_SHARES))
        self._n_lines = profile.n_columns
        self._n_sampled, self._total, self._total_square = 0, 0.0, 0.0
        # The chance that two rows are of one group, if the groups are known.
        self._concentration: float | None = None
        self._n_rows = 0

    @classmethod
    def of(
        cls,
        profile: Profile,
        schema: Schema,
        lines: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray | None,
        n_rows: int,
    ) -> "DriftCounter":
        """From the `batch_lines` of a sample of a table of `n_rows`."""
        counter, shares = cls(profile, schema), weights / weights.sum()
        counter._n_lines, counter._n_rows, counter._n_sampled = (
            len(profile.limits),
            n_rows,
            len(shares),
        )
        lines = lines[: counter._n_lines]
        counter._counts = count_cells(lines, profile.limits, schema, shares).astype(float)
        counter._total, counter._total_square = 1.0, float(shares @ shares)
        if units is not None:
            by_unit = np.bincount(np.unique(units, return_inverse=True)[1], shares)
            counter._concentration = float(by_unit @ by_unit)
        return counter

    def add(self, values: np.ndarray) -> None:
        """A batch of the schema's reader, of which a bounded sample is counted."""
        size = min(len(values), _ROWS_PER_BATCH)
        if not size:
            return
        rows = np.random.default_rng(0).choice(len(values), size, replace=False, shuffle=False)
        lines = batch_lines(self._schema, values[rows])
        counts = count_cells(lines, self._profile.limits[: len(lines)], self._schema, None)
        self._counts[: len(lines)] += len(values) / size * counts
        self._n_rows += len(values)
        self._n_sampled += size
        self._total += len(values)
        self._total_square += len(values) ** 2 / size

    def warn(self) -> None:
        if far := [drift for drift, _ in self.changes()[0] if drift.is_far]:
            others = [drift.column for drift in far[_COLUMNS_NAMED:]]
            warn(
                f"These rows are far from the training rows: "
                f"{'; '.join(map(str, far[:_COLUMNS_NAMED]))}. "
                + f"Also far: {listing(others)}. " * bool(others)
                + "Check the units and the source. If the change is real, fit again."
            )

    def looks_weighted(self) -> bool:
        """Whether these rows are like the population that the training weights stood for."""
        weighted, unweighted, _ = self._profile.references[:, : self._n_lines]
        shares = as_shares(self._counts, self._total)[: self._n_lines]
        gain = _divergence(shares, unweighted) - _divergence(shares, weighted)
        telling = _divergence(weighted, unweighted).argmax()
        return bool((self._effective_rows(shares) * gain).flat[telling] > _MIN_LOG_ODDS)

    def spans_calendar(self) -> bool:
        """Whether the columns that move with time are spread as in all the training periods."""
        profile, lines = self._profile, slice(self._n_lines)
        shares = as_shares(self._counts, self._total)[lines]
        is_moving = (profile.within_period[lines, :-1] == 1) & ~np.isnan(profile.limits[lines])
        gaps = np.abs(shares - profile.references[0, lines])[:, :-1]
        return bool(is_moving.any() and gaps[is_moving].max() < 2 * _MIN_MOVE)

    def changes(self, log_target: bool = False) -> tuple[list[Change], Change | None]:
        """Each column's, the farthest first, and the prediction's. None for a small batch."""
        if self._n_sampled < MIN_DRIFT_ROWS:
            return [], None
        profile, lines = self._profile, slice(self._n_lines)
        shares = as_shares(self._counts, self._total)[lines]
        references, n_effective = profile.references[:, lines], self._effective_rows(shares)
        low, high = references.min(axis=0), references.max(axis=0)
        low[:, TOO_LOW:] = 0.0  # Fewer blanks, or fewer extreme values, are no fault.
        usual = shares.clip(low, high)
        # Chernoff's bound on the chance of this share, were the true one usual, or just tolerable.
        threshold, gaps = math.log(2 * max(shares.size, 1) / _FALSE_ALARM_RATE), abs(shares - usual)
        by_period = _divergence(shares, usual.clip(_BREAK_SLACK, 1 - _BREAK_SLACK))
        is_unusual = n_effective * _divergence(shares, usual) > threshold
        is_unusual &= by_period > threshold * profile.within_period[lines]
        tolerance, least = self._tolerances(usual, shares > usual)
        surprise = n_effective * _divergence(shares, shares.clip(low - tolerance, high + tolerance))
        is_used = np.column_stack([~np.isnan(profile.limits[lines]), np.ones(len(shares), bool)])
        is_unusual &= is_used
        is_far = is_unusual & (surprise > threshold) & (gaps > least)
        has_moved = is_far | (is_unusual & (gaps >= _MIN_MOVE))
        # Of two categories that trade rows, the one that gains them is named.
        sizes = abs(shares - references[0]) + 1e-6 * (shares > references[0])
        sizes[:, TOO_LOW:BLANK] /= 2  # A quantile says more than a fence that it implies.
        ranks = np.where(is_used & (n_effective > 0.5), sizes + has_moved + is_far, -1.0)
        columns: list[Change] = []
        predicted: list[Change] = []
        for line, (name, cells) in enumerate(self._names(log_target)[lines]):
            if profile.varying[line]:
                worst = line, int(ranks[line].argmax())
                words, is_flipped = cells(worst[1], bool(shares[worst] > references[0][worst]))
                pair = [float(abs(is_flipped - each[worst])) for each in (shares, references[0])]
                drift = Drift(name, words, pair[0], pair[1], bool(is_far[worst]))
                changes = columns if line < profile.n_columns else predicted
                changes.append(Change(drift, bool(has_moved[worst])))
        return sorted(columns, key=_urgency), min(predicted, key=_urgency, default=None)

    def _effective_rows(self, shares: np.ndarray) -> np.ndarray:
        """How many independent rows would make the difference of each share as noisy as it is."""
        profile, is_of_filled = self._profile, np.arange(N_SHARES) < BLANK
        together = profile.within_unit[: len(shares)]
        concentration = self._concentration or min(1.0, profile.rows_per_unit / self._n_rows)
        sides = (
            (shares, self._total_square / self._total**2, concentration),
            (profile.references[0, : len(shares)], 1 / profile.n_rows, 1 / profile.n_units),
        )
        variance = np.zeros(shares.shape)
        for side, per_row, per_unit in sides:
            filled = np.maximum(1 - side[:, BLANK:] * is_of_filled, 1e-9)
            variance += (together * max(per_unit, per_row) + (1 - together) * per_row) / filled
        return 1 / variance

    def _tolerances(self, usual: np.ndarray, has_risen: np.ndarray) -> tuple[np.ndarray, ...]:
        """The change that must be ruled out, and the change that must be seen."""
        profile = self._profile
        tolerance = 0.1 + 0.5 * np.sqrt(usual * (1 - usual))
        tolerance[profile.n_columns :] *= _PREDICTION_TOLERANCE
        room = np.where(has_risen, 1 - usual, usual)
        np.minimum(tolerance, 0.9 * room, out=tolerance, where=room >= _MIN_SHARE_TO_VANISH)
        # In a column that is mostly one value, a break shows only in the other cells.
        scale = np.clip(4 * profile.varying[: len(usual), None], 0.1, 1.0)
        least = np.zeros(usual.shape)
        tolerance[:, TOO_LOW:BLANK], tolerance[:, BLANK] = _BREAK_SLACK * scale, _BREAK_SLACK
        least[:, TOO_LOW:BLANK], least[:, BLANK] = _MIN_BREAK * scale, _MIN_BREAK
        return tolerance, least

    def _names(self, log_target: bool) -> list[tuple[str, "_Cells"]]:
        schema, limits = self._schema, self._profile.limits
        named = [
            (feature.name, _Cells(limits[line], feature.categories, is_date=feature.is_date))
            for line, (_, feature) in enumerate(profiled(schema))
        ]
        predicted = limits[len(named) :]
        labels = [f" for {label!r}" for label in schema.classes or ()] or [""]
        with np.errstate(over="ignore"):
            predicted = np.exp(predicted) if log_target else predicted
        return named + [
            (name_of_prediction(schema), _Cells(line, None, label))
            for line, label in zip(predicted, labels[-len(predicted) :], strict=False)
        ]


class _Cells(NamedTuple):
    limits: np.ndarray
    categories: list[str] | None
    suffix: str = ""
    is_date: bool = False

    def __call__(self, share: int, has_risen: bool) -> tuple[str, bool]:
        """Words for the cells of a share, and whether they are for the other cells instead."""
        if share == BLANK or np.isnan(limit := self.limits[share]):
            return "blank" if self.categories is None else "blank or an unseen category", False
        if self.categories is not None:
            return repr(self.categories[int(limit)][:40]), False
        if self.is_date:
            day = np.datetime64(int(np.clip(limit, -1e9, 1e9)), "D")
            return f"{'before' if share == TOO_LOW else 'after'} {day}", False
        is_flipped = share < TOO_LOW and not has_risen
        side = {TOO_LOW: "below", TOO_HIGH: "above"}.get(share, "at most")
        return f"{'above' if is_flipped else side} {limit:,.6g}{self.suffix}", is_flipped


def read_watching_drift(
    document: TableDocument,
    table: Table | ParsedTable,
    keep: Sequence[str],
    texts: list[str] | None = None,
) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
    """The batches of the schema's reader. After the last, it warns of drift."""
    counter = None
    for rows, copied in document.schema.reader.read(table, keep, texts):
        if document.profile and (counter or len(rows) >= MIN_DRIFT_ROWS):
            counter = counter or DriftCounter(document.profile, document.schema)
            counter.add(rows)
        yield rows, copied
    if counter:
        counter.warn()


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


def batch_lines(schema: Schema, values: np.ndarray, model: Part | None = None) -> np.ndarray:
    """The `profiled_lines` of a batch of the schema's reader. A blank stays one, median or not."""
    lines, is_blank = profiled_lines(schema, schema.features_of(values), model), np.isnan(values)
    readings: dict[str, list[int]] = {}
    for position, name in enumerate(schema.reader.names):
        readings.setdefault(name, []).append(position)
    for line, (_, feature) in zip(lines, profiled(schema), strict=False):
        if feature.median is not None:
            # A word such as ND has no value either, but is in the column's second reading.
            line[is_blank[:, readings[feature.name]].all(axis=1)] = np.nan
    return lines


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
