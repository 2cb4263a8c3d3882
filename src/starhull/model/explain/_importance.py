"""What shuffling each column of the table does to a model's loss, or to its predictions."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from starhull.graph import Evaluator, Part
from starhull.tables import Schema

MAX_SHOWN = 12
_MAX_UNBLOCKED_COLUMNS = 128  # Wider tables are searched in blocks.
_FIRST_BLOCKS = 32
_SPLIT = 4  # The parts that a block is cut into, when it matters most.
_MAX_REPEATS = 5  # Shuffles of the same rows, where there are few.
_MIN_ENTRIES = 64  # Rows that one trial predicts, however slow the model is.
_MAX_ENTRIES = 4096
_ENTRIES_FOR_MOVES = 30_000  # Over all the columns. Ranks have settled by then.

Predict = Callable[[np.ndarray], np.ndarray]
# From some rows' predictions before and after a shuffle, and their positions, to a figure for each.
Change = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class ColumnImportance(NamedTuple):
    """The mean change when a column is shuffled, and the standard error of that."""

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


def measure_moves(
    from_features: Part, schema: Schema, X: np.ndarray, weights: np.ndarray, seconds: float = inf
) -> dict[str, float]:
    """How far each column moves a prediction on average, or how much probability it moves.

    It needs no targets. A rise in the loss of training rows would reward whatever was memorised.
    If time runs out there are none, since the columns that were left may matter most.
    """

    def moved(before: np.ndarray, after: np.ndarray, _: np.ndarray) -> np.ndarray:
        distances = np.abs(after - before).sum(axis=1) / (2 if schema.classes else 1)
        return np.where(np.isfinite(distances), distances, 0.0)

    names = [feature.name for feature in schema.features]
    predict = Evaluator(from_features, len(names))
    with np.errstate(all="ignore"):
        rises = measure_importance(predict, moved, X, weights, names, seconds, _ENTRIES_FOR_MOVES)
    return {} if rises.ran_out else {rise.name: rise.mean for rise in rises.rises}


def measure_importance(
    predict: Predict,
    change: Change,
    X: np.ndarray,
    weights: np.ndarray,
    names: Sequence[str],
    seconds: float,
    max_predicted: float = inf,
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
    entries = int(np.clip(max_predicted / n_trials, _MIN_ENTRIES, _MAX_ENTRIES))
    if seconds < inf:
        entries = _rows_within_budget(predict, X, entries, seconds / n_trials)
    shuffler = _Shuffler(predict, change, X, weights, entries)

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


def _rows_within_budget(predict: Predict, X: np.ndarray, most: int, seconds: float) -> int:
    """How many rows one trial can predict, with time to spare."""

    def is_slow(entries: int) -> bool:
        start = monotonic()
        predict(X[np.arange(entries) % len(X)])
        return monotonic() - start > seconds / 3

    entries = _MIN_ENTRIES
    while entries < min(most, _MAX_REPEATS * len(X)):
        # One slow call may only have loaded compiled code, or met a busy machine.
        if all(is_slow(entries) for _ in range(2)):
            break
        entries *= 2
    return min(entries, most)


class _Shuffler:
    """Every column meets the same shuffles. A few rows are shuffled several times over."""

    def __init__(
        self, predict: Predict, change: Change, X: np.ndarray, weights: np.ndarray, entries: int
    ) -> None:
        self.n_rows = n = min(entries, len(X))
        repeats, random = min(entries // n, _MAX_REPEATS), np.random.default_rng(0)
        self._permutation = np.concatenate([random.permutation(n) for _ in range(repeats)])
        self._rows = np.tile(np.arange(n), repeats)
        self._X, self._weights = X[self._rows], weights[:n] / weights[:n].sum()
        self._predict, self._change, self._before = predict, change, np.array(predict(self._X))

    def rise(self, places: list[int]) -> tuple[float, float]:
        original = self._X[:, places]
        self._X[:, places] = original[self._permutation]
        changes = self._change(self._before, self._predict(self._X), self._rows)
        self._X[:, places] = original
        rises = changes.reshape(-1, self.n_rows).mean(axis=0)
        mean = float(self._weights @ rises)
        return mean, float(np.hypot.reduce(self._weights * (rises - mean)))
