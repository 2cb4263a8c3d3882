"""What the user asked of a fit, and the checks that need no table."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from numbers import Integral, Real
from typing import Any

from starhull._runtime import Deadline, InputError, UsageError, option
from starhull.losses import Loss
from starhull.mixing import check_limit
from starhull.model import MAX_BACKGROUND_ROWS, METRICS
from starhull.tables import ColumnKinds, Roles, as_headers

_MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of `fit_table` that apply once the table is read, and the running deadline."""

    deadline: Deadline
    roles: Roles
    max_weight: float | None = None
    log_target: bool = False
    estimators: list[tuple[str, Any]] | None = None
    extra_estimators: list[tuple[str, Any]] | None = None
    loss: str | Loss | None = None
    metric: str | None = None
    max_models: int | None = 2
    latency_budget: float | None = None
    target_range: tuple[float, float] | None = None
    cache: str | os.PathLike[str] | None = None
    n_jobs: int | None = None
    random_state: int = 0
    save_predictions: str | os.PathLike[str] | None = None
    categorical: Sequence[str] | None = None
    text: Sequence[str] | None = None
    exposure: str | None = None
    increasing: Sequence[str] | None = None
    decreasing: Sequence[str] | None = None
    family: str | None = None
    positive: Any = None
    false_positive_cost: float | None = None
    false_negative_cost: float | None = None
    background_rows: int = 64
    keep_rows: bool = False
    independent: bool = False
    force: bool = False

    @property
    def costs(self) -> tuple[float, float] | None:
        """Of a false positive and a false negative. One that is left out is 1."""
        given = self.false_positive_cost, self.false_negative_cost
        return None if given == (None, None) else (float(given[0] or 1), float(given[1] or 1))

    @property
    def names_classes(self) -> bool:
        """Whether some option is only for classes."""
        metric = METRICS.get(self.metric) if isinstance(self.metric, str) else None
        is_of_classes = metric is not None and metric.task == "classification"
        return is_of_classes or self.positive is not None or self.costs is not None

    @property
    def seeks_structure(self) -> bool:
        return not self.independent and self.roles.group is None and self.roles.time is None

    @property
    def times_records(self) -> bool:
        """Converting each of the user's estimators takes time, which only a budget repays."""
        return self.estimators is None or self.latency_budget is not None

    @property
    def kinds(self) -> ColumnKinds:
        return ColumnKinds(
            as_headers(self.categorical),
            as_headers(self.text),
            exposure=self.exposure,
            increasing=as_headers(self.increasing),
            decreasing=as_headers(self.decreasing),
            reads_text=self.family is None,
            keep_rows=self.keep_rows,
            takes_blanks=self.estimators is None,
        )

    def __post_init__(self) -> None:
        seed = self.random_state
        if not (isinstance(seed, Integral) and 0 <= seed <= _MAX_SEED):
            raise InputError(f"The seed is a whole number from 0 to {_MAX_SEED}, not {seed!r}.")
        check_limit(self.latency_budget)
        if not isinstance(self.exposure, str | None):
            raise InputError(
                "exposure is the header of a column of the table, as text, not "
                f"{type(self.exposure).__name__}."
            )
        if self.estimators is not None and (self.kinds.increasing or self.kinds.decreasing):
            raise InputError(
                "starhull cannot make your own estimators monotone: leave out estimators, or "
                "increasing and decreasing."
            )
        if self.family not in (None, "linear", "additive"):
            raise InputError(f"{option('family')} is linear or additive, not {self.family!r}.")
        if self.family and (self.estimators or self.extra_estimators or self.text):
            raise InputError(
                f"{option('family')} ships a model that can be printed, so it takes no "
                f"{option('text')} and none of your own estimators. Leave one out."
            )
        for name in ("false_positive_cost", "false_negative_cost"):
            cost = getattr(self, name)
            if cost is not None and not (isinstance(cost, Real) and 0 < cost < inf):
                raise InputError(f"{option(name)} is a finite number above 0, not {cost!r}.")
        count = self.background_rows
        if not (isinstance(count, Integral) and 0 <= count <= MAX_BACKGROUND_ROWS):
            raise InputError(
                f"{option('background_rows')} is a whole number from 0 to "
                f"{MAX_BACKGROUND_ROWS:,}, not {count!r}."
            )


def check_columns(target: str, roles: Roles) -> None:
    given = {"target": target, **roles._asdict()}
    for role, header in given.items():
        if not isinstance(header, str) and (header is not None or role == "target"):
            raise InputError(
                f"{role} is the header of a column of the table, as text, not "
                f"{type(header).__name__}."
            )
    headers = [target, *roles.headers]
    if repeated := [header for header in headers if headers.count(header) > 1]:
        raise UsageError(f"{repeated[0]!r} can be only one of {', '.join(map(option, given))}.")
