"""`certify`: from a mixture and held-out predictions to a certificate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np

from starhull._runtime import CONFIDENCE, InputError, Pool, one_of
from starhull.losses import (
    Loss,
    distinct_labels,
    finite_numbers,
    loss_label,
    loss_name,
    resolve_loss,
)
from starhull.mixing._candidates import Candidates, read_candidates
from starhull.mixing._mixture import Mixture
from starhull.mixing._pruning import choose_pruner
from starhull.mixing._sample import Blend, Sample
from starhull.mixing._star import usable_risks
from starhull.mixing._targets import match_target, one_per_row
from starhull.mixing.certificates._certificate import (
    NOT_CONVEX,
    ROWS,
    Assumptions,
    Certificate,
    word_assumptions,
)
from starhull.mixing.certificates._comparison import (
    MAX_UNITS,
    Bound,
    GainBounds,
    GridPoint,
    Units,
    averaged,
    grid_points_around,
    range_of_loss,
    units_until_below,
)


@dataclass(frozen=True)
class MemberIndices:
    """Indices among the candidates that were given. `weights` is empty if `mix` is an array."""

    weights: dict[int, float]
    baseline: int | None
    has_every_candidate: bool


def certify(
    mix: Any,
    predictions: Any,
    y: Any,
    rows: str,
    confidence: float = 0.95,
    *,
    groups: Any = None,
    folds: Any = None,
    sample_weight: Any = None,
    max_weight: float | None = None,
    baseline: Any = None,
    loss: str | Loss | None = None,
    classes: Any = None,
    target_range: tuple[float, float] | None = None,
    n_jobs: int | None = None,
) -> Certificate:
    """Bound a mixture's gain over the winner, and its distance from the truly best candidate.

    Parameters
    ----------
    mix : Mixture or array
        The result of `star`; or, on fresh rows, any model's predictions for them.
    predictions, y
        As for `star`. On fresh rows, a mapping may hold only the members and the winner; then
        there is no bound on the excess.
    rows : "fresh", "same", "out-of-fold" or "adapted"
        Rows that took no part in fitting or choosing; the held-out rows that chose the mixture;
        pooled out-of-fold predictions that chose it; or rows that also steered the candidates,
        as in early stopping or an adaptive search. The last two give a heuristic. A mixture that
        an estimator chose knows which of them "same" means for it.
    confidence : float
        Of each bound on its own.
    groups : array of shape (n,), optional
        Rows of a group may depend on each other. Each group then counts as one row.
    folds : array of shape (n,), optional
        Each out-of-fold prediction's fold. Gives a bound about the fold models, which is valid
        only if the folds ignored the data: not stratified, nor balanced by the groups' sizes.
    sample_weight, max_weight : array of shape (n,) and float, optional
        For weighted risks. `max_weight` must bound every future weight, and be set in advance.
    baseline : name or index, optional
        On fresh rows, the candidate that the gain is over. By default a mixture's winner, and
        for other predictions the truly best candidate.
    loss, classes, target_range
        As for `star`, when `mix` is an array. A Mixture brings its own.
    n_jobs : int, optional
        Threads; every core by default.

    Returns
    -------
    Certificate

    Examples
    --------
    >>> import starhull
    >>> rng = np.random.default_rng(0)
    >>> y = rng.random(2000)
    >>> held_out = y[:, None] + rng.normal(0, 0.2, (2000, 10))
    >>> mix = starhull.star(held_out, y, "squared_error", target_range=(0, 1))
    >>> cert = certify(mix, held_out, y, rows="same")
    >>> cert.kind, cert.gain > 0
    ('finite-sample', True)
    """
    if isinstance(mix, Mixture) and not (loss is classes is target_range is None):
        raise InputError(
            "A Mixture brings its own loss, classes and target_range: give those to star, so that "
            "what is certified is what combine returns."
        )
    assumptions = Assumptions(
        rows=rows, groups=groups, folds=folds, sample_weight=sample_weight, max_weight=max_weight
    )
    settings = resolve_loss("log_loss" if loss is None else loss), classes, target_range
    return certify_assuming(
        assumptions, mix, predictions, y, confidence, baseline, settings, n_jobs
    )


def certify_assuming(
    assumptions: Assumptions,
    mix: Any,
    predictions: Any,
    y: Any,
    confidence: float,
    baseline: Any = None,
    settings: Any = None,
    n_jobs: int | None = None,
) -> Certificate:
    """`certify`, for a caller that knows more about the rows.

    `settings` are the loss, the classes and the target range of a `mix` that is an array.
    """
    rows = _check_rows(mix, assumptions.rows, assumptions.folds, baseline)
    CONFIDENCE.require(confidence=confidence)
    loss, classes, target_range = (
        (mix.loss, mix.classes, mix.target_range) if isinstance(mix, Mixture) else settings
    )
    candidates = read_candidates(predictions)
    target, target_range = match_target(y, candidates, loss, None, classes, target_range)
    indices = _locate(mix, predictions, candidates, baseline)
    if rows != "fresh" and not indices.has_every_candidate:
        raise InputError("On the rows that chose the mixture, give every candidate's predictions.")
    parts = _read_units(candidates, assumptions)
    loss_range = range_of_loss(loss, target_range, candidates.n_columns)
    if isinstance(mix, Mixture):
        target_range = mix.prediction_range
    # The probability of a miss is shared among the folds, and with the bound on the mean weight.
    # On fresh rows that bound has one side. Rows that chose the mixture could have chosen either.
    n_shares = 1 if assumptions.sample_weight is None else 2 if rows == "fresh" else 3
    alpha = (1 - confidence) / len(parts) / n_shares

    with Pool(n_jobs) as pool, np.errstate(all="ignore"):
        sample = Sample(candidates, target, target_range, loss, pool)
        usable = _usable(sample, indices)
        losses = sample.loss.value(_predict(mix, indices, sample), sample.y)
        if not np.isfinite(losses).all():
            raise InputError("The predictions to certify have a NaN or infinite loss: check them.")
        n_tried = len(mix.risks) if rows != "fresh" else 1
        by_part = [
            _bound(sample, indices, units, losses, usable, loss_range, n_tried, alpha)
            for units in parts
        ]
        rivals = usable if indices.baseline is None else [indices.baseline]
        risk, *rival_risks = (
            _mean(parts, values)
            for values in (losses, *(sample.loss.value(sample.column(c), sample.y) for c in rivals))
        )

    counts = [len(units.means(losses)) for units in parts]
    excess, shortfall = (averaged(side, counts, loss_range) for side in zip(*by_part, strict=True))
    measured_gain = min(rival_risks) - risk
    # Only a loss that cannot be negative makes the risk itself a bound on the excess.
    trivial = min(loss_range, risk if losses.min() >= 0 else inf)
    is_vacuous, gain, rows_needed = excess(1) >= trivial and excess(1) > 0, 0.0 - shortfall(1), None
    if is_vacuous:
        goal = (trivial + max(0.0, excess(MAX_UNITS))) / 2
        rows_needed = units_until_below(excess, goal, sum(counts))
    elif gain <= 0 < measured_gain:
        rows_needed = units_until_below(shortfall, 0.0, sum(counts))
    assumptions = replace(
        assumptions,
        flaw=assumptions.flaw or (None if loss.is_convex or rows == "fresh" else NOT_CONVEX),
        per_fold_option=assumptions.per_fold_option if loss.is_convex else None,
        rows=rows,
    )
    rival = "every candidate" if baseline is None else f"candidate {baseline!r}"
    if assumptions.absent_winner is not None:
        rival = "its best member"
    elif isinstance(mix, Mixture) and baseline in (None, mix.best):
        rival, baseline = "the best single model", mix.best
        if not np.isclose(mix.alone(mix.best).risk, mix.risks.min(), rtol=1e-6, atol=0):
            is_alone = mix.members == [mix.best]  # It may have been preferred to a better one.
            rival = "the chosen single model" if is_alone else f"{rival} within the budget"
    return Certificate(
        excess=excess(1) if indices.has_every_candidate else None,
        gain=gain,
        kind=assumptions.kind(loss_range),
        confidence=confidence,
        baseline=baseline,
        risk=risk,
        measured_gain=measured_gain,
        n=sum(counts),
        vacuous=is_vacuous,
        rows_needed=rows_needed,
        assumptions=tuple(word_assumptions(assumptions, loss, loss_range, baseline)),
        rival=rival,
        loss=loss_label(loss_name(loss)) + " of the logarithm" * assumptions.is_of_logarithm,
        unit=assumptions.unit,
        of_fold_models=assumptions.folds is not None,
    )


def _check_rows(mix: Any, rows: str, folds: Any, baseline: Any) -> str:
    """What the rows really are, given what the mixture knows of them."""
    one_of(*ROWS).require(rows=rows)
    if rows == "fresh":
        if folds is not None:
            raise InputError("folds are for out-of-fold predictions, not for fresh rows.")
        return rows
    is_star = isinstance(mix, Mixture) and len(mix.members) <= 2 and mix.best in mix.members
    if not is_star or baseline is not None:
        raise InputError(
            "The rows that chose a mixture can certify only the winner and one partner, against "
            "that winner. For more members, another baseline or another model, use rows='fresh'."
        )
    if "adapted" in (rows, mix.chosen_on):
        return "adapted"
    return "out-of-fold" if folds is not None or "out-of-fold" in (rows, mix.chosen_on) else rows


def _read_units(candidates: Candidates, assumptions: Assumptions) -> list[Units]:
    weights, max_weight = assumptions.sample_weight, assumptions.max_weight
    if weights is not None:
        weights = one_per_row(weights, "sample_weight", candidates)
        weights = finite_numbers(weights, "sample_weight")
        if max_weight is None or not (weights.min() >= 0 < weights.max() <= max_weight < inf):
            raise InputError(
                "A valid bound needs sample weights between 0 and a max_weight that is set in "
                "advance, since one rare heavy row could outweigh all of these. Give max_weight, "
                "or leave the weights out."
            )
        weights = weights / max_weight
    groups, folds = (
        None if labels is None else distinct_labels(one_per_row(labels, name, candidates), name)[1]
        for name, labels in (("groups", assumptions.groups), ("folds", assumptions.folds))
    )
    if folds is None:
        return [Units(slice(None), groups, weights)]
    return [Units(np.flatnonzero(folds == fold), groups, weights) for fold in np.unique(folds)]


def _usable(sample: Sample, indices: MemberIndices) -> np.ndarray:
    is_usable = np.isfinite(usable_risks(sample.candidates, *choose_pruner(sample).compute_risks()))
    for index in (*indices.weights, indices.baseline):
        if index is not None and not is_usable[index]:
            label = sample.candidates.label(index)
            raise InputError(f"Candidate {label!r} has a NaN or infinite loss here: check it.")
    return np.flatnonzero(is_usable)


def _predict(mix: Any, indices: MemberIndices, sample: Sample) -> np.ndarray:
    if indices.weights:
        return sample.predict(
            Blend(np.array([*indices.weights]), np.array([*indices.weights.values()]))
        )
    predictor = read_candidates({"to certify": mix})
    if (predictor.n_rows, predictor.n_columns) != (sample.n_rows, sample.candidates.n_columns):
        raise InputError("The predictions to certify must have the same shape as each candidate's.")
    alone = Sample(predictor, sample.target, sample.target_range, sample.stated_loss, sample.pool)
    usable_risks(predictor, *choose_pruner(alone).compute_risks())
    return alone.column(0)


def _bound(
    sample: Sample,
    indices: MemberIndices,
    units: Units,
    losses: np.ndarray,
    usable: np.ndarray,
    loss_range: float,
    n_tried: int,
    alpha: float,
) -> tuple[Bound, Bound]:
    """Upper bounds on the risk minus the truly best candidate's, and minus the baseline's.

    Where only one of them can be known, it stands for both.
    """
    n_units = len(units.means(losses))
    points, n_stars, n_ordered = [GridPoint(1.0, losses, indices.weights)], 1.0, 1.0
    if n_tried > 1:
        # These rows could have chosen any point of any segment, so all must hold at once.
        pair = sorted(indices.weights, key=lambda member: member != indices.baseline)
        step = indices.weights[pair[-1]] if len(pair) == 2 else 0.0
        points, n_steps = grid_points_around(sample, pair, step, n_units)
        n_ordered = n_tried * (n_tried - 1) * n_steps
        n_stars = n_tried + n_tried * (n_tried - 1) * (n_steps - 1) / 2
    normalise = units.normaliser(len(losses), alpha)
    bounds = GainBounds(sample, units, points, loss_range, normalise, n_units)
    if indices.baseline is None:
        excess = bounds.against_best(usable, alpha)
        return excess, excess
    shortfall, _ = bounds.against(indices.baseline, alpha / n_ordered)
    if not indices.has_every_candidate:
        return shortfall, shortfall
    return bounds.against_best(usable, alpha / n_stars), shortfall


def _mean(parts: Sequence[Units], losses: np.ndarray) -> float:
    ones = np.ones(len(losses))
    return float(np.mean([units.means(losses).sum() / units.means(ones).sum() for units in parts]))


def certify_fresh(
    assumptions: Assumptions, mix: Mixture, predictions: Any, y: Any, confidence: float
) -> Certificate:
    """Against the winner if `predictions` hold it, else the member that scored best in the fit."""
    baseline = None
    if mix.best not in predictions:
        assumptions = replace(assumptions, absent_winner=mix.best)
        baseline = min(mix.members, key=lambda member: mix.alone(member).risk)
    return certify_assuming(assumptions, mix, predictions, y, confidence, baseline)


def _locate(mix: Any, predictions: Any, candidates: Candidates, baseline: Any) -> MemberIndices:
    """Find the mixture's members, and the baseline, among the candidates."""
    labels = candidates.labels
    if not isinstance(mix, Mixture):
        return MemberIndices({}, None if baseline is None else _index(labels, baseline), True)
    chosen_from = list(range(len(mix.risks))) if mix.names is None else mix.names
    is_keyed = isinstance(predictions, Mapping) or None not in (candidates.names, mix.names)
    if not is_keyed:
        if len(labels) != len(chosen_from):
            raise InputError(
                f"Got predictions of {len(labels)} candidates, but the mixture was chosen from "
                f"{len(chosen_from)}: give them all, or a mapping that holds {mix.members}."
            )
        labels = chosen_from
    weights = zip(mix.members, mix.weights.tolist(), strict=True)
    # A candidate that was left out has no predictions to give.
    needed = {
        label for label, risk in zip(chosen_from, mix.risks, strict=True) if np.isfinite(risk)
    }
    return MemberIndices(
        {_index(labels, member): weight for member, weight in weights},
        _index(labels, mix.best if baseline is None else baseline),
        needed <= set(labels),
    )


def _index(labels: list[Any], label: Any) -> int:
    if label not in labels:
        raise InputError(
            f"The predictions lack {label!r}. Give those of every member and of the best single "
            "candidate, or name another model to compare with in baseline=."
        )
    return labels.index(label)
