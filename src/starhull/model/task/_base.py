"""`Task`: all that differs between predicting a number, its logarithm and a class.

Values are on one of two scales. Tables and users see the target's own units. Losses, learners and
the mixture see the scale that is fitted, on which a class is an index.
"""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Struct

from starhull._runtime import InputError, option
from starhull.graph import Part, identity
from starhull.losses import (
    NAMED_LOSSES,
    Loss,
    Objective,
    Target,
    loss_name,
    loss_names,
    objective_of,
    resolve_loss,
)
from starhull.mixing import MAX_CALIBRATION_ROWS, Intervals
from starhull.model._options import FitOptions
from starhull.model.task._metrics import METRICS, Metric
from starhull.tables import Cells, Label, Schema

Columns = dict[str, np.ndarray]

_TABLE_LOSSES = {
    name: loss for name, loss in NAMED_LOSSES.items() if loss.takes in ("probabilities", "means")
}


def resolve_table_loss(loss: str | Loss) -> Loss:
    """As `resolve_loss`, but for an unknown name it offers only losses that a table can take."""
    is_known = isinstance(loss, str) and loss in NAMED_LOSSES
    return resolve_loss(loss, NAMED_LOSSES if is_known else _TABLE_LOSSES)


class Decision(NamedTuple):
    """How a class is chosen and judged, as the fields of `Summary` with these names."""

    positive: str | None = None
    metrics_class: str | None = None
    threshold: float | None = None


class Task(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """What a model predicts. With the graph and the schema, its fields decide a prediction.

    `loss` is None after loading a model that was fitted with a user's own loss.
    """

    name: ClassVar[str]  # As the option `task` takes it.
    estimator_kind: ClassVar[str]  # The kind of scikit-learn estimator that can fit it.
    losses_take: ClassVar[str]  # The `Loss.takes` of the losses that suit it.
    output_range: ClassVar[tuple[float, float] | None] = None  # Outputs are clipped to it.
    n_error_models: ClassVar[int] = 0  # How many models of its out-of-fold errors a fit trains.
    is_logarithm: ClassVar[bool] = False  # If so, certificates say that their loss is of one.

    # How reports word it. The target's name fills the braces.
    fitted_in_sentence: ClassVar[str] = "{!r}"
    fitted_on_axis: ClassVar[str] = "{}"
    intervals_noun: ClassVar[str] = "Intervals"
    note_on_scores: ClassVar[str] = ""

    loss: Loss | None

    # Reading the target

    @classmethod
    def read(
        cls, schema: Schema, target: Target, positions: np.ndarray, options: FitOptions
    ) -> tuple[Self, Target]:
        """Returns the task that the options ask for, and the target on the scale that is fitted.

        It checks the one against the other. `positions` are those of the rows in their table.
        """
        raise NotImplementedError

    @classmethod
    def _read_loss(cls, requested: str | Loss | None, target_name: str) -> Loss:
        """The loss that was asked for, or else the first that is registered for this task."""
        names = loss_names(cls.losses_take)
        loss = resolve_table_loss(names[0] if requested is None else requested)
        if loss.takes != cls.losses_take:
            raise InputError(
                f"The {loss_name(loss)} loss does not suit {cls.name} of {target_name!r}: "
                f"use one of {', '.join(names)}, or fit the other kind of task."
            )
        return loss

    def has_targets(self, cells: Cells, schema: Schema) -> bool:
        """Whether any cell of a later table's target is filled. NA among numbers is not."""
        raise NotImplementedError

    def read_cells(
        self, cells: Cells, schema: Schema, decimal: str | None, is_holdout: bool
    ) -> tuple[np.ndarray, int]:
        """Reads a later table's targets, and counts those that the model has no output for.

        Those are NaN, as blanks are, and only a holdout may have any.
        """
        raise NotImplementedError

    def to_fitted_scale(self, target: Target, positions: np.ndarray, name: str) -> Target:
        """Puts the target on the scale that is fitted. It refuses one the loss cannot score."""
        return target

    def to_target_units(self, values: np.ndarray) -> np.ndarray:
        """Converts numbers or probabilities from the scale that is fitted."""
        return values

    def to_table_values(self, y: np.ndarray) -> np.ndarray:
        """Converts targets back to what their table had: numbers in its units, or labels."""
        return self.to_target_units(y)

    # Fitting

    @property
    def classes(self) -> list[Label] | None:
        return None

    @property
    def fitted_range(self) -> tuple[float, float] | None:
        """The range that the user gave for the target, on the scale that is fitted."""
        return None

    @property
    def objective(self) -> Objective:
        assert self.loss is not None  # `TableDocument.mixture` has refused to score such a model.
        return objective_of(self.loss, len(self.classes or ()), self.fitted_range)

    def training_objective(self, target: Target) -> Objective:
        """The objective, with any floor on predictions that these training rows call for."""
        return self.objective

    @property
    def is_reversed(self) -> bool:
        """Whether what users ask about falls as the score that learners fit rises."""
        return False

    def notes(self, schema: Schema) -> list[str]:
        """What a user should know about the predictions, as sentences."""
        return []

    def describe_prediction(self) -> str:
        """Words for what a monotone column moves."""
        return "prediction"

    def describe_score(self) -> str:
        """Words for what the terms of an additive model add up to."""
        raise NotImplementedError

    def describe_output(self, position: int) -> str:
        """What a plot calls the output at this position."""
        return "prediction"

    def qualify_output(self, position: int) -> str:
        """The words after a value of that output which say what it is of, if there are several."""
        return ""

    # The output columns

    def inverse(self) -> Part:
        """The part that takes predictions from the scale that is fitted to the target's units."""
        return identity()

    def output_names(self) -> list[str]:
        """The names of the columns that the model's graph gives."""
        return ["prediction"]

    def columns(self, names: list[str], outputs: np.ndarray) -> Columns:
        """The columns of `predict`, from a matrix that has a column for each of `names`."""
        return dict(zip(names, outputs.T, strict=True))

    def record(self, names: list[str], outputs: list[float]) -> dict[str, Any]:
        """`columns` for one row, with plain values and without the cost of NumPy."""
        return dict(zip(names, outputs, strict=True))

    def explained(self, outputs: np.ndarray, positive: Any) -> tuple[Columns, np.ndarray]:
        """The first columns of `explain`, and the position of each row's output to explain."""
        if positive is not None:
            raise InputError(f"This model predicts numbers: leave out {option('positive')}.")
        return {"prediction": outputs[:, 0]}, np.zeros(len(outputs), np.intp)

    def sizes_of_reasons(self, contributions: np.ndarray) -> np.ndarray:
        """What `explain` ranks the columns by. Only a positive size counts as a reason."""
        return np.abs(contributions)

    def on_additive_scale(self, outputs: np.ndarray) -> np.ndarray:
        """Converts outputs to the scale on which the columns' effects come nearest to adding up."""
        return outputs

    # Files of predictions, which `fit` saves and `blend` reads and writes

    def as_outputs(self, prediction: np.ndarray) -> np.ndarray:
        """Converts predictions as a loss takes them to a column for each of `output_names`."""
        return self.to_target_units(prediction)[:, None]

    def as_prediction(self, outputs: np.ndarray, target: Target) -> np.ndarray:
        """Another model's outputs as the loss takes them. Any that it cannot score are moved in."""
        objective = self.objective.with_floor(target.y)
        return objective.clip(np.maximum(outputs[:, 0], objective.floor))

    def read_outputs(
        self, outputs: np.ndarray, path: Any, named_output: int | None
    ) -> tuple[np.ndarray, list[str]]:
        """The inverse of `as_outputs` for a file's columns, with remarks on how they were read."""
        return outputs[:, 0], []

    def lone_output(self, named_output: int | None, path: Any) -> int:
        """Which output a file with one column holds. Its header may have named it."""
        return 0

    def check_predictions(self, prediction: np.ndarray, y: np.ndarray, path: Any) -> None:
        """Refuses a file's predictions if the truth shows that they cannot be mixed."""
        objective = self.objective
        if not (is_finite := np.isfinite(objective.row_losses(prediction, y))).all():
            raise InputError(
                f"{path} predicts {prediction[is_finite.argmin()]}, for which the "
                f"{loss_name(objective.loss)} loss is not finite. Correct the file, or choose "
                "another --loss."
            )

    # Decisions and metrics

    @property
    def positive_index(self) -> int | None:
        """The position of the output that the model was fitted to find, if it was told one."""
        return None

    @property
    def decision(self) -> Decision:
        return Decision()

    @property
    def rule(self) -> tuple[int, float] | None:
        """The output that is predicted from a threshold, and that threshold. None without one."""
        return None

    @property
    def prices(self) -> tuple[int, tuple[float, float]] | None:
        """The output that error costs are about, and those costs. None without any."""
        return None

    def with_decision(self, positive: Any, threshold: Any, *, needs_threshold: bool = True) -> Self:
        """The task under one call's options. What they leave out stays as it was fitted."""
        if threshold is not None or positive is not None:
            raise self._no_classes("positive" if threshold is None else "threshold")
        return self

    def with_rule(self, rule: tuple[int, float] | None) -> Self:
        """The task with another model's `rule`, and metrics that compare with this one's."""
        return self

    @staticmethod
    def _no_classes(keyword: str) -> InputError:
        return InputError(
            f"This model predicts numbers: leave out {option(keyword)}, or fit it with "
            f"{option('task', 'classification')}."
        )

    def with_metrics_class(self, target: Target) -> Self:
        """The task with the class that its metrics are about, settled by these rows if need be."""
        return self

    def with_best_threshold(self, prediction: np.ndarray, target: Target) -> Self:
        """The task with the threshold that costs least on these predictions, if it has costs."""
        return self

    def metrics(self) -> dict[str, Metric]:
        """The metrics that a mixture can be chosen by. They take the scale that is fitted."""
        raise NotImplementedError

    def metric(self, name: str | None) -> Metric | None:
        suited = self.metrics()
        if name is not None and name not in suited:
            fault = f"does not suit {self.name}" if name in METRICS else "is not a known metric"
            raise InputError(f"{option('metric', name)} {fault}: use {', '.join(suited)}.")
        return None if name is None else suited[name]

    def reported_metrics(self, target: Target) -> dict[str, Metric]:
        """Those that are reported for these rows. Their values are in the target's units."""
        raise NotImplementedError

    def segment_metrics(self) -> dict[str, Metric]:
        """What a segment adds to those: the bias and, for decisions, their rates."""
        raise NotImplementedError

    def decide(self, prediction: np.ndarray) -> np.ndarray | None:
        """Each row's predicted class, as an index. Numbers have none."""
        return None

    def confusion(
        self, prediction: np.ndarray, target: Target
    ) -> tuple[tuple[float, ...], ...] | None:
        """The confusion matrix, as `Evaluation` holds it. Numbers have none."""
        return None

    # Conformal intervals

    def interval_names(self) -> list[str]:
        raise NotImplementedError

    def interval_graph(self, intervals: Intervals, level: float, schema: Schema) -> Part:
        """The part that gives `interval_names`, from the features and then the fitted outputs."""
        raise NotImplementedError

    def is_covered(self, intervals: np.ndarray, y: np.ndarray) -> np.ndarray:
        """From the outputs of `interval_graph`, whether they hold each row's target."""
        raise NotImplementedError

    def conformity(
        self, intervals: Intervals, features: np.ndarray, prediction: np.ndarray, y: np.ndarray
    ) -> np.ndarray:
        """Each row's conformity score, as `intervals` holds them."""
        raise NotImplementedError

    def calibration_rows(self, rows: np.ndarray, target: Target) -> np.ndarray:
        """Samples these rows of `target` down to as many as a model keeps scores of."""
        return rows[:MAX_CALIBRATION_ROWS]

    def adapt_intervals(
        self, intervals: Intervals, scores: np.ndarray, target: Target, is_ordered: bool
    ) -> tuple[Intervals, np.ndarray]:
        """Adjusts a fit's intervals, and the test rows' scores that are to replace theirs."""
        return intervals, scores

    def warn_if_too_few(self, intervals: Intervals) -> None:
        """Warns if there are too few calibration rows for intervals of 90%."""
        raise NotImplementedError
