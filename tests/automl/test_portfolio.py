import numpy as np
import pytest

from starhull.automl._portfolio import default_portfolio
from starhull.convert._save import export
from starhull.learners._staged import Job, StagedClassifier, StagedRegressor
from starhull.losses import Absolute, Log, PoissonDeviance, Squared


def awkward_matrix(n):
    """A signal, a timestamp, a column with no values and a category with gaps."""
    rng = np.random.default_rng(0)
    codes = np.where(np.arange(n) % 4 == 0, np.nan, rng.integers(3, size=n))
    return np.column_stack([rng.normal(size=n), 1.7e9 + rng.random(n), np.full(n, np.nan), codes])


def fitted(X, y, job):
    kind = StagedClassifier if job.n_classes else StagedRegressor
    for name, entry in default_portfolio(y, job).items():
        yield name, kind(entry.learner, job, last_stage=1).fit(X, y)


@pytest.mark.parametrize("n", [4, 60])
@pytest.mark.parametrize("loss", [Log(), Squared(), Absolute(), PoissonDeviance()], ids=repr)
def test_every_candidate_fits_awkward_rows_and_exports(n, loss):
    X = awkward_matrix(n)
    y = (X[:, 0] > 0).astype(int)
    y[:3] = 2, 0, 1  # The first is a class with one row.
    new = np.array([[np.nan, np.nan, 1.0, 7.0], [1e9, 0.0, np.nan, 0.0]])
    for name, model in fitted(X, y, Job((0, 0, 0, 3), 3 * (loss == Log()), loss, seed=0)):
        expected = model.predict(new)
        assert np.isfinite(expected).all(), name
        np.testing.assert_allclose(export(model, X).predict(new), expected, 1e-6, 1e-9, name)


@pytest.mark.parametrize(("transform", "most"), [(np.positive, 2), (np.exp, 10)])
def test_a_far_outlier_is_not_extrapolated(transform, most):
    X = awkward_matrix(60)[:, :1]
    y = transform(X[:, 0])
    for name, model in fitted(X, y, Job((0,), 0, Squared(), seed=0)):
        far = model.predict(np.array([[1e12], [-1e12]]))
        assert np.abs(far).max() < most * np.abs(y).max(), name


@pytest.mark.parametrize("n_classes", [0, 2, 11])
def test_every_follow_up_can_be_reached_from_an_opener(n_classes):
    y = np.arange(2000.0) ** 4
    entries = default_portfolio(y, Job((0,), n_classes, Log() if n_classes else Squared(), seed=0))
    reached = {name for name, entry in entries.items() if not entry.after}
    for _ in entries:
        reached |= {name for name, entry in entries.items() if reached & set(entry.after)}
    assert reached == set(entries)
    assert reached >= {name for entry in entries.values() for name in entry.after}


def test_only_a_skewed_amount_gets_candidates_with_a_log_link():
    job, even = Job((0,), 0, Squared(), seed=0), np.arange(100.0)
    assert "kernel_log" in default_portfolio(even**4, job)
    assert "kernel_log" not in default_portfolio(even, job)
    assert "kernel_log" not in default_portfolio(even**4 - 1, job)
