"""Simulated tables whose truth is known, and quick fits of them."""

import numpy as np
import pandas as pd

import starhull


def homes(count, seed=0):
    """The noise grows with the size, and `junk` does nothing."""
    rng = np.random.default_rng(seed)
    size, town = rng.uniform(1, 5, count), rng.choice(["Ely", "Rye", "=Hay"], count)
    price = 10 + 3 * size + 4 * (town == "Rye") + 0.2 * size**2 * rng.normal(size=count)
    built = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=count), "D")
    table = {"size": size, "town": town, "built": built, "junk": rng.normal(size=count)}
    return pd.DataFrame(table | {"price": price.clip(0.1)})


def loans(count, seed=0):
    """About 7% go bad."""
    rng = np.random.default_rng(seed)
    income, debt = rng.lognormal(4, 0.5, count), rng.uniform(0, 1, count)
    job = rng.choice(["fixed", "part", "none"], count, p=[0.7, 0.2, 0.1])
    score = -4.6 - 2 * (np.log(income) - 4) + 3 * debt**3 + 1.5 * (job == "none") + 0.2
    status = np.where(rng.random(count) < 1 / (1 + np.exp(-score)), "bad", "good")
    return pd.DataFrame({"income": income, "debt": debt, "job": job, "status": status})


def panel(n_people, seed=0, n_rows=8, first=0):
    """Each person has a level of their own, and two traits that tell them from the others."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_people), n_rows)
    level, height, age = rng.normal(size=(3, n_people))[:, person]
    dose, noise = rng.normal(size=(2, len(person)))
    table = {"person": first + 7 * person, "height": height, "age": age, "dose": dose}
    return pd.DataFrame(table | {"y": level + height + dose + 0.4 * noise})


def series(n_days, seed=0):
    """A random walk, with a weekly season and a cause."""
    rng = np.random.default_rng(seed)
    days, price = pd.date_range("2020-01-01", periods=n_days), rng.normal(size=n_days)
    sales = 0.3 * rng.normal(size=n_days).cumsum() + (days.day_of_week > 4) - price
    return pd.DataFrame(
        {"day": days, "price": price, "sales": sales + 0.2 * rng.normal(size=n_days)}
    )


def coverage(model, table, level=0.9):
    """The share of the rows whose target is in their interval, or their set."""
    predicted, y = model.predict(table, interval=level), table[model.schema.target]
    if model.schema.classes is None:
        return y.between(predicted["lower"], predicted["upper"]).mean()
    return sum(predicted[f"in_set_{k}"][y == k].sum() for k in model.schema.classes) / len(y)


def fit(table, **options):
    """The last column is the target."""
    return starhull.fit_table(table, table.columns[-1], n_jobs=1, **options)
