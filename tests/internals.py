"""The private names that many tests replace, so that moving one of them changes only this file."""

from functools import partial
from importlib import import_module

from starhull.fitting._portfolio import default_portfolio
from starhull.fitting.selection._race import Candidate


def use_portfolio(monkeypatch, make_candidates=default_portfolio):
    """Tables are fitted with the candidates that this function returns: by default, all of them."""
    monkeypatch.setattr("starhull.fitting._candidates.default_portfolio", make_candidates)


def use_candidates(monkeypatch, *names):
    """Tables are fitted with only these of their default candidates, in this order."""
    use_portfolio(monkeypatch, partial(default_portfolio, names=names))


def use_learners(monkeypatch, learners, spare=(), primary=None):
    """Tables are fitted with these learners, by name. A name starts with that of its family.

    Those in `spare` need spare time. Those of the family "tree" may join the bag.
    """
    candidates = {
        name: Candidate(
            learner,
            family=name.partition("_")[0],
            may_join_bag=name.startswith("tree_"),
            needs_spare_time=name in spare,
            is_primary=name == primary,
        )
        for name, learner in learners.items()
    }
    use_portfolio(monkeypatch, lambda *_: candidates)


def use_clock(monkeypatch, now):
    """Time limits and timings read their seconds from `now()`."""
    monkeypatch.setattr("starhull._runtime._clock.monotonic", now)


def instead_of_compiling(monkeypatch, action):
    """`action()` runs where a fit would compile all its kernels."""
    monkeypatch.setattr("starhull.fitting._fit.compile_for", lambda *_, **__: action())
    monkeypatch.setattr("starhull.forecasting._forecast.compile_forecast", action)


def spill_to_disk(monkeypatch, above_bytes=0):
    """Predictions go to a scratch file, as large ones do."""
    monkeypatch.setattr("starhull._runtime._scratch._MAX_BYTES_IN_MEMORY", above_bytes)


def use_preconditioner(monkeypatch, name):
    """Smooth linear fits use only this one, whatever their shape."""
    kind = getattr(import_module("starhull.solvers._preconditioners"), name)
    monkeypatch.setattr("starhull.solvers._descent.choose_preconditioners", lambda _: ([kind], 0))


def walk_trees(monkeypatch, way):
    """Trees are walked by "numpy" or by the "kernel", however many rows there are."""
    steps = {"numpy": float("inf"), "kernel": 0}[way]
    monkeypatch.setattr("starhull.graph._trees.NumpyQuota.steps", steps)
