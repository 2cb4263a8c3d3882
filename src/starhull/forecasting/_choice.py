"""Choosing the mixture on the backtest, and scoring that choice."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from starhull._runtime import if_finite
from starhull.fitting import Chooser, HeldOut, Selection
from starhull.forecasting._backtest import Backtest
from starhull.forecasting._portfolio import BASELINE, FALLBACK, mix, parts_of
from starhull.forecasting._result import CandidateError
from starhull.losses import (
    Loss,
    SquaredLog,
    Target,
    objective_of,
)

_MIN_SERIES = 10  # With fewer, the independent units are stretches of time.
_N_PERIODS = 6
_DECIMALS = 9  # Of a weight, so that rounding errors make no partner.


@dataclass(frozen=True, eq=False)
class Choice:
    """Values count where the truth is known and the series had changed. Steps count equally."""

    backtest: Backtest
    loss: Loss
    power: int

    def _scales(self, power: int) -> np.ndarray:
        history = self.backtest.history
        return history.statistics(self.backtest.origins, history.season, power=power).scale

    @cached_property
    def _mase_scales(self) -> np.ndarray:
        return self._scales(1)

    @cached_property
    def entries(self) -> tuple[np.ndarray, ...]:
        """The origin and the step of each value that counts."""
        return np.nonzero(~np.isnan(self.backtest.truth) & (self._mase_scales > 0)[:, None])

    @cached_property
    def _weights(self) -> np.ndarray:
        steps = self.entries[1]
        weights = 1 / np.bincount(steps)[steps]
        return weights * len(steps) / max(1, len(np.unique(steps)))

    @cached_property
    def _units(self) -> np.ndarray:
        """What the loss divides values by. A loss of logarithms needs no scale."""
        scales = self._scales(self.power)[self.entries[0]]
        return np.ones(len(scales)) if isinstance(self.loss, SquaredLog) else scales

    @cached_property
    def selection(self) -> Selection:
        backtest, (rows, steps) = self.backtest, self.entries
        groups = backtest.origins.series[rows]
        if has_few := len(np.unique(groups)) < _MIN_SERIES:
            ages = backtest.cuts[rows] - steps - 1
            groups = ages * _N_PERIODS // (ages.max() + 1)
        target = Target(backtest.truth[rows, steps] / self._units, None, self._weights, groups)
        objective = objective_of(self.loss, 0).with_floor(target.y)
        predictions = {
            name: np.maximum(forecast[rows, steps] / self._units, objective.floor)
            for name, forecast in backtest.forecasts.items()
        }
        chooser = Chooser(objective, preferred=FALLBACK if has_few else None, n_jobs=1)
        held_out = HeldOut(predictions=predictions, rows=rows, splits=np.zeros(len(rows), int))
        return Selection(chooser(predictions, target), held_out, target, chooser)

    @property
    def members(self) -> dict[str, float]:
        if not len(self.entries[0]):
            return {FALLBACK: 1.0}
        mixture = self.selection.mixture
        weights = zip(mixture.members, mixture.weights.round(_DECIMALS).tolist(), strict=True)
        return {name: weight for name, weight in weights if weight}

    @property
    def notes(self) -> list[str]:
        if (
            not len(self.entries[0])
            or (mixture := self.selection.mixture).risk <= mixture.risks.min()
        ):
            return []
        return [
            f"With so few series a backtest is noisy, so {FALLBACK} was kept: no other candidate "
            "was clearly better."
        ]

    @cached_property
    def forecasts(self) -> np.ndarray:
        """The backtest's, each from the mixture that the other series or times choose."""
        forecasts = mix(self.members, self.backtest.forecasts)
        if len(self.entries[0]) and (validation := self.selection.validate()).n_folds:
            forecasts[self.entries] = validation.mixed * self._units
        return forecasts

    def scaled_errors(self, forecasts: np.ndarray) -> np.ndarray:
        errors = np.abs(forecasts - self.backtest.truth)[self.entries]
        return errors / self._mase_scales[self.entries[0]]

    def by_series(self, values: np.ndarray) -> np.ndarray:
        """The mean of the entries of each series, or NaN if it has none."""
        series, count = (
            self.backtest.origins.series[self.entries[0]],
            len(self.backtest.history.panel),
        )
        totals = np.bincount(series, self._weights, count)
        return np.bincount(series, self._weights * values, count) / np.where(totals, totals, np.nan)

    def scores(self, naive: np.ndarray) -> dict[str, Any]:
        """The fields of the summary that come from the backtest."""
        backtest, (_, steps), scores = self.backtest, self.entries, dict[str, Any]()
        if not len(steps):
            return scores
        counts, total = np.bincount(steps).clip(1), np.nansum(np.abs(backtest.truth))
        for prefix, forecasts in (("", self.forecasts), ("naive_", naive)):
            errors = self.scaled_errors(forecasts)
            scores[f"{prefix}mase"] = float(np.average(errors, weights=self._weights))
            scores[f"{prefix}mase_by_step"] = tuple((np.bincount(steps, errors) / counts).tolist())
            missed = np.nansum(np.abs(forecasts - backtest.truth))
            scores[f"{prefix}wape"] = float(missed / total) if total else None
        selection = self.selection
        mixed, baseline = (
            self.by_series(selection.chooser.objective.row_losses(prediction, selection.target.y))
            for prediction in (
                self.forecasts[self.entries] / self._units,
                selection.predictions[BASELINE],
            )
        )
        return scores | {
            "leaderboard": tuple(self._leaderboard()),
            "n_origins": len(np.unique(backtest.cuts)),
            "n_scored": int(np.sum(~np.isnan(mixed))),
            "n_beat_naive": int(np.sum(mixed < baseline * (1 - 1e-9))),
        }

    def _leaderboard(self) -> list[CandidateError]:
        backtest, members, lines = self.backtest, self.members, []
        for name, risk in self.selection.ranking().items():
            mase = np.average(self.scaled_errors(backtest.forecasts[name]), weights=self._weights)
            scores = members.get(name, 0.0), if_finite(risk), float(mase)
            seconds = sum(backtest.seconds[part] for part in parts_of([name]))
            lines.append(CandidateError(name, *scores, seconds, None))
        for name, failure in backtest.failures.items():
            lines.append(CandidateError(name, 0.0, None, None, backtest.seconds[name], failure))
        return lines
