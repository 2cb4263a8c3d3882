"""The candidates of a table's fit: the portfolio, the user's estimators, or both."""

from collections.abc import Mapping

from starhull._runtime import warn
from starhull.fitting._families import family_candidates
from starhull.fitting._plan import FitPlan
from starhull.fitting._portfolio import default_portfolio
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


def gather_candidates(plan: FitPlan) -> dict[str, Candidate]:
    """In a race the user's estimators run early, while most of the time is still left."""
    data, sizing, portfolio = plan.table.data, plan.sizing, {}
    rates = data.target.as_rates(plan.objective.loss)
    if plan.options.family is not None:
        portfolio = family_candidates(plan.options.family, plan, plan.options.random_state)
    elif plan.options.estimators is None:
        portfolio = default_portfolio(rates, plan.objective, plan.options.random_state, sizing)
        portfolio = _without_missing_libraries(portfolio)
    kind = "classifier" if data.target.n_classes else "regressor"
    own = (
        {}
        if plan.options.estimators is None
        else check_candidates(plan.options.estimators, kind, ())
    )
    if plan.options.extra_estimators:
        own |= check_candidates(plan.options.extra_estimators, kind, [*portfolio, *own])
    learners: Mapping[str, Learner] = with_weights(
        own, rates.sample_weight, {}, has_rivals=bool(portfolio), keep_rows=plan.options.keep_rows
    )
    if sizing.size.needs_encoding:
        learners = {name: Encoded(one, sizing.encoders.present) for name, one in learners.items()}
    given = {name: Candidate(learner, is_baseline=True) for name, learner in learners.items()}
    # The first candidate is never interrupted, so it must be small enough for the time limit.
    seconds = _ESTIMATE_RATIO * plan.deadline.seconds_left / (len(plan.splits) + 1)
    if any(candidate.is_favourite for candidate in portfolio.values()):
        seconds *= _SHARE_FOR_FALLBACK
    first = {
        name: Candidate(portfolio[name].learner.within(seconds, sizing.size), is_baseline=True)
        for name in list(portfolio)[:1]
    }
    rest = {name: candidate for name, candidate in portfolio.items() if name not in first}
    candidates = first | given | rest
    if data.target.exposure is not None:
        floor = plan.objective.with_floor(rates.y).floor
        candidates = {
            name: candidate._replace(learner=PerExposure(candidate.learner, floor))
            for name, candidate in candidates.items()
        }
    return {
        name: c._replace(skipped=_why_skipped(c.learner, plan)) for name, c in candidates.items()
    }


def _why_skipped(learner: Learner, plan: FitPlan) -> Status | None:
    if not learner.can_train(plan.objective):
        return Status.UNSUPPORTED_LOSS
    if plan.table.data.features.monotone.any() and not learner.innermost.keeps_monotone:
        return Status.NOT_MONOTONE
    return None


def try_estimators(candidates: dict[str, Candidate], plan: FitPlan) -> dict[str, Candidate]:
    """Warns of the user's estimators that cannot be saved and, for a race, times them."""
    data, deadline, timed = plan.table.data, plan.deadline, {}
    for name, candidate in candidates.items():
        learner = candidate.learner
        if candidate.skipped or not isinstance(learner.innermost, EstimatorLearner):
            continue
        if (reason := why_unsavable(learner, data, plan.objective)) is not None:
            warn(f"If {name!r} is chosen, the model will predict but cannot be saved. {reason}")
        if plan.options.estimators is None and deadline.is_set:  # It cannot be interrupted later.
            train = data.take(plan.splits[0].train)
            seconds = estimate_seconds(learner, train, plan.objective, deadline.seconds_left)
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
