"""The command has no option for candidates of one's own."""

from starhull.automl._options import FitOptions


def fit_with(estimators, monkeypatch):
    pick = FitOptions.pick
    monkeypatch.setattr(
        FitOptions, "pick", lambda given, **more: pick(given, **more | {"estimators": estimators})
    )
