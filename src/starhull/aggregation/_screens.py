"""First looks at every candidate: its risk, and how low the segment towards it can go.

A screen reads the predictions once or twice, and its bounds spare most candidates a line search.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from math import log, log2
from typing import Any, NamedTuple

import numpy as np

from starhull._simd import WIDTH
from starhull.aggregation._sample import Sample
from starhull.aggregation._screen_kernels import RUN, STRAY_LIMIT, sum_log, sum_squared
from starhull.losses import Brier, Log, Squared

TIE = 1e-12  # Risks closer than this, relatively, are equal up to rounding.


class Outlook(NamedTuple):
    """For each candidate, about the segment from the anchor to it, with the tilt added."""

    slopes: np.ndarray  # at the anchor
    max_gains: np.ndarray  # no point of the segment is further below the anchor
    steps: np.ndarray  # a guess at the best point


def choose_screen(sample: Sample) -> "Screen":
    """The fastest screen that is exact for this loss."""
    kind = type(sample.stated_loss)
    if kind is Log and sample.targets.weights is None:
        return _LogScreen(sample)
    return _SquaredScreen(sample) if kind in (Squared, Brier) else Screen(sample)


def first_lowest(risks: np.ndarray) -> int:
    """The lowest index among those that tie for the least finite risk."""
    finite = np.where(np.isfinite(risks), risks, np.inf)
    return int(np.argmax(finite <= finite.min() + TIE * abs(finite.min())))


class Screen:
    """For any convex loss: a segment lies above its tangent at the anchor."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.everyone = np.arange(len(sample.candidates))

    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's risk, and whether it gives invalid probabilities."""
        risks, strays = self.sample.risks_and_strays()
        return risks, strays > 0

    def outlook(self, anchor: np.ndarray, index: int | None, tilts: np.ndarray) -> Outlook:
        """Bounds on risk(t) + tilt * t. `index` is the anchor's, if it is a single candidate."""
        sample = self.sample
        gradient = np.asarray(sample.loss.gradient(anchor, sample.y))
        slopes = sample.inner_products(anchor, self.everyone, gradient) + tilts
        return Outlook(slopes, -slopes, np.full(len(slopes), 0.5))


class _FusedScreen(Screen, ABC):
    """Gathers the segments' sums in the same read as the risks, by guessing the winner.

    Rows are read in waves, each anchored on the leader so far. Only those whose anchor did not
    win in the end are read again.
    """

    n_slots: int
    needs_steady_leader: bool  # Whether a wrong guess costs enough to be avoided.

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.tasks = sample.cut_rows(len(self.everyone))
        self.surveyed: dict[int, tuple[int | None, np.ndarray]] = {}
        self.groups = []
        for positions, layout in sample.candidates.by_layout(self.everyone):
            addresses = np.empty(-(-len(positions) // WIDTH) * WIDTH, dtype=np.int64)
            addresses[:] = sample.candidates.addresses[positions[-1]]
            addresses[: len(positions)] = sample.candidates.addresses[positions]
            self.groups.append((positions, addresses, layout))

    @abstractmethod
    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        """Per candidate: the stray, the summed loss, then the sums that `bound` takes."""

    @abstractmethod
    def bound(self, means: np.ndarray, anchor: np.ndarray, tilts: np.ndarray) -> Outlook:
        """Turn the means of those sums into bounds."""

    def survey(self) -> tuple[np.ndarray, np.ndarray]:
        totals, is_stray = np.zeros(len(self.everyone)), np.zeros(len(self.everyone), dtype=bool)
        leader = guess = None
        for wave in self._waves():
            results = self.sample.pool.map(partial(self._survey_task, guess), wave)
            for task, sums in zip(wave, results, strict=True):
                self.surveyed[task] = guess, sums
                is_stray |= sums[0] > STRAY_LIMIT
                totals += sums[1]
            previous, leader = leader, first_lowest(totals)
            guess = leader if leader == previous or not self.needs_steady_leader else None
        return totals / self.sample.n_rows, is_stray

    def outlook(self, anchor: np.ndarray, index: int | None, tilts: np.ndarray) -> Outlook:
        def sum_task(task: int) -> np.ndarray:
            guess, sums = self.surveyed[task]
            if index is not None and guess == index:
                return sums
            return self.sum_rows(self.tasks[task], anchor[self.tasks[task]], wants_risks=False)

        sums = self.sample.pool.map(sum_task, range(len(self.tasks)))
        return self.bound(sum(sums[1:], sums[0]) / self.sample.n_rows, anchor, tilts)

    def run_kernel(self, rows: slice, call: Callable[..., None], ones: list[int]) -> np.ndarray:
        """Call a kernel on each layout, with these slots starting at 1: (slots, candidates)."""
        result = np.empty((self.n_slots, len(self.everyone)))
        for positions, addresses, layout in self.groups:
            sums = np.zeros((len(addresses) // WIDTH, self.n_slots, WIDTH))
            sums[:, ones] = 1.0
            call(addresses + rows.start * layout.row_stride, layout, sums)
            by_slot = sums.transpose(1, 0, 2).reshape(self.n_slots, -1)
            result[:, positions] = by_slot[:, : len(positions)]
        return result

    def _survey_task(self, guess: int | None, task: int) -> np.ndarray:
        rows = self.tasks[task]
        anchor = None if guess is None else self.sample.block(np.array([guess]), rows)[0]
        return self.sum_rows(rows, anchor, wants_risks=True)

    def _waves(self) -> Iterator[list[int]]:
        """Growing waves of tasks, each spread over the rows in case these are sorted."""
        n_tasks = len(self.tasks)
        order = sorted(range(n_tasks), key=lambda task: f"{task:08b}"[::-1])
        done = 0
        while done < n_tasks:
            size = max(2, min(done, n_tasks // 4))
            yield order[done : done + size]
            done += size


class _LogScreen(_FusedScreen):
    """Bounds each segment by its exact value, slope and curvature at the midpoint.

    With r = p / anchor - 1 for the floored probabilities, the gain at step t is
    g(t) = mean log(1 + t r). Let u = r / (1 + r / 2), so that |u| <= 2, and c = mean u^2. Then

        g(1/2 + s) <= g(1/2) + s mean(u) - c (2|s| - log(1 + 2|s|)) / 4,
        g(t) <= t mean(r) - c t^2 / 8,

    the first because (x - log(1 + x)) / x^2 decreases, the second because -g'' >= c / 4.
    """

    n_slots = 8
    needs_steady_leader = True

    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        sample, surprise = self.sample, self.sample.loss
        offset = surprise.offset / surprise.scale  # type: ignore[attr-defined]
        run = max(1, min(RUN, int(960 / log2(2 + 2 / offset + offset))))
        labels, unobserved = sample.targets.y[rows], sample.unobserved[rows]
        inverse = unobserved if anchor is None else 1 / (anchor + offset)
        arguments = labels, unobserved, inverse, offset, run, wants_risks, anchor is not None
        sums = self.run_kernel(rows, lambda a, layout, s: sum_log(a, layout, *arguments, s), [1, 3])
        log_scale = len(labels) * log(surprise.scale)  # type: ignore[attr-defined]
        sums[2] = -(np.log(sums[1]) + log(2) * sums[2] + log_scale)
        sums[4] = np.log(sums[3]) + log(2) * (sums[4] - len(labels))
        return sums[[0, 2, 4, 5, 6, 7]]

    def bound(self, means: np.ndarray, anchor: np.ndarray, tilts: np.ndarray) -> Outlook:
        _, _, mid_gain, total, reciprocal, reciprocal_square = means
        rise, mid_rise = total - 2 - tilts, 2 - 4 * reciprocal - tilts
        curvature = np.maximum(4 - 16 * (reciprocal - reciprocal_square) - 1e-13, 1e-300)
        t = np.clip(4 * rise / curvature, 0, 1)
        from_anchor = t * rise - curvature * t**2 / 8
        pull = np.abs(mid_rise)
        s = pull / np.maximum(curvature - 2 * pull, 2 * pull)
        from_middle = mid_gain - tilts / 2 + s * pull - curvature * (2 * s - np.log1p(2 * s)) / 4
        newton = 0.5 + mid_rise / curvature
        steps = np.where(newton > 0.1, np.minimum(newton, 0.9), np.clip(t / 4, 1e-6, 0.1))
        return Outlook(-rise, np.minimum(from_anchor, from_middle) + 1e-15, steps)


class _SquaredScreen(_FusedScreen):
    """The risk along a segment is a parabola, known from two inner products."""

    n_slots = 3
    needs_steady_leader = False

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        n_columns = sample.candidates.n_columns
        self.y = sample.y if n_columns == 1 else np.equal.outer(sample.y, range(n_columns)) * 1.0
        self.weights = sample.weights / 2 if n_columns == 2 else sample.weights  # See Brier.

    def sum_rows(self, rows: slice, anchor: np.ndarray | None, wants_risks: bool) -> np.ndarray:
        y, sample = self.y[rows].reshape(-1), self.sample
        errors = y if anchor is None else anchor.reshape(-1) - y
        limits = sample.targets.target_range or (-np.inf, np.inf)
        arguments: Any = y, self.weights[rows], errors, limits, sample.takes_probabilities
        return self.run_kernel(rows, lambda a, layout, s: sum_squared(a, layout, *arguments, s), [])

    def bound(self, means: np.ndarray, anchor: np.ndarray, tilts: np.ndarray) -> Outlook:
        _, risks, cross = means
        risk = self.sample.risk(anchor)
        rise = 2 * (risk - cross) - tilts
        # The subtractions round at the size of the risks; lean towards keeping a candidate.
        spread = np.maximum(risks - 2 * cross + risk - 1e-14 * (risks + risk), 1e-300)
        steps = np.clip(rise / (2 * spread), 0, 1)
        return Outlook(-rise, steps * (rise - steps * spread), steps)
