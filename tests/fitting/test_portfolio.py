from itertools import product

import numpy as np
import pytest

from starhull import TableRegressor
from starhull.fitting._portfolio import _ORDERS, default_portfolio
from starhull.fitting._recipes import recipes_for
from starhull.fitting._sizing import size_fit
from starhull.fitting.learners._base import GraphModel, TableSize
from starhull.graph import decode_graph, encode_graph
from starhull.losses import Absolute, Log, PoissonDeviance, Squared, Target, objective_of
from tests.tabular import dataset, fit_learner


def awkward_matrix(n):
    """A signal, a timestamp, a column with no values and a category with gaps."""
    rng = np.random.default_rng(0)
    codes = np.where(np.arange(n) % 4 == 0, np.nan, rng.integers(3, size=n))
    return np.column_stack([rng.normal(size=n), 1.7e9 + rng.random(n), np.full(n, np.nan), codes])


def setting(y, loss, n_classes=0, size=None):
    target = Target(y, np.arange(n_classes) if n_classes else None)
    sizing = size_fit(size or TableSize(len(y), 4, max(1, n_classes - 1)), np.inf)
    return target, objective_of(loss, n_classes), sizing


def portfolio(y, loss, n_classes=0):
    target, objective, sizing = setting(y, loss, n_classes)
    return default_portfolio(target, objective, 0, sizing)


def fitted(data, loss):
    arguments = setting(data.target.y, loss, data.target.n_classes, TableSize.of(data))
    for name, recipe in recipes_for(*arguments).items():
        if recipe.learner.can_train(arguments[1]):
            yield name, fit_learner(recipe.build(0), data, loss, last_stage=1).model


@pytest.mark.parametrize(("n", "n_categories"), [(4, 3), (60, 3), (60, 300)])
@pytest.mark.parametrize("loss", [Log(), Squared(), Absolute(), PoissonDeviance()], ids=repr)
def test_every_candidate_fits_awkward_rows_and_can_be_stored(n, n_categories, loss):
    X = awkward_matrix(n)
    y = (X[:, 0] > 0).astype(int)
    y[:3] = 2, 0, 1  # The first is a class with one row.
    new = np.array([[np.nan, np.nan, 1.0, 7.0], [1e9, 0.0, np.nan, 0.0]])
    data = dataset(X, y if loss == Log() else 1.0 * y, (0, 0, 0, n_categories), 3 * (loss == Log()))
    for name, model in fitted(data, loss):
        expected = model.predict(new)
        assert np.isfinite(expected).all(), name
        arrays = {}
        stored = decode_graph(encode_graph(model.to_graph(data), arrays), arrays.get)
        np.testing.assert_array_equal(GraphModel(stored).predict(new), expected, name)


@pytest.mark.parametrize(("transform", "most"), [(np.positive, 2), (np.exp, 10)])
def test_a_far_outlier_is_not_extrapolated(transform, most):
    X = awkward_matrix(60)[:, :1]
    y = transform(X[:, 0])
    for name, model in fitted(dataset(X, y), Squared()):
        far = model.predict(np.array([[1e12], [-1e12]]))
        assert np.abs(far).max() < most * np.abs(y).max(), name


def test_every_recipe_is_in_some_order_and_every_order_names_only_recipes():
    ordered, known = set(), {"linear_screened"}
    for n_rows, n_classes in product([2000, 20_000, 60_000], [0, 2]):
        y, loss = np.arange(float(n_rows)) ** 4, Log() if n_classes else Squared()
        arguments = setting(y, loss, n_classes)
        known |= recipes_for(*arguments).keys()
        ordered |= portfolio(y, loss, n_classes).keys()
    named = {name for lists in _ORDERS.values() for name in " ".join(lists).split()}
    assert ordered == named == known - {"linear_screened"}
    assert len(known) <= 35


def test_a_log_link_never_predicts_more_than_the_largest_target():
    X = np.random.default_rng(0).uniform(-1, 1, (80, 4))
    y = np.exp(X.sum(axis=1))
    far = {name: m.predict(np.full((1, 4), 1.5)) for name, m in fitted(dataset(X, y), Squared())}
    assert max(far[name] for name in far if name.endswith("_log")) == pytest.approx(y.max())


def test_only_a_skewed_amount_gets_candidates_with_a_log_link():
    even = np.arange(100.0)
    assert "kernel_log" in portfolio(even**4, Squared())
    assert "kernel_log" not in portfolio(even, Squared())
    assert "kernel_log" not in portfolio(even**4 - 1, Squared())


@pytest.mark.whole_portfolio
@pytest.mark.filterwarnings("ignore:The time limit")
def test_one_strong_column_among_hundreds_is_found_with_no_time_to_spare():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 400))
    y = 3 * X[:, 123] + rng.normal(size=60)
    summary = TableRegressor(time_limit=1e-3).fit(X, y).model_.summary
    assert list(summary.members) == ["linear_screened"]
    assert summary.honest_loss < summary.constant_loss / 3
