"""Predicting a number, as it is or through its logarithm."""

from dataclasses import replace
from math import inf
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta, structs

from starhull._runtime import InputError, option, warn
from starhull.graph import (
    COLUMN_OF_ONES,
    LARGEST,
    Clip,
    Function,
    Impute,
    Part,
    Product,
    Rescale,
    Select,
    Within,
    apply_part,
    chain,
)
from starhull.losses import (
    Objective,
    Quantile,
    SquaredLog,
    Target,
    check_interval,
    degree_of,
    describe_domain,
    has_log_link,
    loss_name,
    outside_domain,
    resolve_loss,
    scale_loss,
)
from starhull.mixing import Intervals, either_way, is_at_least
from starhull.model._options import FitOptions
from starhull.model.task._base import Task
from starhull.model.task._metrics import (
    ANY,
    METRICS_OF_NUMBERS,
    UP_TO_ONE,
    Estimate,
    Metric,
    mean,
    mean_loss,
    share_explained,
)
from starhull.tables import Cells, Schema, read_numbers, refuse_missing_codes

_ROWS_TO_SHOW_SIGN = 50  # Fewer may all be positive by chance.
_MIN_CALIBRATION_ROWS = 19  # With fewer, the 5% beyond each end of an interval is under one row.
# The exponential of a logarithm can round past the target that it came from, by under this share.
_ROUNDING = 1e-14
_AVERAGES = {"squared_error": "a geometric mean", "absolute_error": "a median"}


class NumberTask(Task, frozen=True, kw_only=True, tag="number"):
    """Predicts a number as it is. `target_range` is in the target's units."""

    name: ClassVar[str] = "regression"
    estimator_kind: ClassVar[str] = "regressor"
    losses_take: ClassVar[str] = "means"
    n_error_models: ClassVar[int] = 1  # It predicts their size, which scales the intervals.

    target_range: tuple[float, float] | None = None

    @classmethod
    def read(
        cls, schema: Schema, target: Target, positions: np.ndarray, options: FitOptions
    ) -> tuple[Self, Target]:
        requested = options.loss
        if requested is None and target.exposure is not None and target.y.min() >= 0:
            requested = "poisson"
        task = cls(loss=cls._read_loss(requested, schema.target), target_range=options.target_range)
        task._check_options(schema, target.y)
        target = task.to_fitted_scale(target, positions, schema.target)
        for keyword in ("false_positive_cost", "false_negative_cost", "positive"):
            if getattr(options, keyword) is not None:
                raise cls._no_classes(keyword)
        if requested is not None:
            scaled = resolve_loss(scale_loss(requested, target.y, target.sample_weight))
            task = structs.replace(task, loss=scaled)
        return task, target

    def _check_options(self, schema: Schema, y: np.ndarray) -> None:
        loss, name = self.objective.loss, option("target_range")
        if schema.exposure and degree_of(loss) is None:
            raise InputError(
                f"{option('exposure')} needs a loss that treats a rate as it does a total, which "
                f"{loss_name(loss)} does not. Use poisson, gamma, tweedie, squared_error, "
                "absolute_error or quantile."
            )
        if self.target_range is not None:
            low, high = check_interval(name, self.target_range, loss.target_domain)
            if y.min() < low or y.max() > high:
                raise InputError(
                    f"{schema.target!r} runs from {y.min():g} to {y.max():g}, outside {name} "
                    f"{low:g} {high:g}. Correct the table, or give a range that covers every "
                    "target."
                )

    def has_targets(self, cells: Cells, schema: Schema) -> bool:
        numbers = cells.numbers(schema.decimal or ".", schema.target_unit)
        return bool((numbers.bad | ~np.isnan(numbers.values)).any())

    def read_cells(
        self, cells: Cells, schema: Schema, decimal: str | None, is_holdout: bool
    ) -> tuple[np.ndarray, int]:
        values = read_numbers(cells, decimal, schema.target_unit)
        cells.sign()  # It refuses numbers on two scales.
        low, high = self.target_range or (-inf, inf)
        cells.refuse(
            (values < low) | (values > high),
            f"is outside the model's target range, {low:g} to {high:g}. Correct the cell, or fit "
            "with a range and a loss that cover it.",
        )
        if not is_holdout:  # Its targets were checked among those of the whole table.
            refuse_missing_codes(cells, values)
        return values, 0

    def to_fitted_scale(self, target: Target, positions: np.ndarray, name: str) -> Target:
        loss, y = self.objective.loss, target.y
        if (wrong := outside_domain(loss, y)).any():
            first = wrong.argmax()
            other = f"{option('loss', 'tweedie:1.5')}, which allows 0" if y.min() == 0 else None
            raise InputError(
                f"The {loss_name(loss)} loss needs every {name!r} to be {describe_domain(loss)}, "
                f"but it is {y[first]:g} in row {positions[first] + 1:,}. Correct or remove such "
                f"rows, or use {other or 'another loss'}."
            )
        return target

    @property
    def fitted_range(self) -> tuple[float, float] | None:
        return self.target_range

    def training_objective(self, target: Target) -> Objective:
        """Keeps predictions from going below 0, if the target never does in many rows."""
        objective = self.objective
        if target.exposure is None:  # Otherwise it is the rate that has a floor.
            objective = objective.with_floor(target.y)
        if not self.target_range and len(target) >= _ROWS_TO_SHOW_SIGN and target.y.min() >= 0:
            return replace(objective, floor=max(objective.floor, 0.0))
        return objective

    def notes(self, schema: Schema) -> list[str]:
        exposure = schema.exposure
        return [f"Each prediction is {exposure.name!r} times a fitted rate."] if exposure else []

    def describe_score(self) -> str:
        return "log of the prediction" if has_log_link(self.loss) else "prediction"

    def metrics(self) -> dict[str, Metric]:
        return {name: m.after(self._in_target_units) for name, m in METRICS_OF_NUMBERS.items()}

    def reported_metrics(self, target: Target) -> dict[str, Metric]:
        metrics = self.metrics()
        if self.to_target_units(target.y[target.weights > 0].min()) < 0:
            del metrics["rmsle"]
        if isinstance(self.loss, Quantile):
            metrics["coverage"] = Metric(lambda p, target: mean(target.y <= p, target.weights))
        elif has_log_link(self.loss):
            metrics["d2"] = Metric(self._deviance_explained, UP_TO_ONE)
        return metrics

    def segment_metrics(self) -> dict[str, Metric]:
        bias = Metric(lambda prediction, target: mean(prediction - target.y, target.weights), ANY)
        return {"bias": bias.after(self._in_target_units)}

    def _in_target_units(self, prediction: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        return self.to_target_units(prediction), replace(target, y=self.to_target_units(target.y))

    def _deviance_explained(self, prediction: np.ndarray, target: Target) -> Estimate:
        objective = replace(self.objective, target_range=None)
        constant = target.repeat(target.best_constant(objective))
        deviance, null = (mean_loss(objective.loss, p, target) for p in (prediction, constant))
        return share_explained(deviance, null, target.y)

    def interval_names(self) -> list[str]:
        return ["lower", "upper"]

    def interval_graph(self, intervals: Intervals, level: float, schema: Schema) -> Part:
        n_features = len(schema.features)
        is_never_negative = has_log_link(self.loss) or isinstance(self.loss, SquaredLog)
        limits = self.fitted_range or (0.0 if is_never_negative else -inf, inf)
        ends = intervals.bounds(level, n_features, limits)
        if schema.exposure is None:
            return ends
        # With no exposure, nothing can happen.
        is_exposed = chain(Select(np.full(2, n_features - 1)), is_at_least(np.full(2, 5e-324)))
        return chain(Product((ends, is_exposed)), Impute(np.zeros(2)))  # 0 times infinity is NaN.

    def is_covered(self, intervals: np.ndarray, y: np.ndarray) -> np.ndarray:
        values = self.to_target_units(y)
        return (intervals[:, 0] <= values) & (values <= intervals[:, 1])

    def conformity(
        self, intervals: Intervals, features: np.ndarray, prediction: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """The residual, divided by the size that the intervals expect of it."""
        inputs = np.column_stack([features, prediction])
        return (y - prediction) / apply_part(intervals.scale or COLUMN_OF_ONES, inputs)[:, 0]

    def adapt_intervals(
        self, intervals: Intervals, scores: np.ndarray, target: Target, is_ordered: bool
    ) -> tuple[Intervals, np.ndarray]:
        """Keeps a floor only if the test rows have it too. In time, widths never shrink."""
        if is_ordered and intervals.floor is None:
            # One calm period does not show that the next will be calm.
            usual = intervals.scores[intervals.strata == 0]
            before, now = (np.quantile(np.abs(s), 0.9) if len(s) else 0 for s in (usual, scores))
            scores = either_way(scores) * (max(1.0, before / now) if now else 1.0)
        lowest = target.y.min()
        has_floor = lowest == intervals.floor and np.mean(target.y == lowest) > 0.5
        floor, least = intervals.floor if has_floor else None, intervals.least
        return replace(intervals, floor=floor, least=least if lowest >= 0 else None), scores

    def warn_if_too_few(self, intervals: Intervals) -> None:
        if (n_rows := intervals.n_rows) < _MIN_CALIBRATION_ROWS:
            warn(f"With only {n_rows} rows, 90% intervals have no ends. Calibrate on more.")


class LogTask(NumberTask, frozen=True, kw_only=True, tag="logarithm"):
    """Predicts a positive number. The graph and the loss work with its logarithm."""

    n_error_models: ClassVar[int] = 2  # The second is for the column `mean`.
    is_logarithm: ClassVar[bool] = True
    fitted_in_sentence: ClassVar[str] = "The logarithm of {!r}"
    fitted_on_axis: ClassVar[str] = "log of {}"
    note_on_scores: ClassVar[str] = (
        "The loss and its bounds are about the logarithm of the target. The other scores are of "
        "the predictions in its own units."
    )

    target_range: tuple[Annotated[float, Meta(gt=0)], Annotated[float, Meta(gt=0)]] | None = None

    def _check_options(self, schema: Schema, y: np.ndarray) -> None:
        log_target = option("log_target", True)
        if schema.exposure:
            raise InputError(
                f"{option('exposure')} multiplies a mean, and {log_target} fits none. Use "
                f"{option('loss', 'gamma')} in its place."
            )
        if self.target_range is not None and (low := self.target_range[0]) <= 0:
            raise InputError(
                f"With {log_target}, {option('target_range')} must start above 0, not at {low:g}."
            )
        super()._check_options(schema, y)
        if (loss := self.objective.loss).target_domain[0] == 0:
            raise InputError(
                f"The {loss_name(loss)} loss is for the target itself, not its logarithm: "
                f"leave out {log_target}."
            )

    def to_fitted_scale(self, target: Target, positions: np.ndarray, name: str) -> Target:
        if (wrong := target.y <= 0).any():
            first = wrong.argmax()
            raise InputError(
                f"{option('log_target', True)} needs every {name!r} above 0, but it is "
                f"{target.y[first]:g} in row {positions[first] + 1:,}. Correct the cell or, for a "
                f"target that can be 0, use {option('loss', 'rmsle')} or "
                f"{option('loss', 'poisson')} instead."
            )
        return super().to_fitted_scale(replace(target, y=np.log(target.y)), positions, name)

    def to_target_units(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(values)

    @property
    def fitted_range(self) -> tuple[float, float] | None:
        return self.target_range and tuple(np.log(self.target_range).tolist())

    def training_objective(self, target: Target) -> Objective:
        """Sets no floor of 0, since a logarithm may have either sign."""
        return self.objective.with_floor(target.y)

    def notes(self, schema: Schema) -> list[str]:
        name = loss_name(self.objective.loss)
        average = _AVERAGES.get(name, "the exponential of a fitted logarithm")
        return [
            f"Losses are of the natural logarithm of {schema.target!r}. A prediction is in its own "
            f"units, and is {average}. For totals, add up the column 'mean'."
        ]

    def describe_score(self) -> str:
        return "log of the prediction"

    def inverse(self) -> Part:
        low, high = np.array(self.target_range or (0.0, LARGEST))[:, None]
        finite = Within(np.array([-LARGEST]), np.array([LARGEST]))
        return chain(finite, Function("exp"), Clip(low, high))

    def as_prediction(self, outputs: np.ndarray, target: Target) -> np.ndarray:
        """A prediction of 0 or less has no logarithm, and counts as the least target."""
        least = np.exp(target.y.min())
        return super().as_prediction(np.log(np.where(outputs > 0, outputs, least)), target)

    def read_outputs(
        self, outputs: np.ndarray, path: Any, named_output: int | None
    ) -> tuple[np.ndarray, list[str]]:
        if (wrong := np.flatnonzero(outputs <= 0)).size:
            raise InputError(
                f"--log-target needs every prediction above 0, but {path} has "
                f"{outputs.flat[wrong[0]]:g} in row {wrong[0] + 1:,}. Give predictions in the "
                "target's own units, and raise any that are too low."
            )
        return np.log(outputs[:, 0]), []

    def interval_graph(self, intervals: Intervals, level: float, schema: Schema) -> Part:
        low, high = self.target_range or (0.0, inf)
        outward = Rescale(1 + np.array([-_ROUNDING, _ROUNDING]), np.zeros(2))
        within_range = Clip(np.full(2, low), np.array([min(high, LARGEST), high]))
        ends = super().interval_graph(intervals, level, schema)
        return chain(ends, Function("exp"), outward, within_range)
