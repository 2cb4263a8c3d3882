"""A certificate, what it rests on, and its sentences, which Python callers get without `report`."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from starhull._runtime import option
from starhull.losses import Loss

Kind = Literal["finite-sample", "asymptotic", "heuristic"]

_ROW_SENTENCES = {
    "fresh": "It assumes that nothing was fitted or chosen on them.",
    "same": "It assumes that every candidate tried was given, and was fixed before they were seen.",
    "out-of-fold": (
        "Pooled out-of-fold predictions depend on each other, which no proof covers: {}use fresh "
        "rows for a valid bound."
    ),
    "adapted": (
        "The candidates adapted to these rows, which no proof covers: use fresh rows for a valid "
        "bound."
    ),
}
ROWS = tuple(_ROW_SENTENCES)
NOT_CONVEX = (
    "The proof for rows that chose the mixture needs a convex loss, and this one is not: use fresh "
    "rows for a valid bound."
)
_PER_FOLD = (
    "It is about the fold models, averaged over the folds, and not about models refitted on all "
    "rows. It assumes that folds were drawn at random, and candidates fixed in advance."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Assumptions:
    """What is known about the rows that certify, and how they were used.

    Attributes
    ----------
    rows, groups, folds, sample_weight, max_weight
        As for `certify`.
    per_fold_option : str or None
        How the caller's user asks for a bound for each fold. None if it would not be valid.
    flaw : str or None
        Sentences that say why no proof covers these rows, whatever `rows` is.
    n_capped : int or None
        If `max_weight` is only the largest that was fitted, the rows whose weight was cut to it.
    ordered_by : str or None
        The column by which the rows follow each other in time.
    absent_winner : name or None
        The best single model, if it is not a member and the best member stands in for it.
    out_of_time, failed : tuple of str
        Candidates that the search for the truly best one leaves out.
    n_unseen_labels : int
        Rows that were left out because their label was never fitted.
    is_foreign : bool
        Whether the predictions were made elsewhere, so that starhull cannot tell how.
    """

    rows: str = "fresh"
    groups: Any = None
    folds: Any = None
    sample_weight: Any = None
    max_weight: float | None = None
    per_fold_option: str | None = "folds="
    flaw: str | None = None
    n_capped: int | None = None
    ordered_by: str | None = None
    absent_winner: Any = None
    out_of_time: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    n_unseen_labels: int = 0
    is_foreign: bool = False
    ignores_weights: bool = False
    is_of_logarithm: bool = False

    @property
    def unit(self) -> Literal["rows", "groups"]:
        return "rows" if self.groups is None else "groups"

    @property
    def has_proof(self) -> bool:
        """Whether a proof covers the way that the rows were used."""
        return self.rows != "adapted" and (self.rows != "out-of-fold" or self.folds is not None)

    def kind(self, loss_range: float) -> Kind:
        """`loss_range` is the most that two predictions' losses can differ on a row."""
        if not self.has_proof or self.flaw or self.ordered_by is not None:
            return "heuristic"
        return "asymptotic" if loss_range == inf else "finite-sample"


def word_assumptions(
    assumed: Assumptions, loss: Loss, loss_range: float, baseline: Any
) -> Iterator[str]:
    if assumed.flaw:
        yield assumed.flaw
    if assumed.ordered_by is not None:
        yield (
            f"Rows that follow each other in {assumed.ordered_by!r} are not independent, and the "
            "future may differ from them, so what the bound assumes does not hold."
        )
    if assumed.absent_winner is not None:
        yield (
            f"The best single model, {assumed.absent_winner}, is not a member, so the gain is over "
            f"the best member, {baseline}."
        )
    yield f"It takes the {assumed.unit} as independent draws from the same source as future ones."
    is_per_fold = assumed.folds is not None and assumed.has_proof
    per_fold = (
        assumed.per_fold_option and f"give {assumed.per_fold_option} for the fold models, or "
    )
    yield _PER_FOLD if is_per_fold else _ROW_SENTENCES[assumed.rows].format(per_fold or "")
    if assumed.unit == "groups":
        yield "Each group counts once, whatever its size."
    if assumed.n_capped is not None:
        yield (
            f"Risks are weighted, with weights capped at {assumed.max_weight:g}, the largest that "
            f"was fitted; {assumed.n_capped:,} of these rows weighed more. For a bound without "
            f"that cap, give {option('max_weight')}, a weight that no row can exceed."
        )
    elif assumed.sample_weight is not None:
        yield f"Risks are weighted, and no weight may ever exceed {assumed.max_weight:g}."
    if loss_range == inf:
        can_clip = loss.takes == "means" and loss.domain[0] == -inf
        remedy = ": stating a target range would allow a finite-sample one" * can_clip
        if can_clip and loss.constants((0, 1)).range == inf:
            remedy = ": a finite-sample one needs a target range, and the loss's `constants`"
        yield f"The loss is unbounded, so a rare huge loss could break the bound{remedy}."
    elif loss.takes == "means":
        yield "Predictions are clipped to the target range, which no target may leave."
    absent = {
        "had no time for a last fit": assumed.out_of_time,
        "failed or stopped early": assumed.failed,
    }
    for reason, names in absent.items():
        if names:
            listed = ", ".join(names)
            yield f"The comparison leaves out the candidates that {reason}: {listed}."
    if assumed.n_unseen_labels:
        yield (
            "It is about the labels that were fitted, and leaves out the "
            f"{assumed.n_unseen_labels:,} of these rows with another."
        )
    if assumed.is_foreign and assumed.has_proof:
        yield "Stratifying these rows, or tuning or stopping early on them, voids it."
    if assumed.ignores_weights:
        yield "Its risks are unweighted."


@dataclass(frozen=True, kw_only=True)
class Certificate:
    """Bounds on a mixture's true risk, its mean loss on all future rows. Print it for the words.

    Each of `excess` and `gain` holds with probability `confidence`, if the `assumptions` do.

    Attributes
    ----------
    excess : float or None
        An upper bound on the risk minus that of the truly best candidate. It can be negative.
        None unless every candidate's predictions were given.
    gain : float
        A lower bound on the risk of `baseline` minus the mixture's.
    kind : "finite-sample", "asymptotic" or "heuristic"
        Proven for this many rows; proven only in the limit of many; or not proven.
    confidence : float
    baseline : name, index or None
        The model that `gain` is over: the winner, or None for the truly best candidate.
    risk, measured_gain : float
        The mean loss on these rows, and how much lower that is than the baseline's.
    n : int
        The number of independent rows, or groups.
    vacuous : bool
        Whether the bound on the excess, or without one on minus the gain, is no smaller than
        the mixture's whole loss, and so says nothing.
    rows_needed : int or None
        About how many such rows or groups would make a vacuous bound say something, or
        otherwise prove the measured gain, if that gain is real. None if not needed or out of reach.
    assumptions : tuple of str
    rival, loss, unit : str
        The words for the baseline, for the loss, and for what `n` counts.
    of_fold_models : bool
        Whether it is about the models fitted in each fold, and not those refitted on all rows.
    """

    excess: float | None
    gain: float
    kind: Kind
    confidence: float
    baseline: Any
    risk: float
    measured_gain: float
    n: int
    vacuous: bool
    rows_needed: int | None
    assumptions: tuple[str, ...]
    rival: str
    loss: str
    unit: Literal["rows", "groups"]
    of_fold_models: bool = False

    @property
    def verdict(self) -> str:
        """One plain sentence."""
        units, needed = f"{self.n:,} {self.unit}", self._more_rows()
        if self.gain > 0:
            margin = f"by at least {_size(self.gain)} in {self.loss}"
            return f"{self._how_sure()}, the mixture beats {self.rival} {margin}."
        if self.vacuous:
            return f"{units} are too few to compare the mixture with {self.rival}{needed}."
        if self.gain == 0 == self.measured_gain:
            return f"The mixture predicts just as {self.rival} does, so it has no gain to prove."
        return f"{self._shortfall()}, but {units} do not show that it is lower{needed}."

    def __str__(self) -> str:
        return f"{self.verdict} {word_details(self)}"

    def _how_sure(self) -> str:
        return {
            "finite-sample": f"With {100 * self.confidence:g}% confidence",
            "asymptotic": f"With approximately {100 * self.confidence:g}% confidence",
            "heuristic": "As a heuristic, not a proof",
        }[self.kind] + ", for the fold models and not the refitted ones" * self.of_fold_models

    def _shortfall(self) -> str:
        return (
            f"{self._how_sure()}, the mixture's {self.loss} is at most {_size(-self.gain)} above "
            f"that of {self.rival}"
        )

    def _more_rows(self, effect: str = "do") -> str:
        """The count extrapolates from these rows, whose gain may be luck."""
        if not self.rows_needed:
            return ""
        is_unproven = self.gain <= 0 < self.measured_gain
        condition = "the gain is real" if is_unproven else "all are like these"
        return f"; about {self.rows_needed:,} {self.unit} would {effect}, if {condition}"


def word_worst_case(certificate: Certificate) -> str:
    """The verdict, worded to stand beside an estimate that may show a gain which it cannot."""
    if certificate.gain >= 0 or certificate.vacuous:
        return certificate.verdict
    return f"{certificate._shortfall()}{certificate._more_rows('rule that out')}."


def word_details(certificate: Certificate) -> str:
    """What follows the verdict: the bound against the truly best candidate, and the assumptions."""
    sentences, kind = [], certificate.kind
    if certificate.vacuous and certificate.gain > 0:
        needed = certificate._more_rows()
        sentences.append(
            f"These {certificate.unit} are too few to compare it "
            f"with the truly best candidate{needed}."
        )
    elif certificate.excess and certificate.baseline is not None and not certificate.vacuous:
        sentences.append(_against_the_best(certificate.excess, certificate.gain))
    sentences.append(f"This is {'an' if kind == 'asymptotic' else 'a'} {kind} bound.")
    return " ".join([*sentences, *certificate.assumptions])


def _against_the_best(excess: float, gain: float) -> str:
    # The two bounds are separate, so the one against the harder rival can come out the stronger.
    # Both cannot be claimed at the stated confidence, and the weaker claim is true of either.
    if excess <= -gain:
        return "The same holds against the truly best candidate, whichever that is."
    if excess < 0:
        return f"The mixture beats even the truly best candidate, by at least {_size(-excess)}."
    return f"The mixture is within {_size(excess)} of the truly best candidate."


def _size(value: float) -> str:
    """Three significant digits, without an exponent where commas read better."""
    return f"{float(f'{value:.3g}'):,.0f}" if 1e3 <= value < 1e15 else f"{value:.3g}"
