"""What a certificate rests on, as data, and the sentences that state it."""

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


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """`certify` fills in the first group from its arguments. Its callers may know the rest.

    Attributes
    ----------
    rows : one of `ROWS`
    by_fold : bool
        Whether each fold has its own bound.
    loss_range : float
        The most that two predictions' losses can differ on a row.
    per_fold_option : str or None
        How the caller's user asks for a bound for each fold. None if it would not be valid.
    flaw : str or None
        Sentences that say why no proof covers these rows, whatever `rows` is.
    max_weight : float or None
        For the words alone.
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
    by_fold: bool = False
    unit: Literal["rows", "groups"] = "rows"
    is_weighted: bool = False
    loss_range: float = inf

    per_fold_option: str | None = "folds="
    flaw: str | None = None
    max_weight: float | None = None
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
    def has_proof(self) -> bool:
        """Whether a proof covers the way that the rows were used."""
        return self.rows in ("fresh", "same") or (self.rows == "out-of-fold" and self.by_fold)

    @property
    def kind(self) -> Kind:
        if not self.has_proof or self.flaw or self.ordered_by is not None:
            return "heuristic"
        return "asymptotic" if self.loss_range == inf else "finite-sample"


def word_assumptions(assumed: Assumptions, loss: Loss, baseline: Any) -> Iterator[str]:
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
    is_per_fold = assumed.by_fold and assumed.has_proof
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
    elif assumed.is_weighted:
        limit = "max_weight" if assumed.max_weight is None else f"{assumed.max_weight:g}"
        yield f"Risks are weighted, and no weight may ever exceed {limit}."
    if assumed.loss_range == inf:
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
            yield f"The truly best candidate is sought without those that {reason}: {listed}."
    if assumed.n_unseen_labels:
        yield (
            "It is about the labels that were fitted, and leaves out the "
            f"{assumed.n_unseen_labels:,} of these rows with another."
        )
    if assumed.is_foreign and assumed.has_proof:
        yield "Stratifying these rows, or tuning or stopping early on them, voids it."
    if assumed.ignores_weights:
        yield "Its risks are unweighted."
