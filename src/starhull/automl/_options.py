"""What the user asked of a fit, and the checks that need no table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from starhull._runtime import Clock, InputError
from starhull.aggregation import check_limit
from starhull.losses import Loss
from starhull.tables import Roles

_MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """The arguments of `fit_table`, with a running `clock` in place of its time limit."""

    target: str
    task: str | None
    drop: Sequence[str]
    weight: str | None
    group: str | None
    time: str | None
    log_target: bool
    estimators: list[tuple[str, Any]] | None
    loss: str | Loss | None
    metric: str | None
    max_models: int | None
    latency_budget: float | None
    holdout: float | None
    target_range: tuple[float, float] | None
    clock: Clock | None
    cache: str | os.PathLike[str] | None
    n_jobs: int | None
    seed: int

    @classmethod
    def pick(cls, arguments: Mapping[str, Any], **changes: Any) -> Self:
        """From a caller's `arguments` of the same names, but for the `changes`."""
        given = {**arguments, **changes}
        seed, drop = given["seed"], given["drop"]
        if not (isinstance(seed, Integral) and 0 <= int(seed) <= _MAX_SEED):
            raise InputError(f"The seed is a whole number from 0 to {_MAX_SEED}, not {seed!r}.")
        given["seed"] = int(seed)
        given["drop"] = [drop] if isinstance(drop, str) else [] if drop is None else list(drop)
        return cls(**{field.name: given[field.name] for field in fields(cls)})

    @property
    def roles(self) -> Roles:
        return Roles(self.weight, self.group, self.time)

    def __post_init__(self) -> None:
        for role, header in {"target": self.target, **self.roles._asdict()}.items():
            if not isinstance(header, str) and (header is not None or role == "target"):
                raise InputError(
                    f"{role} is the header of a column of the table, as text, not "
                    f"{type(header).__name__}."
                )
        headers = [self.target, *self.roles.headers]
        if repeated := [header for header in headers if headers.count(header) > 1]:
            raise InputError(
                f"{repeated[0]!r} can be only one of --target, --weight, --group and --time."
            )
        holdout = self.holdout
        if holdout is not None and not (isinstance(holdout, Real) and 0 < holdout < 1):
            raise InputError(
                f"--holdout is a fraction between 0 and 1, such as 0.2, not {holdout!r}."
            )
        if self.log_target and self.task not in (None, "regression"):
            raise InputError("--log-target is for regression: leave it out, or change --task.")
        check_limit(self.latency_budget)
