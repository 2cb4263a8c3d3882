"""The plot of each candidate's loss against its cost, with the best mixture of each size."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from starhull._runtime import InputError
from starhull.report._axes import (
    BLUE,
    DARK_GREY,
    GREY,
    SHIPPED,
    finish,
    legend,
    note,
    text_width,
)
from starhull.report._report_data import ReportData
from starhull.report._text import capital, one_line
from starhull.report._verdict import is_timed_by_record
from starhull.tables import fixed_draw

_PER_ROW = "Microseconds to predict a row"
_MAX_FRONTIER_CELLS = 2**20  # With more predicted values, a sample of rows chooses the mixtures.
_MIN_FRONTIER_ROWS = 1000
_MAX_NAMED = 20


class CostPoint(NamedTuple):
    cost: float
    loss: float


@dataclass(frozen=True, kw_only=True)
class Costs:
    """`frontier` is keyed by `max_models`. `n_choosing` rows chose it, if not all did."""

    candidates: dict[Any, CostPoint]
    members: list[Any]
    shipped: CostPoint
    frontier: dict[int | None, CostPoint]
    unit: str
    n_choosing: int | None = None


def _compare_costs(data: ReportData) -> Costs:
    """Without the out-of-fold predictions, a table model has its leaderboard but no frontier."""
    diagnostics, summary = data.diagnostics, None if data.fit is None else data.fit.summary
    scored, costs = diagnostics.out_of_fold, diagnostics.costs
    if scored is None or costs is None or diagnostics.frontier is None:
        if summary is None:
            raise InputError(
                "Costs need a table model, or an estimator fitted with keep_predictions=True."
            )
        spots: dict[Any, CostPoint] = {
            line.name: CostPoint(1e6 * (line.latency or line.predict_seconds / 1e3), line.loss)
            for line in summary.leaderboard
            if line.loss is not None
        }
        return Costs(
            candidates=spots,
            members=list(summary.members),
            shipped=CostPoint(sum(spots[m].cost for m in summary.members), summary.selection_loss),
            frontier={},
            unit=_PER_ROW if is_timed_by_record(summary) else "Milliseconds to predict a fold",
        )

    mixture, scale = scored.mixture, 1 if data.has_own_costs else 1e6
    spots = {
        name: CostPoint(scale * costs[name], float(risk))
        for name, risk in zip(mixture.names or (), mixture.risks, strict=True)
        if np.isfinite(risk)
    }
    counted = np.flatnonzero(scored.target.weights)
    cells_per_row = len(spots) * scored.predictions[mixture.members[0]][0].size
    size = max(_MIN_FRONTIER_ROWS, _MAX_FRONTIER_CELLS // cells_per_row)
    entries = np.sort(fixed_draw(counted, size))
    return Costs(
        candidates=spots,
        members=mixture.members,
        shipped=CostPoint(sum(spots[m].cost for m in mixture.members), mixture.risk),
        frontier={
            point.max_models: CostPoint(
                scale * point.cost, scored.loss_of(point.mixture.combine(scored.predictions))
            )
            for point in diagnostics.frontier(entries)
        },
        unit="Cost" if data.has_own_costs else _PER_ROW,
        n_choosing=size if size < len(counted) else None,
    )


def draw_costs(ax: Axes, data: ReportData) -> str:
    """Returns the caption."""
    costs = _compare_costs(data)
    spots = np.array(list(costs.candidates.values()))
    # Candidates that are far behind would flatten the rest, so they are marked at the top.
    losses, members = spots[:, 1], (costs.candidates[name].loss for name in costs.members)
    best = losses.min()
    near = losses <= max(best + 3 * (np.median(losses) - best), 1.1 * best, *members)
    ax.plot(*spots[near].T, "o", color=GREY, ms=5, alpha=0.8, mew=0, label="Candidates")
    if not near.all():
        far, top = spots[~near, 0], ax.get_xaxis_transform()
        ax.plot(far, np.full(len(far), 0.98), "^", color=GREY, ms=5, transform=top)
    if costs.frontier:
        line = np.array(list(costs.frontier.values()))
        ax.plot(*line.T, "o-", color=BLUE, ms=5, lw=1.5, label="Best of at most n members")
    ax.plot(*costs.shipped, **SHIPPED, label="Shipped")
    ax.margins(x=0.12, y=0.14)
    every_cost = [*spots[:, 0], costs.shipped.cost, *(s.cost for s in costs.frontier.values())]
    is_wide = 0 < 8 * min(every_cost) < max(every_cost)
    if is_wide:
        ax.set_xscale("log")
    ax.autoscale_view()
    _name_sizes(ax, costs)
    _name_candidates(ax, costs)
    finish(ax, costs.unit, capital(data.loss))
    if is_wide:
        steps = (1, 2, 5) if max(every_cost) < 200 * min(every_cost) else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=steps))
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    legend(ax)
    chose = "These rows" if costs.n_choosing is None else f"{costs.n_choosing:,} of these rows"
    mixtures = f"{chose} chose the mixtures, which favours the larger ones."
    if not costs.frontier:
        mixtures = "Only the report of the fit has the mixtures of other sizes."
    return (
        "Lower left is better. Times are from cross-validation, before the model was saved. "
        + mixtures
        + " Triangles lie above the scale." * (not near.all())
    )


def _name_sizes(ax: Axes, costs: Costs) -> None:
    """Mixtures that would be labelled on top of each other share a label."""
    groups: list[tuple[CostPoint, list[str]]] = []
    for size, spot in costs.frontier.items():
        apart = (abs(_on_axes(ax, other) - _on_axes(ax, spot)) for other, _ in groups)
        close = (g for g, gap in zip(groups, apart, strict=True) if (gap < (0.1, 0.06)).all())
        if (group := next(close, None)) is None:
            groups.append(group := (spot, []))
        group[1].append(str(size or "any"))
    for spot, names in groups:
        note(ax, ", ".join(names), spot, (0, -17), ha="center", color=BLUE)


def _name_candidates(ax: Axes, costs: Costs) -> None:
    """The members and then the best of the others, each beside its dot if there is room."""
    taken = [_on_axes(ax, spot) for spot in (*costs.candidates.values(), costs.shipped)]
    for start, end in pairwise(costs.frontier.values()):
        taken.extend(np.linspace(_on_axes(ax, start), _on_axes(ax, end), 25))
    order = sorted(costs.candidates.items(), key=lambda c: (c[0] not in costs.members, c[1].loss))
    for name, spot in order[:_MAX_NAMED]:
        text, place = one_line(str(name)), _on_axes(ax, spot)
        # In shares of the axes, a letter is about 0.02 wide and a line 0.06 high.
        run = np.outer(0.02 * np.arange(2, text_width(text) + 2), (1, 0))
        places = {
            ("left", (6, 0)): place + run,
            ("right", (-6, 0)): place - run,
            ("center", (0, 10)): place + run - run.mean(axis=0) + (0, 0.055),
        }
        for (ha, offset), letters in places.items():
            meets = (abs(letters[:, None] - np.array(taken)) < (0.025, 0.05)).all(axis=2).any()
            if not meets and ((letters > 0) & (letters < (1, 0.95))).all():
                note(ax, text, spot, offset, ha=ha, va="center", color=DARK_GREY)
                taken.extend(letters)
                break


def _on_axes(ax: Axes, spot: CostPoint) -> np.ndarray:
    return (ax.transScale + ax.transLimits).transform(spot)
