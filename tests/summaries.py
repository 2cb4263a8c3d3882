"""Model files whose summaries have chosen figures, for tests of what is said about them."""

from functools import cache

import numpy as np
from sklearn.dummy import DummyRegressor

import starhull
from tests.model.files import edit_document


def make_score(name, loss, weight=0.0, **fields):
    times = {"fit_seconds": 0.25, "predict_seconds": 0.01}
    return {"name": name, "loss": loss, "weight": weight, "failure": None} | times | fields


FIGURES = {
    "n_rows": 1000,
    "n_folds": 5,
    "stored_options": {"target": "y"},
    "notes": ["A note."],
    "loss": "log_loss",
    "leaderboard": [
        make_score("spline", 0.49, 0.6),
        make_score("boosting", 0.51, 0.4),
        make_score("kernel", None, failure="ValueError: no luck"),
    ],
    "selection_loss": 0.47,
    "honest_loss": 0.48,
    "honest_single_loss": 0.5,
    "gain_standard_error": 0.005,
    "constant_loss": 0.69,
    "beats_constant": True,
    "metrics": {},
    "single_metrics": {},
}


@cache
def _any_model(n_members):
    table = {"x": np.arange(40.0), "y": np.arange(40) % 7 / 6}
    constants = [(str(c), DummyRegressor(strategy="constant", constant=c)) for c in (0.0, 1.0)]
    return starhull.fit_table(table, "y", estimators=constants, max_models=n_members, n_jobs=1)


def save_with_summary(folder, **changes):
    summary = FIGURES | changes
    members = [score["name"] for score in summary["leaderboard"] if score["weight"]]
    _any_model(len(members)).save(path := folder / "model.starhull")
    fields = {"summary": summary, "members": members, "winner": members[0], "intervals": None}
    return edit_document(path, fields)
