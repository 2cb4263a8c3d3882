import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from starhull import StarhullWarning, fit_table
from starhull.automl._leaks import find_leaks
from starhull.tables._features import Feature
from starhull.tables._schema import Schema
from tests.tabular import dataset


def leaks(y, numbers=(), categories=(), groups=None):
    classes = list(range(y.max() + 1)) if y.dtype.kind == "i" else None
    columns = {**dict(numbers), **dict(categories)}
    features = [Feature(name, ["any"] if name in categories else None) for name in columns]
    X = np.column_stack([*columns.values()]).astype(float)
    schema = Schema("y", "multiclass" if classes else "regression", classes, features, [])
    return find_leaks(schema, dataset(X, y, groups=groups))


@pytest.mark.parametrize("n", [100, 50_000])
def test_of_a_number(n):
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, n))
    bands = rng.permutation(30)[np.argsort(np.argsort(y)) * 30 // n]
    leaking = {"falls": np.exp(-3 * y), "noisy": y + 0.02 * noise}
    leaking["gaps"] = np.where(noise > 0.7, np.nan, y)
    honest = {"strong": y + 0.35 * noise, "noise": noise, "few": np.where(y > 1.5, y, np.nan)}
    assert leaks(y, leaking | honest, {"band": bands, "sign": y > 0}) == [*leaking, "band"]


@pytest.mark.parametrize("n", [100, 50_000])
def test_of_a_class(n):
    rng = np.random.default_rng(0)
    score, noise = rng.normal(size=(2, n))
    y = (score > 0.3).astype(int)
    numbers = {"score": score, "filled": np.where(y, noise, np.nan), "strong": score + 0.3 * noise}
    categories = {"reason": y * 4 + rng.integers(4, size=n), "other": rng.integers(4, size=n)}
    assert leaks(y, numbers, categories) == ["score", "filled", "reason"]


def test_a_rare_class_is_in_the_sample():
    y = (np.arange(300_000) % 10_000 == 0).astype(int)
    assert leaks(y, {"flag": y, "row": np.arange(len(y))}) == ["flag"]


@pytest.mark.parametrize("n", [12, 40, 100, 300])
@pytest.mark.parametrize("share", [0.03, 0.2, 0.5, None])
def test_many_categories_on_few_rows_raise_no_alarm(n, share):
    rng = np.random.default_rng(0)
    # Sorted by the target, as many tables are.
    y = np.sort(rng.normal(size=n) if share is None else (np.arange(n) <= share * n).astype(int))
    columns = {f"c{k}": rng.integers(1 + k * n // 50, size=n) for k in range(100)}
    assert leaks(y, categories=columns) == leaks(y, columns) == []


def test_what_is_constant_in_a_group_is_no_leak():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 100
    y, age = rng.integers(2, size=30)[groups], rng.random(30)[groups]
    assert leaks(y, {"age": age}) == ["age"]
    assert leaks(y, {"age": age}, groups=groups) == []
    assert leaks(y, {"copy": y}, groups=groups) == ["copy"]


def test_the_fit_warns_and_the_model_remembers():
    table = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["size", "price"])
    with pytest.warns(StarhullWarning, match="^'tax' alone predicts 'price' .* `drop`") as caught:
        model = fit_table(table.assign(tax=table.price / 5), "price", estimators=[("r", Ridge())])
    assert str(caught[0].message) in model.summary.notes
    assert caught[0].filename == __file__
