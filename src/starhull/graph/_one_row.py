"""A graph made ready to take rows one at a time, in microseconds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starhull.graph._lowering import lower
from starhull.graph._packing import pack
from starhull.graph._part import Evaluator, Opaque, Part, with_texts
from starhull.graph._text import TextScores


class RowFunction:
    """It keeps no state between calls, so threads and forked processes can share it.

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
        given = [program.inputs]
        for (column, _), group in alike.items():
            weights = np.hstack([part.weights for part, _ in group])
            self._texts.append((replace(group[0][0], weights=weights), column))
            given += [outputs for _, outputs in group]
        steps = tuple(step for step in program.steps if not isinstance(step.part, TextScores))
        self._packed = pack(replace(program, inputs=np.concatenate(given), steps=steps).pruned())

    def __call__(self, rows: np.ndarray, texts: Sequence[str] = ()) -> np.ndarray:
        """`rows` is a plain, writable float64 matrix in C order."""
        if self._evaluate is not None:
            return self._evaluate(with_texts(rows, texts))
        if self._texts:
            cells, scores = rows.tolist(), []
            for part, j in self._texts:
                own = [texts[int(row[j])] if row[j] >= 0 else "" for row in cells]
                scores.append(part.scores_in_kernel(own))
            rows = np.concatenate([rows, *scores], axis=1)
        return self._run(*self._packed, rows)
