"""The command has no option for candidates of one's own."""

from functools import partial

from starhull.fitting._fit_table import fit_table


def fit_with(estimators, monkeypatch):
    monkeypatch.setattr("starhull.fitting.fit_table", partial(fit_table, estimators=estimators))
