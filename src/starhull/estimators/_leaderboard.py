"""How each candidate did, as records that print as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from textwrap import shorten
from typing import Any

import numpy as np

from starhull.aggregation import Mixture
from starhull.estimators._search_results import describe
from starhull.selection import DeferredEstimate, HeldOut, HonestEstimate, Selection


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


class Leaderboard(list[Entry]):
    """A list of entries, best first, which pandas and polars read as a data frame."""

    def __init__(
        self,
        held_out: HeldOut,
        selection: Selection,
        honest: DeferredEstimate,
        settings: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        mixture = selection.mixture
        weights = dict(zip(mixture.members, mixture.weights.tolist(), strict=True))
        entries = [
            Entry(
                name=name,
                loss=float(risk),
                weight=weights.get(name, 0.0),
                fit_time=_mean_of_run(held_out.fit_times[name]),
                predict_time=_mean_of_run(held_out.predict_times[name]),
                failure=selection.failures.get(name),
            )
            for name, risk in zip(held_out.fit_times, mixture.risks, strict=True)
        ]
        if settings:
            entries = [SearchEntry(**vars(e), params=settings[e.name]) for e in entries]
        super().__init__(sorted(entries, key=lambda entry: entry.loss))
        self._mixture, self._honest, self._ruling = mixture, honest, selection.ruling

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
        lines += ["", *_verdict(self._mixture, self._honest())]
        if self._ruling is not None:
            lines.append(self._ruling.reason)
            if not self._ruling.is_allowed:
                lines.append("The honest loss is that of the mixture, which is not served.")
        return "\n".join(lines)


def _mean_of_run(seconds: np.ndarray) -> float:
    return float(np.nansum(seconds) / max(1, np.isfinite(seconds).sum()))


def _verdict(mixture: Mixture, honest: HonestEstimate) -> list[str]:
    selection = f"Selection loss {mixture.risk:.5g} (optimistic: these rows chose the mixture)."
    if isnan(honest.risk):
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
