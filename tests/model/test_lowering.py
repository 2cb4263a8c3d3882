import json

import numpy as np
import pytest

from starhull import graph as g
from starhull.graph._part import STORED_PARTS
from tests import graphs
from tests.model.files import places

PRIMITIVES = (g.Elementwise, g.Affine, g.Function, g.Gather, g.Spline, g.Trees, g.SymmetricTrees)


@pytest.mark.parametrize("name", graphs.GRAPHS)
def test_a_program_computes_what_its_graph_does(name):
    graph, rows = graphs.GRAPHS[name], graphs.rows()
    program = g.lower(graph, 3)
    np.testing.assert_allclose(program(rows), g.apply_part(graph, rows), rtol=1e-11, atol=1e-12)
    assert all(isinstance(step.part, PRIMITIVES) for step in program.steps)


def test_the_graphs_hold_every_part():
    encoded = json.loads(json.dumps(g.encode_graph(tuple(graphs.GRAPHS.values()), {})))
    used = {node[key] for _, node, key in places(encoded) if key == "part"}
    assert set(STORED_PARTS) - used == {"text_scores"}


def test_a_refused_row_gives_nan():
    outputs = g.lower(graphs.STRICT, 3)(np.array([[0, 0, 1], [0, 0, 7], [0, 0, np.nan]]))
    assert np.isnan(outputs).all(axis=1).tolist() == [False, True, False]


def test_weights_move_into_the_tables_before_them():
    steps = g.lower(graphs.GRAPHS["folded tables"], 3).steps
    assert [len(step.outputs) for step in steps] == [2, 2, 2, 2]


def test_affine_steps_merge_and_constants_fold():
    assert len(g.lower(graphs.GRAPHS["affine twice"], 3).steps) == 2
    [step] = g.lower(graphs.GRAPHS["constants"], 3).steps
    assert step.part.bias == pytest.approx([np.e])
