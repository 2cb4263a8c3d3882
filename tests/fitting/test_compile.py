"""Compiling before the clock starts."""

import subprocess
import sys

import numpy as np
import pytest

from starhull._runtime import _kernel_cache
from starhull.cli import main
from starhull.fitting import _compile
from starhull.fitting.learners._linear import Linear
from starhull.losses import Log, Squared, objective_of
from tests.tabular import dataset

# Loading a kernel from the cache adds a signature too, so this needs no empty cache.
LIST_LATE_KERNELS = """
import numpy as np, starhull
from numba.core import event
from starhull.fitting import _compile, _fit

_compile.was_compiled = lambda work: False
late = event.RecordingListener()

def compile_and_listen(*arguments, **options):
    _compile.compile_for(*arguments, **options)
    event.register("numba:compiler_lock", late)

_fit.compile_for = compile_and_listen
X = np.random.default_rng(0).normal(size=(60, 2))
model = starhull.TableClassifier(n_jobs=1).fit(X, X[:, 0] * X[:, 1] > 0)
print(len(model.model_.summary.leaderboard), len(late.buffer))
"""


def test_a_fit_needs_no_kernel_beyond_those_compiled_ahead():
    printed = subprocess.check_output([sys.executable, "-c", LIST_LATE_KERNELS], text=True)
    n_candidates, n_late = map(int, printed.split())
    assert (n_candidates > 6, n_late) == (True, 0)


class AboveTen(Squared):
    target_domain = (10.0, np.inf)


@pytest.mark.parametrize(("loss", "target_range"), [(Squared(), (50.0, 90.0)), (AboveTen(), None)])
def test_the_made_up_rows_suit_any_range_and_loss(loss, target_range, monkeypatch, tmp_path):
    monkeypatch.setattr(_kernel_cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(_compile, "_ROWS_TO_CHOOSE_ON", 50)
    data = dataset(np.zeros((9, 1)), np.full(9, 60.0))
    _compile.compile_for(data, objective_of(loss, 0, target_range), [], 1, False)
    assert len(list(tmp_path.iterdir())) == 1


@pytest.fixture
def steps_run(monkeypatch, tmp_path):
    """Records the steps in place of running them, with an empty cache."""
    steps = []
    monkeypatch.setattr(_kernel_cache, "cache_folder", lambda: tmp_path)
    linear = "_dense_linear", "_sparse_linear", "_proximal_linear"
    for name in (*linear, "_trees", "_star", "_one_row", "_text", "_explain"):

        def step(signature, name=name):
            steps.append((name, signature.name))

        step.__name__ = name
        monkeypatch.setattr(_compile, name, step)
    return steps


def compile_for(n_classes, learners, n_categories=3, target_range=None):
    data = dataset(np.zeros((9_000, 1)), np.zeros(9_000), [n_categories], n_classes)
    objective = objective_of(Log() if n_classes else Squared(), n_classes, target_range)
    _compile.compile_for(data, objective, learners, 1, False)


def test_each_kind_of_target_is_compiled_and_announced_once(steps_run, capsys, monkeypatch):
    for n_classes in (3, 3, 7):
        compile_for(n_classes, [Linear()])
    assert (len(steps_run), capsys.readouterr().err.count("Compiling")) == (3, 1)
    compile_for(3, [Linear()], n_categories=100)
    compile_for(0, [])
    assert steps_run[3:] == [
        ("_sparse_linear", "Log-3"),
        ("_trees", "Squared-0"),
        ("_star", "Squared-0"),
    ]
    monkeypatch.setattr(_kernel_cache, "_installation", lambda: "upgraded")
    compile_for(0, [])
    assert len(steps_run) == 8


def test_after_the_command_no_fit_compiles(steps_run):
    assert main(["compile", "--jobs", "1"]) == 0
    assert ("_trees", "PoissonDeviance-0") in steps_run
    steps_run.clear()
    compile_for(2, [Linear()], n_categories=100)
    compile_for(0, [Linear(log_link=True)], target_range=(5.0, 9.0))
    assert steps_run == []
