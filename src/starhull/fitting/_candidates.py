"""The candidates of a table's fit: the portfolio, the user's estimators, or both."""

from collections.abc import Mapping

from starhull._runtime import warn
from starhull.fitting._families import family_candidates
from starhull.fitting._options import FitOptions
from starhull.fitting._portfolio import default_portfolio
from starhull.fitting._task import TableTask
from starhull.fitting.learners._base import Learner
from starhull.fitting.learners._encoded import Encoded
from starhull.fitting.learners._estimator import EstimatorLearner, check_candidates, with_weights
from starhull.fitting.learners._exposure import PerExposure
from starhull.fitting.learners._libraries import unavailable
from starhull.fitting.selection._race import Candidate
from starhull.fitting.structure._trials import estimate_seconds, why_unsavable
from starhull.model import Status

_SHARE_FOR_FALLBACK = 0.05
_ESTIMATE_RATIO = 1.5  # Estimates of the linear model tend to be high by more than this.


def gather_candidates(task: TableTask, options: FitOptions) -> dict[str, Candidate]:
    """In a race the user's estimators run early, while most of the time is still left."""
    data, sizing, portfolio = task.table.data, task.sizing, {}
    rates = data.target.as_rates(task.objective.loss)
    if options.family is not None:
        portfolio = family_candidates(options.family, task, int(options.random_state))
    elif options.estimators is None:
        portfolio = default_portfolio(rates, task.objective, int(options.random_state), sizing)
        portfolio = _without_missing_libraries(portfolio)
    kind = "classifier" if data.target.n_classes else "regressor"
    own = {} if options.estimators is None else check_candidates(options.estimators, kind, ())
    if options.extra_estimators:
        own |= check_candidates(options.extra_estimators, kind, [*portfolio, *own])
    learners: Mapping[str, Learner] = with_weights(
        own, rates.sample_weight, {}, has_rivals=bool(portfolio), keep_rows=options.keep_rows
    )
    if sizing.size.needs_encoding:
        learners = {name: Encoded(one, sizing.encoders.present) for name, one in learners.items()}
    given = {name: Candidate(learner, is_baseline=True) for name, learner in learners.items()}
    # The first candidate is never interrupted, so it must be small enough for the time limit.
    seconds = _ESTIMATE_RATIO * options.deadline.seconds_left / (len(task.splits) + 1)
    if any(candidate.is_favourite for candidate in portfolio.values()):
        seconds *= _SHARE_FOR_FALLBACK
    first = {
        name: Candidate(portfolio[name].learner.within(seconds, sizing.size), is_baseline=True)
        for name in list(portfolio)[:1]
    }
    rest = {name: candidate for name, candidate in portfolio.items() if name not in first}
    candidates = first | given | rest
    if data.target.exposure is not None:
        floor = task.objective.with_floor(rates.y).floor
        candidates = {
            name: candidate._replace(learner=PerExposure(candidate.learner, floor))
            for name, candidate in candidates.items()
        }
    return {
        name: c._replace(skipped=_why_skipped(c.learner, task)) for name, c in candidates.items()
    }


def _why_skipped(learner: Learner, task: TableTask) -> Status | None:
    if not learner.can_train(task.objective):
        return Status.UNSUPPORTED_LOSS
    if task.table.data.features.monotone.any() and not learner.innermost.keeps_monotone:
        return Status.NOT_MONOTONE
    return None


def try_estimators(
    candidates: dict[str, Candidate], task: TableTask, options: FitOptions
) -> dict[str, Candidate]:
    """Warns of the user's estimators that cannot be saved and, for a race, times them."""
    data, deadline, timed = task.table.data, options.deadline, {}
    for name, candidate in candidates.items():
        learner = candidate.learner
        if candidate.skipped or not isinstance(learner.innermost, EstimatorLearner):
            continue
        if (reason := why_unsavable(learner, data, task.objective)) is not None:
            warn(f"If {name!r} is chosen, the model will predict but cannot be saved. {reason}")
        if options.estimators is None and deadline.is_set:  # It cannot be interrupted later.
            train = data.take(task.splits[0].train)
            seconds = estimate_seconds(learner, train, task.objective, deadline.seconds_left)
            timed[name] = candidate._replace(measured_seconds=seconds)
    return candidates | timed


def _without_missing_libraries(portfolio: dict[str, Candidate]) -> dict[str, Candidate]:
    """The refinements of a learner that cannot run here become initial candidates."""
    kinds = unavailable(candidate.learner.innermost for candidate in portfolio.values())
    lost = {name for name, c in portfolio.items() if isinstance(c.learner.innermost, kinds)}
    return {
        name: candidate._replace(parents=()) if lost & {*candidate.parents} else candidate
        for name, candidate in portfolio.items()
        if name not in lost
    }
