"""The result of comparing two models on the same rows."""

from dataclasses import dataclass, field
from math import inf
from typing import Any

from starhull._runtime import as_json, counted
from starhull.model._scorecard import figure


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """How much lower a model's mean loss is than its rival's. Print it for the words.

    Attributes
    ----------
    rival : str
        The name of the other model's file.
    loss : str
        The words for the loss by which both are scored. It is this model's.
    confidence : float
        Of each bound on its own.
    measured_gain : float
        The rival's mean loss on these rows, less this model's.
    gain, largest_gain : float
        Asymptotic lower and upper bounds on the true gain. They are infinite on too few rows.
    finite_sample_gain : float or None
        A lower bound that is proven for this many rows, and so is much more cautious. None if the
        loss is unbounded, or the rows are in time order or in groups of unequal sizes.
    rival_loss : float or None
    rival_metrics : dict of str to float or None
        The rival's, on the same rows. Its decisions follow its own threshold.
    n_flipped, n_corrected, n_spoilt : int or None
        For classes, the rows that the two decide differently, and those of them that only this
        model gets right, or only the rival.
    cost, rival_cost : float or None
        What each model's decisions cost for a row, by this model's error costs or else the rival's.
    costs_more : bool
        Whether the rows show that this model's cost is the higher. A monitor compares only losses,
        so it has nothing from `rival_loss` on.
    """

    rival: str
    loss: str
    confidence: float
    measured_gain: float
    gain: float
    largest_gain: float
    finite_sample_gain: float | None
    rival_loss: float | None = None
    rival_metrics: dict[str, float | None] = field(default_factory=dict, hash=False)
    n_flipped: int | None = None
    n_corrected: int | None = None
    n_spoilt: int | None = None
    cost: float | None = None
    rival_cost: float | None = None
    costs_more: bool = False

    @property
    def is_better(self) -> bool:
        """Whether the rows show that this model has the lower loss, and not the higher cost."""
        return self.gain > 0 and not self.costs_more

    @property
    def is_worse(self) -> bool:
        """Whether they show that it has the higher loss, or the higher cost."""
        return self.largest_gain < 0 or self.costs_more

    @property
    def verdict(self) -> str:
        """One plain sentence."""
        if self.costs_more:
            return f"This model is worse than {self.rival}: its decisions cost more."
        if self.is_better or self.is_worse:
            return f"This model is {'better' if self.is_better else 'worse'} than {self.rival}."
        if self.gain == 0 == self.largest_gain and not self.n_flipped:
            return f"This model predicts just as {self.rival} does."
        return f"These rows do not show whether this model is better than {self.rival}."

    def describe_gain(self) -> str:
        side = "lower" if self.measured_gain >= 0 else "higher"
        words = f"Its {self.loss} is {figure(abs(self.measured_gain))} {side}"
        if self.rival_loss is not None and self.rival_loss > 0:
            words += f" ({abs(self.measured_gain) / self.rival_loss:,.1%})"
        if self.gain == -inf:
            return f"{words}, on too few rows or groups for a bound."
        words += (
            f". The true gain is at least {figure(self.gain)} and at most "
            f"{figure(self.largest_gain)}, each with about {100 * self.confidence:g}% confidence "
            "(asymptotic bounds)."
        )
        if self.finite_sample_gain is None:
            return words
        proven = figure(self.finite_sample_gain)
        return f"{words} A more cautious, finite-sample bound says at least {proven}."

    def describe_decisions(self, n_rows: int) -> str:
        """With costs, it says little which model is right more often."""
        if not self.n_flipped:
            return "" if self.n_flipped is None else "No decision differs."
        flips = (
            f"Decisions differ in {counted(self.n_flipped, 'row')} ({self.n_flipped / n_rows:.1%})."
        )
        if self.cost is None:
            right = (
                f"this model is right in {self.n_corrected:,}, and the other in {self.n_spoilt:,}"
            )
            return f"{flips} Of those, {right}."
        costs = f"cost {figure(self.cost)} a row, and the other's {figure(self.rival_cost)}"
        return f"{flips} This model's errors {costs}."

    def to_json(self) -> dict[str, Any]:
        """The comparison as plain dicts, text and numbers. An infinite bound is None."""
        answers = {name: getattr(self, name) for name in ("verdict", "is_better", "is_worse")}
        return answers | as_json(self)

    def __repr__(self) -> str:
        ends = f"{figure(self.gain)} to {figure(self.largest_gain)}"
        return f"<Comparison: a gain of {figure(self.measured_gain)} ({ends}). {self.verdict}>"

    def __str__(self) -> str:
        return f"{self.verdict} {self.describe_gain()}"
