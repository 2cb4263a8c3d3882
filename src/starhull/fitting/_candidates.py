"""The candidates of a table's fit: the portfolio, the user's estimators, or both."""

from starhull._runtime import warn
from starhull.fitting._families import family_candidates
from starhull.fitting._plan import FitPlan
from starhull.fitting._portfolio import default_portfolio, without_missing_libraries
from starhull.fitting._sizing import seconds_for_fallback
from starhull.fitting.learners._base import Learner
from starhull.fitting.learners._encoded import Encoded
from starhull.fitting.learners._estimator import EstimatorLearner, check_candidates, with_weights
from starhull.fitting.learners._exposure import PerExposure
from starhull.fitting.selection._race import Candidate
from starhull.fitting.structure._trials import estimate_seconds, why_unsavable
from starhull.model import Status


def gather_candidates(plan: FitPlan) -> dict[str, Candidate]:
    """In a race the user's estimators run early, while most of the time is still left."""
    options, sizing, target = plan.options, plan.sizing, plan.table.data.target
    rates, portfolio = target.as_rates(plan.objective.loss), {}
    if options.family is not None:
        portfolio = family_candidates(options.family, plan, options.random_state)
    elif options.estimators is None:
        portfolio = default_portfolio(rates, plan.objective, options.random_state, sizing)
        portfolio = without_missing_libraries(portfolio)
    candidates = {}
    if first := next(iter(portfolio), None):
        has_primary = any(candidate.is_primary for candidate in portfolio.values())
        seconds = seconds_for_fallback(plan.deadline.seconds_left, len(plan.splits), has_primary)
        fallback = portfolio[first].learner.within(seconds, sizing.size)
        candidates[first] = Candidate(fallback, is_baseline=True)
    kind = "classifier" if target.n_classes else "regressor"
    estimators = (
        {} if options.estimators is None else check_candidates(options.estimators, kind, ())
    )
    if options.extra_estimators:
        estimators |= check_candidates(options.extra_estimators, kind, [*portfolio, *estimators])
    learners = with_weights(
        estimators, rates.sample_weight, {}, has_rivals=bool(portfolio), keep_rows=options.keep_rows
    )
    for name, learner in learners.items():
        encoded = Encoded(learner, sizing.encoders.present) if sizing.size.needs_encoding else None
        candidates[name] = Candidate(encoded or learner, is_baseline=True)
    candidates |= {name: candidate for name, candidate in portfolio.items() if name != first}
    if target.exposure is not None:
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
