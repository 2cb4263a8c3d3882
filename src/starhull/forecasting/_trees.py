"""Candidates that boost trees on a row for each window and step. They read all other columns."""

from collections.abc import Iterator

import numpy as np

from starhull._runtime import Deadline, raise_if_late, slices
from starhull.fitting import MAX_PLAIN_CATEGORIES, LeafwiseBoosting, Model
from starhull.forecasting._history import History, Origins
from starhull.forecasting._job import Job, TooLittleHistory
from starhull.forecasting._windows import Windows, draw_examples
from starhull.losses import Target
from starhull.tables import Dataset, FeatureColumns

_MAX_ROWS = 150_000
_MIN_ROWS = 100
_ROWS_PER_SECOND = 25_000  # Under a time limit.
_MAX_WINDOW_CELLS = 8_000_000
_STEPS_PER_WINDOW = 3
_ROWS_AT_ONCE = 200_000  # To predict.
_SHARE_TO_TRAIN = 0.6  # Of the time that is left.

Columns = Iterator[tuple[np.ndarray, int]]  # Each has its number of categories, or 0.


def boosting(job: Job) -> np.ndarray:
    rng, horizon, n_rows = np.random.default_rng(job.seed), job.horizon, _count_rows(job)
    examples = draw_examples(job, n_rows // min(horizon, _STEPS_PER_WINDOW), _MAX_WINDOW_CELLS, rng)
    known = np.flatnonzero(examples.weights)
    rows, steps = np.divmod(rng.choice(known, min(n_rows, len(known)), replace=False), horizon)
    changes, weights = (a[rows, steps].astype(float) for a in (examples.changes, examples.weights))
    model = _fit(
        _window_columns(examples.windows, rows, steps), Target(changes, None, weights), job
    )
    forecasts = np.empty((len(job.origins.cells), horizon))
    for batch in slices(len(forecasts), _ROWS_AT_ONCE // horizon):
        windows = examples.windows.at(job.origins.take(batch))
        rows, steps = np.divmod(np.arange(forecasts[batch].size), horizon)
        changes = _predict(model, _window_columns(windows, rows, steps))
        forecasts[batch] = windows.to_values(changes.reshape(-1, horizon))
    return forecasts


def calendar(job: Job) -> np.ndarray:
    """The plain fit of the table, with no lags: each value as a share of its series' mean."""
    history, panel, rng = job.history, job.history.panel, np.random.default_rng(job.seed)
    sizes = (job.training_ends - panel.starts).clip(0)
    if sizes.sum() < _MIN_ROWS:
        raise TooLittleHistory
    drawn = np.sort(rng.choice(sizes.sum(), min(_count_rows(job), sizes.sum()), replace=False))
    series = np.searchsorted(sizes.cumsum(), drawn, "right")
    cells = job.training_ends[series] - (sizes.cumsum()[series] - drawn)
    # A series that starts after the cut has its size from the values before its origin.
    whole = history.statistics(
        Origins(np.arange(len(panel)), np.maximum(job.training_ends, panel.starts + 1)), 1
    )
    mean, scale = whole.mean, np.where(whole.least >= 0, whole.mean, whole.scale)
    is_used = ~np.isnan(panel.values[cells]) & (scale[series] > 0)
    series, cells = series[is_used], cells[is_used]

    def columns(series: np.ndarray, cells: np.ndarray) -> Columns:
        yield history.steps(series, cells), 0
        yield mean[series], 0
        yield from _calendar_columns(history, series, cells)

    target = Target((panel.values[cells] - mean[series]) / scale[series])
    model = _fit(columns(series, cells), target, job)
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
    same_phase = [lags[rows, steps % season - season * back] for back in (1, 2, 3)]
    last_changes = lags[:, -3:] - lags[:, -3 - season : -season]
    naive, *earlier = same_phase
    yield from ((values, 0) for values in (steps, naive, *(same - naive for same in earlier)))
    yield np.mean(same_phase, axis=0) - naive, 0
    yield lags[:, -1][rows] - naive, 0
    yield windows.means[rows, 0] - naive, 0
    if windows.echo.size:
        yield windows.echo[rows, steps], 0
    halves = [half.mean(axis=1) for half in np.array_split(lags, 4, axis=1)]
    summaries = (
        lags[:, -3:],
        last_changes,
        windows.means,
        windows.unsigned,
        *halves,
        lags.min(axis=1),
        lags.max(axis=1),
    )
    yield from ((values[rows], 0) for values in np.column_stack(summaries).T)
    yield from _calendar_columns(history, series, origins + steps)
    for _, values, n_categories in history.panel.known:
        # A price matters by how it differs from the prices of the values that were read.
        before = windows.of_column(values, np.arange(1, max(season, 1) * 2 + 1))
        ahead, then = values[origins + steps], before[rows, season - 1 - steps % season]
        if n_categories > 2:
            yield (ahead != then).astype(float), 0
        else:
            yield from ((ahead - then, 0), (ahead - np.nan_to_num(before).mean(axis=1)[rows], 0))
            yield ahead - before[rows, 0], 0
    for _, values, n_categories in history.panel.past:
        last, *earlier = windows.of_column(values, np.array([1, 2, 1 + season])).T
        if n_categories <= MAX_PLAIN_CATEGORIES:
            yield last[rows], n_categories
        for other in earlier if not n_categories else ():
            yield ((last - other) / (np.abs(last) + np.abs(other) + 1e-30))[rows], 0


def _as_dataset(columns: Columns, target: Target | None = None) -> Dataset:
    listed = [(np.asarray(values, float), n_categories) for values, n_categories in columns]
    n_rows = len(listed[0][0])
    return Dataset(FeatureColumns.from_columns(listed, n_rows), target or Target(np.zeros(n_rows)))


def _fit(columns: Columns, target: Target, job: Job) -> Model:
    """The last stage that there is time for."""
    if len(target) < _MIN_ROWS:
        raise TooLittleHistory
    data = _as_dataset(columns, target)
    learner = LeafwiseBoosting(
        num_leaves=int(np.clip(len(data) / 300, 4, 48)),
        learning_rate=0.06,
        max_iter=250,
        min_samples_leaf=30,
        colsample_bytree=0.6,
        l2_regularization=10.0,
        random_state=job.seed,
    )
    training = Deadline(_SHARE_TO_TRAIN * job.deadline.seconds_left)
    for stage in learner.stages(data, data.take(np.arange(0)), job.objective, 1):  # noqa: B007
        if training.seconds_left < 0:
            break
    return stage.build()


def _predict(model: Model, columns: Columns) -> np.ndarray:
    raise_if_late()
    return model.predict(np.column_stack([values for values, _ in columns]).astype(float))
