"""Audibert's star algorithm, its greedy continuation, and the frontier of loss against cost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starhull._runtime import InputError, Pool, number, single_threaded_blas, warn, whole_number
from starhull.losses import Loss, resolve_loss
from starhull.mixing._budget import Budget, read_budget
from starhull.mixing._candidates import (
    Candidates,
    PartitionedCandidates,
    holds_dask,
    read_candidates,
)
from starhull.mixing._mixture import Mixture
from starhull.mixing._pruning import Pruner, choose_pruner, first_lowest
from starhull.mixing._sample import Blend, PartitionedSample, Sample
from starhull.mixing._segments import add_partner
from starhull.mixing._targets import loss_for_targets, match_target

_HULL_TOLERANCE = 1e-8  # The gap to reach, relative to the best single candidate's risk.
FRONTIER_SIZES = (1, 2, 3, 5, None)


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
    mean loss. Ties go to fewer members, then to the lowest index. For "gamma", "tweedie" and
    "rmsle", which are not convex, it is the best of the local minima that a grid reveals.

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
        "poisson", "gamma", "tweedie:1.5", "quantile:0.9", "rmsle", or a loss object.
    sample_weight : array of shape (n,), optional
    max_models : int or None
        1 selects the winner and 2 is the star. Beyond 2, partners are added greedily and all
        weights re-optimised. None gives the best convex combination, and sets `Mixture.gap`
        for a convex loss. If that is over the budget, partners are added greedily while they fit.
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
    given_loss, loss = loss, resolve_loss(loss)
    check_options(max_models, q_penalty)
    is_partitioned = holds_dask(predictions)
    if is_partitioned and metric is not None:
        raise InputError(
            "metric takes all the rows at once, which Dask arrays never gather: leave it out, and "
            "compare the result's lazy `combine` with the winner yourself."
        )
    candidates = (PartitionedCandidates if is_partitioned else read_candidates)(predictions)
    target, target_range = match_target(y, candidates, loss, sample_weight, classes, target_range)
    loss = loss_for_targets(given_loss, target.y, target.sample_weight)
    budget = read_budget(costs, latency_budget, candidates.labels)
    with Pool(n_jobs) as pool, np.errstate(all="ignore"):
        kind = PartitionedSample if is_partitioned else Sample
        sample = kind(candidates, target, target_range, loss, pool)
        pruner = choose_pruner(sample)
        risks = usable_risks(candidates, *pruner.compute_risks())
        search = _Search(pruner, budget.affordable(risks), q_penalty)
        best = search.best
        blend, gap = search.from_winner(max_models)
        is_affordable = budget.fits(blend.members)
        if not is_affordable:
            blend = search.within(budget, max_models)
        is_winner_alone = blend.members.tolist() == [best]
        risk = risks[best] if is_winner_alone else sample.risk(sample.predict(blend))
    has_gap = max_models is None and is_affordable and loss.is_convex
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
        gap=gap * (1 - q_penalty) if has_gap else None,
        cost=None if costs is None else budget.cost(blend.members),
    )
    if metric is None or is_winner_alone:
        return mixture
    cost = None if costs is None else float(budget.costs[best])
    alone = replace(mixture.alone(mixture.best), cost=cost)
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    mixed, single = (metric(y, m.combine(predictions), **weights) for m in (mixture, alone))
    return mixture if mixed >= single else alone


def check_options(max_models: int | None, q_penalty: float) -> None:
    """Refuse bad options; callers with costly work ahead of `star` can ask first."""
    whole_number(1).unless_none("max_models", max_models)
    number("at least 0 and under 1, such as 0.2", lambda q: 0 <= q < 1)("q_penalty", q_penalty)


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


class _Search:
    """Looks for the best blend of the candidates whose risks are finite."""

    def __init__(self, pruner: Pruner, risks: np.ndarray, q_penalty: float) -> None:
        self.pruner, self.sample, self.risks = pruner, pruner.sample, risks
        self.is_usable, self.best = np.isfinite(risks), first_lowest(risks)
        self.tolerance = _HULL_TOLERANCE * abs(risks[self.best])
        # Divided by 1 - q_penalty, the objective is the risk plus the weighted mean of these.
        excesses = np.where(self.is_usable, risks - risks.min(), 0.0)
        self.penalties = excesses * (q_penalty / (1 - q_penalty))

    def from_winner(self, max_models: int | None) -> tuple[Blend, float]:
        """The blend that starts at the best candidate, whatever it costs, and its weights' gap."""
        if max_models is None or max_models >= max(3, self.is_usable.sum()):
            pair, _ = self._grow(self.best, self.is_usable, 2)
            blend, gap = self._reweigh(pair, np.flatnonzero(self.is_usable))
        else:
            blend, gap = self._grow(self.best, self.is_usable, max_models)
        if gap > self.tolerance:
            warn(
                f"The weights may be up to {gap:.2g} from the optimal mean loss, where "
                f"{self.tolerance:.2g} was sought. Centre and rescale the predictions, or check "
                "the loss's gradient."
            )
        return blend, gap

    def within(self, budget: Budget, max_models: int | None) -> Blend:
        """Start at each cheaper winner too: a costly one leaves no room for a partner."""
        sample, risks, blends, objectives = self.sample, self.risks, [], []
        for first in budget.pareto_front(risks):
            allowed = self.is_usable & (risks >= risks[first])
            blend, _ = self._grow(first, allowed, max_models or len(risks), budget)
            penalty = blend.weights @ self.penalties[blend.members]
            blends.append(blend)
            objectives.append(sample.risk(sample.predict(blend)) + penalty)
        return blends[first_lowest(np.array(objectives))]

    def _grow(
        self, first: int, allowed: np.ndarray, max_size: int, budget: Budget | None = None
    ) -> tuple[Blend, float]:
        """Add the best allowed partner while one helps. Beyond a pair, re-optimise the weights."""
        blend, gap = Blend.single(first), 0.0
        # Re-optimising can drop a member, so more than max_size rounds may be needed.
        for _ in range(4 * max_size + 1):
            eligible = allowed if budget is None else allowed & budget.has_room(blend.members)
            if len(blend.members) == max_size or not eligible.any():
                break
            grown = add_partner(self.pruner, blend, eligible, self.penalties)
            if grown is None:
                break
            blend = grown
            if len(grown.members) > 2:
                blend, gap = self._reweigh(grown, grown.members)
        return blend, gap

    def _reweigh(self, blend: Blend, allowed: np.ndarray) -> tuple[Blend, float]:
        from starhull.mixing._hull import best_weights  # SciPy is slow to import.

        with single_threaded_blas():
            return best_weights(self.sample, blend, allowed, self.penalties, self.tolerance)


@dataclass(frozen=True)
class Point:
    """The mixture of at most `max_models` members, with its mean loss and its cost."""

    max_models: int | None
    risk: float
    cost: float
    mixture: Mixture


class Frontier(list[Point]):
    """A list of points, which prints as a table."""

    def __repr__(self) -> str:
        lines = [f"{'at most':>7} {'members':>7} {'loss':>11} {'cost':>10}"]
        lines += [
            f"{point.max_models or 'any':>7} {len(point.mixture.members):>7} "
            f"{point.risk:>#11.5g} {point.cost:>10.3g}"
            for point in self
        ]
        return "\n".join([*lines, "", "These rows chose the mixtures, which favours larger ones."])


def frontier(predictions: Any, y: Any, costs: Any, **options: Any) -> Frontier:
    """Loss against cost, for mixtures of at most 1, 2, 3, 5 and any number of members.

    Parameters
    ----------
    predictions, y, costs
        As for `star`.
    **options
        Any other argument of `star` but `max_models`.

    Returns
    -------
    list
        Five points, each with `max_models`, `risk`, `cost` and `mixture`. It prints as a table.

    Examples
    --------
    >>> held_out = {"low": [0.0, 1.0], "high": [4.0, 5.0]}
    >>> points = frontier(held_out, [1.0, 2.0], {"low": 1, "high": 9}, loss="squared_error")
    >>> [(point.max_models, round(point.risk, 9), point.cost) for point in points[:2]]
    [(1, 1.0, 1.0), (2, 0.0, 10.0)]
    """
    if costs is None:
        raise InputError("A frontier needs costs: give one for each candidate.")
    if "max_models" in options:
        raise InputError("A frontier covers every size: leave out max_models.")
    return frontier_of(
        star(predictions, y, max_models=size, costs=costs, **options) for size in FRONTIER_SIZES
    )


def frontier_of(mixtures: Iterable[Mixture]) -> Frontier:
    """From a mixture for each of `FRONTIER_SIZES`, chosen with costs."""
    pairs = zip(FRONTIER_SIZES, mixtures, strict=True)
    return Frontier(Point(size, mix.risk, mix.cost or 0.0, mix) for size, mix in pairs)
