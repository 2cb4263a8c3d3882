"""The search for formulas finds those that the target follows, and serves what it trained on."""

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.fitting.learners._arithmetic import Arithmetic
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._encoded import Encoded
from tests.tabular import fit_alone

pytestmark = pytest.mark.usefixtures("two_folds")
TREES = Boosting(depth=3, learning_rate=0.2, max_iter=100)
WITH_FORMULAS = Encoded(TREES, (Arithmetic(),))
SIGNALS = {
    "difference": lambda t: t.a - t.b,
    "ratio": lambda t: 5 * np.log(t.a / t.b),
    "product": lambda t: (t.a - 1) * t.c,
    "relative": lambda t: t.level - t.town.map(lambda name: 3.0 * int(name[1:])),
}


def rows(n_rows, seed, signal="difference"):
    rng = np.random.default_rng(seed)
    town = rng.integers(12, size=n_rows)
    table = pd.DataFrame({"a": rng.uniform(1, 20, n_rows), "c": rng.normal(size=n_rows)})
    table["b"], table["town"] = table.a * rng.uniform(0.7, 1.3, n_rows), [f"t{n}" for n in town]
    table["level"] = 3.0 * town + rng.normal(size=n_rows)
    values = SIGNALS[signal](table)
    return table.assign(y=values / values.std() + 0.1 * rng.normal(size=n_rows))


@pytest.mark.parametrize("signal", SIGNALS)
def test_trees_do_better_with_the_formula_that_the_target_follows(signal):
    train, test = rows(600, 0, signal), rows(1000, 1, signal)
    plain, helped = (
        fit_alone(learner, train, independent=True).evaluate(test).loss
        for learner in (TREES, WITH_FORMULAS)
    )
    assert helped < 0.85 * plain


def test_odd_cells_get_the_same_finite_prediction_from_the_file_and_for_one_record(tmp_path):
    train = rows(300, 0, "ratio")
    train.loc[::7, "a"] = np.nan
    fit_alone(WITH_FORMULAS, train, independent=True).save(tmp_path / "m.starhull")
    model = starhull.load(tmp_path / "m.starhull")
    odd = train[:6].assign(a=[0, np.nan, 1, -5, 1e300, -1e300], b=[0, 0, -1, -5, 1e300, 1e-300])
    predicted = model.predict(odd, missing="")["prediction"]
    assert predicted.between(train.y.min() - 1, train.y.max() + 1).all()
    records = [model.predict_one(record)["prediction"] for record in odd[:4].to_dict("records")]
    np.testing.assert_allclose(records, predicted[:4])


def test_a_monotone_column_is_in_no_formula():
    model = fit_alone(WITH_FORMULAS, rows(400, 0, "ratio"), independent=True, increasing=["a"])
    swept = pd.concat([rows(50, 1).assign(a=a) for a in np.linspace(2, 20, 12)])
    curves = model.predict(swept)["prediction"].to_numpy().reshape(12, -1)
    assert (np.diff(curves, axis=0) >= 0).all()
    assert np.ptp(curves, axis=0).any()
