"""Draws each plot on axes that it is given. Nothing here touches pyplot."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from starhull._runtime import InputError
from starhull.model import Monitoring
from starhull.report._curves import (
    CostPoint,
    Costs,
    Segment,
    bin_means,
    bin_quantiles,
    counted_rows,
    wilson_interval,
)
from starhull.report._effects import Effect, ExplainedRow, date_label
from starhull.report._importance import MAX_SHOWN, Importance
from starhull.report._report_data import ReportData
from starhull.report._text import capital, one_line
from starhull.report._verdict import share
from starhull.solvers import Curve

_BLUE, _ORANGE, _GREY, _DARK_GREY = "#2458a6", "#d9730d", "#8a94a3", "#586375"
_MAX_DOTS, _MAX_NAMED = 800, 20
_SHIPPED: dict[str, Any] = {"marker": "*", "ms": 15, "ls": "", "color": _ORANGE, "mec": "white"}
# Users' text stays text: a $ in it starts no formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def draw_segment(ax: Axes, segment: Segment, loss: str) -> None:
    ax.plot(segment.shares, segment.losses, color=_BLUE, lw=2, marker="o", markevery=[0, -1])
    ax.axhline(segment.losses[0], color=_GREY, lw=1, ls="--")
    ax.plot(segment.share, segment.loss, **_SHIPPED, label=f"Shipped: {share(segment.share)}")
    ax.margins(x=0.03, y=0.14)
    _note(ax, _shorten(segment.start, 22), (0, segment.losses[0]), (2, 7), ha="left")
    # The name keeps clear of the curve, which is convex.
    offset = (-2, -14) if segment.losses[-1] == segment.losses.min() else (-2, 7)
    _note(ax, _shorten(segment.end, 22), (1, segment.losses[-1]), offset, ha="right")
    _finish(ax, f"Weight on {_shorten(segment.end, 36)}", capital(loss))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax)


def off_the_scale(costs: Costs) -> np.ndarray:
    """Marks the candidates that are so far behind that they would flatten the rest."""
    losses = np.array([spot.loss for spot in costs.candidates.values()])
    best = losses.min()
    members = (costs.candidates[name].loss for name in costs.members)
    return losses > max(best + 3 * (np.median(losses) - best), 1.1 * best, *members)


def draw_costs(ax: Axes, costs: Costs, loss: str) -> None:
    spots, near = np.array(list(costs.candidates.values())), ~off_the_scale(costs)
    ax.plot(*spots[near].T, "o", color=_GREY, ms=5, alpha=0.8, mew=0, label="Candidates")
    if not near.all():
        far, top = spots[~near, 0], ax.get_xaxis_transform()
        ax.plot(far, np.full(len(far), 0.98), "^", color=_GREY, ms=5, transform=top)
    if costs.frontier:
        line = np.array(list(costs.frontier.values()))
        ax.plot(*line.T, "o-", color=_BLUE, ms=5, lw=1.5, label="Best of at most n members")
    ax.plot(*costs.shipped, **_SHIPPED, label="Shipped")
    ax.margins(x=0.12, y=0.14)
    every_cost = [*spots[:, 0], costs.shipped.cost, *(s.cost for s in costs.frontier.values())]
    is_wide = 0 < 8 * min(every_cost) < max(every_cost)
    if is_wide:
        ax.set_xscale("log")
    ax.autoscale_view()
    _name_sizes(ax, costs)
    _name_candidates(ax, costs)
    _finish(ax, costs.unit, capital(loss))
    if is_wide:
        steps = (1, 2, 5) if max(every_cost) < 200 * min(every_cost) else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=steps))
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    _legend(ax)


def _name_sizes(ax: Axes, costs: Costs) -> None:
    """Mixtures that would be labelled on top of each other share a label."""
    groups: list[tuple[CostPoint, list[str]]] = []
    for size, spot in costs.frontier.items():
        apart = (abs(_on_axes(ax, at) - _on_axes(ax, spot)) for at, _ in groups)
        close = (g for g, gap in zip(groups, apart, strict=True) if (gap < (0.1, 0.06)).all())
        if (group := next(close, None)) is None:
            groups.append(group := (spot, []))
        group[1].append(str(size or "any"))
    for spot, names in groups:
        _note(ax, ", ".join(names), spot, (0, -17), ha="center", color=_BLUE)


def _name_candidates(ax: Axes, costs: Costs) -> None:
    """The members and then the best of the others, each beside its dot if there is room."""
    taken = [_on_axes(ax, spot) for spot in (*costs.candidates.values(), costs.shipped)]
    for start, end in pairwise(costs.frontier.values()):
        taken.extend(np.linspace(_on_axes(ax, start), _on_axes(ax, end), 25))
    order = sorted(costs.candidates.items(), key=lambda c: (c[0] not in costs.members, c[1].loss))
    for name, spot in order[:_MAX_NAMED]:
        text, place = _shorten(str(name), 18), _on_axes(ax, spot)
        # In shares of the axes, a letter is about 0.02 wide and a line 0.06 high.
        run = np.outer(0.02 * np.arange(2, _width(text) + 2), (1, 0))
        places = {
            ("left", (6, 0)): place + run,
            ("right", (-6, 0)): place - run,
            ("center", (0, 10)): place + run - run.mean(axis=0) + (0, 0.055),
        }
        for (ha, offset), letters in places.items():
            meets = (abs(letters[:, None] - np.array(taken)) < (0.025, 0.05)).all(axis=2).any()
            if not meets and ((letters > 0) & (letters < (1, 0.95))).all():
                _note(ax, text, spot, offset, ha=ha, va="center", color=_DARK_GREY)
                taken.extend(letters)
                break


def _on_axes(ax: Axes, spot: CostPoint) -> np.ndarray:
    return (ax.transScale + ax.transLimits).transform(spot)


def draw_calibration(ax: Axes, data: ReportData) -> None:
    classes = data.classes
    if classes is None or data.scored.mixture.loss.takes != "probabilities":
        raise InputError("Calibration is for probabilities. For regression, plot the residuals.")
    p, y, weights = counted_rows(data.scored)
    if p.ndim == 1:
        if is_first := data.summary is not None and data.summary.positive == str(classes[0]):
            p, y = 1 - p, 1 - y
        label = _shorten(f"{data.target} = {classes[0 if is_first else 1]}", 30)
        titles = f"Predicted chance of {label}", "How often it was so"
    else:
        p, y = p.max(axis=1), p.argmax(axis=1) == y
        titles = "Predicted chance of the likeliest class", "How often it was right"
    bins = bin_means(p, y, weights)
    low, high = wilson_interval(bins)
    top = min(1.0, 1.1 * max(bins.x.max(), high.max()))
    ax.plot([0, top], [0, top], color=_GREY, lw=1, ls="--", label="Perfect calibration")
    ax.vlines(bins.x, low, high, color=_BLUE, lw=1.2, alpha=0.45)
    ax.plot(bins.x, bins.y, "o-", color=_BLUE, ms=5, lw=1.5, label="The model")
    _finish(ax, *titles)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    _legend(ax)


def draw_residuals(ax: Axes, data: ReportData, shows_rows: bool = True) -> None:
    """Unless it `shows_rows`, bands replace the dots, as a page that gets shared needs."""
    if data.classes is not None:
        raise InputError("Residuals are for regression. For classes, plot the calibration.")
    predicted, y, weights = counted_rows(data.scored)
    residuals = y - predicted
    bins = bin_means(predicted, residuals, weights)
    if shows_rows:
        dots = np.random.default_rng(0).choice(len(y), min(len(y), _MAX_DOTS), replace=False)
        label = "Rows" if len(dots) == len(y) else f"{len(dots)} of {len(y):,} rows"
        x, heights = predicted[dots], residuals[dots]
        ax.plot(x, heights, "o", color=_BLUE, ms=3.5, mew=0, alpha=0.35, label=label)
    else:
        for mass, alpha in ((0.9, 0.15), (0.5, 0.35)):
            low, high = bin_quantiles(
                predicted, residuals, weights, [0.5 - mass / 2, 0.5 + mass / 2]
            )
            ax.fill_between(
                bins.x, low, high, color=_BLUE, alpha=alpha, lw=0, label=f"{mass:.0%} of rows"
            )
    ax.axhline(0, color=_GREY, lw=1, ls="--")
    ax.plot(bins.x, bins.y, "o-", color=_ORANGE, ms=4, lw=1.8, label="Mean of all, in bins")
    _finish(ax, f"Predicted {_shorten(data.target, 36)}", "Actual minus predicted")
    _legend(ax)


def draw_importance(ax: Axes, importance: Importance, loss: str) -> None:
    rises = importance.rises[:MAX_SHOWN]
    names, means, errors = (np.array([rise[field] for rise in rises]) for field in range(3))
    draw_bars(ax, names, means, f"Rise in {_shorten(loss, 36)} when shuffled")
    ax.hlines(np.arange(len(rises)), means - errors, means + errors, color="#16233a", lw=1)


def draw_curve(ax: Axes, curve: Curve, adds_to: str) -> None:
    """Of many categories, those with the largest effects."""
    effects = np.array(curve.effects)
    if not curve.values:
        shown = np.sort(np.argsort(-np.abs(effects))[:MAX_SHOWN])
        draw_bars(ax, np.array(curve.labels)[shown], effects[shown], f"Added to the {adds_to}")
        return
    ax.axhline(0, color=_GREY, lw=1, ls="--")
    ax.plot(curve.values, effects, "o-", color=_BLUE, lw=2, ms=3)
    _finish(ax, _shorten(curve.column, 48), f"Added to the {adds_to}")


def draw_effect(ax: Axes, effect: Effect, predicted: str) -> None:
    if effect.labels:
        draw_bars(ax, effect.labels, effect.means, f"Mean {_shorten(predicted, 36)}")
        return
    ax.plot(effect.values, effect.means, "o-", color=_BLUE, lw=2, ms=3)
    _finish(ax, _shorten(effect.feature.name, 48), f"Mean {predicted}")
    if effect.feature.is_date:
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.xaxis.set_major_formatter(date_label)


def draw_explained_row(ax: Axes, row: ExplainedRow, predicted: str) -> None:
    colors = np.where(row.contributions > 0, _ORANGE, _BLUE)
    draw_bars(ax, row.labels, row.contributions, f"Added to the {_shorten(predicted, 36)}", colors)
    ax.axvline(0, color=_DARK_GREY, lw=0.8)


def draw_batch_losses(ax: Axes, found: Monitoring, loss: str) -> None:
    numbers = _plot_batches(ax, found, "loss", "Each batch", _BLUE)
    ax.axhline(found.expected_loss, color=_GREY, lw=1, ls="--", label="Baseline")
    if found.tolerated_loss is not None:
        ax.axhline(found.tolerated_loss, color=_ORANGE, lw=1, ls="--", label="Tolerated")
    _finish_batches(ax, numbers, capital(loss))


def draw_evidence(ax: Axes, found: Monitoring) -> None:
    numbers = _plot_batches(ax, found, "evidence", "Evidence", _BLUE)
    ax.axhline(1 / (1 - found.confidence), color=_ORANGE, lw=1, ls="--", label="Alarm")
    _finish_batches(ax, numbers, "Evidence that the loss has risen")
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(_tick)
    ax.yaxis.set_minor_formatter(NullFormatter())


def draw_gain(ax: Axes, found: Monitoring, loss: str) -> None:
    numbers = _plot_batches(ax, found, "measured_gain", "Measured", _BLUE)
    _plot_batches(ax, found, "gain", "Lower bound", _ORANGE)
    ax.axhline(0, color=_GREY, lw=1, ls="--")
    _finish_batches(ax, numbers, f"Gain in {loss} so far")


def draw_far_columns(ax: Axes, found: Monitoring) -> None:
    counts = [len(batch.far_columns) for batch in found.batches]
    ax.plot(np.arange(len(counts)) + 1, counts, "o", color=_BLUE, ms=5, label="Each batch")
    _finish_batches(ax, len(counts), "Columns far from training")
    ax.set_ylim(-0.1 * max(1, *counts), 1.15 * max(1, *counts))
    ax.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _plot_batches(ax: Axes, found: Monitoring, field: str, label: str, color: str) -> int:
    """Returns the number of batches, of which those without a value are skipped."""
    values = np.array([getattr(batch, field) for batch in found.batches], float)
    known = np.flatnonzero(~np.isnan(values))
    ax.plot(known + 1, values[known], "o-", color=color, ms=4, lw=1.5, label=label)
    return len(values)


def _finish_batches(ax: Axes, n_batches: int, label: str) -> None:
    _finish(ax, "Batch", label)
    ax.set_xlim(0.5, n_batches + 0.5)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    _legend(ax)


def draw_bars(
    ax: Axes, names: Iterable[str], lengths: np.ndarray, label: str, color: Any = _BLUE
) -> None:
    ax.barh(np.arange(len(lengths)), lengths, height=0.66, color=color, alpha=0.85)
    ax.set_ylim(max(len(lengths), 5) - 0.4, -0.6)
    _finish(ax, "", "")
    # Long names narrow the axes, and a centred label would then leave the figure.
    ax.set_xlabel(label, loc="right", **_PLAIN)
    ax.locator_params(axis="x", nbins=4)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
    edge = ax.get_yaxis_transform()
    for place, name in enumerate(names):
        _note(ax, _shorten(name, 28), (0, place), (-6, 0), xycoords=edge, ha="right", va="center")


def _note(ax: Axes, text: str, at: Any, offset: tuple[float, float], **style: Any) -> None:
    ax.annotate(text, at, offset, textcoords="offset points", size="small", **_PLAIN, **style)


def _legend(ax: Axes) -> None:
    ax.legend(
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        borderaxespad=0.1,
        borderpad=0.2,
        handlelength=1.4,
        handletextpad=0.4,
        columnspacing=1,
    )


def _finish(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(x_label, **_PLAIN)
    ax.set_ylabel(_shorten(y_label, 36), **_PLAIN)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(alpha=0.25, lw=0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        axis.set_major_formatter(_tick)


def _tick(value: float, _: Any = None) -> str:
    """Such as 250k, with no offset or exponent left in a corner to be missed."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e3 * size:
            return f"{value / size:.7g}{suffix}"
    return f"{value + 0.0:.7g}"


def _width(text: str) -> int:
    """In Latin letters, of which a Chinese or Japanese one takes two."""
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _shorten(text: str, max_width: int) -> str:
    """On one line of about that width. The middle goes, as names often differ at the end."""
    text = one_line(text)
    if _width(text) <= max_width:
        return text
    letters = max_width * len(text) // _width(text)
    return f"{text[: letters - letters // 3 - 1]}…{text[-(letters // 3) :]}"
