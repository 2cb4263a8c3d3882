"""A job is one candidate on one split. A fit is what became of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, NamedTuple

import numpy as np

from starhull._runtime import Deadline, InputError, warn
from starhull.model import Status
from starhull.selection._scorer import Scores


class Split(NamedTuple):
    """Row indices. A `train` of None stands for all rows, as they came."""

    train: np.ndarray | None
    test: np.ndarray


def draw_splits(pairs: Iterable[tuple[Any, Any]], n_rows: int) -> list[Split]:
    """Draws a splitter's (train, test) pairs once, so that every candidate meets the same."""
    rows = np.arange(n_rows)
    splits = [Split(rows[train], rows[test]) for train, test in pairs]
    if not splits or not all(len(split.test) for split in splits):
        raise InputError(
            "cv gave no splits, or a split with no held-out rows. If cv is a generator, an "
            "earlier fit may have used it up: pass a splitter or a list."
        )
    return splits


class TimeBudget(NamedTuple):
    """A fit starts no stage that would take it past `seconds` of work, or past the `deadline`."""

    seconds: float = inf
    deadline: Deadline = Deadline()


class Job(NamedTuple):
    """A refit has no `split`. With no validation set to stop on, it is told its `last_stage`."""

    name: Any
    split: int | None
    budget: TimeBudget = TimeBudget()
    last_stage: int | None = None


class Failure(NamedTuple):
    """Why a candidate cannot be chosen. Only the status "failed" has a `detail`."""

    status: Status
    detail: str = ""
    is_type_error: bool = False

    @classmethod
    def from_error(cls, error: Exception) -> "Failure":
        return cls(Status.FAILED, f"{type(error).__name__}: {error}", isinstance(error, TypeError))

    def __str__(self) -> str:
        return self.detail or self.status.words


OUT_OF_TIME = Failure(Status.OUT_OF_TIME)


def list_failures(failures: Mapping[Any, Failure]) -> str:
    """One line for each distinct reason."""
    names: dict[Failure, list[str]] = {}
    for name, failure in failures.items():
        names.setdefault(failure, []).append(str(name))
    if len(late := names.get(OUT_OF_TIME, [])) > 3:
        names[OUT_OF_TIME] = [f"{late[0]} and {len(late) - 1} more"]
    return "\n".join(f"  {', '.join(group)}: {failure}" for failure, group in names.items())


def warn_of_left_out(failures: Mapping[Any, Failure]) -> None:
    if failures:
        warn(f"Some candidates were left out:\n{list_failures(failures)}")


@dataclass(eq=False)
class Fit:
    """What became of a job. Only a refit keeps its `model`.

    Attributes
    ----------
    prediction : ndarray or None
        For the validation set, from the stage that does best on it. That is optimistic until one
        stage has been chosen for all the splits, from `stage_predictions`.
    stage_seconds : list of float
        The working time up to the end of each stage.
    was_cut_short : bool
        Whether the time budget ended the fit.
    scores : dict
        A search's, on the "test" rows and perhaps the "train" rows. A fit that has them has no
        `failure`; if its predictions cannot be mixed, `unmixable` says why.
    """

    name: Any
    split: int | None
    fit_time: float = 0.0
    predict_time: float = 0.0
    prediction: np.ndarray | None = None
    stage_predictions: list[np.ndarray] = field(default_factory=list)
    stage_seconds: list[float] = field(default_factory=list)
    was_cut_short: bool = False
    scores: dict[str, Scores] = field(default_factory=dict)
    model: Any = None
    failure: Failure | None = None
    unmixable: Failure | None = None
