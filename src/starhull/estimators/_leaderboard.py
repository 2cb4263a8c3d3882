"""How each candidate did, as records that print as a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, isnan
from textwrap import shorten
from typing import Any

from starhull.estimators._search_results import describe
from starhull.fitting import HonestEstimate, Selection, leaderboard
from starhull.mixing import Mixture

_MAX_BYTES_HELD = 2**22  # Of predictions that wait for an estimate which may never be asked for.


@dataclass(frozen=True)
class Entry:
    """One candidate. Times are mean seconds per split; a failed candidate's loss is infinite."""

    name: Any
    loss: float
    weight: float
    fit_time: float
    predict_time: float
    failure: str | None


@dataclass(frozen=True)
class SearchEntry(Entry):
    """A search's candidate, whose `name` is its index in `cv_results_`."""

    params: Mapping[str, Any]


class LazyEstimate:
    """A selection's honest estimate, computed when it is first called for.

    It would be a large share of the time of a tiny fit. It is computed at once if the predictions
    are large, and before pickling, so that they need not be kept.
    """

    def __init__(self, selection: Selection, *, divides_groups: bool) -> None:
        self._state: Selection | HonestEstimate = selection
        self.divides_groups = divides_groups
        if divides_groups:
            self._state = HonestEstimate(constant_risk=self().constant_risk)
        elif sum(values.nbytes for values in selection.predictions.values()) > _MAX_BYTES_HELD:
            self()

    def __call__(self) -> HonestEstimate:
        if isinstance(state := self._state, Selection):
            state = self._state = state.validate().estimate
        return state

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": self()}


class Leaderboard(list[Entry]):
    """A list of entries, best first, which pandas and polars read as a data frame."""

    def __init__(
        self, selection: Selection, honest: LazyEstimate, notes: list[str], settings: Any
    ) -> None:
        super().__init__()
        for line in leaderboard(selection):
            loss = inf if line.loss is None else line.loss
            row = line.name, loss, line.weight, line.fit_seconds, line.predict_seconds, line.failure
            self.append(SearchEntry(*row, settings[line.name]) if settings else Entry(*row))
        self._mixture, self._honest, self._notes = selection.mixture, honest, notes

    def __repr__(self) -> str:
        width = max(len("candidate"), *(len(str(entry.name)) for entry in self))
        lines = [f"{'candidate':<{width}} {'loss':>11} {'weight':>7} {'fit s':>8} {'predict s':>9}"]
        for entry in self:
            if entry.failure is None:
                weight = f"{entry.weight:.3f}" if entry.weight else ""
                cells = (
                    f"{entry.loss:>#11.5g} {weight:>7} "
                    f"{entry.fit_time:>8.3f} {entry.predict_time:>9.3f}"
                )
            else:
                cells = f"failed: {shorten(entry.failure, 80)}"
            if isinstance(entry, SearchEntry):
                cells += f"  {describe(entry.params)}"
            lines.append(f"{entry.name:<{width}} {cells}")
        return "\n".join([*lines, "", *_verdict(self._mixture, self._honest), *self._notes])


def _verdict(mixture: Mixture, estimate: LazyEstimate) -> list[str]:
    selection = f"Selection loss {mixture.risk:.5g} (optimistic: these rows chose the mixture)."
    if estimate.divides_groups:
        return [selection, "There is no honest loss: cv trained on groups that it also held out."]
    if isnan((honest := estimate()).risk):
        return [selection, "Too few held-out rows or groups for an honest loss."]
    lines = [
        selection,
        f"Honest loss {honest.risk:.5g}; best single {honest.best_risk:.5g}; "
        f"gain {honest.gain:.2g}, standard error {honest.gain_standard_error:.2g}.",
    ]
    if not honest.beats_constant:
        lines.append(
            f"Nothing beats the constant prediction (loss {honest.constant_risk:.5g}) "
            "by more than chance."
        )
    return lines
