"""Predicting a class, by the probability of each."""

from functools import cached_property
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from msgspec import Meta, field, structs

from starhull._runtime import InputError, UsageError, listing, number, option, warn
from starhull.graph import Clip, Function, InvalidModel, Mix, Part, Rescale, Select, chain, identity
from starhull.losses import Target
from starhull.mixing import MAX_CALIBRATION_ROWS, Intervals, is_at_least
from starhull.model._options import FitOptions
from starhull.model.task._base import Columns, Decision, Task
from starhull.model.task._class_metrics import reported_metrics, segment_metrics
from starhull.model.task._decision import choose_threshold, find_positive
from starhull.model.task._metrics import (
    METRICS_OF_CLASSES,
    Metric,
    average_precision,
)
from starhull.tables import UNSEEN, Cells, Codebook, Label, Schema, look_up, sample_rows

_MAX_CLASSES_CONFUSED = 300  # A larger matrix would be most of a model file, and unreadable.
_MIN_CALIBRATION_ROWS = 9  # With fewer in a class, the 10% that a set may miss is under one row.
_ROUNDING = 1e-6  # What single precision leaves in a probability.
_SUM_TOLERANCE = 0.011  # Three probabilities of two decimals may sum to 0.99.
_PROBABILITY = number("a probability from 0 to 1", lambda value: 0 <= value <= 1)
_NEEDING_POSITIVE = ("false_positive_cost", "false_negative_cost", "increasing", "decreasing")


class ClassTask(Task, frozen=True, kw_only=True, dict=True, tag="classes"):
    """Predicts one of `classes`. The other fields refer to a class by its position there.

    Attributes
    ----------
    positive_index : int or None
        The class that was named, by an option or by the labels' order, or that costs are about.
    threshold : float or None
        The probability from which it is predicted. Otherwise the likeliest other class is.
    costs : (float, float) or None
        The cost of a false positive, and that of a false negative.
    metrics_class : int or None
        The class that average precision is of: the positive one, or else the rarer of two.
    """

    name: ClassVar[str] = "classification"
    estimator_kind: ClassVar[str] = "classifier"
    losses_take: ClassVar[str] = "probabilities"
    output_range: ClassVar[tuple[float, float] | None] = (0.0, 1.0)
    intervals_noun: ClassVar[str] = "Sets of classes"

    classes: list[Label]
    positive_index: int | None = field(default=None, name="positive")
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    costs: tuple[float, float] | None = None
    metrics_class: int | None = None

    def __post_init__(self) -> None:
        is_needed = self.threshold is not None or self.positive_index is not None
        columns = range(len(self.classes))
        if (is_needed and self.positive_index not in columns) or (
            self.metrics_class or 0
        ) not in columns:
            raise InvalidModel("the positive class is not one of the classes")

    @classmethod
    def read(
        cls, schema: Schema, target: Target, positions: np.ndarray, options: FitOptions
    ) -> tuple[Self, Target]:
        loss, classes = cls._read_loss(options.loss, schema.target), schema.classes or []
        if options.target_range is not None:
            raise InputError(
                f"{option('target_range')} is for regression, but {schema.target!r} was read as "
                f"classes: leave it out, or pass {option('task', 'regression')}."
            )
        if len(classes) > 2 and (options.increasing or options.decreasing):
            raise InputError(
                f"{schema.target!r} has {len(classes)} classes, whose probabilities cannot all "
                f"move one way. Leave out {option('increasing')} and {option('decreasing')}, or "
                "merge the classes into two."
            )
        needing = (option(name) for name in _NEEDING_POSITIVE if getattr(options, name))
        column = find_positive(classes, options.positive, needed_by=next(needing, None))
        positive = None if options.positive is None and options.costs is None else column
        task = cls(
            loss=loss,
            classes=classes,
            positive_index=positive,
            costs=options.costs,
            metrics_class=column,
        )
        return task.with_metrics_class(target), target

    def with_metrics_class(self, target: Target) -> Self:
        if self.metrics_class is not None or len(self.classes) != 2:
            return self
        rarer = int(np.average(target.y, weights=target.sample_weight) <= 0.5)
        return structs.replace(self, metrics_class=rarer)

    def has_targets(self, cells: Cells, schema: Schema) -> bool:
        values, is_unknown = self._look_up(cells, schema.decimal)
        return bool((is_unknown | ~np.isnan(values)).any())

    def read_cells(
        self, cells: Cells, schema: Schema, decimal: str | None, is_holdout: bool
    ) -> tuple[np.ndarray, int]:
        """Refuses an unknown label, except in a holdout, where it was too rare to be fitted."""
        values, is_unknown = self._look_up(cells, decimal)
        if is_unknown.any() and not is_holdout:
            raise InputError(
                f"{cells.first(is_unknown)} is not among the labels that were fitted: "
                f"{listing(self.classes)}. If it stands for a blank, pass "
                f"{option('missing', cells.locate(int(is_unknown.argmax()))[0])}. Otherwise "
                "correct the cell, merge rare labels, or fit on rows that hold every label."
            )
        return values, int(is_unknown.sum())

    def _look_up(self, cells: Cells, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's class, NaN if it has none, and marks on the labels that are unknown."""
        values = look_up(cells, Codebook([str(label) for label in self.classes]))
        if (is_unknown := values == UNSEEN).any():
            values[is_unknown] = np.nan
            numbers = cells.numbers(decimal or ".")
            # As in training, NA among labels that are numbers is a missing label.
            if not numbers.bad[~np.isnan(values)].any():
                is_unknown &= numbers.bad | ~np.isnan(numbers.values)
        return values, is_unknown

    def to_table_values(self, y: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[y]

    def _known_positive(self, needed_by: str | None = None) -> int | None:
        """The class that was named, or else the one that labels such as no and yes imply."""
        if self.positive_index is not None:
            return self.positive_index
        return find_positive(self.classes, None, needed_by)

    @property
    def is_reversed(self) -> bool:
        """True if the first of two classes is the positive one, since learners fit the second."""
        return len(self.classes) == 2 and self._known_positive() == 0

    def describe_prediction(self) -> str:
        return f"probability of {self.classes[self._known_positive() or 0]!r}"

    def describe_score(self) -> str:
        """Names the class if there are two. With more, each term names its own."""
        if len(self.classes) > 2:
            return "log-odds"
        return f"log-odds of {self.classes[0 if self.is_reversed else 1]}"

    def describe_output(self, position: int) -> str:
        return f"chance of {self.classes[position]}"

    def qualify_output(self, position: int) -> str:
        return f" for {self.classes[position]!r}"

    def output_names(self) -> list[str]:
        return [f"p_{label}" for label in self.classes]

    def columns(self, names: list[str], outputs: np.ndarray) -> Columns:
        probabilities, sets = np.hsplit(outputs, [len(self.classes)])
        labels = self.to_table_values(self._predicted(probabilities))
        values = [*probabilities.T, *(sets.T > 0)]
        return {"prediction": labels} | dict(zip(names, values, strict=True))

    def record(self, names: list[str], outputs: list[float]) -> dict[str, Any]:
        ranks = outputs[: len(self.classes)]
        sets = [value > 0 for value in outputs[len(ranks) :]]
        columns = dict(zip(names, ranks + sets, strict=True))
        if self.positive_index is not None and self.threshold is not None:
            ranks[self.positive_index] = (
                2.0 if ranks[self.positive_index] >= self.threshold else -1.0
            )
        return {"prediction": self._labels[ranks.index(max(ranks))], **columns}

    @cached_property
    def _labels(self) -> list[Label]:
        """The classes converted to one type, as `columns` gives them."""
        return np.array(self.classes).tolist()

    def explained(self, outputs: np.ndarray, positive: Any) -> tuple[Columns, np.ndarray]:
        """Explains the positive class or, if none was named, each row's predicted one."""
        predicted = self._predicted(outputs)
        column = self.with_decision(positive, None, needs_threshold=False).positive_index
        chosen = predicted if column is None else np.full(len(outputs), column)
        columns = {
            "prediction": self.to_table_values(predicted),
            "class": self.to_table_values(chosen),
        }
        return columns | {"probability": outputs[np.arange(len(chosen)), chosen]}, chosen

    def sizes_of_reasons(self, contributions: np.ndarray) -> np.ndarray:
        """Keeps the signs, since what lowers a class's probability is no reason for it."""
        return contributions

    def on_additive_scale(self, outputs: np.ndarray) -> np.ndarray:
        """The log-odds, kept finite."""
        return np.log((outputs + 1e-3) / (1.001 - outputs))

    def _predicted(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, as an index."""
        if self.rule is None:
            return probabilities.argmax(axis=1)
        (column, threshold), ranks = self.rule, probabilities.copy()
        ranks[:, column] = np.where(probabilities[:, column] >= threshold, np.inf, -np.inf)
        return ranks.argmax(axis=1)

    def as_outputs(self, prediction: np.ndarray) -> np.ndarray:
        """Adds the first of two classes, since a loss takes only the second's probability."""
        return prediction if prediction.ndim == 2 else np.column_stack([1 - prediction, prediction])

    def as_prediction(self, outputs: np.ndarray, target: Target) -> np.ndarray:
        return outputs[:, 1] if len(self.classes) == 2 else outputs

    def read_outputs(
        self, outputs: np.ndarray, path: Any, named_output: int | None
    ) -> tuple[np.ndarray, list[str]]:
        if outputs.size and (outputs.min() < -_ROUNDING or outputs.max() > 1 + _ROUNDING):
            raise InputError(
                f"{path} runs from {outputs.min():g} to {outputs.max():g}, so it does not hold "
                "probabilities. Convert its scores, or pass --task regression."
            )
        np.clip(outputs, 0, 1, out=outputs)
        if outputs.shape[1] == 1:
            column = self.lone_output(named_output, path)
            remark = f"took them as the probability of {self.classes[column]!r}."
            return outputs[:, 0] if column else 1 - outputs[:, 0], [remark]
        sums, remarks = outputs.sum(axis=1), []
        errors = np.abs(sums - 1)
        if (wrong := errors > max(_SUM_TOLERANCE, 0.001 * len(self.classes))).any():
            raise InputError(
                f"The probabilities in row {wrong.argmax() + 1:,} of {path} sum to "
                f"{sums[wrong.argmax()]:.4g}. They must sum to 1 over {listing(self.classes)}."
            )
        if (errors > _ROUNDING).any():
            outputs /= sums[:, None]
            remarks.append("rescaled rounded probabilities to sum to 1.")
        return outputs[:, 1] if len(self.classes) == 2 else outputs, remarks

    def lone_output(self, named_output: int | None, path: Any) -> int:
        if named_output is not None:
            return named_output
        return self._known_positive(needed_by=f"the lone probability in {path}") or 0

    def check_predictions(self, prediction: np.ndarray, y: np.ndarray, path: Any) -> None:
        if len(self.classes) == 2 and _runs_against(prediction, y):
            raise InputError(
                f"{path} runs against the truth: it may hold the probability of the other class. "
                "Name that class with --positive, head the column p_<label>, or leave the file out."
            )
        super().check_predictions(prediction, y, path)

    @property
    def decision(self) -> Decision:
        columns = self.positive_index, self.metrics_class
        positive, of_metrics = (None if k is None else str(self.classes[k]) for k in columns)
        return Decision(positive, of_metrics, self.threshold)

    @property
    def rule(self) -> tuple[int, float] | None:
        if self.positive_index is None or self.threshold is None:
            return None
        return self.positive_index, self.threshold

    @property
    def prices(self) -> tuple[int, tuple[float, float]] | None:
        if self.positive_index is None or self.costs is None:
            return None
        return self.positive_index, self.costs

    def with_decision(self, positive: Any, threshold: Any, *, needs_threshold: bool = True) -> Self:
        """Applies the call's options. The fit's threshold and costs serve only its own class."""
        if positive is None and threshold is None:
            return self
        if positive is None:
            column = self._known_positive(needed_by=option("threshold"))
        else:
            column = find_positive(self.classes, positive)
        is_fitted_class = column == self.positive_index
        threshold = _PROBABILITY.unless_none("threshold", threshold)
        if threshold is None and is_fitted_class and self.threshold is not None:
            return self
        if threshold is None and needs_threshold:
            raise UsageError(
                f"{option('positive')} and {option('threshold')} go together: give the "
                f"probability from which to predict {positive!r}."
            )
        costs = self.costs if is_fitted_class else None
        return structs.replace(
            self, positive_index=column, threshold=threshold, costs=costs, metrics_class=column
        )

    def with_rule(self, rule: tuple[int, float] | None) -> Self:
        if len(self.classes) == 2 and (rule or self.rule):
            # Of two classes, any rule is a threshold on the one that the metrics are of.
            column, threshold = rule or (self.metrics_class or 0, 0.5)
            rule = (
                (column, threshold) if column == self.metrics_class else (1 - column, 1 - threshold)
            )
        positive, cut = rule or (None, None)
        return structs.replace(self, positive_index=positive, threshold=cut)

    def with_best_threshold(self, prediction: np.ndarray, target: Target) -> Self:
        if self.costs is None:
            return self
        p, is_positive = (
            self.as_outputs(prediction)[:, self.positive_index],
            target.y == self.positive_index,
        )
        threshold = choose_threshold(p, is_positive, target.weights, self.costs)
        return structs.replace(self, threshold=threshold)

    def metrics(self) -> dict[str, Metric]:
        return METRICS_OF_CLASSES | {"average_precision": average_precision(self.metrics_class)}

    def reported_metrics(self, target: Target) -> dict[str, Metric]:
        return self.metrics() | reported_metrics(self, self.metrics_class, self.costs)

    def segment_metrics(self) -> dict[str, Metric]:
        return segment_metrics(self, self.metrics_class)

    def decide(self, prediction: np.ndarray) -> np.ndarray:
        return self._predicted(self.as_outputs(prediction))

    def confusion(
        self, prediction: np.ndarray, target: Target
    ) -> tuple[tuple[float, ...], ...] | None:
        if (k := len(self.classes)) > _MAX_CLASSES_CONFUSED:
            return None
        matrix = np.bincount(target.y * k + self.decide(prediction), target.weights, k * k)
        return tuple(map(tuple, matrix.reshape(k, k).tolist()))

    def interval_names(self) -> list[str]:
        return [f"in_set_{label}" for label in self.classes]

    def interval_graph(self, intervals: Intervals, level: float, schema: Schema) -> Part:
        """1 for each class that reaches its cut, and for the one that is predicted."""
        n_features, n_classes = len(schema.features), len(self.classes)
        zeros, ones = np.zeros(n_classes), np.ones(n_classes)
        probabilities = Select(n_features + np.arange(n_classes))
        cuts = intervals.cuts(level, n_features, n_classes)
        reaches_cut = chain(Mix((probabilities, cuts), np.array([1.0, -1.0])), is_at_least(zeros))
        reasons = reaches_cut, chain(probabilities, self._is_predicted(ones))
        return chain(Mix(reasons, np.ones(2)), Clip(zeros, ones))

    def _is_predicted(self, ones: np.ndarray) -> Part:
        """The part that gives 1 for the class that `_predicted` gives, and for its ties."""
        ranks: Part = identity()
        if self.threshold is not None:
            is_positive = np.arange(len(ones)) == self.positive_index
            # The positive class goes above every probability, or below.
            shift = Rescale(4.0 * is_positive, -2.0 * is_positive)
            ranks = Mix((ranks, chain(is_at_least(self.threshold * ones), shift)), np.ones(2))
        less_highest = chain(Rescale(-ones, 0 * ones), Function("row_minimum"))
        return chain(ranks, Mix((identity(), less_highest), np.ones(2)), is_at_least(0 * ones))

    def is_covered(self, intervals: np.ndarray, y: np.ndarray) -> np.ndarray:
        return intervals[np.arange(len(y)), y] > 0

    def conformity(
        self, intervals: Intervals, features: np.ndarray, prediction: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """The probability of the row's own class."""
        return self.as_outputs(prediction)[np.arange(len(y)), y]

    def calibration_rows(self, rows: np.ndarray, target: Target) -> np.ndarray:
        """Samples the rows, keeping all of a rare class, since each is calibrated on its own."""
        rng = np.random.default_rng(0)
        return rows[sample_rows(target.take(rows), MAX_CALIBRATION_ROWS, rng)[0]]

    def warn_if_too_few(self, intervals: Intervals) -> None:
        if np.bincount(intervals.labels, minlength=len(self.classes)).min() < _MIN_CALIBRATION_ROWS:
            warn("Some class has under 9 rows, so it is in every 90% set. Calibrate on more.")


def _runs_against(p: np.ndarray, y: np.ndarray) -> bool:
    """Whether the covariance, in a sample of the rows, is four standard errors below 0."""
    step = max(1, len(y) // 10_000)
    p, y = p[::step], y[::step]
    return np.mean((p - p.mean()) * (y - y.mean())) < -4 * p.std() * y.std() / len(y) ** 0.5 - 1e-3
