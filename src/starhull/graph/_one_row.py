"""A graph made ready to take rows one at a time, in microseconds."""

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
        owners, inputs, steps = program.owners(np.arange(width)), [program.inputs], []
        for step in program.steps:
            if isinstance(step.part, TextScores):
                self._texts.append((step.part, int(owners[step.inputs[0]])))
                inputs.append(step.outputs)
            else:
                steps.append(step)
        self._packed = pack(
            replace(program, inputs=np.concatenate(inputs), steps=tuple(steps)).pruned()
        )

    @property
    def is_compiled(self) -> bool:
        return self._evaluate is None

    def __call__(self, rows: np.ndarray, texts: Sequence[str] = ()) -> np.ndarray:
        """`rows` is a plain, writable float64 matrix in C order."""
        if self._evaluate is not None:
            return self._evaluate(with_texts(rows, texts))
        if self._texts:
            scores = [
                part.scores_in_kernel(
                    [texts[int(at)] if at >= 0 else "" for at in rows[:, j].tolist()]
                )
                for part, j in self._texts
            ]
            rows = np.concatenate([rows, *scores], axis=1)
        return self._run(*self._packed, rows)
