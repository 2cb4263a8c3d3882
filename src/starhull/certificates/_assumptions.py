"""What a certificate rests on, as data. `_wording` puts it into sentences."""

from dataclasses import dataclass
from math import inf
from typing import Any, Literal

Kind = Literal["finite-sample", "asymptotic", "heuristic"]
ROWS = ("fresh", "same", "out-of-fold", "adapted")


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
    per_fold_option : str
        How the caller's user asks for a bound for each fold.
    largest_weight : float or None
        Set if `max_weight` was taken from the certified rows.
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

    per_fold_option: str = "folds="
    largest_weight: float | None = None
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
        if not self.has_proof or self.ordered_by is not None:
            return "heuristic"
        return "asymptotic" if self.loss_range == inf else "finite-sample"
