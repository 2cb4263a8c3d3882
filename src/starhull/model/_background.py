"""The few weighted rows that stand for a whole table, and that an explanation compares with.

A contribution is measured from the mean effect of its column. So the rows are spread evenly over
the predictions, and then picked and weighted to match the table's mean effects.
"""

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

import numpy as np

from starhull.graph import InvalidModel, Part, apply_part, texts_of, with_texts
from starhull.model._made_up_rows import make_up_rows
from starhull.model._options import MAX_BACKGROUND_ROWS
from starhull.model.task._base import Task
from starhull.tables import Schema, with_values

_MAX_POOL_ROWS = 8192  # Their mean prediction is within about 1% of a standard deviation.
_MAX_POOL_CELLS = 2**21  # A wide table gets fewer rows.
_MIN_POOL_ROWS = 1000  # As many as the largest background.
_N_PARTS = 4  # Each is balanced on its own too, so that their differences show the error.
_MIN_PART_ROWS = 4  # Fewer could not follow the predictions' range.
_N_CANDIDATES = 16  # For each row. More would favour rows that are ordinary in every way.
_N_BINS = 8  # For the shape of a number's effect.
_MAX_OUTPUTS = 4  # Only the effects on the classes that vary most are matched, for speed.
_MAX_MOMENTS = 128  # The largest. A few dozen rows cannot match more.
_LINK_SHARE = 0.8  # About how much a link's slope varies between rows, as a share of it.
_PART_COST = 0.2  # Of a part's imbalance, against the same in the whole.
_EVENNESS = 0.05  # The pull towards equal weights, which keeps what is not matched steady.
_STRICTNESS = 1e8  # Of the mean prediction and the parts' shares, which must be met.
_N_SWEEPS = 3  # Later ones change almost nothing.


@dataclass(frozen=True)
class Background:
    """Rows of features. Those of text are positions in `texts`, which holds no others.

    `weights` sum to 1, or are None if they are equal. Rows that stand for more rows are dealt in
    turn into `n_parts` parts, each of which could do so alone.
    """

    rows: np.ndarray
    texts: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    n_parts: int = 1

    @classmethod
    def of(
        cls, features: np.ndarray, schema: Schema, weights: np.ndarray, n_parts: int = 1
    ) -> Self:
        rows, texts, is_text = np.array(features), texts_of(features), schema.is_text
        cells = rows[:, is_text]
        used, cells[cells >= 0] = np.unique(cells[cells >= 0], return_inverse=True)
        rows[:, is_text] = cells
        return cls(rows, tuple(texts[int(index)] for index in used), weights, n_parts)

    def check(self, schema: Schema) -> None:
        rows, weights = self.rows, self.weights
        if rows.shape[1:] != (len(schema.features),) or not 0 < len(rows) <= MAX_BACKGROUND_ROWS:
            raise InvalidModel("the background does not fit the model")
        are_shares = weights is None or (
            weights.shape == (len(rows),) and (weights >= 0).all() and np.isclose(weights.sum(), 1)
        )
        if not (are_shares and 0 < self.n_parts <= len(rows)):
            raise InvalidModel("the background's weights are not valid")

    def matrix(self) -> np.ndarray:
        return with_texts(self.rows, self.texts)

    def sharing_texts(self, features: np.ndarray, schema: Schema) -> np.ndarray:
        """Other rows, with a list of texts that starts with these."""
        shifted = np.asarray(features) + len(self.texts) * schema.is_text
        return with_texts(shifted, [*self.texts, *texts_of(features)])


def summarise_rows(
    take: Callable[[np.ndarray], np.ndarray],
    hashes: np.ndarray,
    weights: np.ndarray,
    predict: Part,
    schema: Schema,
    task: Task,
    n_rows: int,
    makes_up: bool = False,
) -> Background:
    """`take` gives the features of some rows. Their `hashes` make the rows' order irrelevant.

    With `makes_up`, no row of the background is one of the table's.
    """
    size = max(_MIN_POOL_ROWS, min(_MAX_POOL_ROWS, _MAX_POOL_CELLS // len(schema.features)))
    rows, shares = _draw_pool(hashes, weights, size)
    pool = take(rows)
    if len(pool) <= n_rows and not makes_up:
        return Background.of(pool, schema, shares)
    outputs = _outputs(predict, pool)
    order, n_candidates = _by_prediction(outputs), n_rows * _N_CANDIDATES
    if makes_up:
        # Whoever knew the random numbers could work back to the rows, so the rows seed them.
        rng = np.random.default_rng(list(sha256(hashes[rows].tobytes()).digest()))
        made_up = make_up_rows(pool, shares, order, schema, n_candidates, rng)
        predicted = _outputs(predict, made_up)
        candidates = len(pool) + _by_prediction(predicted)
        # With no share, they are measured against the real rows and move no mean.
        pool = with_texts(np.vstack([pool, made_up]), texts_of(made_up))
        outputs, shares = np.vstack([outputs, predicted]), np.pad(shares, (0, n_candidates))
    else:
        levels = (np.arange(n_candidates) + 0.5) / n_candidates
        candidates = order[np.searchsorted(shares[order].cumsum(), levels)]

    scores = task.on_additive_scale(outputs)
    outputs, scores = _standardised(outputs, shares), _standardised(scores, shares)
    moments = _moments(np.asarray(pool), scores, shares, schema, candidates)
    n_parts = max(1, min(_N_PARTS, n_rows // _MIN_PART_ROWS))
    picked = _pick(moments.reshape(n_rows, _N_CANDIDATES, -1), n_parts)
    balanced = _balance(moments[picked], outputs[candidates[picked]], n_parts)
    return Background.of(pool[candidates[picked]], schema, balanced, n_parts)


def _outputs(predict: Part, rows: np.ndarray) -> np.ndarray:
    outputs = np.nan_to_num(apply_part(predict, rows))
    return outputs[:, 1:] if outputs.shape[1] == 2 else outputs


def _by_prediction(outputs: np.ndarray) -> np.ndarray:
    return np.lexsort((outputs.max(axis=1), outputs.argmax(axis=1)))


def _standardised(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """With means of 0, and a largest variance of 1."""
    values = values / (np.abs(values).max() or 1.0)  # So that no square overflows.
    values -= shares @ values
    return values / (np.sqrt(shares @ values**2).max() or 1.0)


def _draw_pool(hashes: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows by priority sampling, with shares that make their means unbiased."""
    distinct, rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    totals = np.bincount(inverse, weights)
    mixed = with_values(with_values(distinct, np.ones(1)), np.ones(1))
    priorities = totals / (mixed + 1.0) * 2.0**64
    least = np.partition(priorities, -size - 1)[-size - 1] if len(rows) > size else 0.0
    drawn = np.flatnonzero(priorities > least)
    shares = np.maximum(totals[drawn], least)
    return rows[drawn], shares / shares.sum()


def _moments(
    pool: np.ndarray, outputs: np.ndarray, shares: np.ndarray, schema: Schema, rows: np.ndarray
) -> np.ndarray:
    """For some rows, numbers whose mean over the pool is 0, each as large as it matters.

    They are the outputs, each column's effect on them, and the products of those, since a link
    scales an effect by the row's prediction.
    """
    outputs = outputs[:, np.argsort(-shares @ outputs**2, kind="stable")[:_MAX_OUTPUTS]]
    columns = [
        _Column(values, shares, feature.categories is not None)
        for values, feature in zip(pool.T, schema.features, strict=True)
        if not feature.is_text
    ]
    moments, sizes = [], []
    for output in outputs.T:
        effects, residuals = np.zeros((len(columns), 2, len(pool))), output.copy()
        for _ in range(2):  # The second sweep shares out what correlated columns have in common.
            for column, effect in zip(columns, effects, strict=True):
                effect += (change := column.fit(residuals))
                residuals -= change.sum(axis=0)
        wholes, bend = np.vstack([effects.sum(axis=1), output]), np.tanh(output)
        slopes = (_LINK_SHARE * (values - shares @ values) for values in (bend, bend**2))
        for terms in (output[None], effects.reshape(-1, len(pool)), *(wholes * s for s in slopes)):
            means = terms @ shares
            moments.append(terms[:, rows] - means[:, None])
            sizes.append(terms**2 @ shares - means**2)
    return np.vstack(moments)[np.argsort(-np.concatenate(sizes), kind="stable")[:_MAX_MOMENTS]].T


class _Column:
    """Fits a column's effect as a line, and a step for each category or range of values."""

    def __init__(self, values: np.ndarray, shares: np.ndarray, is_category: bool) -> None:
        is_filled, self._shares = np.isfinite(values), shares
        self._line = np.zeros(len(values))
        self._bins = np.where(is_filled, values + 1, 0) if is_category else 0 * self._line
        if not is_category and is_filled.any():
            filled = values[is_filled] / (np.abs(values[is_filled]).max() or 1.0)
            edges = np.sort(filled)[len(filled) * np.arange(1, _N_BINS) // _N_BINS]
            self._bins[is_filled] = 1 + np.searchsorted(edges, filled)
            self._line[is_filled] = filled - np.average(filled, weights=shares[is_filled])
        self._bins = self._bins.clip(0).astype(np.intp)
        self._totals = np.bincount(self._bins, shares).clip(1e-300)

    def fit(self, residuals: np.ndarray) -> np.ndarray:
        weighted = self._shares * self._line
        line = self._line * (weighted @ residuals) / max(weighted @ self._line, 1e-24)
        steps = np.bincount(self._bins, self._shares * (residuals - line)) / self._totals
        return np.array([line, steps[self._bins]])


def _pick(moments: np.ndarray, n_parts: int) -> np.ndarray:
    """One candidate for each row, so that their moments cancel. Returns flat positions."""
    rows = np.arange(len(moments))
    picked = np.full(len(moments), _N_CANDIDATES // 2)
    totals = np.array([moments[rows, picked][part::n_parts].sum(axis=0) for part in range(n_parts)])
    squares = (1 + _PART_COST) * (moments**2).sum(axis=2)
    for row in np.tile(rows, _N_SWEEPS):
        total = totals[row % n_parts]
        total -= moments[row, picked[row]]
        pull = totals.sum(axis=0) + _PART_COST * total
        picked[row] = (squares[row] + 2 * moments[row] @ pull).argmin()
        total += moments[row, picked[row]]
    return rows * _N_CANDIDATES + picked


def _balance(moments: np.ndarray, outputs: np.ndarray, n_parts: int) -> np.ndarray:
    """Weights that cancel the outputs exactly if they can, and the moments by least squares."""
    n_rows, parts = len(moments), np.arange(len(moments)) % n_parts
    same_part = parts[:, None] == parts
    # With about as many classes as rows, an exact match would need wild weights.
    strictness = _STRICTNESS if outputs.shape[1] <= n_rows // 4 else 1.0
    pulls = _EVENNESS * np.eye(n_rows) + _STRICTNESS * same_part
    costs = moments @ moments.T * (1 + _PART_COST * same_part) + strictness * outputs @ outputs.T
    costs, goals = costs + pulls, pulls.sum(axis=1) / n_rows
    is_used = np.ones(n_rows, bool)
    while True:
        weights = np.zeros(n_rows)
        weights[is_used] = np.linalg.solve(costs[np.ix_(is_used, is_used)], goals[is_used])
        if weights.min() >= 0:
            return weights / weights.sum()
        is_used &= weights > weights.min() / 2
