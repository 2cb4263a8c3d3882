"""The peers of `forecast`. Each gives a row for each test row, and spends no time on intervals."""

from functools import partial

import numpy as np
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import ExpandingMean, RollingMean
from mlforecast.target_transforms import Differences, LocalStandardScaler
from statsforecast import StatsForecast, models

# For each frequency, the calendar's features and the lags beyond the usual ones.
CALENDARS = {
    "QS": (["quarter"], []),
    "MS": (["month"], [36]),
    "W": (["dayofyear"], [26, 51, 52, 53]),
    "D": (["dayofweek", "dayofyear"], [21, 28, 364]),
    "h": (["hour", "dayofweek"], [72, 144, 168, 169]),
    "30min": (["hour", "minute", "dayofweek", "dayofyear"], [336, 337]),
}


def statsforecast(name, task, train, test, n_jobs):
    train, settings = task.filled(train)[["unique_id", "ds", "y"]], {}
    if name == "AutoARIMA":  # Its exact search takes hours on long or monthly series.
        settings["approximation"] = task.season >= 12 or train.unique_id.value_counts().max() > 150
    model = getattr(models, name)(season_length=task.season, **settings)
    table = StatsForecast([model], task.frequency, n_jobs).forecast(df=train, h=task.horizon)
    return table.rename(columns={name: "prediction"}), {}


def lightgbm(task, train, test, differences, n_jobs):
    """A recursive model of all the series, each differenced at these lags and then scaled."""
    calendar, long_lags = CALENDARS.get(task.frequency, ([], []))
    window, objective = max(task.season, 3), "l2" if task.metric == "RMSE" else "l1"
    trees = LGBMRegressor(objective=objective, n_estimators=400, learning_rate=0.05, num_leaves=63)
    model = MLForecast(
        {"prediction": trees.set_params(colsample_bytree=0.8, n_jobs=n_jobs, verbose=-1)},
        task.frequency,
        lags=[*range(1, max(2 * task.season, 8) + 1), *long_lags],
        lag_transforms={1: [RollingMean(window), RollingMean(4 * window, 1), ExpandingMean()]},
        date_features=calendar,
        target_transforms=[Differences(differences)] * bool(differences) + [LocalStandardScaler()],
    )
    model.fit(task.filled(train), static_features=[], dropna=False)
    future = test[list(task.known)].assign(unique_id=task.ids(test), ds=test.time)
    return model.predict(task.horizon, X_df=future if task.known else None).prediction


def mlforecast(task, train, test, n_jobs):
    """The horizon before the test part chooses one kind of differences, or the mean of all."""
    counts = train.y.groupby(task.ids(train)).count()
    earlier = task.only(counts.index[counts > task.horizon + task.season + 2]).backtest()
    parts, kinds = earlier.split(), sorted({(), (1,), (task.season,)})
    backtests = {kind: lightgbm(earlier, *parts, kind, n_jobs) for kind in kinds}

    def loss(chosen):
        prediction = np.mean([backtests[kind] for kind in chosen], axis=0)
        return np.mean(earlier.errors(*parts, prediction)[task.metric])

    best = min([kinds, *([kind] for kind in kinds)], key=loss)
    prediction = np.mean([lightgbm(task, train, test, kind, n_jobs) for kind in best], axis=0)
    return test.assign(prediction=prediction), {"differences": best}


PEERS = {name: partial(statsforecast, name) for name in ("AutoETS", "AutoTheta", "AutoARIMA")}
PEERS["mlforecast"] = mlforecast
