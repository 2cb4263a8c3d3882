"""The result of `certify`, and its wording."""

from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["finite-sample", "asymptotic", "heuristic"]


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
        otherwise prove a measured gain. An extrapolation. None if not needed or out of reach.
    assumptions : tuple of str
    rival, loss, unit : str
        The words for the baseline, for the loss, and for what `n` counts.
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

    @property
    def verdict(self) -> str:
        """One plain sentence."""
        rival = self.rival
        sure = {
            "finite-sample": f"With {100 * self.confidence:g}% confidence",
            "asymptotic": f"With approximately {100 * self.confidence:g}% confidence",
            "heuristic": "As a heuristic, not a proof",
        }[self.kind]
        needed = f"; about {self.rows_needed:,} {self.unit} would do" if self.rows_needed else ""
        if self.gain > 0:
            gain = _size(self.gain)
            return f"{sure}, the mixture beats {rival} by at least {gain} in {self.loss}."
        if self.vacuous:
            return (
                f"The bound is vacuous: {self.n:,} {self.unit} are too few to say anything{needed}."
            )
        if self.gain == 0 == self.measured_gain:
            return f"The mixture predicts just as {rival} does, so it has no gain to prove."
        return (
            f"{sure}, the mixture's {self.loss} is at most {_size(-self.gain)} above that of "
            f"{rival}, but {self.n:,} {self.unit} do not show that it is lower{needed}."
        )

    def __str__(self) -> str:
        sentences = [self.verdict]
        if self.vacuous and self.gain > 0:
            needed = (
                f"; about {self.rows_needed:,} {self.unit} would do" if self.rows_needed else ""
            )
            sentences.append(f"The bound against the truly best candidate is vacuous{needed}.")
        elif self.excess and self.baseline is not None and not self.vacuous:
            sentences.append(_against_the_best(self.excess))
        sentences.append(f"This is {'an' if self.kind == 'asymptotic' else 'a'} {self.kind} bound.")
        return " ".join([*sentences, *self.assumptions])


def _against_the_best(excess: float) -> str:
    if excess < 0:
        return f"The mixture beats even the truly best candidate, by at least {_size(-excess)}."
    return f"The mixture is within {_size(excess)} of the truly best candidate."


def _size(value: float) -> str:
    """Three significant digits, without an exponent where commas read better."""
    return f"{float(f'{value:.3g}'):,.0f}" if 1e3 <= value < 1e15 else f"{value:.3g}"
