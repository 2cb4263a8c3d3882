"""The monitor's two tests of the loss, which carry on between batches."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Poisson, Target
from starhull.mixing import loss_ceiling, range_of_loss
from starhull.model._comparison import Comparison
from starhull.model._document import TableDocument
from starhull.model._drift import DriftCounter
from starhull.model.monitoring._rows import BatchRows
from starhull.model.monitoring._state import State
from starhull.model.scoring._rival import Rival
from starhull.tables import as_codes

_DEFAULT_TOLERANCE = 0.2  # Later rows' loss often differs from the fit's estimate by a tenth.
_MIN_CAP = 10.0  # In tolerated losses. Where the fit's losses hardly vary, a rise must still show.


class LossTests:
    """Has the loss risen, and does the model beat its rival? No label sets their terms."""

    def __init__(
        self,
        document: TableDocument,
        state: State,
        has_weights: bool,
        counter: DriftCounter | None,
        other: Rival | None,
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
        self._other, self._loss_words = other, summary.loss_words
        n_outputs = len(document.task.output_names())
        loss_range = range_of_loss(mixture.loss, mixture.target_range, n_outputs)
        self._ceiling = self.deciding_ceiling = loss_ceiling(mixture.loss, loss_range, 1 - weight)
        if other is not None:
            # Another model may differ by the loss's whole range, which would take millions of rows
            # to rule out. So the asymptotic bound decides, as in an evaluation.
            self.rival, self._ceiling, self.deciding_ceiling = other.name, loss_range, math.inf

    def compare(self, state: State) -> Comparison | None:
        gain, alpha = state.gain, 1 - state.confidence
        if self._other is None or gain.measured_gain is None:
            return None
        is_bounded = self._ceiling < math.inf
        return Comparison(
            rival=self._other.name,
            loss=self._loss_words,
            confidence=state.confidence,
            measured_gain=gain.measured_gain + 0.0,
            gain=(least := gain.lower_bound(math.inf, alpha)),
            largest_gain=2 * gain.measured_gain - least,  # The asymptotic bounds are symmetric.
            finite_sample_gain=gain.lower_bound(self._ceiling, alpha) if is_bounded else None,
        )

    def count(self, state: State, rows: BatchRows, is_counted: np.ndarray) -> tuple[State, float]:
        """The state after the flagged ones of the labelled rows, and their mean loss."""
        scored = rows.scored
        assert scored is not None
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
            other = rows.rival_prediction
            theirs = members[self.rival] if other is None else other[is_counted]
            shortfalls = losses - mixture.loss.value(theirs, target.y)
            gain = gain.scaled(state.largest_unit / scale).after(
                _by_unit(shortfalls, target) / scale, self._ceiling, float(weights.sum()) / scale
            )
        loss = float(np.average(losses, weights=target.sample_weight))
        return replace(state, rise=rise, gain=gain, largest_unit=scale), loss


def _by_unit(values: np.ndarray, target: Target) -> np.ndarray:
    """Weighted totals, shuffled, since a file may be sorted by its labels."""
    values = values * target.weights
    if target.groups is not None:
        values = np.bincount(as_codes(target.groups), values)
    return np.random.default_rng(0).permutation(values)
