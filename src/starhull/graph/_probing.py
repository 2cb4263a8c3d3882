"""Made-up rows that reach a program's branches, to check a back end on."""

import numpy as np

from starhull.graph._encodings import Spline
from starhull.graph._part import positions_by_key
from starhull.graph._primitives import Elementwise, Gather
from starhull.graph._program import Program, Step
from starhull.graph._symmetric_trees import SymmetricTrees
from starhull.graph._trees import Trees

_MAX_SIZE = 1e15


def probe_rows(program: Program, n_rows: int) -> np.ndarray:
    """Values at which a step bends or splits, values between those, and some blanks."""
    owners = program.owners(np.arange(len(program.inputs)))
    points: list[list[np.ndarray]] = [[] for _ in program.inputs]
    for step in program.steps:
        for slot, values in zip(step.inputs, _breakpoints(step), strict=False):
            if owners[slot] >= 0:
                points[owners[slot]].append(values[np.abs(values) < _MAX_SIZE])
    rng, rows = np.random.default_rng(0), np.empty((n_rows, len(points)))
    for column, column_points in zip(rows.T, points, strict=True):
        pool = np.concatenate([np.empty(0), *column_points])
        one, other = rng.choice(pool if len(pool) else rng.normal(size=16), (2, n_rows))
        is_exact = rng.random(n_rows) < 0.5
        column[:] = np.where(is_exact, one, one + rng.random(n_rows) * (other - one))
    rows[rng.random(rows.shape) < min(0.1, 1 / len(points))] = np.nan
    return rows


def _breakpoints(step: Step) -> list[np.ndarray]:
    """For each input, the values at which the step bends or jumps."""
    match part := step.part:
        case Spline():
            return [part.breaks]
        case Gather():
            return [part.first + np.arange(len(part.table) - 1.0)]
        case SymmetricTrees():
            return list(part.edges)
        case Trees():
            by_input = positions_by_key(part.features, len(step.inputs))
            return [part.thresholds[splits] for splits in by_input]
        case Elementwise() if part.operation in ("maximum", "minimum", "fill"):
            return list(part.constants[:, None])
    return []
