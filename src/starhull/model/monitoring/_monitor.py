"""One batch through the monitor: drift by column, and two tests that carry on between batches."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from starhull._runtime import (
    CONFIDENCE,
    POSITIVE,
    InputError,
    as_json,
    if_finite,
    listing,
    number,
    option,
)
from starhull.losses import Poisson, Target
from starhull.mixing import loss_ceiling, range_of_loss
from starhull.model._diagnostics import ScoredRows
from starhull.model._document import TableDocument
from starhull.model._drift import MIN_DRIFT_ROWS, DriftCounter, name_of_prediction
from starhull.model._profile import Drift
from starhull.model.monitoring._digests import thinned
from starhull.model.monitoring._recognition import Recognition
from starhull.model.monitoring._rows import BatchRows
from starhull.model.monitoring._state import Batch, State, locked, read_state, write_state
from starhull.tables import Table, as_codes

_TOLERANCE = number("a share from 0 up, such as 0.05", lambda share: 0 <= share < math.inf)
_DEFAULT_TOLERANCE = 0.2  # Later rows' loss often differs from the fit's estimate by a tenth.
_MIN_CAP = 10.0  # In tolerated losses. Where the fit's losses hardly vary, a rise must still show.
_ONLY_IN_WORDS = ("moved", "n_old_rows", "has_fitted_rows")  # These are no keys of `--json`.


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """What `TableModel.monitor` returns.

    Attributes
    ----------
    batches : tuple of Batch
        The history, with this batch last unless it `is_repeat`.
    batch : Batch
        This one's line, with the tests as they stand now.
    is_repeat : bool
        Whether it had been counted before, so that nothing changed.
    drift : tuple of Drift
        For each column, the farthest first, and for the prediction if it alone is far. Empty for
        under 50 rows, or a model with no profile. Of a file that grew, it is about the new rows.
    expected_loss, tolerated_loss : float
        The baseline, and what the test of a rise allows. The latter is None for a loss that can
        be negative, which has no such test.
    rival : str or None
        The member that the mixture is compared with. None if one model ships alone.
    kind : "finite-sample" or "asymptotic"
        Of the bound on the gain. It is asymptotic for a regression with no target range.
    confidence : float
    """

    batches: tuple[Batch, ...]
    batch: Batch
    is_repeat: bool
    drift: tuple[Drift, ...]
    expected_loss: float
    tolerated_loss: float | None
    rival: str | None
    kind: Literal["finite-sample", "asymptotic"]
    confidence: float
    # What the report says besides: the changes that raise no alarm, and the rows left out.
    moved: tuple[Drift, ...]
    n_old_rows: int
    has_fitted_rows: bool

    @property
    def loss_has_risen(self) -> bool:
        """Whether the labelled rows so far show a loss above the tolerated one."""
        return (self.batch.evidence or 0.0) >= 1 / (1 - self.confidence)

    @property
    def beats_winner(self) -> bool:
        """Whether they show that the mixture has had a lower risk than its `rival`."""
        return (self.batch.gain or 0.0) > 0

    @property
    def alarm(self) -> bool:
        """Whether the loss has risen, or this batch is far from the training rows."""
        return self.loss_has_risen or bool(self.batch.far_columns)

    def to_json(self) -> dict[str, Any]:
        """The result as plain dicts, lists, text and numbers."""
        answers = {
            name: getattr(self, name) for name in ("alarm", "loss_has_risen", "beats_winner")
        }
        drift = [column._asdict() for column in self.drift]
        plain = {name: value for name, value in asdict(self).items() if name not in _ONLY_IN_WORDS}
        return as_json(answers | plain | {"drift": drift})


def monitor(
    document: TableDocument,
    table: Table,
    path: str | os.PathLike[str],
    confidence: float,
    key: list[str],
    ignore: list[str],
    tolerance: float | None,
    baseline: float | None,
) -> Monitoring:
    schema, summary = document.schema, document.summary
    # This outlives saving, loading and calibrating. A state holds only its start.
    fit = [schema.target, summary.n_rows, summary.selection_loss, summary.members]
    fingerprint = sha256(json.dumps(fit).encode()).digest()
    fresh = State(
        model=fingerprint[:12].hex(),
        confidence=CONFIDENCE("confidence", confidence),
        tolerance=_TOLERANCE.unless_none("tolerance", tolerance),
        baseline=POSITIVE.unless_none("baseline", baseline),
    )
    names = [*dict.fromkeys(f.name for f in schema.features), name_of_prediction(schema)]
    if unknown := sorted(set(ignore).difference(names, (c.name for c in schema.columns))):
        raise InputError(
            f"{option('ignore')} names {listing(unknown)}, which the model lacks. Choose from "
            f"{listing(names)}."
        )
    with locked(path):
        state = read_state(path, fresh, summary.weight is not None)
        rows = BatchRows(document, table, state, key, secret=fingerprint[16:])
        result, state = _carry_on(document, rows, state, ignore)
        if not result.is_repeat or tolerance is not None or baseline is not None:
            write_state(path, state)
    return result


def _carry_on(
    document: TableDocument, rows: BatchRows, state: State, ignore: list[str]
) -> tuple[Monitoring, State]:
    earlier = Recognition(document, rows, state)
    is_repeat = (earlier.is_known & (earlier.is_counted | ~rows.is_labelled)).all()
    repeated = earlier.latest if is_repeat else None
    has_fitted_rows, is_new = earlier.leave_out_fitted(), ~earlier.is_known
    counter = rows.count_drift(is_new)
    drift, moved, far = _find_drift(counter, ignore)
    tests = _LossTests(document, state, rows.weights is not None, counter)
    if repeated is not None:
        line = _repeated_line(state, repeated, far, ignore)
    else:
        is_counted, loss = rows.is_labelled & ~earlier.is_counted, None
        if rows.scored is not None and is_counted.any():
            state, loss = tests.count(state, rows.scored, is_counted[rows.is_labelled])
        bound = state.gain.lower_bound(tests.ceiling, 1 - state.confidence)
        line = Batch(
            n_rows=len(is_new),
            n_labelled=int(is_counted.sum()),
            loss=loss,
            far_columns=far,
            evidence=state.rise.evidence if state.rise.n else None,
            measured_gain=state.gain.measured_gain,
            gain=if_finite(bound) if state.gain.n else None,
        )
        n_checked = int(is_new.sum()) if is_new.sum() >= MIN_DRIFT_ROWS else len(is_new)
        digest = rows.by_key[rows.key].digest(len(state.batches), n_checked)
        history = thinned((*state.digests, digest), earlier.contained)
        state = replace(state, digests=history, batches=(*state.batches, line))
    result = Monitoring(
        batches=state.batches,
        batch=line,
        is_repeat=repeated is not None,
        drift=drift,
        expected_loss=tests.expected,
        tolerated_loss=tests.tolerated,
        rival=tests.rival,
        kind="asymptotic" if tests.ceiling == math.inf else "finite-sample",
        confidence=state.confidence,
        moved=moved,
        n_old_rows=int(earlier.is_known.sum()),
        has_fitted_rows=has_fitted_rows,
    )
    return result, state


def _repeated_line(state: State, batch: int, far: tuple[str, ...], ignore: list[str]) -> Batch:
    line, latest = state.batches[batch], state.batches[-1]
    if any(digest.batch == batch and digest.n_new_rows < digest.n_rows for digest in state.digests):
        # Its new rows were checked then, and cannot be picked out now.
        far = tuple(name for name in line.far_columns if name not in ignore)
    # The tests speak of all the batches, so an old one must not bring back an old answer.
    return replace(
        latest, n_rows=line.n_rows, n_labelled=line.n_labelled, loss=line.loss, far_columns=far
    )


def _find_drift(
    counter: DriftCounter | None, ignore: list[str]
) -> tuple[tuple[Drift, ...], tuple[Drift, ...], tuple[str, ...]]:
    """Each column's drift, the changes that are worth a mention, and the names that are alarms."""
    columns, predictions = ([], []) if counter is None else counter.changes()
    # A far column, or an ignored one that moved, accounts for a shift in the predictions.
    is_explained = any(d.is_far or (has_moved and d.column in ignore) for d, has_moved in columns)
    alone = [change for change in predictions[:1] if change.drift.is_far and not is_explained]
    drift = tuple(change.drift for change in alone + columns)
    far = tuple(each.column for each in drift if each.is_far and each.column not in ignore)
    moved = (each for each, has_moved in columns + predictions[:1] if has_moved)
    return drift, tuple(each for each in moved if each.column not in far), far


class _LossTests:
    """Has the loss risen, and does the mixture beat the winner? No label sets their terms."""

    def __init__(
        self, document: TableDocument, state: State, has_weights: bool, counter: DriftCounter | None
    ) -> None:
        summary, mixture, profile = document.summary, document.mixture(), document.profile
        # A batch without weights may have left them out, or be the rows that they stood for.
        is_weighted = (
            has_weights
            or summary.largest_weight is None
            or (counter is not None and counter.looks_weighted())
            or (
                summary.weight is not None and summary.honest_loss > summary.expected_loss(False)[0]
            )
        )
        expected, error = summary.expected_loss(is_weighted)
        if state.baseline is not None:
            expected, error = state.baseline, None
        self.expected, self.tolerated, self._cap = expected, None, math.inf
        if expected > 0 and not isinstance(mixture.loss, Poisson):
            # A sample that misses some large losses has both a low mean and a low error, so the
            # error is taken on a log scale.
            errors = NormalDist().inv_cdf((1 + state.confidence) / 2)
            allowance = math.exp(errors * min((error or 0.0) / expected, 1.0))
            if state.tolerance is None:
                spans_calendar = counter is not None and counter.spans_calendar()
                swing = 1.0 if profile is None or spans_calendar else profile.loss_swing
                self.tolerated = expected * max(1 + _DEFAULT_TOLERANCE, allowance, swing)
            else:
                self.tolerated = expected * allowance * (1 + state.tolerance)
            if error is not None:
                # No fitted row's loss was much above this, so the fit cannot say how often
                # larger ones come.
                self._cap = max(expected + error * summary.n_rows, _MIN_CAP * self.tolerated)
        # The leaderboard starts with the winner.
        best, weight = next(iter(summary.members.items()))
        self.rival = best if len(summary.members) > 1 else None
        n_outputs = len(document.task.output_names())
        loss_range = range_of_loss(mixture.loss, mixture.target_range, n_outputs)
        self.ceiling = loss_ceiling(mixture.loss, loss_range, 1 - weight)

    def count(
        self, state: State, scored: ScoredRows, is_counted: np.ndarray
    ) -> tuple[State, float]:
        """The state after the flagged rows, and their mean loss."""
        mixture, target = scored.mixture, scored.target.take(np.flatnonzero(is_counted))
        members = {name: values[is_counted] for name, values in scored.predictions.items()}
        with np.errstate(over="ignore"):
            losses = mixture.loss.value(mixture.combine(members), target.y)
            if not np.isfinite(losses @ losses):
                raise InputError("Some rows' loss overflows. Correct their extreme values.")
        # A unit's term is its total over one scale for all, so the claims are about a mean over
        # rows. Its own mean would make a small group count as much as a large one.
        weights = _by_unit(np.ones(len(losses)), target)
        scale, rise, gain = max(state.largest_unit, float(weights.max())), state.rise, state.gain
        if self.tolerated is not None:
            excess = np.minimum(losses, self._cap) / self.tolerated - 1
            rise = rise.after(_by_unit(excess, target) / scale)
        if self.rival is not None:
            shortfalls = losses - mixture.loss.value(members[self.rival], target.y)
            gain = gain.scaled(state.largest_unit / scale).after(
                _by_unit(shortfalls, target) / scale, self.ceiling, float(weights.sum()) / scale
            )
        loss = float(np.average(losses, weights=target.sample_weight))
        return replace(state, rise=rise, gain=gain, largest_unit=scale), loss


def _by_unit(values: np.ndarray, target: Target) -> np.ndarray:
    """Weighted totals, shuffled, since a file may be sorted by its labels."""
    values = values * target.weights
    if target.groups is not None:
        values = np.bincount(as_codes(target.groups), values)
    return np.random.default_rng(0).permutation(values)
