"""The numbers that the plots show."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.model import ScoredRows
from starhull.report._report_data import ReportData
from starhull.report._verdict import is_timed_by_record

_PER_ROW = "Microseconds to predict a row"

_MANY_CELLS = 2**21
_MAX_FRONTIER_CELLS, _MIN_FRONTIER_ROWS = 2**20, 1000
_MAX_BINS, _ROWS_PER_BIN = 10, 20


@dataclass(frozen=True, kw_only=True)
class Segment:
    """The loss as the partner's share grows. With more members, the others are one partner."""

    start: str
    end: str
    shares: np.ndarray
    losses: np.ndarray
    share: float
    loss: float


def trace_segment(data: ReportData) -> Segment:
    """On the rows that chose the weights, if they are known."""
    scored = data.diagnostics.out_of_fold or data.scored
    mixture = scored.mixture
    if len(mixture.members) == 1:
        raise InputError("There is no segment to plot: the mixture has only one member.")
    first = min(
        mixture.members, key=lambda m: (m != mixture.best, mixture.risks[mixture._position(m)])
    )
    others = {m: w for m, w in zip(mixture.members, mixture.weights, strict=True) if m != first}
    share = float(sum(others.values()))
    start = mixture._alone(first).combine(scored.predictions)
    end = sum(w / share * mixture._alone(m).combine(scored.predictions) for m, w in others.items())
    # The points crowd at the ends, where a log loss bends most.
    angles = np.linspace(0, np.pi, 9 if start.size > _MANY_CELLS else 41)
    shares = np.union1d((1 - np.cos(angles)) / 2, [share])
    losses = np.array([scored.loss_of((1 - t) * start + t * end) for t in shares])
    return Segment(
        start=str(first),
        end=str(*others) if len(others) == 1 else f"the other {len(others)} members",
        shares=shares,
        losses=losses,
        share=share,
        loss=float(losses[np.searchsorted(shares, share)]),
    )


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


def compare_costs(data: ReportData) -> Costs:
    """Without the out-of-fold predictions, a table model has its leaderboard but no frontier."""
    diagnostics, summary = data.diagnostics, data.summary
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
    size = min(len(counted), max(_MIN_FRONTIER_ROWS, _MAX_FRONTIER_CELLS // cells_per_row))
    entries = np.sort(np.random.default_rng(0).choice(counted, size, replace=False))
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


class Bins(NamedTuple):
    """Weighted means in bins of about equal size, with the effective number of rows in each."""

    x: np.ndarray
    y: np.ndarray
    sizes: np.ndarray


def _bins(x: np.ndarray) -> np.ndarray:
    """Rows with the same `x` share a bin."""
    n_bins = int(np.clip(len(x) // _ROWS_PER_BIN, 2, _MAX_BINS))
    edges = np.quantile(x, np.arange(1, n_bins) / n_bins)
    # A value on an edge gets a bin of its own only if it fills more than one.
    places = np.searchsorted(edges, x, "left") + np.searchsorted(edges, x, "right") + 1
    return np.unique(places // 2, return_inverse=True)[1]


def bin_means(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Bins:
    bins = _bins(x)
    weights = weights / weights.max()
    totals = np.bincount(bins, weights)
    return Bins(
        np.bincount(bins, weights * x) / totals,
        np.bincount(bins, weights * y) / totals,
        totals**2 / np.bincount(bins, weights**2),
    )


def counted_rows(scored: ScoredRows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mixture's prediction, the target and the weight of each row that has any weight."""
    weights = scored.target.weights
    counts = weights > 0
    return (
        scored.mixture.combine(scored.predictions)[counts],
        scored.target.y[counts],
        weights[counts],
    )


def wilson_interval(bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """Approximate 95% limits on each bin's frequency, for independent rows."""
    pull = 1.96**2 / bins.sizes
    spread = np.sqrt(pull * np.maximum(bins.y * (1 - bins.y), 0) + pull**2 / 4)
    return (bins.y + pull / 2 - spread) / (1 + pull), (bins.y + pull / 2 + spread) / (1 + pull)


def bin_quantiles(x: np.ndarray, y: np.ndarray, weights: np.ndarray, levels: Any) -> np.ndarray:
    """Of shape (n_levels, n_bins), for the bins of `bin_means`."""
    bins = _bins(x)
    quantiles = []
    for rows in (bins == number for number in range(bins.max() + 1)):
        order = np.argsort(y[rows])
        sizes = weights[rows][order]
        quantiles.append(
            np.interp(levels, (sizes.cumsum() - sizes / 2) / sizes.sum(), y[rows][order])
        )
    return np.transpose(quantiles)
