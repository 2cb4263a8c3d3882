"""The candidates of a table's fit: the portfolio, the user's estimators, or both."""

import numpy as np

from starhull._runtime import warn
from starhull.automl._options import FitOptions
from starhull.automl._portfolio import default_portfolio
from starhull.automl._task import TableTask
from starhull.automl._trials import estimate_seconds, why_unsavable
from starhull.data import Dataset
from starhull.learners import TableSize, check_candidates, with_weights
from starhull.selection import Candidate

_ESTIMATE_RATIO = 1.5  # Estimates of the linear model tend to be high by more than this.


def gather_candidates(task: TableTask, options: FitOptions) -> dict[str, Candidate]:
    """In a race the user's estimators run second, while most of the time is still left."""
    data, portfolio = task.table.data, {}
    if options.estimators is None:
        seed, n_columns = int(options.random_state), data.columns.shape[1]
        portfolio = default_portfolio(data.target, task.objective, seed, n_columns)
    kind = "classifier" if data.target.n_classes else "regressor"
    own = {} if options.estimators is None else check_candidates(options.estimators, kind, ())
    if options.extra_estimators:
        own |= check_candidates(options.extra_estimators, kind, [*portfolio, *own])
    learners = with_weights(own, data.target.sample_weight, {})
    given = {}
    for name, learner in learners.items():
        if (reason := why_unsavable(learner, data, task.objective)) is not None:
            warn(f"If {name!r} is chosen, the model will predict but cannot be saved. {reason}")
        measured = None
        if portfolio and options.deadline.is_set:  # It cannot be interrupted once it has started.
            train = data.take(task.splits[0].train)
            measured = estimate_seconds(
                learner, train, task.objective, options.deadline.seconds_left
            )
        given[name] = Candidate(learner, measured_seconds=measured)
    # The first candidate is never interrupted, so it must be small enough for the time limit.
    seconds = _ESTIMATE_RATIO * options.deadline.seconds_left / (len(task.splits) + 1)
    first = {
        name: Candidate(portfolio[name].learner.within(seconds, table_size(data)))
        for name in list(portfolio)[:1]
    }
    rest = {name: candidate for name, candidate in portfolio.items() if name not in first}
    return first | given | rest


def table_size(data: Dataset) -> TableSize:
    n_one_hot = int(np.clip(data.columns.n_categories, 1, 50).sum())
    return TableSize(*data.columns.shape, n_one_hot, max(1, data.target.n_classes - 1))
