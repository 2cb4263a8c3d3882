"""Plots of how well a class is ranked, and of what each threshold would cost."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from starhull.model import Ranking
from starhull.report._axes import BLUE, ORANGE, REFERENCE, SHIPPED, finish, legend
from starhull.report._report_data import ReportData

_COLORS = (BLUE, ORANGE, "#6aa84f", "#8667c2", "#4fb0c6")  # One for each class that is drawn.
_N_POINTS = 150  # By the rows flagged, and as many again by the rows of the class.
_MIN_SHARE_FOR_LIFT = 0.01  # The lift of fewer rows is mostly noise.


class Sweep(NamedTuple):
    """As the threshold falls, the shares of all rows that are flagged rightly and wrongly."""

    label: str
    thresholds: np.ndarray
    right: np.ndarray
    wrong: np.ndarray

    @property
    def base_rate(self) -> float:
        return float(self.right[-1])

    def at(self, threshold: float) -> tuple[float, float]:
        """The two shares at that threshold, which must be one of the sweep's own."""
        count = np.count_nonzero(self.thresholds >= threshold)
        return (self.right[count - 1], self.wrong[count - 1]) if count else (0.0, 0.0)


class ClassPlots:
    """Of the class that the metrics are about or, with none, of the commonest against the rest."""

    def __init__(self, data: ReportData) -> None:
        assert data.fit is not None
        scored, task, labels = data.scored, data.fit.task, [str(c) for c in data.classes or ()]
        target, decision = scored.target, task.decision
        positive, threshold = decision.metrics_class, decision.threshold
        if data.evaluation is not None:
            positive, threshold = data.evaluation.positive, data.evaluation.threshold
        self._rows, self.has_positive = data.rows, positive is not None
        self._threshold = 0.5 if threshold is None and len(labels) == 2 else threshold
        self._costs = data.fit.summary.options.costs if positive == decision.positive else None
        weights = target.weights / target.weights.sum()
        shares = np.bincount(target.y, weights, len(labels))
        columns = [labels.index(positive)] if positive else np.argsort(-shares)[: len(_COLORS)]
        probabilities = task.as_outputs(scored.mixture.combine(scored.predictions))
        self.sweeps = [
            self._sweep(labels[k], Ranking.of(probabilities[:, k], target.y == k, weights))
            for k in columns
            if shares[k] > 0 and np.count_nonzero(shares) > 1
        ]

    def _sweep(self, label: str, ranking: Ranking) -> Sweep:
        right, wrong = ranking.positive.cumsum(), ranking.negative.cumsum()
        levels = np.linspace(1e-12, 1, _N_POINTS)
        ranks = [np.searchsorted(total, levels * total[-1]) for total in (right, right + wrong)]
        in_use = np.count_nonzero(ranking.scores >= (self._threshold or 0.0)) - 1
        kept = np.unique(np.clip([*ranks[0], *ranks[1], in_use], 0, len(right) - 1))
        # Matplotlib leaves out of a legend any label that starts with an underscore.
        return Sweep(
            f"\u200b{label}" if label.startswith("_") else label,
            ranking.scores[kept],
            right[kept],
            wrong[kept],
        )

    def draw_roc(self, ax: Axes) -> str:
        ax.plot([0, 1], [0, 1], **REFERENCE)
        for sweep, color in zip(self.sweeps, _COLORS, strict=False):
            rates = sweep.wrong / sweep.wrong[-1], sweep.right / sweep.base_rate
            ax.plot(*np.pad(rates, ((0, 0), (1, 0))), color=color, lw=2, label=sweep.label)
        if in_use := self._in_use():
            sweep, right, wrong = in_use
            ax.plot(wrong / sweep.wrong[-1], right / sweep.base_rate, **SHIPPED, label=self._mark)
        _finish(ax, "False positive rate", "True positive rate")
        return self._caption("Upper left is better. The dashed line is a guess.")

    def draw_precision(self, ax: Axes) -> str:
        for sweep, color in zip(self.sweeps, _COLORS, strict=False):
            precision = sweep.right / (sweep.right + sweep.wrong)
            ax.plot(sweep.right / sweep.base_rate, precision, color=color, lw=2, label=sweep.label)
            ax.axhline(sweep.base_rate, **REFERENCE)
        if (in_use := self._in_use()) and sum(in_use[1:]):
            sweep, right, wrong = in_use
            ax.plot(right / sweep.base_rate, right / (right + wrong), **SHIPPED, label=self._mark)
        ax.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
        _finish(ax, "Recall", "Precision")
        return self._caption("Upper right is better. A dashed line is a class's share of the rows.")

    def draw_lift(self, ax: Axes) -> str:
        shares = np.linspace(_MIN_SHARE_FOR_LIFT, 1, 100)
        ax.axhline(1, **REFERENCE)
        for sweep, color in zip(self.sweeps, _COLORS, strict=False):
            ax.plot(shares, _found(sweep, shares) / shares, color=color, lw=2, label=sweep.label)
        ax.set_ylim(bottom=0)
        finish(ax, "Share of rows, taken from the highest probability down", "Lift over a guess")
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        legend(ax)
        first = self.sweeps[0]
        return self._caption(f"The top 10% of rows hold {_found(first, 0.1):.0%} of {first.label}.")

    def draw_cost(self, ax: Axes) -> str:
        [sweep], costs = self.sweeps, np.array(self._costs or (1.0, 1.0))
        # A threshold above the highest probability flags nothing.
        right, wrong = np.append(0, sweep.right), np.append(0, sweep.wrong)
        curve = costs @ [wrong, sweep.base_rate - right]
        ax.plot([1, *sweep.thresholds, 0], [*curve, curve[-1]], color=BLUE, lw=2, label=sweep.label)
        ax.axhline(min(curve[0], curve[-1]), **REFERENCE)
        ax.set_ylim(0, min(1.1 * curve.max(), 2.5 * min(curve[0], curve[-1])))
        words = "A false positive and a false negative each count 1, as the fit had no costs."
        if self._costs is not None:
            words = f"A false positive costs {costs[0]:g}, and a false negative {costs[1]:g}."
        if in_use := self._in_use():
            cost = costs @ [in_use[2], sweep.base_rate - in_use[1]]
            ax.plot(self._threshold or 0.0, cost, **SHIPPED, label=self._mark)
        finish(ax, "Probability from which the class is predicted", "Cost per row")
        legend(ax)
        return self._caption(f"{words} The dashed line is the best constant decision.")

    @property
    def _mark(self) -> str:
        return f"Threshold in use: {self._threshold:.3g}"

    def _in_use(self) -> tuple[Sweep, float, float] | None:
        if self._threshold is None:
            return None
        return self.sweeps[0], *self.sweeps[0].at(self._threshold)

    def _caption(self, reading: str) -> str:
        of = "" if self.has_positive else " Each of the commonest classes is set against the rest."
        return f"From {self._rows}. {reading}{of}"


def _found(sweep: Sweep, shares: np.ndarray | float) -> np.ndarray:
    """The share of the class that lies in these top shares of the rows."""
    return np.interp(shares, [0, *(sweep.right + sweep.wrong)], [0, *sweep.right]) / sweep.base_rate


def _finish(ax: Axes, x_label: str, y_label: str) -> None:
    finish(ax, x_label, y_label)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(ax)
