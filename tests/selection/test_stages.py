"""On few rows, the honest loss must be that of the stage that ships."""

import numpy as np
import pandas as pd
import pytest

from starhull import fit_table
from starhull.data import Target
from starhull.losses import Squared, objective_of
from starhull.selection._stages import StagePaths


def test_a_fold_that_stopped_early_is_scored_where_the_others_went_on():
    # Every path is the same line, but two folds left it early, and one would follow it for ever.
    line = [np.array([1.0, 2.0]) * stage for stage in range(10)]
    targets = [Target(line[1]), Target(line[1]), Target(9 * line[1])]
    paths = StagePaths([line[:3], line[:3], line], targets, objective_of(Squared(), 0))
    assert paths.best() == 9
    np.testing.assert_allclose(paths.honest(0, may_extend=True), line[9])
    np.testing.assert_allclose(paths.honest(0, may_extend=False), line[2])
    np.testing.assert_allclose(paths.honest(2, may_extend=True), line[1])


@pytest.mark.filterwarnings("ignore:Categories unseen")
def test_a_refit_that_overfits_does_not_get_the_score_of_folds_that_stopped():
    """On these rows one fold goes on for 45 stages, and the others stop after 4 to 20."""
    table = pd.read_csv("examples/credit.csv").sample(frac=1, random_state=3)
    model = fit_table(table[:100], "Status", n_jobs=1, random_state=3)
    assert model.summary.honest_loss > 1.1 * model.summary.selection_loss
    assert model.summary.metrics["log_loss"] == pytest.approx(model.summary.honest_loss)
    assert not model.evaluate(table[100:]).loss_has_risen
