"""Linear models of every category and n-gram: as a candidate, and as features for the others."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from starhull._runtime import Deadline, Pool, now, raise_if_late
from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import strongest_columns
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.fitting.learners._encoded import MAX_TARGETS, Encoder, EncoderInput, NewColumns
from starhull.fitting.learners._feature_matrix import (
    Block,
    FeatureMatrix,
    Numbers,
    dense_block,
    indicator_block,
)
from starhull.fitting.learners._linear import StoppingRule, penalty_stages
from starhull.fitting.learners._target_statistics import smoothing
from starhull.graph import COLUMN_OF_ONES, Part, Select, TextScores, chain, count_ngrams
from starhull.losses import Squared
from starhull.solvers import LinearFit, LinearTask
from starhull.tables import FeatureColumns, sample_rows

_PENALTIES = 30 * 0.35 ** np.arange(9)  # As numbers of rows.
_MAX_ROWS = 1_000_000  # Longer tables are sampled,
_MAX_ENTRIES = 10_000_000  # and so are those whose matrix would store more values.
_MAX_NUMBERS = 50  # Numeric columns are dense, so only the strongest join.
_SCALE_OF_NUMBERS = 0.3  # Their standard deviation, beside TF-IDF vectors of length 1.
_N_FOLDS = 5  # For cross-fitting the scores.
_TARGETS_TO_TUNE = 2  # With many classes, the commonest choose the penalty.
_EXTRA_PASSES = 3  # What a fit costs beside its iterations.
_SAVED_BY_STOPPING = 1.5  # Fewer iterations cost less loss than fewer rows, up to this speed-up.
_MIN_ITER = 6  # However short the time, a fit gets this many iterations,
_MIN_ROWS = 5_000  # on this many rows,
_MIN_LENGTH = 100  # with this many characters of each text.
# Under small penalties the gap is far above the true excess, and validation gains nothing more.
_FOR_CANDIDATE = StoppingRule(3e-3, 40)
_FOR_FEATURES = StoppingRule(1e-2, 30)
MAX_TEXT_LENGTH = 10_000
_MAX_WEIGHTS = 200_000  # Of one column's n-grams, over all scores.
# Character n-grams help with names and titles. In sentences they cost much, and add noise.
_MAX_MEAN_LENGTH = 60
_MAX_CHARACTERS = 3_000_000  # In a whole column that gets character n-grams.
_CHARACTERS_READ = 200  # Of each of its texts.
# An n-gram is penalised like a category that is smoothed by this many rows, and none less than 1.
_SMOOTHING_OF_TEXT = 1.5


@dataclass(frozen=True, kw_only=True)
class SparseLinear(GraphLearner):
    """Ridge or logistic regression of indicators, TF-IDF vectors and standardised numbers."""

    patience: ClassVar[int] = 1
    keeps_monotone: ClassVar[bool] = True
    max_length: int = MAX_TEXT_LENGTH

    def first_stage_seconds(self, size: TableSize) -> float:
        n_numbers = min(size.n_columns, _MAX_NUMBERS)
        entries = _count_entries(size, self.max_length) + size.n_rows * n_numbers
        return 0.02 + 2e-7 * min(entries, _MAX_ENTRIES) * (1 + size.n_scores / 3)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        train = train.subsample(_MAX_ROWS)
        X, targets = train.X, train.least_squares_targets(MAX_TARGETS)
        columns = np.flatnonzero((X.n_categories == 0) & ~X.is_text)
        if len(columns) > _MAX_NUMBERS:
            columns = np.intersect1d(columns, strongest_columns(train, _MAX_NUMBERS))
        numbers = Numbers.of_sample(X, columns)
        blocks = _sparse_blocks(X, targets, train.weights, train.n_scores, self.max_length)
        blocks += numbers.blocks(X, _SCALE_OF_NUMBERS)
        # There is no block if the table holds only text, in which no word recurs.
        features = FeatureMatrix(blocks or [dense_block(COLUMN_OF_ONES, np.zeros(1))])
        sample = features(X.fixed_sample(1000))
        train = train.subsample(int(_MAX_ENTRIES * sample.shape[0] / max(1, sample.size)))
        penalties = _PENALTIES * max(1, train.n_scores / 2)
        return penalty_stages(train, validation, features, penalties, _FOR_CANDIDATE)


@dataclass(frozen=True)
class SparseScores(Encoder):
    """The predictions of a ridge regression on all the categories and texts. It removes the texts.

    It reads the first `max_length` characters of each text, and fits on at most `max_rows`. It
    takes fewer iterations if it would otherwise run past `max_seconds`.
    """

    max_length: int = MAX_TEXT_LENGTH
    max_rows: int = _MAX_ROWS
    max_seconds: float = np.inf

    def seconds(self, size: TableSize) -> float:
        entries, share = _count_entries(size, self.max_length), min(1, self.max_rows / size.n_rows)
        fitting = share * (5e-7 * entries + 5e-6 * size.n_rows) * min(size.n_scores, MAX_TARGETS)
        return min(0.02 + 2.5e-7 * entries + fitting, self.max_seconds) * (entries > 0)

    def within(self, seconds: float, size: TableSize) -> "SparseScores":
        """Shortens the texts, or samples the rows."""
        length = min(self.max_length, int(4 * max(size.text_lengths, default=0)))
        smaller, n_rows = self, min(self.max_rows, size.n_rows)
        while smaller.seconds(size) > _SAVED_BY_STOPPING * seconds and (
            length > _MIN_LENGTH or n_rows > _MIN_ROWS
        ):
            if length / _MIN_LENGTH > n_rows / _MIN_ROWS:
                smaller = replace(smaller, max_length=(length := length * 3 // 4))
            else:
                smaller = replace(smaller, max_rows=(n_rows := n_rows * 3 // 4))
        return replace(smaller, max_seconds=seconds)

    def staying_columns(self, X: FeatureColumns) -> np.ndarray:
        return ~X.is_text

    def fit(self, train: EncoderInput) -> Iterator[NewColumns]:
        n_targets = train.targets.shape[1]
        blocks = _sparse_blocks(train.X, train.targets, train.weights, n_targets, self.max_length)
        if not blocks:
            return
        features = FeatureMatrix(blocks)
        folds, deadline = inner_folds(train.data.target, _N_FOLDS), Deadline(self.max_seconds)
        splits = [folds.rows(fold) for fold in range(len(folds.may_use))]
        splits = [(rows, held_out) for rows, held_out in splits if len(rows) > 1 and len(held_out)]
        matrix, fitted = features(train.X), np.zeros(train.targets.shape, np.float32)
        with Pool(train.n_threads) as pool:
            ridge = _Ridge(matrix, train, pool, self.max_rows)
            penalty, stop = _PENALTIES[2], _FOR_FEATURES
            if splits:  # In time order, the last has the most to learn from.
                penalty, stop = ridge.tune(*splits[-1], deadline, n_fits=len(splits) + 1)
            # Every fit starts from zero: a start that had seen other rows would leak their targets.
            for rows, held_out in splits:
                fitted[held_out] = next(ridge.path(rows, [penalty], stop)).scores(matrix[held_out])
            fit = next(ridge.path(np.arange(len(fitted)), [penalty], stop))
        yield NewColumns(features.score_graph(fit), fitted)


class _Ridge(NamedTuple):
    """Least squares of the training rows' targets on `matrix`."""

    matrix: Any
    train: EncoderInput
    pool: Pool
    max_rows: int

    def path(
        self, rows: np.ndarray, penalties: Any, stop: StoppingRule, n_targets: int | None = None
    ) -> Iterator[LinearFit]:
        """The fit to a sample of these rows at each penalty, for the first `n_targets`."""
        train, target, rng = self.train, self.train.data.target, np.random.default_rng(0)
        sample, factors = sample_rows(target.take(rows), self.max_rows, rng)
        rows = rows[sample]
        targets = list(train.targets[rows, :n_targets].T.copy())
        weights = train.weights[rows] * factors
        task = LinearTask(self.matrix[rows], Squared(), targets, weights, pool=self.pool)
        # Each penalty gets a new solver. Under so loose a tolerance, one that kept its history
        # would make small penalties look better than they are for a fit from zero.
        for penalty in penalties:
            raise_if_late()
            (fit,) = task.fit_path([penalty / len(rows)], *stop)
            task.start_from(fit.weights, fit.intercepts)
            yield fit

    def tune(
        self, rows: np.ndarray, held_out: np.ndarray, deadline: Deadline, n_fits: int
    ) -> tuple[float, StoppingRule]:
        """The best penalty, and as many iterations as `n_fits` have time for."""
        start, train, n_passes = now(), self.train, 0
        matrix, targets = self.matrix[held_out], train.targets[held_out, :_TARGETS_TO_TUNE]
        fits = self.path(rows, _PENALTIES[1:], _FOR_FEATURES, _TARGETS_TO_TUNE)
        best, lowest = _PENALTIES[1], np.inf
        for penalty, fit in zip(_PENALTIES[1:], fits, strict=True):
            n_passes += (fit.n_iter + _EXTRA_PASSES) * len(fit.weights)
            loss = np.sum(train.weights[held_out] @ (fit.scores(matrix) - targets) ** 2)
            if loss > lowest:
                break
            best, lowest = penalty, loss
            if now() - start > deadline.seconds_left:
                break
        each_pass = (now() - start) / n_passes * train.targets.shape[1] * n_fits
        affordable = deadline.seconds_left / max(each_pass, 1e-9) - _EXTRA_PASSES
        max_iter = int(np.clip(affordable, _MIN_ITER, _FOR_FEATURES.max_iter))
        return best, _FOR_FEATURES._replace(max_iter=max_iter)


def _sparse_blocks(
    X: FeatureColumns, targets: np.ndarray, weights: np.ndarray, n_scores: int, max_length: int
) -> list[Block]:
    """`targets` only set the scale of each column's indicators, and so their penalty."""
    blocks = [_indicators(X, j, targets, weights) for j in np.flatnonzero(X.n_categories).tolist()]
    for feature in np.flatnonzero(X.is_text).tolist():
        blocks += _ngrams(X, feature, max_length, _MAX_WEIGHTS // n_scores)
    return [block for block in blocks if len(block.signs)]


def _count_entries(size: TableSize, max_length: int) -> float:
    """Roughly: a word and its pair for six characters, less those that are too rare to keep."""
    lengths = [min(length, max_length) for length in size.text_lengths]
    of_texts = sum(n / 4 + 2 * n * _is_short(n, size.n_rows) for n in lengths)
    return size.n_rows * (len(size.n_categories) + of_texts)


def _is_short(mean_length: float, n_rows: int) -> bool:
    return mean_length <= _MAX_MEAN_LENGTH and mean_length * n_rows <= _MAX_CHARACTERS


def _indicators(X: FeatureColumns, feature: int, targets: np.ndarray, weights: np.ndarray) -> Block:
    recode = X.told_apart(feature)
    codes, n_codes = recode[X.codes(feature)], len(recode)
    counts = np.bincount(codes, weights, n_codes)
    priors = [smoothing(np.bincount(codes, weights * y, n_codes), counts) for y in targets.T]
    scale = np.sqrt(_SMOOTHING_OF_TEXT * np.mean(1 / np.maximum(priors, 1.0)))
    return indicator_block(feature, recode, scale, np.float32)  # It halves the model file.


def _ngrams(X: FeatureColumns, feature: int, max_length: int, max_ngrams: int) -> Iterator[Block]:
    yield _tfidf(X, feature, "words and signs", max_length, max_ngrams)
    # The whole table decides, so that every split has the same kinds of n-gram.
    whole = replace(X, rows=None)
    if _is_short(whole.mean_text_length(feature), whole.shape[0]):
        yield _tfidf(X, feature, "characters and signs", _CHARACTERS_READ, max_ngrams)


def _tfidf(X: FeatureColumns, feature: int, analyzer: str, length: int, max_ngrams: int) -> Block:
    """Of the n-grams that are in at least two different texts of these rows."""
    # Counting needs no target and no choice of rows, so all the splits share it.
    key = "n-grams", *X.places[feature], analyzer, length
    first, keys, counts = X.cache.find(key, partial(_count, X, feature, analyzer, length))

    def texts_in(rows: FeatureColumns) -> np.ndarray:
        return np.nan_to_num(rows.column(feature) - first, nan=-1).astype(np.intp)

    texts = np.unique(texts_in(X))
    n_texts = np.bincount(counts[texts].indices, minlength=len(keys))
    ngrams = np.flatnonzero(n_texts >= 2)
    ngrams = np.sort(ngrams[np.argsort(-n_texts[ngrams], kind="stable")[:max_ngrams]])
    idf = (1 + np.log(len(texts) / n_texts[ngrams])).astype(np.float32)
    vectors = counts[:, ngrams]
    vectors.data *= idf[vectors.indices]
    norms = np.sqrt(vectors.power(2) @ np.ones(len(ngrams)))
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))

    def scores(weights: np.ndarray) -> Part:
        part = TextScores(analyzer, length, keys[ngrams], idf, weights.astype(np.float32))
        return chain(Select(np.array([feature])), part)

    return Block(lambda rows: vectors[texts_in(rows)], scores, np.zeros(len(ngrams)))


def _count(X: FeatureColumns, feature: int, analyzer: str, length: int) -> tuple[Any, ...]:
    """The column's first text, and its texts' n-grams. An empty last row stands for a blank."""
    block, row = X.places[feature]
    positions = X.blocks[block][row]
    first, last = int(positions[positions >= 0].min()), int(np.nanmax(positions))
    counted = count_ngrams(X.texts[first : last + 1], analyzer, length)
    entries = counted.frequencies, counted.texts, counted.starts
    counts = sparse.csc_matrix(entries, (last - first + 2, len(counted.keys)))
    return first, counted.keys, counts.tocsr()
