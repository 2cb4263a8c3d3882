"""Every kind of part, through every back end."""

import numpy as np
import pytest

from starhull import graph as g
from starhull.model.export._exported import Exported
from starhull.model.export._write import write_exported
from starhull.tables import Feature, Schema
from tests import graphs
from tests.model.runtimes import run

# Side by side, so that the compiler runs once.
WHOLE = g.Concatenate(
    (
        *graphs.GRAPHS.values(),
        *map(graphs.random_trees, range(1, 4)),
        graphs.symmetric_trees(40, 5, 1),
        g.chain(graphs.FIRST, g.Rank(np.linspace(-3, 3, 70) ** 3, np.linspace(0, 1, 70), 0.0)),
    )
)
ROWS = np.vstack([graphs.rows(), g.probe_rows(g.lower(graphs.symmetric_trees(), 3), 100)])


def assert_each_part_agrees(outputs):
    start = 0
    for name, part in zip([*graphs.GRAPHS, *range(9)], WHOLE.parts, strict=False):
        expected = g.apply_part(part, ROWS)
        columns, start = outputs[:, start : start + expected.shape[1]], start + expected.shape[1]
        np.testing.assert_allclose(columns, expected, rtol=1e-10, atol=1e-11, err_msg=str(name))


def test_the_kernel_for_one_row():
    assert_each_part_agrees(g.RowFunction(WHOLE, 3)(ROWS))


@pytest.mark.parametrize("form", ["onnx", "c"])
def test_both_exports(form, tmp_path):
    graph = g.Concatenate((g.COLUMN_OF_ONES, WHOLE))
    names = [f"out{j}" for j in range(graph.output_width(3))]
    schema = Schema("y", "regression", None, [Feature(name) for name in "abc"], [])
    # The check before writing is tested on whole models.
    model = Exported(schema, graph, names, None, None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("starhull.model.export._onnx._check", lambda *_: None)
        write_exported(model, tmp_path / f"parts.{form}")
    outputs = run(tmp_path / f"parts.{form}", dict(zip("abc", ROWS.T, strict=True)))
    assert_each_part_agrees(np.column_stack([outputs[name] for name in names[1:]]))
