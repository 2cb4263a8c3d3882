from itertools import product
from math import comb
from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest

from starhull import graph as g
from starhull.convert import align_classes, export
from starhull.model import Explainer
from tests import graphs
from tests.model.test_trees import random_trees

ROWS, BACKGROUND = graphs.rows(40)[:25], graphs.rows(40)[25:]
EACH_ALONE = np.arange(3)


def brute_force(graph, rows, background, players, output=0):
    """By the definition: over every set of players, with the others from the background."""
    count = players.max() + 1
    values = np.zeros((len(rows), count))
    for chosen in map(np.array, product([False, True], repeat=count)):
        blends = np.where(chosen[players], rows[:, None], background).reshape(-1, len(players))
        value = g.apply_part(graph, blends)[:, output].reshape(len(rows), -1).mean(axis=1)
        size = chosen.sum()
        for player in range(count):
            others = size - chosen[player]
            values[:, player] += (2 * chosen[player] - 1) * value / count / comb(count - 1, others)
    return values


def explain(graph, output=0, players=EACH_ALONE, rows=ROWS, background=BACKGROUND):
    return Explainer(graph, players, background)(rows, np.full(len(rows), output))


@pytest.mark.parametrize("players", [[0, 1, 2], [0, 1, 0]])
@pytest.mark.parametrize(
    "graph",
    [
        graphs.GRAPHS["folded tables"],
        graphs.GRAPHS["mix"],
        graphs.symmetric_trees(),
        graphs.symmetric_trees(depth=6),
        *map(random_trees, range(3)),
        g.chain(graphs.FILLED, g.Product((g.Select([0, 0]), g.Select([1, 2])))),
    ],
)
def test_sums_and_trees_are_exact(graph, players):
    players = np.array(players)
    assert Explainer(graph, players, BACKGROUND).is_exact
    for output in range(2):
        expected = brute_force(graph, ROWS, BACKGROUND, players, output)
        np.testing.assert_allclose(
            explain(graph, output, players).contributions, expected, atol=1e-9
        )


LINKS = {
    "logistic": g.chain(g.Select([0]), g.probabilities(1)),
    "softmax": g.chain(g.Rescale([4, 4, 4], [0, 0, 0]), g.probabilities(3)),
    "exp": g.Function("exp"),
    "clip": g.Clip([-1] * 3, [0.5] * 3),
    "normalize": g.chain(g.Function("logistic"), g.Function("normalize")),
    "probit": g.Function("normal_cdf"),
}


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("scores", [random_trees(1), g.chain(graphs.EXPANDED, graphs.affine(9, 3))])
def test_contributions_add_up_through_a_link(scores, link):
    graph = g.chain(scores, LINKS[link])
    # Rows that equal background rows leave no difference to take a slope from.
    rows = np.vstack([ROWS, BACKGROUND])
    values = explain(graph, 1, rows=rows)
    total = values.baseline + values.contributions.sum(axis=1)
    np.testing.assert_allclose(total, g.apply_part(graph, rows)[:, 1], rtol=1e-9, atol=1e-9)


def test_a_mixture_is_explained_as_the_mixture_of_its_members():
    members = [g.chain(random_trees(seed), g.probabilities(3)) for seed in (1, 2)]
    mixed = explain(g.Mix(tuple(members), [0.25, 0.75])).contributions
    first, second = (explain(member).contributions for member in members)
    np.testing.assert_allclose(mixed, 0.25 * first + 0.75 * second, atol=1e-12)


@pytest.mark.parametrize("classes", ["ab", "cba"])
def test_trees_stay_exact_when_their_columns_are_put_in_the_order_of_the_classes(classes):
    estimator, trees = SimpleNamespace(classes_=["a", "b"]), graphs.symmetric_trees()
    graph = align_classes(trees, estimator, np.array(list(classes)))
    assert Explainer(graph, EACH_ALONE, BACKGROUND).is_exact
    expected = brute_force(trees, ROWS, BACKGROUND, EACH_ALONE)
    np.testing.assert_allclose(explain(graph, classes.index("a")).contributions, expected)


def test_a_column_that_is_not_used_gets_nothing():
    graph = g.chain(graphs.FILLED, g.Select([0, 2]), g.Laplacian(np.eye(2)), graphs.affine(2, 1))
    values = explain(graph)
    assert not values.contributions[:, 1].any()
    # An order and its reverse are all the orders of two players.
    np.testing.assert_allclose(
        values.contributions, brute_force(graph, ROWS, BACKGROUND, EACH_ALONE), atol=1e-12
    )


def test_sampled_values_are_within_their_stated_error():
    rng = np.random.default_rng(0)
    graph = g.relu_network([rng.normal(size=(12, 7)), rng.normal(size=(1, 13))])
    rows, background, players = rng.normal(size=(60, 6)), rng.normal(size=(64, 6)), np.arange(6)
    values = explain(graph, 0, players, rows, background)
    misses = np.abs(values.contributions - brute_force(graph, rows, background, players))
    assert 0.5 < np.median(misses.max(axis=1) / values.errors) < 2
    assert misses.max() < 0.1 * np.abs(values.contributions).max()
    alone = explain(graph, 0, players, rows[7:8], background)
    np.testing.assert_allclose(alone.contributions, values.contributions[7:8])


@pytest.mark.filterwarnings("ignore:::shap")
@pytest.mark.parametrize("scale", ["raw", "probability"])
def test_trees_agree_with_the_shap_package(scale):
    import shap

    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 8)).astype(np.float32).astype(float)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=500) > 0
    kind = lightgbm.LGBMRegressor if scale == "raw" else lightgbm.LGBMClassifier
    model = kind(n_estimators=20, verbose=-1).fit(X, y)
    graph = export(model, X).document.root
    values = explain(graph, graph.output_width(8) - 1, np.arange(8), X[:30], X[100:150])
    peer = shap.TreeExplainer(model, X[100:150], scale, feature_perturbation="interventional")
    np.testing.assert_allclose(values.contributions, peer.shap_values(X[:30]), atol=1e-6)
