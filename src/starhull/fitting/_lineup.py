"""Recording how a model's members were trained, and validating just those for a refit."""

from collections.abc import Iterable
from math import inf

from starhull._runtime import Deadline
from starhull.fitting._plan import FitPlan
from starhull.fitting.learners._bag import Bag
from starhull.fitting.learners._estimator import EstimatorLearner
from starhull.fitting.selection._bagging import BAG, add_bag
from starhull.fitting.selection._cross_validation import CrossValidation
from starhull.fitting.selection._job import Job, TimeBudget
from starhull.fitting.selection._race import count_splits
from starhull.model import Lineup
from starhull.tables import count_unusual

_MAX_GROWTH = 1.5  # A table that is this much larger, or smaller, calls for other stages.
_MIN_UNUSUAL_ROWS = 100  # Of a rare class, or of targets other than the usual one.


def keeps_stages(plan: FitPlan) -> bool:
    """Whether this is a refit whose members stop where they did, with no new search."""
    growth = inf if plan.lineup is None else len(plan.training.data) / plan.lineup.n_rows
    return 1 / _MAX_GROWTH <= growth <= _MAX_GROWTH


def record_lineup(plan: FitPlan, cv: CrossValidation, members: Iterable[str]) -> Lineup:
    if plan.lineup is not None and keeps_stages(plan):
        return plan.lineup
    learners, lineup = cv.runner.learners, {}
    for member in members if plan.lineup is None else learners.keys() & plan.lineup.members:
        learner = learners[member]
        parts = learner.names if isinstance(learner, Bag) else (member,)
        is_own = isinstance(learner.innermost, EstimatorLearner)
        lineup[member] = {} if is_own else {part: cv.best_stage.get(part) for part in parts}
    return Lineup(dict(sorted(lineup.items())), len(plan.training.data))


def validate_lineup(cv: CrossValidation, lineup: Lineup, deadline: Deadline) -> None:
    """Cross-validates the members' parts on a few splits, and leaves only the members in `cv`."""
    # A weight, a threshold and intervals need fewer rows than a choice among dozens of models.
    count = count_splits(cv, 1)
    while count < len(cv.splits):
        if count_unusual(cv.validation_target(slice(count)).y) >= _MIN_UNUSUAL_ROWS:
            break
        count += 1
    cv.keep_splits(count)
    names = list(cv.runner.learners)
    # Only a search for the stages can be cut short. The last fit of each counts as one more split.
    budget = TimeBudget(cv.runner.workers.count * deadline.seconds_left / len(names) / (count + 1))
    cv.run(
        [
            Job(name, split, budget, keeps_model=count == 1)
            for name in names
            for split in range(count)
        ]
    )
    failures = cv.left_out()
    if parts := [part for part in lineup.members.get(BAG, ()) if part not in failures]:
        add_bag(cv, parts)
    for name in set(names).difference(lineup.members, failures):
        cv.remove(name)
