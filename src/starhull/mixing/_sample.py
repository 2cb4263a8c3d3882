"""Means over the rows, for any loss. The searches see the data only through these."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from starhull._runtime import Deferred, Partitioned, Pool, over_parts, per_part, slices, split_range
from starhull.losses import Brier, Interval, Log, Loss, Squared, Target, is_compiled
from starhull.mixing._candidates import Candidates
from starhull.mixing._kernels import MAX_VIOLATION, SUM_TO_VIOLATION, copy_block, probe_block

_BLOCK_CELLS = 2**16  # Half a megabyte: a block and its temporaries stay in the cache.
_TASK_CELLS = 2**20  # Less work than this is not worth handing to a thread.
_MAX_TASKS = 24  # Enough to balance the threads. It is fixed, so that sums do not depend on them.
_CACHED_COLUMNS = 8  # Enough for the members of most mixtures.


@dataclass(frozen=True, eq=False)
class Blend:
    """Weights on some of the candidates, by index."""

    members: np.ndarray
    weights: np.ndarray

    @classmethod
    def single(cls, index: int) -> "Blend":
        return cls(np.array([index]), np.ones(1))


class Sample:
    """The candidates, the targets and the loss, as float64 blocks of bounded size.

    Blocks are clipped to the target range. For the log loss they hold only the probability of
    the observed class, and `loss` is the loss of that one number.
    """

    def __init__(
        self,
        candidates: Candidates,
        target: Target,
        target_range: Interval | None,
        loss: Loss,
        pool: Pool,
    ) -> None:
        self.candidates, self.pool = candidates, pool
        self.target, self.target_range = target, target_range
        self.n_rows = candidates.n_rows
        self.count = self.n_rows  # The divisor of means; in a partition, the total number of rows.
        self.takes_probabilities = loss.takes == "probabilities"
        self.stated_loss = self.loss = loss
        if type(loss) is Log:
            self.loss = loss.negative_log(max(2, candidates.n_columns))
        elif type(loss) is Brier and candidates.n_columns == 1:
            self.loss = Squared()
        self.is_scalar = candidates.n_columns == 1 or type(loss) is Log  # One number for each row.
        self._read_rows()

    def _read_rows(self) -> None:
        y, weights = self.target.y, self.target.sample_weight
        self.weights = np.ones(self.n_rows) if weights is None else weights
        self.y = y.astype(np.float64, copy=False) if is_compiled(self.loss) else y
        self.unobserved = 1.0 - y
        self._columns: dict[int, np.ndarray] = {}

    def cut_rows(self, n_candidates: int, cost: int = 1) -> list[slice]:
        """Tasks for the threads, set by the size of the job alone."""
        cells = self.n_rows * n_candidates * self.candidates.n_columns * cost
        n_tasks = max(1, min(cells // _TASK_CELLS, self.n_rows // 256, _MAX_TASKS))
        return [slice(*edges) for edges in split_range(0, self.n_rows, n_tasks)]

    def block(self, indices: np.ndarray, rows: slice) -> np.ndarray:
        """These candidates' predictions for these rows: (candidates, rows[, classes])."""
        return self._prepare(self._raw_block(indices, rows), rows)

    def column(self, index: int) -> np.ndarray:
        """All of one candidate's predictions. The last few are kept."""
        if index not in self._columns:
            if len(self._columns) == _CACHED_COLUMNS:
                del self._columns[next(iter(self._columns))]
            parts = self.pool.map(
                lambda rows: self.block(np.array([index]), rows)[0], self.cut_rows(1, cost=16)
            )
            self._columns[index] = np.concatenate(parts)
        return self._columns[index]

    def predict(self, blend: Blend) -> np.ndarray:
        """The blend's predictions."""
        base = self.column(blend.members[0])
        if len(blend.members) == 1:
            return base
        return base + self.displacement(base, blend.members[1:], blend.weights[1:])

    def displacement(
        self, base: np.ndarray, indices: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The sum of weight * (p - base), which is exactly 0 in rows where all candidates agree."""
        if len(indices) < _CACHED_COLUMNS:
            terms = (s * (self.column(i) - base) for i, s in zip(indices, weights, strict=True))
            return sum(terms, np.zeros_like(base))
        total = np.empty_like(base)

        def fill(task: slice) -> None:
            for rows in self.cut_blocks(task, len(indices)):
                total[rows] = np.einsum("i,i...", weights, self.block(indices, rows) - base[rows])

        self.pool.map(fill, self.cut_rows(len(indices), cost=4))
        return total

    def risk(self, prediction: np.ndarray) -> float:
        """The mean loss of one prediction per row."""
        return float(self.probe_line(prediction, prediction, 0.0)[0])

    def probe_line(self, start: np.ndarray, end: np.ndarray, step: float) -> np.ndarray:
        """The mean loss and its slope, `step` of the way from `start` to `end`."""
        steps = np.array([step])
        sums = self.pool.map(
            lambda rows: self._probe(end[None, rows], steps, start[rows], rows),
            self.cut_rows(1, cost=4),
        )
        return np.sum(sums, axis=0)[:, 0] / self.count

    def probe(self, anchor: np.ndarray, indices: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`probe_line` from the anchor to each of these candidates: shape (2, candidates)."""
        if len(indices) <= _CACHED_COLUMNS // 2:
            ends = zip(map(self.column, indices), steps, strict=True)
            return np.array([self.probe_line(anchor, end, step) for end, step in ends]).T
        return self.means(
            indices,
            lambda group, rows: self._probe(
                self.block(indices[group], rows), steps[group], anchor[rows], rows
            ),
        )

    def risks_and_violations(self) -> np.ndarray:
        """Each candidate's mean loss, and a positive number if its probabilities are invalid."""
        all_indices = np.arange(len(self.candidates))

        def add_up(group: slice, rows: slice) -> np.ndarray:
            raw = self._raw_block(all_indices[group], rows)
            violations = self._violations(raw) if self.takes_probabilities else np.zeros(len(raw))
            is_finite = np.isfinite(raw).all(axis=(1, 2)) | (self.target_range is not None)
            block = self._prepare(raw, rows)
            origin = np.zeros(block.shape[1:])
            values = self._probe(block, np.ones(len(block)), origin, rows)[0]
            return np.array([np.where(is_finite, values, np.nan), violations])

        return self.means(all_indices, add_up)

    def inner_products(self, anchor: np.ndarray, indices: np.ndarray, factors: Any) -> np.ndarray:
        """For each of these candidates p, the weighted mean of <p - anchor, factors>."""
        weighted = (factors.T * self.weights).T

        def add_up(group: slice, rows: slice) -> np.ndarray:
            block = self.block(indices[group], rows)
            block -= anchor[rows]
            # einsum, because BLAS would bring threads of its own and vary with their number.
            return np.einsum("ij,j", block.reshape(len(block), -1), weighted[rows].reshape(-1))

        return self.means(indices, add_up)

    def means(self, indices: np.ndarray, add_up: Callable[[slice, slice], Any]) -> np.ndarray:
        """The mean of `add_up(group, rows)` over blocks. Its last axis is for `indices[group]`."""
        width = min(len(indices), 128)
        groups = slices(len(indices), width)

        def add_task(task: slice) -> np.ndarray:
            total: Any = 0.0
            for rows in self.cut_blocks(task, width):
                total = total + np.concatenate([add_up(group, rows) for group in groups], axis=-1)
            return total

        return np.sum(self.pool.map(add_task, self.cut_rows(len(indices), 4)), axis=0) / self.count

    def cut_blocks(self, task: slice, width: int) -> list[slice]:
        """A task's rows, cut so that a block of `width` candidates stays small."""
        n_rows = max(16, _BLOCK_CELLS // (width * self.candidates.n_columns))
        starts = range(task.start, task.stop, n_rows)
        return [slice(start, min(start + n_rows, task.stop)) for start in starts]

    def _raw_block(self, indices: np.ndarray, rows: slice) -> np.ndarray:
        out = np.empty((len(indices), rows.stop - rows.start, self.candidates.n_columns))
        for positions, layout in self.candidates.by_layout(indices):
            addresses = self.candidates.addresses[indices[positions]]
            part = out if len(positions) == len(indices) else out[positions]
            copy_block(addresses + rows.start * layout.row_stride, layout, part)
            if part is not out:
                out[positions] = part
        return out

    def _prepare(self, raw: np.ndarray, rows: slice) -> np.ndarray:
        if type(self.stated_loss) is Log:
            if raw.shape[2] == 1:
                observed = raw[:, :, 0]
                observed -= self.unobserved[rows]
            else:
                labels = self.target.y[None, rows, None]
                observed = np.take_along_axis(raw, labels, axis=2)[:, :, 0]
            return np.abs(observed, out=observed)
        if self.target_range is not None:
            np.clip(raw, *self.target_range, out=raw)
        return raw[:, :, 0] if raw.shape[2] == 1 else raw

    @staticmethod
    def _violations(raw: np.ndarray) -> np.ndarray:
        ends = np.array([raw.min(axis=(1, 2)), raw.max(axis=(1, 2))])
        violations = (ends * ends - ends).max(axis=0)
        if raw.shape[2] > 1:
            excess = np.abs(np.einsum("ijk->ij", raw) - 1).max(axis=1)
            violations = np.maximum(violations, excess * SUM_TO_VIOLATION)
        return violations > MAX_VIOLATION

    def _probe(self, block: Any, steps: np.ndarray, anchor: np.ndarray, rows: slice) -> np.ndarray:
        y, weights = self.y[rows], self.weights[rows]
        if is_compiled(self.loss):
            return probe_block(self.loss, np.ascontiguousarray(block), steps, anchor, y, weights)
        # The loss sees the block as one long sample.
        directions = block - anchor
        points = anchor + (directions.T * steps).T
        flat, labels = points.reshape(-1, *points.shape[2:]), np.tile(y, len(block))
        values = np.reshape(self.loss.value(flat, labels), points.shape[:2])
        slopes = np.reshape(self.loss.gradient(flat, labels), points.shape) * directions
        slopes = slopes if slopes.ndim == 2 else slopes.sum(axis=2)
        return np.einsum("kij,j->ki", np.where(weights > 0, [values, slopes], 0.0), weights)


class PartitionedSample(Sample, Partitioned):
    """Each mean is the sum of the partitions' contributions. Predictions are deferred."""

    def _read_rows(self) -> None:
        parts = per_part(Target, self.target.y, self.target.classes, self.target.sample_weight)
        self.parts = Deferred(
            _partition, self.candidates, parts, self.target_range, self.stated_loss, self.n_rows
        )
        self.y = per_part(attrgetter("y"), self)

    def predict(self, blend: Blend) -> np.ndarray:
        return per_part(Sample.predict, self, blend)

    def displacement(
        self, base: np.ndarray, indices: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return per_part(Sample.displacement, self, base, indices, weights)

    def probe_line(self, start: np.ndarray, end: np.ndarray, step: float) -> np.ndarray:
        return over_parts(Sample.probe_line, self, start, end, step)

    def probe(self, anchor: np.ndarray, indices: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return over_parts(Sample.probe, self, anchor, indices, steps)

    def risks_and_violations(self) -> np.ndarray:
        return over_parts(Sample.risks_and_violations, self)

    def inner_products(self, anchor: np.ndarray, indices: np.ndarray, factors: Any) -> np.ndarray:
        return over_parts(Sample.inner_products, self, anchor, indices, factors)


def _partition(
    candidates: Candidates, target: Target, target_range: Interval | None, loss: Loss, count: int
) -> Sample:
    sample = Sample(candidates, target, target_range, loss, Pool(1))
    sample.count = count
    return sample
