"""On few rows, the honest loss must be that of the stage that ships."""

import numpy as np
import pandas as pd
import pytest

from starhull import fit_table
from starhull.fitting.selection._cross_validation import StagePaths
from starhull.losses import Squared, Target, objective_of


def test_a_fold_that_stopped_early_sets_a_limit_if_most_did():
    # Every path is the same line, but two folds left it early, and one would follow it for ever.
    line = [np.array([1.0, 2.0]) * stage for stage in range(10)]
    targets = [Target(line[1]), Target(line[1]), Target(9 * line[1])]
    paths = StagePaths([line[:3], line[:3], line], targets, objective_of(Squared(), 0))
    assert paths.best() == 2
    np.testing.assert_allclose(paths.honest(2), line[1])


@pytest.mark.filterwarnings("ignore:Categories unseen", "ignore:These rows are far")
def test_a_hundred_rows_neither_overfit_the_refit_nor_flatter_it_much():
    stated, later = [], []
    for seed in range(16):
        table = pd.read_csv("examples/credit.csv").sample(frac=1, random_state=seed)
        model = fit_table(table[:100], "Status", n_jobs=1, random_state=seed)
        assert model.summary.metrics["log_loss"] == pytest.approx(model.summary.honest_loss)
        stated.append(model.summary.honest_loss)
        later.append(model.evaluate(table[100:]).loss)
    assert np.mean(later) < 0.54
    assert 0.9 < np.mean(stated) / np.mean(later) < 1.1
