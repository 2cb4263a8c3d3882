"""Plots of a mixture's errors. Each draws on the axes that it is given, and returns its caption."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from starhull._runtime import InputError
from starhull.model import ScoredRows
from starhull.report._axes import BLUE, ORANGE, REFERENCE, SHIPPED, finish, legend, note, wrap
from starhull.report._report_data import ReportData
from starhull.report._text import capital, number, share
from starhull.tables import as_codes, fixed_draw

_MANY_CELLS = 2**21  # With more predicted values, a segment is scored at fewer points.
_MAX_BINS = 10
_ROWS_PER_BIN = 20
_MAX_DOTS = 800


def draw_segment(ax: Axes, data: ReportData) -> str:
    """The loss as the partner's share grows, on the rows that chose it if they are known."""
    scored = data.diagnostics.out_of_fold or data.scored
    mixture = scored.mixture
    if len(mixture.members) == 1:
        raise InputError("There is no segment to plot: the mixture has only one member.")
    first = min(mixture.members, key=lambda m: (m != mixture.best, mixture.alone(m).risk))
    # With more than two members, the others count as one partner.
    others = {m: w for m, w in zip(mixture.members, mixture.weights, strict=True) if m != first}
    partner = str(*others) if len(others) == 1 else f"the other {len(others)} members"
    weight = float(sum(others.values()))
    start = mixture.alone(first).combine(scored.predictions)
    end = sum(w / weight * mixture.alone(m).combine(scored.predictions) for m, w in others.items())
    # The points crowd at the ends, where a log loss bends most.
    angles = np.linspace(0, np.pi, 9 if start.size > _MANY_CELLS else 41)
    shares = np.union1d((1 - np.cos(angles)) / 2, [weight])
    losses = np.array([scored.loss_of((1 - t) * start + t * end) for t in shares])
    shipped = losses[np.searchsorted(shares, weight)]

    ax.plot(shares, losses, color=BLUE, lw=2, marker="o", markevery=[0, -1])
    ax.axhline(losses[0], **REFERENCE)
    ax.plot(weight, shipped, **SHIPPED, label=f"Shipped: {share(weight)}")
    ax.margins(x=0.03, y=0.14)
    note(ax, wrap(str(first), 28), (0, losses[0]), (2, 7), ha="left")
    # The name keeps clear of the curve, which is convex.
    offset = (-2, -14) if losses[-1] == losses.min() else (-2, 7)
    note(ax, wrap(partner, 28), (1, losses[-1]), offset, ha="right")
    finish(ax, f"Weight on {partner}", capital(data.loss))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax)
    rows = "These held-out rows chose the weight, so the dip is optimistic."
    if not data.diagnostics.out_of_fold:
        rows = f"From {data.rows}, whose best weight may differ from the one that ships."
    alone = f"{number(losses[0])} for {first} alone"
    return f"The loss is {alone}, and {number(shipped)} as shipped. {rows}"


def draw_calibration(ax: Axes, data: ReportData) -> str:
    classes = data.classes
    if classes is None or data.scored.mixture.loss.takes != "probabilities":
        raise InputError("Calibration is for probabilities. For regression, plot the residuals.")
    p, y, weights = _counted_rows(data.scored)
    if p.ndim == 1:
        of_class = data.fit and (
            data.evaluation.positive if data.evaluation else data.fit.summary.metrics_class
        )
        if is_first := of_class == str(classes[0]):
            p, y = 1 - p, 1 - y
        label = f"{data.target} = {classes[0 if is_first else 1]}"
        titles = f"Predicted chance of {label}", "How often it was so"
    else:
        p, y = p.max(axis=1), p.argmax(axis=1) == y
        titles = "Predicted chance of the likeliest class", "How often it was right"
    bins = _Bins(p, weights)
    frequencies = bins.means(y)
    low, high = bins.wilson_interval(frequencies)
    top = min(1.0, 1.1 * max(bins.x.max(), high.max()))
    ax.plot([0, top], [0, top], **REFERENCE, label="Perfect calibration")
    ax.vlines(bins.x, low, high, color=BLUE, lw=1.2, alpha=0.45)
    ax.plot(bins.x, frequencies, "o-", color=BLUE, ms=5, lw=1.5, label="The model")
    finish(ax, *titles)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    legend(ax)
    return (
        f"From {data.rows}. On the dashed line, probabilities can be taken at face value. Bars are "
        "approximate 95% intervals, which take rows as independent."
    )


def draw_residuals(ax: Axes, data: ReportData, shows_rows: bool = True) -> str:
    """Unless it `shows_rows`, bands replace the dots, as a page that gets shared needs."""
    if data.classes is not None:
        raise InputError("Residuals are for regression. For classes, plot the calibration.")
    predicted, y, weights = _counted_rows(data.scored)
    residuals, bins = y - predicted, _Bins(predicted, weights)
    if shows_rows:
        dots = fixed_draw(len(y), _MAX_DOTS)
        label = "Rows" if len(dots) == len(y) else f"{len(dots)} of {len(y):,} rows"
        x, heights = predicted[dots], residuals[dots]
        ax.plot(x, heights, "o", color=BLUE, ms=3.5, mew=0, alpha=0.35, label=label)
    else:
        for mass, alpha in ((0.9, 0.15), (0.5, 0.35)):
            low, high = bins.quantiles(residuals, [0.5 - mass / 2, 0.5 + mass / 2])
            ax.fill_between(
                bins.x, low, high, color=BLUE, alpha=alpha, lw=0, label=f"{mass:.0%} of rows"
            )
    ax.axhline(0, **REFERENCE)
    means = bins.means(residuals)
    ax.plot(bins.x, means, "o-", color=ORANGE, ms=4, lw=1.8, label="Mean of all, in bins")
    finish(ax, f"Predicted {data.target}", "Actual minus predicted")
    legend(ax)
    reading = "Where the line is above zero, the model predicts too little on average."
    return f"From {data.rows}. {reading}"


def _counted_rows(scored: ScoredRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mixture's prediction, the target and the weight of each row that has any weight."""
    predicted, weights = scored.mixture.combine(scored.predictions), scored.target.weights
    counts = weights > 0
    return predicted[counts], scored.target.y[counts], weights[counts]


class _Bins:
    """Weighted rows in bins of about equal size. Rows with the same `x` share a bin."""

    def __init__(self, x: np.ndarray, weights: np.ndarray) -> None:
        n_bins = int(np.clip(len(x) // _ROWS_PER_BIN, 2, _MAX_BINS))
        edges = np.quantile(x, np.arange(1, n_bins) / n_bins)
        # A value on an edge gets a bin of its own only if it fills more than one.
        places = np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right") + 1
        self._bin_of_row = as_codes(places // 2)
        self._weights = weights / weights.max()
        self._totals = np.bincount(self._bin_of_row, self._weights)
        self.x = self.means(x)

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._bin_of_row, self._weights * values) / self._totals

    def quantiles(self, values: np.ndarray, levels: list[float]) -> np.ndarray:
        """Of shape (n_levels, n_bins)."""
        quantiles = []
        for rows in (self._bin_of_row == index for index in range(len(self.x))):
            order = np.argsort(values[rows])
            sizes = self._weights[rows][order]
            ranks = (sizes.cumsum() - sizes / 2) / sizes.sum()
            quantiles.append(np.interp(levels, ranks, values[rows][order]))
        return np.transpose(quantiles)

    def wilson_interval(self, frequencies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Approximate 95% limits on each bin's frequency, for independent rows."""
        effective_rows = self._totals / self.means(self._weights)
        pull = 1.96**2 / effective_rows
        spread = np.sqrt(pull * np.maximum(frequencies * (1 - frequencies), 0) + pull**2 / 4)
        centre = frequencies + pull / 2
        return (centre - spread) / (1 + pull), (centre + spread) / (1 + pull)
