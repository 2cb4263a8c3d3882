"""What each kind of certificate rests on, in words."""

from math import inf

from starhull.certificates._certificate import Kind
from starhull.losses import Loss

ROWS = {
    "fresh": "It assumes that nothing was fitted or chosen on them.",
    "same": "It assumes that every candidate tried was given, and was fixed before they were seen.",
    "out-of-fold": (
        "Pooled out-of-fold predictions depend on each other, which no proof covers: give folds= "
        "for a valid bound on the fold models, or use fresh rows."
    ),
    "adapted": (
        "The candidates adapted to these rows, which no proof covers: use fresh rows for a valid "
        "bound."
    ),
}
_PER_FOLD = (
    "It is about the fold models, averaged over the folds, and not about models refitted on all "
    "rows. It assumes that folds were drawn at random, and candidates fixed in advance."
)


def describe(
    rows: str, by_fold: bool, unit: str, is_weighted: bool, loss: Loss, loss_range: float
) -> tuple[Kind, tuple[str, ...]]:
    """The certificate's kind, and its assumptions."""
    sentences = [
        f"It takes the {unit} as independent draws from the same source as future ones.",
        _PER_FOLD if by_fold and rows != "adapted" else ROWS[rows],
    ]
    if unit == "groups":
        sentences.append("Each group counts once, whatever its size.")
    if is_weighted:
        sentences.append("Risks are weighted, and no weight may ever exceed max_weight.")
    if loss_range == inf:
        can_clip = loss.takes == "means" and loss.domain[0] == -inf
        remedy = ": stating a target range would allow a finite-sample one" * can_clip
        if can_clip and loss.constants((0, 1)).range == inf:
            remedy = ": a finite-sample one needs a target range, and the loss's `constants`"
        sentences.append(
            f"The loss is unbounded, so a rare huge loss could break the bound{remedy}."
        )
    elif loss.takes == "means":
        sentences.append("Predictions are clipped to the target range, which no target may leave.")
    is_proven = rows in ("fresh", "same") or (rows == "out-of-fold" and by_fold)
    if not is_proven:
        return "heuristic", tuple(sentences)
    return "asymptotic" if loss_range == inf else "finite-sample", tuple(sentences)
