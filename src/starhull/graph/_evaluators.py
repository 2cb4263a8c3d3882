"""Applying a graph to a table in blocks of rows, or to one row in microseconds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from starhull._runtime import Pool, raise_if_late, single_threaded_blas
from starhull.graph._packing import pack
from starhull.graph._part import Opaque, Part, parts_of
from starhull.graph._program import lower
from starhull.graph._text import RowsWithTexts, TextScores, reading_texts, texts_of, with_texts

_MAX_ROWS_PER_TASK = 4096
_MIN_TASKS = 4  # Fewer do not repay starting the threads.


class Evaluator:
    """Applies a part in blocks of rows, so that memory stays flat. It checks the part once.

    With `in_threads`, a long input is shared among the cores, unless the part holds Python code.
    """

    def __init__(
        self, part: Part, width: int, block_cells: int = 2**19, *, in_threads: bool = False
    ) -> None:
        self._part, self.n_outputs = part, part.output_width(width)
        self.peak_width = part.peak_width(width)
        self._block_rows = max(1, block_cells // self.peak_width)
        self._in_threads = in_threads and not any(isinstance(p, Opaque) for p in parts_of(part))
        if in_threads:
            self._block_rows = min(self._block_rows, _MAX_ROWS_PER_TASK)

    def __call__(
        self, X: Any, as_dense: Callable[[Any], np.ndarray] = np.asarray, dtype: type = np.float64
    ) -> np.ndarray:
        """`X` has a shape and slices by row, and `as_dense` turns a slice into a float64 matrix."""
        output: np.ndarray = np.empty((X.shape[0], self.n_outputs), dtype)
        starts = range(0, len(output), self._block_rows)
        is_array = type(X) in (np.ndarray, RowsWithTexts)

        def fill(start: int) -> None:
            raise_if_late()
            block = slice(start, start + self._block_rows)
            output[block] = self._part(as_dense(X[block]))

        with reading_texts(texts_of(X)), np.errstate(all="ignore"):
            if self._in_threads and is_array and len(starts) >= _MIN_TASKS:
                with single_threaded_blas(), Pool() as pool:
                    pool.map(fill, starts)
            else:
                for start in starts:
                    fill(start)
        return output


def apply_part(part: Part, X: Any, dtype: type = np.float64) -> np.ndarray:
    return Evaluator(part, X.shape[1])(X, dtype=dtype)


def as_prediction(output: np.ndarray) -> np.ndarray:
    """A graph's output as a loss takes it: with two classes, only the second's probability."""
    return output if output.shape[1] > 2 else np.ascontiguousarray(output[:, -1])


class RowFunction:
    """A graph compiled for one row. It keeps no state, so threads and forks can share it.

    Texts are scored first, and join the row. A graph with Python code in it is left as it is.
    """

    def __init__(self, graph: Part, width: int) -> None:
        from starhull.graph._row_kernel import run

        program, self._run = lower(graph, width), run
        self._evaluate, self._texts = None, []
        if any(isinstance(step.part, Opaque) for step in program.steps):
            self._evaluate = Evaluator(graph, width)
            return
        # Members often read the same n-grams of a text, which are then counted once.
        owners, alike = program.owners(np.arange(width)), defaultdict(list)
        for part, inputs, outputs in program.steps:
            if isinstance(part, TextScores):
                ngrams = part.analyzer, part.max_length, part.keys.tobytes(), part.idf.tobytes()
                alike[int(owners[inputs[0]]), ngrams].append((part, outputs))
        known = [program.inputs]
        for (column, _), group in alike.items():
            weights = np.hstack([part.weights for part, _ in group])
            self._texts.append((replace(group[0][0], weights=weights), column))
            known += [outputs for _, outputs in group]
        steps = tuple(step for step in program.steps if not isinstance(step.part, TextScores))
        self._packed = pack(replace(program, inputs=np.concatenate(known), steps=steps).pruned())

    def __call__(self, rows: np.ndarray, texts: Sequence[str] = ()) -> np.ndarray:
        """`rows` is a plain, writable float64 matrix in C order."""
        if self._evaluate is not None:
            return self._evaluate(with_texts(rows, texts))
        if self._texts:
            cells, scores = rows.tolist(), []
            for part, j in self._texts:
                column = [texts[int(row[j])] if row[j] >= 0 else "" for row in cells]
                scores.append(part.scores_in_kernel(column))
            rows = np.concatenate([rows, *scores], axis=1)
        return self._run(*self._packed, rows)
