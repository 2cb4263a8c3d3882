"""How the members do on other kinds of row than the kind that a fit found to be hardest.

Those are shuffled rows, and rows that are new in the structure's second relation.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from starhull._runtime import Deadline, InputError
from starhull.fitting._graph import FitOutcome, build_graph, fit_effects
from starhull.fitting._plan import FitPlan
from starhull.fitting._splits import plan_splits
from starhull.fitting._widths import clock_part
from starhull.fitting.selection._job import Job
from starhull.fitting.structure._cells import (
    entity_codes,
    feature_hashes,
    feature_times,
    first_features,
    time_weights,
)
from starhull.graph import (
    Function,
    Lookup,
    Part,
    Product,
    Rescale,
    Select,
    Within,
    apply_part,
    as_prediction,
    chain,
)
from starhull.losses import Target
from starhull.tables import Roles

# Rows to hold out. Where they only give a score, fewer are enough.
_ROWS_FOR_INTERVALS = 1_500
_ROWS_FOR_SCORE = 600
_N_PERIODS = 3
_MAX_ROWS_PER_SPLIT = 10_000
# Those two uses get these shares of a time limit.
_SHARE_FOR_INTERVALS = 0.2
_SHARE_FOR_SCORE = 0.06
_MAX_ROWS_TO_REFIT = 50_000
_SECONDS_TOLERATED = 0.25  # A split that takes no longer is run however late it is.


class OtherRows(NamedTuple):
    """The mixture's predictions for some rows, from members that were fitted on others.

    Attributes
    ----------
    marker : Part or None
        From the features to 1 for a row of this kind, and otherwise 0. None if nothing shows that.
    periods : ndarray or None
        If the rows were later than the others, the split of each. The latest is 0.
    """

    rows: np.ndarray
    prediction: np.ndarray
    marker: Part | None = None
    periods: np.ndarray | None = None


def share_of_time(plan: FitPlan) -> float:
    """The share of a time limit to keep for `OtherSplits`."""
    structure = plan.structure
    if structure.knows_entities or structure.second:
        return _SHARE_FOR_INTERVALS
    return _SHARE_FOR_SCORE * structure.is_found


class OtherSplits:
    """Fits the members again on other splits. A method returns None if time is too short."""

    def __init__(self, outcome: FitOutcome, deadline: Deadline) -> None:
        self.plan, self.cv, self.selection = outcome.plan, outcome.cv, outcome.selection
        self.effects, self.deadline = outcome.effects, deadline

    def predict_second_relation(self) -> OtherRows | None:
        """Predicts later rows of known entities or, for series, the rows of new entities."""
        training, name = self.plan.training, self.plan.structure.second
        if name is None:
            return None
        target = Target(training.data.target.y, training.data.target.classes)
        if self.effects is None:
            ids = training.data.columns.column(feature := first_features(training)[name])
            known_ids = np.unique(ids[~np.isnan(ids)])
            is_new = Lookup(known_ids, False, np.append(0 * known_ids, 1.0)[:, None])
            other = self._hold_out(replace(target, groups=entity_codes(ids)), _ROWS_FOR_INTERVALS)
            return other and other._replace(marker=chain(Select(np.array([feature])), is_new))
        other = self._hold_out(
            replace(target, time=feature_times(training, name)), _ROWS_FOR_INTERVALS
        )
        return other and other._replace(marker=Product((self.effects.is_known(), self._is_later())))

    def predict_shuffled(self) -> OtherRows | None:
        """Predicts rows drawn at random. With effects, only known entities and times count."""
        structure, data = self.plan.structure, self.plan.training.data
        target = Target(data.target.y, data.target.classes)
        if self.effects is None:
            # They would give only a score, which a refit does not spend its time on.
            is_wanted = structure.is_found and self.plan.lineup is None
            return self._hold_out(target, _ROWS_FOR_SCORE) if is_wanted else None
        other, marker = None, self.effects.is_known()
        if len(data) <= _MAX_ROWS_TO_REFIT:
            target = structure.with_copies(target, feature_hashes(data.columns))
            other = self._hold_out(target, _ROWS_FOR_INTERVALS)
        if structure.second is not None:
            marker = Product((marker, chain(self._is_later(), Rescale(-np.ones(1), np.ones(1)))))
        return (other or self._leave_one_out())._replace(marker=marker)

    def _is_later(self) -> Part:
        """The part that gives 1 for a row whose time is blank or after the training times."""
        training, name = self.plan.training, self.plan.structure.second or ""
        last = feature_times(training, name).max()
        within = Within(np.array([-inf]), np.array([last + 1e-12 * abs(last)]))
        return chain(clock_part(time_weights(training, name)), within, Function("is_missing"))

    def _leave_one_out(self) -> OtherRows:
        """Predicts each row from the effect of its entity's other rows, with no refit.

        That misses what the members remember of an entity, which on many rows is little.
        """
        validated, mixture = self.selection.out_of_fold.rows, self.selection.mixture
        rows = self.plan.training.data.take(validated)
        effects, prediction = fit_effects(
            self.plan, rows, mixture.combine(self.selection.predictions)
        )
        codes = entity_codes(rows.columns.column(effects.feature))
        repeated = np.flatnonzero(np.bincount(codes)[codes] > 1)
        sample = repeated[:: 1 + len(rows) // _MAX_ROWS_PER_SPLIT]
        return OtherRows(validated[sample], prediction[sample])

    def _hold_out(self, target: Target, n_wanted: int) -> OtherRows | None:
        """Predicts split after split, until there are enough rows or the next would be late."""
        # The groups or times of `target` decide how the rows are split.
        cv, parts = self.cv, list[OtherRows]()
        needed = sum(map(cv.refit_seconds, self.selection.models)) + cv.shared_seconds_per_split()
        if needed > max(self.deadline.seconds_left, _SECONDS_TOLERATED):
            return None
        for part in self._refits(target):
            parts.append(part)
            n_wanted -= len(part.rows)
            is_enough = n_wanted <= 0 if target.time is None else len(parts) >= _N_PERIODS
            if is_enough or needed > self.deadline.seconds_left:
                break
        if not parts:
            return None
        sizes = [len(part.rows) for part in parts]
        return OtherRows(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.prediction for part in parts]),
            periods=None if target.time is None else np.repeat(np.arange(len(parts)), sizes),
        )

    def _refits(self, target: Target) -> Iterator[OtherRows]:
        """Yields the mixture's predictions on each split, with its members fitted anew."""
        plan, names, data = self.plan, self.selection.models, self.plan.training.data
        try:
            runner = replace(
                self.cv.runner, splits=plan_splits(target, Roles(), seed=0), measures_latency=False
            )
        except InputError:  # The target does not vary in the past, or among the other entities.
            return
        for number, (train, validation) in enumerate(runner.splits):
            stages = self.cv.best_stage
            jobs = [Job(n, number, last_stage=stages.get(n), keeps_model=True) for n in names]
            models = {fit.name: fit.model for fit in runner.run(jobs) if fit.failure is None}
            if len(models) < len(jobs):
                return
            models = {name: models[name] for name in names}
            graph, effects = build_graph(
                plan, self.selection, models, train=train, deadline=Deadline()
            )
            rows = validation[:: 1 + len(validation) // _MAX_ROWS_PER_SPLIT]
            if effects is not None:
                rows = rows[apply_part(effects.is_known(), data.take(rows).columns)[:, 0] > 0]
            if len(rows):
                yield OtherRows(rows, as_prediction(apply_part(graph, data.take(rows).columns)))
