"""Permutation importance by column of the table, in a bounded time."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np

from starhull.losses import Loss
from starhull.model import RowSample

MAX_SHOWN = 12
_MAX_UNBLOCKED_COLUMNS = 128  # Wider tables are searched in blocks.
_FIRST_BLOCKS = 32
_SPLIT = 4  # The parts that a block is cut into, when it matters most.
_MAX_REPEATS = 5  # Shuffles of the same rows, where there are few.
_MIN_ENTRIES = 64  # Rows that one trial predicts, however slow the model is.
_MAX_ENTRIES = 4096


class ColumnImportance(NamedTuple):
    """How much the mean loss rises when a column is shuffled, and the standard error of that."""

    name: str
    mean: float
    error: float


@dataclass(frozen=True, kw_only=True)
class Importance:
    """`rises` are of the columns that were shuffled alone, the largest first."""

    rises: list[ColumnImportance]
    n_rows: int
    n_columns: int
    in_blocks: bool
    ran_out: bool


def measure_importance(
    predict: Callable[[np.ndarray], np.ndarray],
    loss: Loss,
    sample: RowSample,
    names: Sequence[str],
    seconds: float,
) -> Importance:
    """`names` has an entry for each column of the matrix; those that share one move together.

    A wide table is shuffled in blocks of columns, and the block that matters most is split, until
    single columns lead. A slow model gets fewer rows.
    """
    end = monotonic() + seconds
    places: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        places.setdefault(name, []).append(place)
    in_blocks = len(places) > _MAX_UNBLOCKED_COLUMNS
    waiting = _split(list(places), _FIRST_BLOCKS if in_blocks else len(places))
    n_trials = min(len(places), _MAX_UNBLOCKED_COLUMNS) * (2 if in_blocks else 1)
    shuffler = _Shuffler(
        predict, loss, sample, _rows_within_budget(predict, sample.X, seconds / n_trials)
    )

    rises: list[ColumnImportance] = []
    blocks: list[tuple[float, list[str]]] = []
    while waiting and (monotonic() < end or not (rises or blocks)):
        block = waiting.pop(0)
        mean, error = shuffler.rise([place for name in block for place in places[name]])
        if len(block) == 1:
            rises = sorted(
                [*rises, ColumnImportance(block[0], mean, error)], key=lambda rise: -rise.mean
            )
        else:
            heapq.heappush(blocks, (-mean, block))
        to_beat = rises[MAX_SHOWN - 1].mean if len(rises) >= MAX_SHOWN else 0.0
        if not waiting and blocks and -blocks[0][0] > max(to_beat, 0.0):
            waiting = _split(heapq.heappop(blocks)[1], _SPLIT)
    return Importance(
        rises=rises,
        n_rows=shuffler.n_rows,
        n_columns=len(places),
        in_blocks=in_blocks,
        ran_out=bool(waiting),
    )


def _split(names: list[str], parts: int) -> list[list[str]]:
    return [names[start::parts] for start in range(min(parts, len(names)))]


def _rows_within_budget(
    predict: Callable[[np.ndarray], np.ndarray], X: np.ndarray, seconds: float
) -> int:
    """How many rows one trial can predict, with time to spare."""

    def is_slow(entries: int) -> bool:
        start = monotonic()
        predict(X[np.arange(entries) % len(X)])
        return monotonic() - start > seconds / 3

    entries = _MIN_ENTRIES
    while entries < min(_MAX_ENTRIES, _MAX_REPEATS * len(X)):
        # One slow call may only have loaded compiled code, or met a busy machine.
        if all(is_slow(entries) for _ in range(2)):
            break
        entries *= 2
    return entries


class _Shuffler:
    """Every column meets the same shuffles. A few rows are shuffled several times over."""

    def __init__(
        self,
        predict: Callable[[np.ndarray], np.ndarray],
        loss: Loss,
        sample: RowSample,
        entries: int,
    ) -> None:
        self.n_rows = n = min(entries, len(sample.y))
        repeats, random = min(entries // n, _MAX_REPEATS), np.random.default_rng(0)
        self._permutation = np.concatenate([random.permutation(n) for _ in range(repeats)])
        self._X, y = sample.X[np.tile(np.arange(n), repeats)], np.tile(sample.y[:n], repeats)
        self._losses = lambda: loss.value(predict(self._X), y).reshape(repeats, n).mean(axis=0)
        self._weights = sample.weights[:n] / sample.weights[:n].sum()
        self._unshuffled = self._losses()

    def rise(self, places: list[int]) -> tuple[float, float]:
        original = self._X[:, places]
        self._X[:, places] = original[self._permutation]
        rises = self._losses() - self._unshuffled
        self._X[:, places] = original
        mean = float(self._weights @ rises)
        return mean, float(np.hypot.reduce(self._weights * (rises - mean)))
