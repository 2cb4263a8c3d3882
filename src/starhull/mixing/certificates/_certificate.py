"""The result of `certify`, and its sentences, which Python callers get without `report`."""

from dataclasses import dataclass
from typing import Any, Literal

from starhull.mixing.certificates._assumptions import Kind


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
            return f"The bound is vacuous: {units} are too few to say anything{needed}."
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
        sentences.append(f"The bound against the truly best candidate is vacuous{needed}.")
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
