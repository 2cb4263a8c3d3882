"""The model document: all that a model file holds, as one typed record.

msgspec checks the type of each field as it decodes a file. `check` adds what types cannot say:
that the graph, the schema and the arrays fit one another.
"""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from msgspec import Meta

from starhull._runtime import InputError, ModelFileError
from starhull.graph import (
    Evaluator,
    InvalidModel,
    Part,
    apply_part,
    as_prediction,
    chain,
    members_of,
)
from starhull.mixing import Intervals, Mixture
from starhull.model._background import Background
from starhull.model._evaluation import Evaluation
from starhull.model._profile import Profile
from starhull.model._summary import Count, Summary
from starhull.model.task._kinds import AnyTask
from starhull.tables import Label, RowSketch, Schema

CELLS_PER_BLOCK = 1 << 21  # A block of rows has this many at its widest. More is no faster.
# These limits keep a small file from claiming much memory.
_MAX_WIDTH = 1 << 22
_MAX_LABEL_CHARACTERS = 1 << 24

LabelType = Literal[
    "U", "O", "b1", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"
]


@dataclass(frozen=True)
class Labels:
    """A classifier's `classes_`, with their NumPy type."""

    values: list[Label]
    dtype: LabelType

    @classmethod
    def of(cls, classes: np.ndarray | None) -> Self | None:
        if classes is None:
            return None
        kind, values = classes.dtype.kind, classes.tolist()
        dtype: Any = kind if kind in "UO" else f"{kind}{classes.itemsize}"
        if dtype not in get_args(LabelType) or not set(map(type, values)) <= set(get_args(Label)):
            raise InvalidModel("the labels must be text, numbers or booleans")
        return cls(values, dtype)

    @cached_property
    def array(self) -> np.ndarray:
        _check_size_of_labels(self.values)
        return np.array(self.values, self.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimatorDocument:
    """A saved estimator.

    Attributes
    ----------
    root : Part
        From rows of `n_features` numbers to what the estimator's `method` gives.
    text_columns : list of int
        The columns whose text is hashed to numbers.
    absent : {"zero", "missing", "refused"}
        How the entries that a sparse matrix leaves out are read.
    takes_dates : bool
        Libraries count time in other units, so dates are taken only if saving checked some.
    """

    root: Part
    method: str
    n_features: int
    labels: Labels | None
    feature_names: list[str] | None
    text_columns: list[int]
    absent: str = "zero"
    takes_dates: bool = True

    @cached_property
    def evaluator(self) -> Evaluator:
        return _make_evaluator(self.root, self.n_features)

    def check(self) -> None:
        if self.absent not in ("zero", "missing", "refused"):
            raise InvalidModel("the reading of sparse rows is unknown")
        if self.feature_names is not None and len(self.feature_names) != self.n_features:
            raise InvalidModel("there is not one name for each column")
        if self.labels is None:
            n_outputs = {"predict": 1}
        else:
            n_classes = len(self.labels.array)
            n_scores = 1 if n_classes == 2 else n_classes
            n_outputs = {"predict_proba": n_classes, "decision_function": n_scores}
        if not 0 < self.evaluator.n_outputs == n_outputs.get(self.method):
            raise InvalidModel("the outputs are not those of a model with one target")


@dataclass(frozen=True)
class TableEstimator:
    """What a saved TableClassifier or TableRegressor adds to its table model."""

    labels: Labels | None
    feature_names: list[str] | None


@dataclass(frozen=True)
class Lineup:
    """What `refit` trains again.

    Attributes
    ----------
    members : dict
        For each, the candidates that it averages, with the stage at which each stopped. One of the
        user's own estimators has none. A member stays here even if a refit gave it no weight.
    n_rows : int
        The size of the table on which those stages were chosen.
    """

    members: dict[str, dict[str, Annotated[int, Meta(ge=0)] | None]]
    n_rows: Count

    @property
    def stages(self) -> dict[str, int | None]:
        """Of each candidate that is a member, or part of one."""
        return {name: stage for parts in self.members.values() for name, stage in parts.items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class TableDocument:
    """A table model. The `schema`, the `root` and the `task` alone decide its `prediction`.

    Attributes
    ----------
    root : Part
        The mixture, from the schema's features to predictions on the scale that was fitted.
    members : tuple of str
        The names of its members, in its order.
    winner : str
        The best single candidate.
    smearing : Part or None
        From the features and a predicted logarithm, to what must be added to that for the mean.
    """

    schema: Schema
    task: AnyTask
    root: Part
    members: tuple[str, ...]
    winner: str
    summary: Summary
    held_out: Evaluation | None = None
    background: Background | None = None
    intervals: Intervals | None = None
    profile: Profile | None = None
    sketch: RowSketch | None = None
    smearing: Part | None = None
    estimator: TableEstimator | None = None
    lineup: Lineup | None = None

    @cached_property
    def from_features(self) -> Part:
        """The part that takes the schema's features to predictions in the target's units."""
        return chain(self.root, self.task.inverse())

    @cached_property
    def from_columns(self) -> Part:
        """The whole function, from the rows of the schema's reader to those predictions."""
        return chain(self.schema.reader.graph, self.from_features)

    @cached_property
    def evaluator(self) -> Evaluator:
        """Calling it runs `from_columns` on a batch of rows."""
        return _make_evaluator(self.from_columns, len(self.schema.reader.columns))

    def predict_members(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Each member's own predictions, on the scale that was fitted."""
        outputs = (finite_predictions(apply_part(part, features)) for part in members_of(self.root))
        return dict(zip(self.members, map(as_prediction, outputs), strict=True))

    def mixture(self) -> Mixture:
        """The mixture as `certify` takes it, with indices for classes."""
        task, summary = self.task, self.summary
        if task.loss is None:
            raise InputError(
                f"This model was fitted with your own loss, {summary.loss}, and a model file "
                "holds no code. Evaluate the model that fit_table returns, or give it test=."
            )
        leaderboard = summary.leaderboard
        return Mixture(
            members=list(self.members),
            weights=np.array([summary.members[name] for name in self.members]),
            best=self.winner,
            risk=summary.selection_loss,
            risks=np.array([inf if line.loss is None else line.loss for line in leaderboard]),
            names=[line.name for line in leaderboard],
            loss=task.loss,
            classes=None if task.classes is None else np.arange(len(task.classes)),
            target_range=task.fitted_range,
        )

    def check(self) -> None:
        schema, summary, classes = self.schema, self.summary, self.task.classes
        n_features = len(schema.features)
        _check_size_of_labels(classes or [])
        schema.check()
        summary.check()
        if classes != schema.classes or self.evaluator.n_outputs != len(self.task.output_names()):
            raise InvalidModel("the graph was not fitted to the schema's columns and labels")
        if (
            sorted(self.members) != sorted(summary.members)
            or len(self.members) != len(members_of(self.root))
            or self.winner not in [line.name for line in summary.leaderboard]
        ):
            raise InvalidModel("the members are not those of the leaderboard")
        if self.estimator is not None:
            labels = self.estimator.labels
            if (labels and labels.array.tolist()) != classes:
                raise InvalidModel("the estimator's labels are not the table's")
        if self.background is not None:
            self.background.check(schema)
        if self.profile is not None:
            self.profile.check(schema)
        if self.intervals is not None:
            self.intervals.check(n_features, self.evaluator.n_outputs)
        if self.sketch is not None:
            _check_sketch(self.sketch)
        if self.smearing is not None and self.smearing.output_width(n_features + 1) != 1:
            raise InvalidModel("the mean does not fit the model")


def finite_predictions(outputs: np.ndarray) -> np.ndarray:
    """Returns the outputs, or raises if any is not finite."""
    if not np.isfinite(outputs).all():
        raise InputError(
            "The model has no finite prediction for some rows. Fill in or drop their missing, "
            "infinite or extreme values."
        )
    return outputs


def _make_evaluator(graph: Part, n_columns: int) -> Evaluator:
    """Builds the graph's evaluator, which checks every array and index in it."""
    if not 0 < n_columns <= _MAX_WIDTH:
        raise InvalidModel(f"a model takes from 1 to {_MAX_WIDTH:,} columns")
    evaluator = Evaluator(graph, n_columns, CELLS_PER_BLOCK, in_threads=True)
    if evaluator.peak_width > _MAX_WIDTH:
        raise InvalidModel(f"a step makes over {_MAX_WIDTH:,} columns")
    return evaluator


def _check_size_of_labels(labels: list[Label]) -> None:
    """Refuses labels whose array would be huge, as it pads every label to the longest."""
    longest = max((len(str(label)) for label in labels), default=0)
    if len(labels) * longest > _MAX_LABEL_CHARACTERS:
        raise ModelFileError(
            f"Padded to the longest, its labels take over {_MAX_LABEL_CHARACTERS:,} characters. "
            "Shorten them."
        )


def _check_sketch(sketch: RowSketch) -> None:
    buckets = sketch.buckets
    has_buckets = buckets.ndim == 1 and len(buckets) and np.isfinite(buckets).all()
    if not (has_buckets and 0 <= sketch.chance <= 1):
        raise InvalidModel("the sketch of the training rows is not valid")
