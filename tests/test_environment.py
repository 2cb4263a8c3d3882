"""starhull under other libraries' settings, and on a system that lacks OpenMP."""

import builtins
import os
import subprocess
import sys

import numpy as np
import pytest

import starhull
from tests.internals import use_candidates

UNDER_DISABLED_JIT = """
import numba
from starhull._runtime import exp, inlined, seconds_compiling

grow = inlined(lambda x: exp(x), no_cpython_wrapper=False)
assert abs(grow(1.0) - 2.718281828) < 1e-8 and seconds_compiling() > 0
assert numba.njit(abs_of := lambda x: abs(x)) is abs_of
"""


def test_kernels_compile_though_the_user_s_numba_code_does_not():
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-c", UNDER_DISABLED_JIT], env=environment, check=True)


def test_a_fit_goes_on_where_treelite_cannot_load(monkeypatch):
    def refusing(name, *arguments, whole=builtins.__import__, **options):
        if name == "treelite":
            raise OSError("libomp.dylib: no such file")
        return whole(name, *arguments, **options)

    use_candidates(monkeypatch, "linear", "extra_trees", "lightgbm")
    monkeypatch.setattr(builtins, "__import__", refusing)
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    with pytest.warns(starhull.StarhullWarning, match=r"treelite.*libomp"):
        model = starhull.fit_table({"x": x, "y": x + noise}, "y", n_jobs=1)
    assert [line.name for line in model.summary.leaderboard] == ["linear"]
