"""The result of `certify`."""

from dataclasses import dataclass
from typing import Any, Literal

from starhull.mixing.certificates._wording import Kind, word_details, word_verdict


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
        return word_verdict(self)

    def __str__(self) -> str:
        return f"{self.verdict} {word_details(self)}"
