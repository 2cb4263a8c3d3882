"""Audibert's star algorithm, and its greedy continuation."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from starhull._runtime import InputError, Pool, single_threaded_blas, warn
from starhull.aggregation._budget import Budget, read_budget
from starhull.aggregation._candidates import (
    Candidates,
    PartitionedCandidates,
    holds_dask,
    read_candidates,
)
from starhull.aggregation._mixture import Mixture
from starhull.aggregation._pruning import Pruner, choose_pruner, first_lowest
from starhull.aggregation._sample import Blend, PartitionedSample, Sample
from starhull.aggregation._segments import best_partner
from starhull.aggregation._targets import match_target
from starhull.losses import Loss, resolve_loss

_HULL_TOLERANCE = 1e-8  # The gap to reach, relative to the best single candidate's risk.


def star(
    predictions: Any,
    y: Any,
    loss: str | Loss = "log_loss",
    sample_weight: Any = None,
    max_models: int | None = 2,
    classes: Any = None,
    target_range: tuple[float, float] | None = None,
    *,
    q_penalty: float = 0.0,
    costs: Any = None,
    latency_budget: float | None = None,
    metric: Callable[[Any, np.ndarray], float] | None = None,
    n_jobs: int | None = None,
) -> Mixture:
    """Pick the best candidate, then the partner and weight that improve it most.

    The result is exact: no segment from the winner to another candidate holds a point of lower
    mean loss. Ties go to fewer members, then to the lowest index.

    Parameters
    ----------
    predictions : array, data frame, list or mapping
        Predictions on held-out rows: an array of shape (n, M) or (n, M, k), a data frame with a
        column per candidate, or a list or mapping with an entry per candidate. For two classes,
        one number is the probability of the second. A candidate whose loss is NaN or infinite
        is left out, with a warning. float32 and float64 are read in place. Dask arrays are read
        where they lie, and only sums move.
    y : array of shape (n,)
        Targets, or labels of any one type.
    loss : str or starhull.losses.Loss
        "log_loss", "brier", "hinge", "squared_hinge", "squared_error", "absolute_error", "huber",
        "poisson", or a loss object.
    sample_weight : array of shape (n,), optional
    max_models : int or None
        1 selects the winner and 2 is the star. Beyond 2, partners are added greedily and all
        weights re-optimised. None gives the best convex combination, and sets `Mixture.gap`;
        if that is over the budget, partners are added greedily while they fit.
    classes : array of shape (k,), optional
        The label of each probability column. By default, the sorted labels of `y`.
    target_range : (float, float), optional
        Bounds on a regression target. Predictions are clipped to them, here and in `combine`.
    q_penalty : float in [0, 1)
        Q-aggregation, the cautious option: minimise (1 - q_penalty) times the mixture's risk
        plus q_penalty times the weighted mean of its members' own risks. Try 0.2.
    costs : mapping or array of shape (M,), optional
        What each candidate costs to serve, in any unit. A mixture costs the sum of its members.
    latency_budget : float, optional
        The most that the mixture may cost. The winner is then the best candidate that fits. If
        its star does not fit, each cheaper winner is tried too, with the partners that fit.
    metric : callable, optional
        `metric(y, prediction)`, where higher is better, such as `roc_auc_score`. It gets
        `sample_weight` if you gave one. If the mixture scores lower, the winner is returned alone.
    n_jobs : int, optional
        Threads; every core by default. The result does not depend on it.

    Returns
    -------
    Mixture

    References
    ----------
    J.-Y. Audibert, "Progressive mixture rules are deviation suboptimal", 2007.
    S. Vijaykumar, "Localization, Convexity, and Star Aggregation", 2021.

    Examples
    --------
    >>> held_out = {"low": [0.0, 1.0], "high": [4.0, 5.0], "lost": [9.0, 0.0]}
    >>> mix = star(held_out, [1.0, 2.0], loss="squared_error")
    >>> mix.members, mix.weights
    (['low', 'high'], array([0.75, 0.25]))
    >>> mix.combine({"low": [10.0], "high": [14.0]})
    array([11.])
    """
    loss = resolve_loss(loss)
    check_options(max_models, q_penalty)
    is_partitioned = holds_dask(predictions)
    if is_partitioned and metric is not None:
        raise InputError(
            "metric takes all the rows at once, which Dask arrays never gather: leave it out, and "
            "compare the result's lazy `combine` with the winner yourself."
        )
    candidates = (PartitionedCandidates if is_partitioned else read_candidates)(predictions)
    target, target_range = match_target(y, candidates, loss, sample_weight, classes, target_range)
    budget = read_budget(costs, latency_budget, list(map(candidates.label, range(len(candidates)))))
    with Pool(n_jobs) as pool, np.errstate(all="ignore"):
        sample = (PartitionedSample if is_partitioned else Sample)(
            candidates, target, target_range, loss, pool
        )
        pruner = choose_pruner(sample)
        risks = usable_risks(candidates, *pruner.compute_risks())
        affordable = budget.affordable(risks)
        best = first_lowest(affordable)
        blend, gap = _mix(pruner, affordable, best, max_models, q_penalty)
        if not budget.fits(blend.members):
            blend, gap = _mix_within(budget, pruner, affordable, max_models, q_penalty), None
        is_winner_alone = blend.members.tolist() == [best]
        risk = risks[best] if is_winner_alone else sample.risk(sample.predict(blend))
    mixture = Mixture(
        members=[candidates.label(member) for member in blend.members],
        weights=blend.weights,
        best=candidates.label(best),
        risk=float(risk),
        risks=risks,
        names=candidates.names,
        loss=loss,
        classes=target.classes,
        target_range=target_range,
        gap=gap,
        cost=None if costs is None else budget.cost(blend.members),
    )
    if metric is None or is_winner_alone:
        return mixture
    alone = mixture._alone(mixture.best, None if costs is None else float(budget.costs[best]))
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    mixed, single = (metric(y, m.combine(predictions), **weights) for m in (mixture, alone))
    return mixture if mixed >= single else alone


def check_options(max_models: int | None, q_penalty: float) -> None:
    """Refuse bad options; callers with costly work ahead of `star` can ask first."""
    if max_models is not None and not (isinstance(max_models, Integral) and max_models >= 1):
        raise InputError(f"max_models must be a whole number from 1, or None; got {max_models!r}.")
    if not 0 <= q_penalty < 1:
        raise InputError(f"q_penalty must be at least 0 and under 1; got {q_penalty!r}. Try 0.2.")


def usable_risks(candidates: Candidates, risks: np.ndarray, is_invalid: np.ndarray) -> np.ndarray:
    """The risks, infinite for the candidates that must be left out."""
    is_usable = np.isfinite(risks)
    if (is_invalid & is_usable).any():
        raise InputError(
            f"Candidate {candidates.label(int(np.argmax(is_invalid & is_usable)))!r} does not give "
            "probabilities: they must lie in [0, 1] and sum to 1 over the classes. For scores or "
            "a regression target, choose a loss that takes them, such as loss='squared_error'."
        )
    if not is_usable.any():
        raise InputError("Every candidate's loss is NaN or infinite: check their predictions.")
    if not is_usable.all():
        left_out = np.flatnonzero(~is_usable)
        listed = ", ".join(repr(candidates.label(index)) for index in left_out[:5])
        warn(
            f"Left out {len(left_out)} of {len(risks)} candidates, whose predictions or loss are "
            f"NaN or infinite: {listed}{', ...' if len(left_out) > 5 else ''}."
        )
    return np.where(is_usable, risks, np.inf)


def _penalties(risks: np.ndarray, q_penalty: float) -> np.ndarray:
    """Divided by 1 - q_penalty, the objective is the risk plus the weighted mean of these."""
    return np.where(np.isfinite(risks), risks - risks.min(), 0.0) * (q_penalty / (1 - q_penalty))


def _mix(
    pruner: Pruner, risks: np.ndarray, best: int, max_models: int | None, q_penalty: float
) -> tuple[Blend, float | None]:
    is_usable, penalties = np.isfinite(risks), _penalties(risks, q_penalty)
    blend = Blend.single(best)
    if max_models != 1:
        blend = _add_partner(pruner, blend, is_usable, penalties) or blend
    if max_models is not None and max_models <= 2:
        return blend, None

    from starhull.aggregation._hull import best_weights  # SciPy is slow to import.

    tolerance = _HULL_TOLERANCE * abs(risks[best])
    with single_threaded_blas():
        if max_models is None or max_models >= is_usable.sum():
            blend, gap = best_weights(
                pruner.sample, blend, np.flatnonzero(is_usable), penalties, tolerance
            )
        else:
            gap = 0.0
            # Re-optimising can drop a member, so more than max_models rounds may be needed.
            for _ in range(4 * max_models):
                if len(blend.members) == max_models:
                    break
                grown = _add_partner(pruner, blend, is_usable, penalties)
                if grown is None:
                    break
                blend, gap = best_weights(pruner.sample, grown, grown.members, penalties, tolerance)
    if gap > tolerance:
        warn(
            f"The weights may be up to {gap:.2g} from the optimal mean loss, where {tolerance:.2g} "
            "was sought. Centre and rescale the predictions, or check the loss's gradient."
        )
    return blend, gap * (1 - q_penalty) if max_models is None else None


def _mix_within(
    budget: Budget, pruner: Pruner, risks: np.ndarray, max_models: int | None, q_penalty: float
) -> Blend:
    """Grow a mixture from each cheaper winner too: a costly one leaves no room for a partner."""
    from starhull.aggregation._hull import best_weights  # SciPy is slow to import.

    sample, penalties = pruner.sample, _penalties(risks, q_penalty)
    tolerance, max_size = _HULL_TOLERANCE * abs(risks.min()), max_models or len(risks)
    blends = []
    for first in budget.pareto_front(risks):
        blend, is_usable = Blend.single(first), np.isfinite(risks) & (risks >= risks[first])
        for _ in range(4 * max_size):
            eligible = is_usable & budget.has_room(blend.members)
            if len(blend.members) == max_size or not eligible.any():
                break
            grown = _add_partner(pruner, blend, eligible, penalties)
            if grown is None:
                break
            blend = grown
            if len(grown.members) > 2:
                with single_threaded_blas():
                    blend, _ = best_weights(sample, grown, grown.members, penalties, tolerance)
        blends.append(blend)
    objectives = [sample.risk(sample.predict(b)) + b.weights @ penalties[b.members] for b in blends]
    return blends[first_lowest(np.array(objectives))]


def _add_partner(
    pruner: Pruner, blend: Blend, is_usable: np.ndarray, penalties: np.ndarray
) -> Blend | None:
    anchor = pruner.sample.predict(blend)
    extra_penalties = penalties - blend.weights @ penalties[blend.members]
    index = blend.members[0] if len(blend.members) == 1 else None
    bounds = pruner.lower_bounds(anchor, index, extra_penalties)
    eligible = is_usable.copy()
    eligible[blend.members] = False
    partner = best_partner(pruner, anchor, bounds, extra_penalties, eligible)
    if partner is None:
        return None
    weights = np.append((1 - partner.step) * blend.weights, partner.step)
    return Blend(np.append(blend.members, partner.candidate)[weights > 0], weights[weights > 0])
