import numpy as np
import pytest

from starhull import TableRegressor
from starhull.fitting._portfolio import default_portfolio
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


def portfolio(y, loss, n_classes=0, size=None):
    target = Target(y, np.arange(n_classes) if n_classes else None)
    sizing = size_fit(size or TableSize(len(y), 4, max(1, n_classes - 1)), np.inf)
    return default_portfolio(target, objective_of(loss, n_classes), 0, sizing)


def fitted(data, loss):
    n_classes = data.target.n_classes
    for name, (learner, *_) in portfolio(
        data.target.y, loss, n_classes, TableSize.of(data)
    ).items():
        if learner.can_train(objective_of(loss, n_classes)):
            yield name, fit_learner(learner, data, loss, last_stage=1).model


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


@pytest.mark.parametrize("n_rows", [200, 2000, 60_000])
@pytest.mark.parametrize("n_classes", [0, 2, 11])
def test_every_refinement_can_be_reached_from_an_initial_candidate(n_classes, n_rows):
    y = np.arange(float(n_rows)) ** 4
    entries = portfolio(y, Log() if n_classes else Squared(), n_classes)
    reached = {name for name, entry in entries.items() if not entry.parents}
    for _ in entries:
        reached |= {name for name, entry in entries.items() if reached & set(entry.parents)}
    assert reached == set(entries)
    assert reached >= {name for entry in entries.values() for name in entry.parents}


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
