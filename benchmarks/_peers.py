"""What `real_tables.py` compares with. Each takes a `Split` and gives the test predictions.

All run on one core. The boosters stop early on 15% of the rows, or when the time is up.
"""

import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

_VALIDATION_SHARE, _PATIENCE, _MAX_TREES = 0.15, 100, 10_000


def autogluon(split, seconds, time_serving):
    """Its best preset for CPUs. To `time_serving`, the bagged model is then refitted as one."""
    from autogluon.tabular import TabularPredictor

    start = time.perf_counter()
    metric = "log_loss" if split.n_classes else "mean_squared_error"
    with TemporaryDirectory() as folder:
        model = TabularPredictor("target", split.table.kind, metric, folder, verbosity=0)
        model.fit(
            split.X_train.assign(target=split.y_train),
            time_limit=seconds,
            presets="best_quality_v150",
            num_cpus=1,
            ag_args_ensemble={"fold_fitting_strategy": "sequential_local"},
            # On longer tables these overrun the limit by minutes.
            excluded_model_types=["RF", "XT", "KNN"] if len(split.X_train) > 20_000 else None,
        )

        def predict(X):
            if not split.n_classes:
                return model.predict(X).to_numpy()
            found = model.predict_proba(X)
            return found.reindex(columns=range(split.n_classes), fill_value=0).to_numpy()

        bagged, took = predict(split.X_test), time.perf_counter() - start
        if time_serving is None:
            return bagged, {}
        model.refit_full("best", num_cpus=1)
        model.persist()
        return bagged, {"seconds": took} | time_serving(predict, split)


def catboost(split, seconds):
    from catboost import CatBoostClassifier, CatBoostRegressor

    end = time.perf_counter() + seconds

    class InTime:
        def after_iteration(self, _):
            return time.perf_counter() < end

    X, X_test = (_with_text_filled(rows) for rows in (split.X_train, split.X_test))
    model = (CatBoostClassifier if split.n_classes else CatBoostRegressor)(
        _MAX_TREES,
        learning_rate=0.08,
        cat_features=[name for name in _labels(X) if name not in split.table.text],
        text_features=split.table.text or None,
        thread_count=1,
        verbose=False,
        allow_writing_files=False,
    )
    train, held = _early_stopping_rows(split)
    model.fit(
        X.iloc[train],
        split.y_train[train],
        eval_set=(X.iloc[held], split.y_train[held]),
        early_stopping_rounds=_PATIENCE,
        callbacks=[InTime()],
    )
    return model.predict_proba(X_test) if split.n_classes else model.predict(X_test)


def lightgbm(split, seconds):
    """Native categories. Of 31 and 127 leaves, the one that does better on the validation rows."""
    types = {
        name: pd.CategoricalDtype(split.X_train[name].dropna().unique())
        for name in _labels(split.X_train)
    }
    X, X_test = (
        rows.astype(types).set_axis(range(rows.shape[1]), axis=1)
        for rows in (split.X_train, split.X_test)
    )
    fits = [_boost(X, split, leaves, seconds) for leaves in (31, 127)]
    return min(fits, key=lambda fit: min(fit.best_score["valid_0"].values())).predict(X_test)


def encoded(split, seconds):
    """LightGBM on cross-fitted target means, counts, and a ridge model of categories and words."""
    start, labels = time.perf_counter(), _labels(split.X_train)
    X, X_test = (_with_text_filled(rows) for rows in (split.X_train, split.X_test))
    y = np.eye(split.n_classes)[split.y_train] if split.n_classes > 2 else split.y_train[:, None]
    pairs = [tuple(rows.drop(columns=labels).to_numpy(float) for rows in (X, X_test))]
    if labels:
        folds = KFold(5, shuffle=True, random_state=0)
        for column in y.T:
            means = TargetEncoder(target_type="continuous", smooth=10.0)
            pairs.append((means.fit_transform(X[labels], column), means.transform(X_test[labels])))
        for name in labels:
            counts = X[name].value_counts()
            pairs.append(tuple(rows[name].map(counts).fillna(0) for rows in (X, X_test)))
        coders = [(OneHotEncoder(handle_unknown="ignore"), labels)]
        coders += [(TfidfVectorizer(ngram_range=(1, 2), min_df=2), n) for n in split.table.text]
        wide = sparse.hstack([coder.fit_transform(X[on]) for coder, on in coders]).tocsr()
        wide_test = sparse.hstack([coder.transform(X_test[on]) for coder, on in coders])
        ridge = Ridge(alpha=10)
        scores = cross_val_predict(ridge, wide, y, cv=folds)
        pairs.append((scores, ridge.fit(wide, y).predict(wide_test)))
    X, X_test = (np.column_stack(columns) for columns in zip(*pairs, strict=True))
    leaves = 15 if len(X) < 10_000 else 63 if len(X) < 100_000 else 255
    return _boost(X, split, leaves, seconds - time.perf_counter() + start).predict(X_test)


def _boost(X, split, leaves, seconds):
    import lightgbm as lgb

    end, (train, held) = time.perf_counter() + seconds, _early_stopping_rows(split)

    def in_time(state):
        if time.perf_counter() > end:
            raise lgb.callback.EarlyStopException(state.iteration, state.evaluation_result_list)

    settings = {
        "objective": {0: "l2", 2: "binary"}.get(split.n_classes, "multiclass"),
        "num_class": split.n_classes if split.n_classes > 2 else 1,
        "learning_rate": 0.05,
        "num_leaves": leaves,
        "feature_fraction": 0.8,
        "num_threads": 1,
        "verbose": -1,
    }
    whole = lgb.Dataset(X, split.y_train)
    stops = [lgb.early_stopping(_PATIENCE, verbose=False), in_time]
    return lgb.train(
        settings, whole.subset(train), _MAX_TREES, [whole.subset(held)], callbacks=stops
    )


def _early_stopping_rows(split):
    """The first row of each class trains, so that the boosters know them all."""
    is_held = np.random.default_rng(0).random(len(split.y_train)) < _VALIDATION_SHARE
    if split.n_classes:
        is_held[np.unique(split.y_train, return_index=True)[1]] = False
    return np.flatnonzero(~is_held), np.flatnonzero(is_held)


def _labels(X):
    return list(X.select_dtypes(exclude=["number", "bool"]))


def _with_text_filled(X):
    return X.fillna(dict.fromkeys(_labels(X), "")).astype(dict.fromkeys(_labels(X), str))
