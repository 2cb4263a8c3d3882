"""Which candidates to stop before they have been fitted on every split, and which splits."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from starhull.fitting.selection._fitting import total_loss
from starhull.fitting.selection._results import Results
from starhull.losses import Objective
from starhull.model import Status

# A candidate is behind if its loss is over this multiple of the best, and by this many standard
# errors.
_BEHIND_RATIO = 1.04
_BEHIND_ERRORS = 2.5
_TRIAL_WEIGHT = 0.15  # A candidate that helps the leader at this weight is a possible partner.
_PAIR_WEIGHTS = (0.25, 0.5, 0.75)
# However short the time is, the splits hold out at least this many rows, groups and periods.
_MIN_ROWS = 500
_MIN_GROUPS = 5
_MIN_PERIODS = 2


def prune_dominated(
    results: Results, names: Sequence[str], objective: Objective
) -> dict[str, Status]:
    """Those that clearly trail on the first fold, and would not improve its leader either."""
    target, row_losses = results.validation_target(0), objective.row_losses
    weights = target.weights / (target.weights.sum() or 1.0)
    predictions = {name: results.predictions(name, 0) for name in (*results.risks, *names)}
    losses = {name: row_losses(values, target.y) for name, values in predictions.items()}
    leader = min(losses, key=lambda name: weights @ losses[name])
    lowest, dominated = weights @ losses[leader], {}
    for name in names:
        excess = losses[name] - losses[leader]
        error = np.linalg.norm(weights * (excess - weights @ excess))
        trial = (1 - _TRIAL_WEIGHT) * predictions[leader] + _TRIAL_WEIGHT * predictions[name]
        is_behind = weights @ excess > max((_BEHIND_RATIO - 1) * lowest, _BEHIND_ERRORS * error)
        if is_behind and weights @ row_losses(trial, target.y) >= lowest:
            was_cut_short = results.fits[name][0].was_cut_short
            dominated[name] = Status.OUT_OF_TIME if was_cut_short else Status.FAR_BEHIND
    return dominated


def successive_halving(
    results: Results, names: Sequence[str], objective: Objective, n_splits: int, n_kept: int
) -> list[str]:
    """Those outside the first `n_kept`, when each is ranked by its best pair on the first splits.

    Candidates that are complete are ranked too, so a new one must displace one of them.
    """
    predictions = {
        name: results.predictions(name, slice(n_splits)) for name in (*results.risks, *names)
    }
    target = results.validation_target(slice(n_splits))
    alone = {name: total_loss(values, target, objective) for name, values in predictions.items()}
    paired = dict(alone)
    for (first, one), (second, other) in combinations(predictions.items(), 2):
        mixed = min(total_loss(one + w * (other - one), target, objective) for w in _PAIR_WEIGHTS)
        # A weak candidate would otherwise share the rank of any strong one.
        if mixed < min(alone[first], alone[second]):
            paired |= {name: min(paired[name], mixed) for name in (first, second)}
    paired[min(alone, key=alone.__getitem__)] = -np.inf  # The winner is always a member.
    leaders = sorted(paired, key=paired.__getitem__)[:n_kept]
    return [name for name in names if name not in leaders]


def count_splits(results: Results, n_affordable: float) -> int:
    """As many as can be afforded, or more if those would hold out too few rows or groups."""
    n_splits = len(results.splits)
    for count in range(int(np.clip(n_affordable, 1, n_splits)), n_splits):
        target = results.validation_target(slice(count))
        has_groups = target.groups is None or len(np.unique(target.groups)) >= _MIN_GROUPS
        has_periods = target.time is None or count >= _MIN_PERIODS
        if len(target) >= _MIN_ROWS and has_groups and has_periods:
            return count
    return n_splits
