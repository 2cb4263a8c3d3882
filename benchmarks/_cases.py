"""Splits of real tables, scored as TabArena scores them, for `arena.py` and `portfolio.py`."""

import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from _tasks import MORE_TASKS, TASKS, load
from real_tables import TABLES, split_table
from sklearn.metrics import log_loss, roc_auc_score

FOLD_COLUMNS = ["fold_0", "fold_1", "fold_2"]
# These hold the same rows as one of TabArena's tables.
_IN_ARENA = ("concrete", "diamonds", "mlc_churn", "Pima.te")
OTHER_TASKS = {task.item: task for task in (*TASKS, *MORE_TASKS) if task.item not in _IN_ARENA}
OTHER_TASKS |= {table.name: table for table in TABLES if table.tuned_on}
_MAX_ROWS = 60_000


class Case(NamedTuple):
    """Both tables end in the column `target`, which holds numbers or class indices."""

    table: str
    split: int
    kind: str
    train: pd.DataFrame
    test: pd.DataFrame

    @property
    def name(self):
        return f"{self.table}-{self.split}"

    @property
    def options(self):
        task = "regression" if self.kind == "regression" else "classification"
        return {"task": task, "independent": True, "n_jobs": 1}


@cache
def arena_index(folder):
    return json.loads(Path(folder, "index.json").read_text())


def tables_named(folder, names):
    """By default those of the folder. "others" is all of `OTHER_TASKS`."""
    if names is None:
        return list(arena_index(folder))
    return list(OTHER_TASKS) if names == "others" else names.split(",")


def load_case(folder, table, split):
    """Of TabArena's nine splits, 0 is the one with published errors. Others come from Rdatasets."""
    if task := OTHER_TASKS.get(table):
        parts = split_table(task, split)[2:] if task in TABLES else load(task, split)
        X_train, X_test, y_train, y_test = (part[:_MAX_ROWS] for part in parts)
        X, y = pd.concat([X_train, X_test]), pd.Series(np.concatenate([y_train, y_test]))
        kind, is_test = task.kind, np.arange(len(X)) >= len(X_train)
    else:
        entry, rows = arena_index(folder)[table], pd.read_parquet(Path(folder, f"{table}.parquet"))
        kind, is_test = entry["kind"], rows[FOLD_COLUMNS[split // 3]].to_numpy() == split % 3
        X, y = rows.drop(columns=[entry["target"], *FOLD_COLUMNS]), rows[entry["target"]]
    y = y.to_numpy() if kind == "regression" else np.unique(y, return_inverse=True)[1]
    rows = X.assign(target=y)
    return Case(table, split, kind, rows[~is_test], rows[is_test])


def error(kind, prediction, y):
    """The RMSE, 1 - AUC for two classes, and the log loss for more."""
    if kind == "regression":
        return float(np.sqrt(np.mean((prediction - y) ** 2)))
    if kind == "binary":
        return 1 - roc_auc_score(y, prediction)
    shares = prediction / prediction.sum(axis=1, keepdims=True)
    return log_loss(y, shares, labels=range(prediction.shape[1]))
