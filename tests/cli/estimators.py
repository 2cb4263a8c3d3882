"""The command has no option for candidates of one's own."""

from dataclasses import replace

from starhull.fitting import fit_with_options


def fit_with(estimators, monkeypatch):
    def fit(table, options, *others):
        return fit_with_options(table, replace(options, estimators=estimators), *others)

    monkeypatch.setattr("starhull.fitting.fit_with_options", fit)
