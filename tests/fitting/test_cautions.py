"""Tables whose weights, times or targets spoil a fit are told the real cause."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import starhull
from starhull import InputError, StarhullWarning

N = 200
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.random(N), "y": RNG.uniform(0, 15, N)})
ROWS = np.arange(N)


def fit(table, **options):
    return starhull.fit_table(table, "y", estimators=[("ridge", Ridge())], n_jobs=1, **options)


def test_groups_that_are_never_new_leave_few_rows_to_validate():
    table = TABLE.assign(day=ROWS // 5, city=np.where(ROWS >= 196, ROWS, ROWS % 5))
    with pytest.warns(StarhullWarning, match="Only 4 of 200 rows .* leave out `group`"):
        assert len(fit(table, time="day", group="city").summary.warnings) == 1


def test_a_time_far_outside_the_fitted_range_is_told(tmp_path):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(700), "D")
    for days in (np.arange(700), dates):
        fit(TABLE.assign(day=days[:N]), time="day").save(tmp_path / "model.starhull")
        model = starhull.load(tmp_path / "model.starhull")
        assert len(model.predict(pd.DataFrame({"x": 0.5, "day": days[[0, 220]]}))) == 2
        with pytest.warns(StarhullWarning, match="'day' is outside the fitted range"):
            model.predict(pd.DataFrame({"x": 0.5, "day": days[[699]]}))


def test_a_row_that_decides_the_fit_is_named():
    huge = np.where(ROWS == 17, 1e12, TABLE.y)
    with pytest.warns(StarhullWarning, match=r"'y' is 1e\+12 in row 18.*absolute_error"):
        fit(TABLE.assign(y=huge))
    with pytest.warns(StarhullWarning, match=r"'w' is 1e\+12 in row 18"):
        fit(TABLE.assign(w=huge), weight="w")
    with pytest.warns(StarhullWarning, match=r"y is 1e\+12 in row 17"):
        starhull.StarRegressor([("ridge", Ridge())]).fit(TABLE[["x"]], huge)
    assert not fit(TABLE.assign(y=huge), loss="absolute_error").summary.warnings
    assert not fit(TABLE.assign(y=np.where(ROWS % 20, 0, 1e4 * TABLE.y))).summary.warnings


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"w": 1 * (ROWS < 2)}, {"weight": "w"}, "'w' is 0 in all but 2 of 200 rows"),
        (
            {"w": ROWS % 2, "y": ["a", "b"] * 100},
            {"weight": "w"},
            "0 in every row whose 'y' is 'a'",
        ),
        ({"t": 1 * (ROWS < 1)}, {"time": "t"}, "199 of 200 rows have the same 't'"),
        ({"t": 1 * (ROWS > 0)}, {"time": "t"}, "199 of 200 rows have the same 't'"),
    ],
)
def test_refusals_name_the_cause(columns, options, words):
    with pytest.raises(InputError, match=words):
        fit(TABLE.assign(**columns), **options)


def test_estimators_blame_the_weights_too():
    with pytest.raises(InputError, match="sample_weight is 0 in 198 of 200 rows"):
        starhull.TableRegressor().fit(TABLE[["x"]], TABLE.y, 1 * (ROWS < 2))
    with pytest.raises(InputError, match="Only one class, 1, has a weight above 0"):
        starhull.LinearClassifier().fit(TABLE[["x"]], ROWS % 2, ROWS % 2)
