"""Candidates that boost trees on a row for each window and step. They read all other columns."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from starhull._runtime import Deadline, raise_if_late, slices
from starhull.fitting import MAX_PLAIN_CATEGORIES, LeafwiseBoosting, Model
from starhull.forecasting._history import History, Origins
from starhull.forecasting._job import Job, TooLittleHistory
from starhull.forecasting._windows import Windows, draw_examples
from starhull.losses import Target
from starhull.tables import Dataset, FeatureColumns

_MAX_ROWS = 120_000
_MIN_ROWS = 100
_ROWS_PER_SECOND = 25_000  # Under a time limit.
_MAX_WINDOW_CELLS = 8_000_000
_STEPS_PER_WINDOW = 3
_ROWS_PER_VALUE = 4  # A value is a target once for each step, but a few of those will do.
_ROWS_PER_LEAF = 500
_ROWS_AT_ONCE = 200_000  # To predict.
_SHARE_TO_TRAIN = 0.6  # Of the time that is left.
_CORRECTING = LeafwiseBoosting(
    num_leaves=48, learning_rate=0.09, max_iter=150, min_samples_leaf=50, l2_regularization=10.0
)
_PLAIN = replace(_CORRECTING, max_iter=270, min_samples_leaf=15, colsample_bytree=0.9)

Columns = Iterator[tuple[np.ndarray, int]]  # Each has its number of categories, or 0.


def boosting(job: Job) -> np.ndarray:
    """Corrects each series' own Theta forecast."""
    rng, horizon = np.random.default_rng(job.seed), job.horizon
    n_rows = min(_count_rows(job), _ROWS_PER_VALUE * job.sizes.sum())
    examples = draw_examples(job, n_rows // min(horizon, _STEPS_PER_WINDOW), _MAX_WINDOW_CELLS, rng)
    known = np.flatnonzero(examples.weights)
    rows, steps = np.divmod(rng.choice(known, min(n_rows, len(known)), replace=False), horizon)
    errors = examples.errors[rows, steps].astype(float)
    target = Target(errors, None, examples.weights[rows, steps].astype(float))
    model = _fit(_CORRECTING, _window_columns(examples.windows, rows, steps), target, job)

    def predict(windows: Windows) -> np.ndarray:
        rows, steps = np.divmod(np.arange(windows.theta.size), horizon)
        return _predict(model, _window_columns(windows, rows, steps)).reshape(-1, horizon)

    return examples.windows.forecast(predict)


def calendar(job: Job) -> np.ndarray:
    """The plain fit of the table, with no lags: each value as a share of its series' mean."""
    history, panel, sizes = job.history, job.history.panel, job.sizes
    rng = np.random.default_rng(job.seed)
    drawn = np.sort(rng.choice(sizes.sum(), min(_count_rows(job), sizes.sum()), replace=False))
    series = np.searchsorted(sizes.cumsum(), drawn, "right")
    cells = job.training_ends[series] - (sizes.cumsum()[series] - drawn)
    # A series that has no training values is known by its first value.
    whole = history.statistics(Origins(np.arange(len(panel)), panel.starts + sizes.clip(1)), 1)
    mean, scale = whole.mean, np.where(whole.least >= 0, whole.mean, whole.scale)
    is_used = ~np.isnan(panel.values[cells]) & (scale[series] > 0)
    series, cells = series[is_used], cells[is_used]

    def columns(series: np.ndarray, cells: np.ndarray) -> Columns:
        yield from ((history.steps(series, cells), 0), (mean[series], 0))
        yield from _calendar_columns(history, series, cells)

    target = Target((panel.values[cells] - mean[series]) / scale[series])
    model = _fit(_PLAIN, columns(series, cells), target, job)
    series = job.origins.series.repeat(job.horizon)
    cells = (job.origins.cells[:, None] + np.arange(job.horizon)).ravel()
    batches = slices(len(cells), _ROWS_AT_ONCE)
    scores = np.concatenate([_predict(model, columns(series[b], cells[b])) for b in batches])
    return (mean[series] + scale[series] * scores).reshape(-1, job.horizon)


def _count_rows(job: Job) -> int:
    return int(np.clip(_ROWS_PER_SECOND * job.deadline.seconds_left, 3_000, _MAX_ROWS))


def _calendar_columns(history: History, series: np.ndarray, cells: np.ndarray) -> Columns:
    """All that is known of a cell ahead of its time."""
    panel, steps = history.panel, history.steps(series, cells)
    yield from ((phase, 0) for phase in history.phases(steps))
    if len(history.seasons) > 1 and (days := panel.timeline.days(steps)) is not None:
        dates = np.floor(days).astype(int).astype("M8[D]")
        yield (dates - dates.astype("M8[M]")).astype(float), 0
    for columns, rows in ((panel.static, series), (panel.known, cells)):
        for _, values, n_categories in columns:
            if n_categories <= MAX_PLAIN_CATEGORIES:
                yield values[rows], n_categories


def _window_columns(windows: Windows, rows: np.ndarray, steps: np.ndarray) -> Columns:
    history, lags, season = windows.history, windows.lags, windows.season
    series, origins = windows.origins.take(rows)
    # Other guesses at the step, as they differ from Theta's.
    theta = windows.scaled(windows.theta - windows.level, np.inf)[rows, steps]
    guesses = [lags[rows, steps % season - season * back] for back in (1, 2, 3)]
    guesses += [np.mean(guesses, axis=0), lags[rows, -1], windows.means[rows, 0]]
    echoes = [echo[rows, steps] for echo in windows.echoes[:2]]
    yield from ((values, 0) for values in (steps, theta, *echoes, *(np.array(guesses) - theta)))
    last_changes = lags[:, -3:] - lags[:, -3 - season : -season]
    quarters = [quarter.mean(axis=1) for quarter in np.array_split(lags, 4, axis=1)]
    summaries = [lags[:, -3:], last_changes, *quarters, lags.min(axis=1), lags.max(axis=1)]
    summaries += [windows.means, windows.unsigned]
    yield from ((values[rows], 0) for values in np.column_stack(summaries).T)
    yield from _calendar_columns(history, series, origins + steps)
    for _, values, n_categories in history.panel.known:
        # A price matters by how it differs from the prices of the values that were read.
        before = windows.of_column(values, 1 + np.arange(2 * season))
        for then in (before[rows, 0], before[rows, season - 1 - steps % season]):
            change = values[origins + steps] - then
            yield (change != 0 if n_categories > 2 else change), 0
            if not n_categories:  # As a share, it means the same for cheap and dear items.
                yield change / (np.abs(then) + np.abs(change) + 1e-30), 0
        if n_categories <= 2:
            yield values[origins + steps] - np.nan_to_num(before).mean(axis=1)[rows], 0
    for _, values, n_categories in history.panel.past:
        last, *earlier = windows.of_column(values, np.array([1, 2, 1 + history.season])).T
        if 0 < n_categories <= MAX_PLAIN_CATEGORIES:
            yield last[rows], n_categories
        # A number's own size would mostly tell the time, which trees then learn by heart.
        for other in earlier if not n_categories else ():
            yield ((last - other) / (np.abs(last) + np.abs(other) + 1e-30))[rows], 0


def _fit(learner: LeafwiseBoosting, columns: Columns, target: Target, job: Job) -> Model:
    """The last stage that there is time for."""
    if len(target) < _MIN_ROWS:
        raise TooLittleHistory
    floats = ((values.astype(float), n_categories) for values, n_categories in columns)
    data = Dataset(FeatureColumns.from_columns(floats, len(target)), target)
    n_leaves = int(np.clip(len(data) / _ROWS_PER_LEAF, 4, learner.num_leaves))
    learner = replace(learner, num_leaves=n_leaves, random_state=job.seed)
    training = Deadline(_SHARE_TO_TRAIN * job.deadline.seconds_left)
    stages = learner.stages(data, data.take(np.arange(0)), job.objective, 1)
    stage = next(stages)
    while training.seconds_left > 0 and (later := next(stages, None)):
        stage = later
    return stage.build()


def _predict(model: Model, columns: Columns) -> np.ndarray:
    raise_if_late()
    return model.predict(np.column_stack([values for values, _ in columns]).astype(float))
