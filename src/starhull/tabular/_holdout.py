"""Rows that are kept from a fit, and the certificate that they then give."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from starhull._errors import InputError, StarhullWarning
from starhull.estimators._cross_validation import cross_validate
from starhull.estimators._fitting import Candidate, Split
from starhull.estimators._runner import OnProgress, Runner
from starhull.estimators._selection import list_failures
from starhull.estimators._target import Target
from starhull.model import TableModel
from starhull.model._evaluation import Evaluation, evaluate_predictions
from starhull.tables import Table, TrainingData, read_training
from starhull.tables._labelled import Labelled
from starhull.tables._split import data_rows, draw_rows, only_rows

_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Reserve:
    """The marked rows of a table, or else all of them."""

    table: Table
    rows: np.ndarray | None = None


def read_apart(
    table: Table,
    target: str,
    *,
    task: str | None,
    drop: Sequence[str],
    holdout: float | None,
    test: Table | None,
    seed: int,
) -> tuple[TrainingData, Reserve | None]:
    """The rows to fit, read as if there were no others, and the rows to certify on."""
    if test is not None and _is_same_file(table, test):
        raise InputError("--test is the table to fit, so its rows are not fresh. Use --holdout.")
    if holdout is None:
        data = read_training(table, target, task=task, drop=drop)
        return data, None if test is None else Reserve(test)
    if test is not None:
        raise InputError("--holdout and --test both name the rows to certify on: give only one.")
    if not (isinstance(holdout, Real) and 0 < holdout < 1):
        raise InputError(f"--holdout is a fraction between 0 and 1, such as 0.2, not {holdout!r}.")
    dropped = [drop] if isinstance(drop, str) else drop
    rows = data_rows(table, [name for name in table.names if name not in dropped] or table.names)
    held = draw_rows(rows, holdout, seed)
    data = read_training(only_rows(table, ~held), target, task=task, drop=drop)

    # The reader saw the held-out rows as empty, and counted them among those with no target.
    notes = [note for note in data.notes if not note.endswith(f"they have no {target!r}.")]
    notes.append(f"Held out {held.sum():,} of {rows.sum():,} rows at random, to certify on.")
    if n_missing := np.count_nonzero(rows & ~held) - len(data.y):
        notes.append(f"Left out {n_missing:,} of the other rows: they have no {target!r}.")
    return replace(data, notes=notes), Reserve(table, held)


def _is_same_file(one: Table, other: Table) -> bool:
    first, second = Path(one.label), Path(other.label)
    return first.is_file() and second.is_file() and first.samefile(second)


def certify_fit(
    model: TableModel,
    star: Any,
    data: TrainingData,
    fresh: Labelled,
    X_fresh: np.ndarray,
    on_progress: OnProgress,
) -> Evaluation:
    """Certify `model` itself, against every candidate fitted on the same rows as its members."""
    mixture = model._mixture()
    usable = {line.name for line in model.summary.leaderboard if line.failure is None}
    others = [
        Candidate(name, estimator)
        for name, estimator in star.estimators
        if name in usable and name not in mixture.members
    ]
    low, high = star.mixture_.target_range or (-inf, inf)
    target = Target(
        y=np.concatenate([data.y, fresh.y]),
        loss=mixture.loss,
        classes=mixture.classes,
        target_range=mixture.target_range,
        floor=low,
    )
    split = Split(0, *np.split(np.arange(len(target.y)), [len(data.y)]))
    rest = cross_validate(
        others,
        np.vstack([data.X, X_fresh]),
        target,
        [split],
        Runner(n_jobs=star.n_jobs, cache=star.cache, on_progress=on_progress),
    )
    if rest.failures:
        message = f"The certificate leaves out some candidates:\n{list_failures(rest.failures)}"
        warnings.warn(message, StarhullWarning, stacklevel=4)
        has_failed = [name in rest.failures for name in mixture.names or ()]
        mixture = replace(mixture, risks=np.where(has_failed, inf, mixture.risks))
    predictions = {name: np.minimum(values, high) for name, values in rest.predictions.items()}
    predictions |= model._predict_members([X_fresh])
    return evaluate_predictions(mixture, predictions, fresh.y, fresh.n_missing, _CONFIDENCE)
