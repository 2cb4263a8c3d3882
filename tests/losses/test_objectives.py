"""Objectives agree with their losses, and the registry is all that a new loss needs."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.losses import NAMED_LOSSES, Log, Power, Squared, objective_of

GUIDE = (Path(__file__).parents[2] / "docs/contributing.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```(?:py|diff)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
CASES = [
    *(
        (loss, 2 * (loss.task == "classification"))
        for loss in NAMED_LOSSES.values()
        if loss.takes != "scores"
    ),
    *((Log(), 3), (Power(1.5), 0), (Power(4), 0)),
]


@pytest.mark.parametrize(("loss", "n_classes"), CASES, ids=repr)
def test_the_gradient_is_that_of_the_score_loss_and_the_inverse_link_restores_the_units(
    loss, n_classes
):
    rng = np.random.default_rng(0)
    labels = rng.integers(n_classes, size=200) if n_classes else 1e3 * rng.exponential(size=200)
    weights = rng.uniform(0.5, 1.5, 200)
    y, objective, inverse_link = objective_of(loss, n_classes).standardize(labels, weights)
    start = objective.initial_scores(y, weights)
    scores = start + rng.normal(size=(200, len(start)))
    gradient, hessian = objective.gradient_and_hessian(scores, y)
    expected = objective.score_loss.gradient(scores if n_classes > 2 else scores[:, 0], y)
    np.testing.assert_allclose(gradient, expected.reshape(200, -1), atol=1e-12)
    assert (hessian > 0).all()
    if objective.predicts_mean and loss != NAMED_LOSSES["rmsle"]:
        means = (
            np.bincount(labels, weights) / weights.sum()
            if n_classes
            else np.average(labels, weights=weights)
        )
        np.testing.assert_allclose(inverse_link(start[None])[0], means)
    if not n_classes:
        perfect = np.log(y) if objective.link == "log" else y
        np.testing.assert_allclose(inverse_link(perfect[:, None])[:, 0], labels)


def test_a_loss_that_declares_no_objective_is_refused_by_name():
    class Cubed(Squared):
        def value(self, prediction, y):
            return abs(prediction - y) ** 3

    table = pd.DataFrame({"x": np.arange(20) % 7, "y": np.arange(20.0)})
    with pytest.raises(starhull.InputError, match=r"cannot be trained for the .*Cubed"):
        starhull.fit_table(table, "y", loss=Cubed())


def test_the_manuals_new_loss_needs_its_module_and_one_line(tmp_path):
    """Only those two files are replaced, so the kernels come from the package's own cache."""
    module, line, _ = EXAMPLES
    registry = (Path(starhull.__file__).parent / "losses/_registry.py").read_text("utf-8")
    (tmp_path / "_expectile.py").write_text(module, "utf-8")
    (tmp_path / "_registry.py").write_text(registry.removesuffix(")\n") + f"{line[1:]})", "utf-8")
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    pd.DataFrame({"x": x, "y": rng.gamma(5, np.exp(x))}).to_csv(tmp_path / "t.csv", index=False)
    script = """
import os, sys, starhull.losses
sys.path.insert(0, sys.argv[1])
starhull.losses.__path__.insert(0, os.getcwd())
import numpy
from scipy.stats import expectile
from starhull import LinearRegressor, load
from starhull.cli import main
from pytest import MonkeyPatch
from tests.internals import use_candidates
use_candidates(MonkeyPatch(), "boosting")
assert main("fit t.csv --target y --loss expectile:0.8 --jobs 1".split()) == 0
assert main("evaluate t.starhull t.csv".split()) == 0
assert load("t.starhull").summary.beats_constant
x, y = numpy.loadtxt("t.csv", delimiter=",", skiprows=1).T
linear = LinearRegressor("expectile:0.8", alpha=0.01).fit(0 * x[:, None], y)
assert linear.converged_ and numpy.isclose(linear.intercept_, expectile(y, 0.8), rtol=1e-3)
"""
    command = [sys.executable, "-c", script, Path(__file__).parents[2]]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "Expectile loss (level 0.8)" in printed
