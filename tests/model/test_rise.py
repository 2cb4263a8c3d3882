"""`evaluate` says that the loss has risen only beyond the errors of both sets of rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from starhull import fit_table


def draw(rng, n, case):
    x, errors, roles = rng.normal(size=n), rng.normal(size=n), {}
    if case == "heavy tails":
        errors = rng.lognormal(size=n)
    elif case == "group":
        roles["group"] = rng.integers(10**9) + np.arange(n) // 10
        errors = errors / 3 + rng.normal(size=n // 10).repeat(10)
    elif case == "weight":
        roles["weight"] = rng.lognormal(size=n)
    return pd.DataFrame({"x": x, "y": x + errors, **roles}), {role: role for role in roles}


@pytest.mark.parametrize("case", ["plain", "heavy tails", "group", "weight"])
def test_a_rise_is_told_from_chance(case):
    rng, false_alarms, alarms = np.random.default_rng(0), 0, 0
    for _ in range(30):
        table, roles = draw(rng, 200, case)
        model = fit_table(table, "y", estimators=[("line", LinearRegression())], n_jobs=1, **roles)
        false_alarms += model.evaluate(draw(rng, 1000, case)[0]).loss_has_risen
        worse = draw(rng, 1000, case)[0]
        worse["y"] += worse.y.std() * 2
        alarms += model.evaluate(worse).loss_has_risen
    assert false_alarms <= 1
    assert alarms >= 28
