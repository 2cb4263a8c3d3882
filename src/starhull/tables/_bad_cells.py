"""The cells that no prediction can be made from, gathered into one error."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, option
from starhull.tables._cells import Cells

_CELLS_NAMED = 4
_PROBLEMS_NAMED = 10


@dataclass
class _Problem:
    """Cells of one column that are wrong in one way. `examples` are texts with their rows."""

    may_be_blank: bool
    count: int = 0
    examples: list[tuple[str, int]] = field(default_factory=list)


class BadCells:
    def __init__(self) -> None:
        self._problems: dict[tuple[str, str], _Problem] = {}

    def __bool__(self) -> bool:
        return bool(self._problems)

    def add(
        self, cells: Cells, marked: NDArray[np.bool_], words: str, *, may_be_blank: bool = False
    ) -> None:
        """`words` follow a cell's name, and give the cause and the remedy."""
        if marked.any():
            problem = self._problems.setdefault((cells.name, words), _Problem(may_be_blank))
            indices = np.flatnonzero(marked)
            problem.count += len(indices)
            room = _CELLS_NAMED - len(problem.examples)
            problem.examples += map(cells.locate, indices[:room].tolist())

    def refuse(self) -> None:
        """Raise an InputError, if there are any."""
        lines = [_describe(*key, problem) for key, problem in self._problems.items()]
        if n_others := len(lines[_PROBLEMS_NAMED:]):
            lines[_PROBLEMS_NAMED:] = [f"Faults that are not listed: {n_others:,}."]
        if lines:
            raise InputError("\n".join(lines))


def _describe(name: str, words: str, problem: _Problem) -> str:
    first, *others = (f"{text!r} in row {row:,}" for text, row in problem.examples)
    if n_unnamed := problem.count - len(problem.examples):
        others.append(f"and {n_unnamed:,} more")
    line = f"{first} under the header {name!r} {words}"
    if problem.may_be_blank:
        line += f" If it stands for a blank, pass {option('missing', problem.examples[0][0])}."
    return f"{line} So too: {', '.join(others)}." if others else line
