"""Wherever rows are sampled, the rare targets stay and the weights undo that."""

import numpy as np
import pandas as pd
import pytest

from starhull import fit_table
from starhull.losses import Target
from starhull.tables import sample_rows, sampling_chances

RNG = np.random.default_rng(0)
N_ROWS = 40_000
TARGETS = {
    "claims": (RNG.poisson(0.003, N_ROWS) * RNG.lognormal(0, 1, N_ROWS), 0),
    "long tail": (RNG.lognormal(0, 2, N_ROWS), 0),
    "classes": (RNG.choice([0, 2, 3], N_ROWS, p=[0.7, 0.298, 0.002]), 4),
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_sample_keeps_the_rare_targets_and_the_mean(name):
    y, n_classes = TARGETS[name]
    target = Target(y, np.arange(n_classes) if n_classes else None)
    rows, factors = sample_rows(target, 4000, np.random.default_rng(0))
    assert len(rows) == pytest.approx(4000, abs=2)
    assert sampling_chances(target, 4000).sum() == pytest.approx(4000)
    assert np.isin(np.argsort(y)[-50:], rows).all()
    assert np.average(y[rows], weights=factors) == pytest.approx(y.mean(), rel=0.06)


@pytest.mark.parametrize(("family", "tolerance"), [("additive", 0.002), (None, 0.02)])
def test_rare_claims_keep_their_total(monkeypatch, family, tolerance):
    """With limits as small as this table is, the additive family still fits every row."""
    monkeypatch.setattr("starhull.fitting.learners._linear.MAX_CELLS", 6_000)
    rng = np.random.default_rng(1)
    age = rng.normal(size=16_000)
    table = pd.DataFrame({"age": age, "claims": rng.poisson(0.004 * np.exp(0.7 * age))})
    options = {"loss": "poisson", "independent": True, "n_jobs": 1}
    model = fit_table(table, "claims", family=family, **options)
    assert model.predict(table).prediction.sum() == pytest.approx(table.claims.sum(), rel=tolerance)
    assert model.summary.n_folds > 1  # One would hold too few claims to choose by.
