"""Fit small models on made-up rows with a release's own code, and record all that they give."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import starhull

HERE = Path(__file__).parent
N_SHOPS = 290
N_ROWS_RECORDED = 16
PRAISE = ["great value", "works well!", "lovely :)", "Would buy again?", "très bien \U0001f600"]
BLAME = ["broke at once", "not good!!", "awful :(", "Never again?", "很差 \U0001f620"]


def made_up(n_rows, seed):
    rng = np.random.default_rng(seed)
    shop, size = rng.permutation(max(n_rows, N_SHOPS))[:n_rows] % N_SHOPS, rng.normal(size=n_rows)
    age, town = rng.integers(1, 60, n_rows), rng.integers(3, size=n_rows)
    is_pleased, day = rng.random(n_rows) < 0.5, rng.integers(700, size=n_rows)
    mass, rate = rng.integers(50, 99, n_rows), rng.integers(1, 90, n_rows) / 10
    common = size + (age > 30) + town / 2 + 0.3 * rng.normal(size=n_rows)
    parsed = common + 2 * is_pleased + day / 400 + mass / 30 + rate / 5
    words = rng.choice(["box", "cable", "lamp", "mug", "desk", "pen", "bag", "fan"], (n_rows, 4))
    opinions = np.where(is_pleased, rng.choice(PRAISE, n_rows), rng.choice(BLAME, n_rows))
    return pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.1, np.nan, size.round(2)),
            "age": age,
            "town": np.array(["Ely", "Rye", "Looe"])[town],
            "shop": [f"S{number}" for number in shop],
            "weight": rng.integers(1, 4, n_rows),
            "review": [f"the {' '.join(w)}, {o}" for w, o in zip(words, opinions, strict=True)],
            "sold": (np.datetime64("2023-01-01") + day).astype(str),
            "mass": [f"{number} kg" for number in mass],
            "rate": [f"{number}%" for number in rate],
            "price": np.exp(3 + (common + shop % 3) / 3).round(2),
            "score": parsed.round(2),
            "loan": np.where(common + rng.normal(size=n_rows) > 1.5, "bad", "good"),
            "grade": np.array(["low", "mid", "high"])[np.digitize(common, [0.4, 1.6])],
        }
    )


def cases():
    """Each model's number of rows, columns (the last is the target) and options."""
    plain = ["size", "age", "town"]
    priced = {"weight": "weight", "holdout": 0.15, "log_target": True}
    estimators = [
        ("ridge", make_pipeline(SimpleImputer(), Ridge())),
        ("trees", HistGradientBoostingRegressor(max_iter=25, max_leaf_nodes=8, random_state=0)),
    ]
    shops = [*plain, "shop", "weight", "price"]
    yield "portfolio", 2400, shops, priced
    yield "estimators", 2400, shops, priced | {"estimators": estimators}
    logistic = [("logistic", make_pipeline(SimpleImputer(), LogisticRegression()))]
    graded = {"weight": "weight", "holdout": 0.2, "estimators": logistic}
    yield "classes", 300, [*plain, "weight", "grade"], graded
    if starhull.__version__ != "0.1.0":
        parsed = [*plain, "review", "sold", "mass", "rate", "score"]
        yield "text", 400, parsed, {"holdout": 0.2, "random_state": 3}  # Its members are small.
        yield "costs", 300, [*plain, "loan"], {"false_negative_cost": 3, "holdout": 0.2}
        yield "huber", 300, [*plain, "price"], {"loss": "huber", "holdout": 0.2, "family": "linear"}


def outputs(model, rows):
    first = rows[:N_ROWS_RECORDED]
    recorded = {
        "summary": model.summary.to_json(),
        "held_out": model.held_out.to_json(),
        "evaluate": model.evaluate(rows).to_json(),
        "predict": model.predict(first).to_dict("list"),
    }
    if starhull.__version__ != "0.1.0":
        records = json.loads(first[:4].to_json(orient="records"))
        recorded["intervals"] = model.predict(first, interval=0.8).to_dict("list")
        recorded["predict_one"] = [model.predict_one(row, interval=0.8) for row in records]
        recorded["explain"] = model.explain(first[:4]).to_dict("list")
    return recorded


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if not (HERE / "rows.csv").exists():
        made_up(80, seed=1).to_csv(HERE / "rows.csv", index=False)
    for name, n_rows, columns, options in cases():
        path = HERE / f"{starhull.__version__}-{name}.starhull"
        if not path.exists():
            table = made_up(n_rows, seed=0)[columns]
            starhull.fit_table(table, columns[-1], n_jobs=1, **options).save(path)
            recorded = outputs(starhull.load(path), pd.read_csv(HERE / "rows.csv"))
            path.with_suffix(".json").write_text(json.dumps(recorded) + "\n", "utf-8")
