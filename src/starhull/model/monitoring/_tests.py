"""The monitor's two tests of the loss: has it risen, and does the mixture beat the winner?"""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Poisson, Target
from starhull.mixing import loss_ceiling, range_of_loss
from starhull.model._diagnostics import ScoredRows
from starhull.model._document import TableDocument
from starhull.model.monitoring._state import State

_DEFAULT_TOLERANCE = 0.2  # Later rows' loss often differs from the fit's estimate by a tenth.
_MIN_CAP = 10.0  # In tolerated losses. Where the fit's losses hardly vary, a rise must still show.


class LossTests:
    """What the tests need of a model. None of it depends on a batch's labels."""

    def __init__(
        self, document: TableDocument, state: State, is_weighted: bool, spans_calendar: bool
    ) -> None:
        summary, mixture, profile = document.summary, document.mixture(), document.profile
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
        n_classes = len(document.schema.classes or ())
        loss_range = range_of_loss(mixture.loss, mixture.target_range, n_classes)
        self.ceiling = loss_ceiling(mixture.loss, loss_range, 1 - weight)

    def count(self, state: State, scored: ScoredRows) -> tuple[State, float]:
        """The state after these rows, and their mean loss."""
        mixture, members, target = scored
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
        values = np.bincount(np.unique(target.groups, return_inverse=True)[1], values)
    return np.random.default_rng(0).permutation(values)
