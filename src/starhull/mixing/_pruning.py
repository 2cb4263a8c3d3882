"""Every candidate's risk, and a bound on how much mixing with it can lower the risk.

The anchor is the current mixture's prediction, and a candidate's segment holds the mixtures of the
two. A pruner reads the predictions once or twice. Its bounds let most line searches be skipped.
"""

from abc import ABC, abstractmethod
from copy import copy
from functools import cached_property
from math import log, log1p, log2
from operator import add, or_
from typing import Any, NamedTuple, cast

import numpy as np

from starhull._runtime import WIDTH, Partitioned, over_parts, per_part
from starhull.losses import Brier, Log, NegativeLog, Squared
from starhull.mixing._candidates import ArrayLayout
from starhull.mixing._kernels import (
    ADJACENT,
    BY_COLUMNS,
    BY_ROWS,
    MAX_VIOLATION,
    RUN,
    log_kernel,
    squared_kernel,
)
from starhull.mixing._sample import Sample

TIE_TOLERANCE = 1e-12  # Risks closer than this, relatively, are equal up to rounding.


class LowerBounds(NamedTuple):
    """For each candidate, bounds on the penalised risk along the segment from the anchor to it."""

    slopes: np.ndarray  # at the anchor
    max_gains: np.ndarray  # no point of the segment is further below the anchor
    steps: np.ndarray  # a guess at the best point


def choose_pruner(sample: Sample) -> "Pruner":
    """The fastest pruner that is exact for this loss."""
    kind = type(sample.stated_loss)
    if kind is Log:
        return _LogPruner(sample)
    return _SquaredPruner(sample) if kind in (Squared, Brier) else Pruner(sample)


def first_lowest(risks: np.ndarray) -> int:
    """The lowest index among those that tie for the least finite risk."""
    finite = np.where(np.isfinite(risks), risks, np.inf)
    return int(np.argmax(finite <= finite.min() + TIE_TOLERANCE * abs(finite.min())))


class Pruner:
    """For any convex loss: the risk along a segment lies above its tangent at the anchor."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.all_indices = np.arange(len(sample.candidates))

    def compute_risks(self) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's risk, and whether it gives invalid probabilities."""
        risks, violations = self.sample.risks_and_violations()
        return risks, violations > 0

    def lower_bounds(
        self, anchor: np.ndarray, index: int | None, penalties: np.ndarray
    ) -> LowerBounds:
        """Bounds on risk(t) + penalty * t. `index` is the anchor's, if it is one candidate."""
        sample = self.sample
        gradient = per_part(np.asarray, per_part(sample.loss.gradient, anchor, sample.y))
        slopes = sample.inner_products(anchor, self.all_indices, gradient) + penalties
        return LowerBounds(slopes, -slopes, np.full(len(slopes), 0.5))

    def tighter_bounds(
        self, anchor: np.ndarray, step: float, penalties: np.ndarray
    ) -> LowerBounds | None:
        """Bounds that are tight for partners whose best step is near `step`, if there are any."""
        return None


class _Group(NamedTuple):
    """Candidates of one layout, some repeated to fill the last group of eight."""

    positions: np.ndarray
    addresses: np.ndarray
    layout: ArrayLayout
    reader: int

    @classmethod
    def of(cls, positions: np.ndarray, addresses: np.ndarray, layout: ArrayLayout) -> "_Group":
        count = len(positions)
        tail = np.arange(count - WIDTH, count).clip(0) if count % WIDTH else np.arange(0)
        filled = np.concatenate([np.arange(count - count % WIDTH), tail])
        by_rows = abs(layout.row_stride) > layout.itemsize * layout.n_columns
        reader = BY_ROWS if by_rows else BY_COLUMNS
        if count >= WIDTH and (np.diff(addresses) == layout.itemsize).all():
            reader = ADJACENT
        return cls(positions[filled], addresses[filled], layout, reader)


class _FusedPruner(Pruner, ABC):
    """Computes the bounds in the same pass as the risks, by guessing the best candidate.

    Each task uses the best candidate so far as its anchor, and is repeated only if another wins in
    the end. Both ways give the same sums, so races between threads cost only time.
    """

    empty_sums: np.ndarray
    patience: int  # Tasks for which a candidate must lead before it is worth a guess.

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.tasks = sample.cut_rows(len(self.all_indices))
        self.task_sums: dict[int, tuple[int | None, np.ndarray]] = {}

    @cached_property
    def groups(self) -> list[_Group]:
        candidates = self.sample.candidates
        return [
            _Group.of(positions, candidates.addresses[positions], layout)
            for positions, layout in candidates.by_layout(self.all_indices)
        ]

    def local_pruners(self) -> Any:
        """This pruner or, if the rows are partitioned, a pruner for each partition."""
        sample = self.sample
        return per_part(type(self), sample) if isinstance(sample, Partitioned) else self

    @abstractmethod
    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        """For each candidate: its largest violation, its summed loss, and the sums for `bound`."""

    @abstractmethod
    def bound(self, means: np.ndarray, anchor: np.ndarray, penalties: np.ndarray) -> LowerBounds:
        """Turn the means of those sums into bounds."""

    def tuned_for(self, index: int | None) -> "_FusedPruner":
        """The pruner to use with this candidate as the anchor."""
        return self

    def compute_risks(self) -> tuple[np.ndarray, np.ndarray]:
        return over_parts(_FusedPruner._compute_risks, self.local_pruners(), merge=(add, or_))

    def lower_bounds(
        self, anchor: np.ndarray, index: int | None, penalties: np.ndarray
    ) -> LowerBounds:
        pruner = self.tuned_for(index)
        means = over_parts(_FusedPruner._segment_means, pruner.local_pruners(), anchor, index)
        return pruner.bound(means, anchor, penalties)

    def _compute_risks(self) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros(len(self.all_indices))
        leaders: list[int] = []

        def run_task(task: int) -> None:
            recent, rows = leaders[-self.patience :], self.tasks[task]
            guess = recent[0] if recent and recent.count(recent[0]) == self.patience else None
            anchor = None if guess is None else self.sample.block(np.array([guess]), rows)[0]
            sums = self.tuned_for(guess).sum_rows(rows, anchor, wants_risks=True)
            self.task_sums[task] = guess, sums
            np.add(totals, sums[1], out=totals)
            leaders.append(first_lowest(totals))

        in_order = range(len(self.tasks))
        # Bit-reversed order spreads the early tasks over the rows, in case these are sorted.
        self.sample.pool.map(run_task, sorted(in_order, key=lambda task: f"{task:08b}"[::-1]))
        violations, losses = np.stack([self.task_sums[task][1][:2] for task in in_order], axis=1)
        return losses.sum(axis=0) / self.sample.count, (violations > MAX_VIOLATION).any(axis=0)

    def _segment_means(self, anchor: np.ndarray, index: int | None) -> np.ndarray:
        def sum_task(task: int) -> np.ndarray:
            if index is not None and task in self.task_sums and self.task_sums[task][0] == index:
                return self.task_sums[task][1]
            return self.sum_rows(self.tasks[task], anchor[self.tasks[task]], wants_risks=False)

        sums = self.sample.pool.map(sum_task, range(len(self.tasks)))
        return sum(sums[1:], sums[0]) / self.sample.count

    def run_kernel(self, make: Any, options: Any, rows: slice, arguments: Any) -> np.ndarray:
        """Call a kernel on each group, and return its sums as (slots, candidates)."""
        result = np.empty((len(self.empty_sums), len(self.all_indices)))
        for positions, addresses, layout, reader in self.groups:
            sums = np.empty((len(addresses) // WIDTH, len(result), WIDTH))
            sums[:] = self.empty_sums[:, None]
            add_up = make(reader, layout.n_columns > 1, *options)
            add_up(addresses + rows.start * layout.row_stride, layout, sums, *arguments)
            result[:, positions] = sums.transpose(1, 0, 2).reshape(len(result), -1)
        return result


class _LogPruner(_FusedPruner):
    """Bounds each segment by its exact value, slope and curvature at one step h <= 1/2.

    With r = p / anchor - 1 for the floored probabilities, the gain at step t is
    g(t) = mean log(1 + t r). Let u = r / (1 + h r), in [-1 / (1 - h), 1 / h], and c = mean u^2.
    With L = h for s > 0, L = 1 - h for s < 0, and x = |s| / L,

        g(h + s) <= g(h) + s mean(u) - c L^2 (x - log(1 + x)),
        g(t) <= t mean(r) - c h^2 t^2 / 2,

    the first because (x - log(1 + x)) / x^2 decreases, the second because -g'' >= c h^2.
    Under weights, g(h) is bounded in turn by log x <= x / 3 + 1 / 2 - 1 / x + 1 / (6 x^2), which
    is tight to the third order at x = 1 and spares a logarithm.
    """

    step = 0.5  # h
    empty_sums = np.array([0.0, 1, 0, 1, 0, 0, 0, 0])
    patience = 3

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self._tuned_steps: dict[int, float] = {}

    def tuned_for(self, index: int | None) -> "_LogPruner":
        """Next to a clear winner the best steps are small, so estimate h from a few rows."""
        if index is None or len(self.tasks) < 12 or isinstance(self.sample, Partitioned):
            return self
        if index not in self._tuned_steps:
            rows = self.tasks[0]
            anchor = self.sample.block(np.array([index]), rows)[0]
            means = self.sum_rows(rows, anchor, wants_risks=False) / self.sample.weights[rows].sum()
            step = np.nanquantile([0, *self.bound(means, anchor, np.zeros(1)).steps], 0.95)
            self._tuned_steps[index] = step if step < 0.35 else 0.5
        return self._at(self._tuned_steps[index])

    def local_pruners(self) -> Any:
        return per_part(_LogPruner._at, super().local_pruners(), self.step)

    def _at(self, step: float) -> "_LogPruner":
        pruner = copy(self)
        pruner.step = min(max(step, 1e-2), 0.5)
        return pruner

    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        sample, negative_log = self.sample, cast(NegativeLog, self.sample.loss)
        offset = negative_log.offset / negative_log.scale
        run = max(1, min(RUN, int(960 / log2(2 + 2 / offset + offset))))
        labels, unobserved = sample.target.y[rows], sample.unobserved[rows]
        odds = self.step / (1 - self.step)  # So that the kernel's m is (1 + h r) / (1 - h).
        inverse = unobserved if anchor is None else odds / (anchor + offset)
        weights, weighted = sample.weights[rows], sample.target.sample_weight is not None
        arguments = labels, unobserved, inverse, weights, offset, run, np.empty((run, WIDTH))
        options = wants_risks, anchor is not None, weighted
        sums = self.run_kernel(log_kernel, options, rows, arguments)
        count = weights.sum()
        sums[2] = -(np.log(sums[1]) + log(2) * sums[2] + count * log(negative_log.scale))
        if weighted:  # See the class's last inequality.
            remainder = 1 - self.step
            sums[4] = (
                sums[5] * remainder / 3
                + count / 2
                - sums[6] / remainder
                + sums[7] / (6 * remainder**2)
            )
        else:
            sums[4] = np.log(sums[3]) + log(2) * sums[4] + count * log1p(-self.step)
        return sums[[0, 2, 4, 5, 6, 7]]

    def bound(self, means: np.ndarray, anchor: np.ndarray, penalties: np.ndarray) -> LowerBounds:
        h, (_, _, gain, total, reciprocal, reciprocal_square) = self.step, means
        first, second = reciprocal / (1 - h), reciprocal_square / (1 - h) ** 2
        decrease, slope = (total - 1) * (1 - h) / h - 1 - penalties, (1 - first) / h - penalties
        curvature = np.maximum((1 - 2 * first + second - 1e-14) / h**2, 1e-300)
        t = np.clip(decrease / (curvature * h**2), 0, 1)
        from_anchor = t * decrease - curvature * (h * t) ** 2 / 2
        side, steep = np.where(slope > 0, h, 1 - h), np.abs(slope)  # L and |mean u|.
        x = np.minimum(steep / np.maximum(curvature * side - steep, 1e-300), 1 / side - 1)
        from_step = gain - penalties * h + side * (x * steep - curvature * side * (x - np.log1p(x)))
        newton = h + slope / curvature
        steps = np.where(newton > h / 5, np.minimum(newton, 0.9), decrease / curvature)
        max_gains = np.minimum(from_anchor, from_step) + 1e-15 / h
        return LowerBounds(-decrease, max_gains, steps.clip(1e-6, 0.9))

    def tighter_bounds(
        self, anchor: np.ndarray, step: float, penalties: np.ndarray
    ) -> LowerBounds | None:
        return self._at(step).lower_bounds(anchor, None, penalties)


class _SquaredPruner(_FusedPruner):
    """The risk along a segment is a parabola, known from two inner products."""

    empty_sums = np.zeros(3)
    patience = 1

    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        sample, n_columns = self.sample, self.sample.candidates.n_columns
        y, weights = sample.y[rows], sample.weights[rows]
        if n_columns > 1:
            y = (np.equal.outer(y, range(n_columns)) * 1.0).reshape(-1)
        weights = weights / 2 if n_columns == 2 else weights  # See Brier.
        weighted = n_columns == 2 or sample.target.sample_weight is not None
        errors = y if anchor is None else anchor.reshape(-1) - y
        limits = sample.target_range
        arguments = y, weights, errors, *(limits or (-np.inf, np.inf))
        options = sample.takes_probabilities, limits is not None, weighted
        return self.run_kernel(squared_kernel, options, rows, arguments)

    def bound(self, means: np.ndarray, anchor: np.ndarray, penalties: np.ndarray) -> LowerBounds:
        _, risks, cross = means
        risk = self.sample.risk(anchor)
        decrease = 2 * (risk - cross) - penalties
        # The subtractions round as much as the risks do, so err on the side of not pruning.
        spread = np.maximum(risks - 2 * cross + risk - 1e-14 * (risks + risk), 1e-300)
        steps = np.clip(decrease / (2 * spread), 0, 1)
        return LowerBounds(-decrease, steps * (decrease - steps * spread), steps)
