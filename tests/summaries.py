"""Summaries with chosen figures, for tests of what is said about them."""

from starhull.model import CandidateScore, Summary


def make_score(name, loss, weight=0.0, failure=None):
    return CandidateScore(
        name=name, loss=loss, weight=weight, fit_seconds=0.25, predict_seconds=0.01, failure=failure
    )


def make_summary(**changes):
    figures = {
        "n_rows": 1000,
        "n_folds": 5,
        "stored_options": {"target": "y"},
        "notes": ("A note.",),
        "loss": "log_loss",
        "leaderboard": (
            make_score("spline", 0.49, 0.6),
            make_score("boosting", 0.51, 0.4),
            make_score("kernel", None, failure="ValueError: no luck"),
        ),
        "selection_loss": 0.47,
        "honest_loss": 0.48,
        "honest_single_loss": 0.5,
        "gain_standard_error": 0.005,
        "constant_loss": 0.69,
        "beats_constant": True,
        "metrics": {},
        "single_metrics": {},
    }
    return Summary(**figures | changes)
