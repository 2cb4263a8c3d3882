"""A scikit-learn estimator as a learner with one stage."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from inspect import Parameter, signature
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from starhull._runtime import InputError, ModelFileError, warn
from starhull.convert import (
    MAX_CHECK_ROWS,
    OffsetRegressor,
    align_classes,
    as_method_output,
    export,
    final_step,
    predict_for_loss,
)
from starhull.fitting.learners._base import Learner, Model, Stage
from starhull.graph import Opaque, Part
from starhull.losses import Objective
from starhull.tables import Dataset, count_rows, take_params, take_rows


@dataclass(frozen=True, eq=False)
class EstimatorLearner(Learner):
    """Fits a clone of the estimator, unless it is frozen.

    Attributes
    ----------
    fit_params : mapping
        The keywords of its `fit`. Those with an entry for each row are cut to the training rows.
    given_y : tuple or None
        In a search, the user's own `(y,)`, or `()` for none. It replaces the dataset's labels.
    uses_offset : bool
        Whether its predictions need the target's offset, which is among its `fit_params` too.
    ignores_weights : bool
        Whether it cannot take the target's weights. It is then spared the rows of weight 0.
    keep_rows : bool
        Whether its graph may hold training rows.
    """

    estimator: Any
    fit_params: Mapping[str, Any] = field(default_factory=dict)
    given_y: tuple[Any, ...] | None = None
    uses_offset: bool = False
    ignores_weights: bool = False
    keep_rows: bool = False

    @property
    def is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def stages(
        self, train: Dataset, validation: Dataset, objective: Objective | None, n_threads: int
    ) -> Iterator[Stage]:
        estimator, kernel_columns = self.estimator, None
        if not self.is_frozen:
            if self.ignores_weights and not train.target.weights.all():
                train = train.take(np.flatnonzero(train.target.weights))
            # The columns of a precomputed kernel or distance matrix are training rows too.
            kernel_columns = train.rows if get_tags(estimator).input_tags.pairwise else None
            y = [take_rows(values, train.rows) for values in self.given_y or ()]
            y = [train.target.labels] if self.given_y is None else y
            params = take_params(self.fit_params, train.rows, count_rows(train.features))
            estimator = clone(estimator)
            estimator.fit(train.matrix(kernel_columns), *y, **params)
        takes = "means" if objective is None else objective.loss.takes
        model = EstimatorModel(
            estimator, takes, train.target.classes, kernel_columns, self.uses_offset, self.keep_rows
        )
        yield Stage(None, lambda: model)


class _OffsetRows(NamedTuple):
    """The input of a regressor that was fitted with an offset."""

    X: Any
    offset: np.ndarray


def bind_offset(estimator: Any, inputs: Any) -> tuple[Any, Any]:
    """An estimator and its `X`, for code that calls `predict(X)` alone, as scorers do."""
    if isinstance(inputs, _OffsetRows):
        return OffsetRegressor(estimator, inputs.offset), inputs.X
    return estimator, inputs


@dataclass(frozen=True, eq=False)
class EstimatorModel(Model):
    estimator: Any
    takes: str
    classes: np.ndarray | None
    kernel_columns: np.ndarray | None = None
    uses_offset: bool = False
    keep_rows: bool = False

    def inputs(self, data: Dataset) -> Any:
        X, offset = data.matrix(self.kernel_columns), data.target.offset
        return _OffsetRows(X, offset) if self.uses_offset and offset is not None else X

    def predict(self, X: Any) -> np.ndarray:
        return predict_for_loss(*bind_offset(self.estimator, X), self.takes, self.classes)

    def to_graph(self, data: Dataset) -> Part:
        """An estimator that cannot be converted still predicts, but refuses to be saved."""
        rows = np.arange(0, len(data), 1 + len(data) // MAX_CHECK_ROWS)
        try:
            graph = export(
                self.estimator, data.take(rows).matrix(), keep_rows=self.keep_rows
            ).document.root
        except ModelFileError as error:
            width = 1 if self.classes is None else len(self.classes)
            return Opaque(self._output, width, str(error))
        return graph if self.classes is None else align_classes(graph, self.estimator, self.classes)

    def _output(self, X: np.ndarray) -> np.ndarray:
        prediction = self.predict(X)
        if self.classes is None:
            return prediction[:, None]
        return as_method_output("predict_proba", prediction, self.takes, self.classes)


def with_weights(
    estimators: Mapping[str, Any],
    weights: Any,
    params: Mapping[str, Any],
    *,
    has_rivals: bool,
    keep_rows: bool = False,
) -> dict[str, EstimatorLearner]:
    """Every estimator gets the `params`, and the weights if it can take them.

    In a pipeline, the weights and an offset go to the last step. Some candidate must honour the
    weights: one of these, or one of the other candidates that `has_rivals` stands for.
    """
    learners, unweighted = {}, []
    for name, estimator in estimators.items():
        fit_params = dict(params)
        if "offset" in fit_params:
            fit_params[_last_step_prefix(estimator) + "offset"] = fit_params.pop("offset")
        if weights is not None and not isinstance(estimator, FrozenEstimator):
            if key := weight_keyword(estimator):
                fit_params[key] = weights
            else:
                unweighted.append(name)
        learners[name] = EstimatorLearner(
            estimator, fit_params, ignores_weights=name in unweighted, keep_rows=keep_rows
        )
    if not has_rivals and len(unweighted) == len(learners) and np.ptp(weights[weights > 0]):
        raise InputError(
            f"{unweighted} take no sample_weight, so the weights would not reach the model. Add a "
            "candidate that takes them, or leave the weights out."
        )
    if unweighted:
        warn(
            f"{unweighted} take no sample_weight, so they are fitted unweighted. The weights "
            "still count when the mixture is chosen."
        )
    return learners


def weight_keyword(estimator: Any) -> str | None:
    """The argument of `fit` that carries sample weights to the estimator or its last step."""
    parameters = signature(final_step(estimator).fit).parameters
    passes_on = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    takes_them = "sample_weight" in parameters or passes_on
    return _last_step_prefix(estimator) + "sample_weight" if takes_them else None


def _last_step_prefix(estimator: Any) -> str:
    if not isinstance(estimator, Pipeline):
        return ""
    step, last = estimator.steps[-1]
    return f"{step}__{_last_step_prefix(last)}"


def check_candidates(pairs: Any, kind: str, reserved: Collection[str]) -> dict[str, Any]:
    """The user's (name, estimator) pairs by name, without those set to "drop".

    `kind` is "classifier" or "regressor".
    """
    estimators, taken = {}, set(reserved)
    for name, estimator in named_pairs(pairs):
        if name in taken or "__" in name:
            raise InputError(
                f"Rename the candidate {name!r}: names must be distinct, hold no '__', and "
                "differ from those of the portfolio's candidates and the estimator's arguments."
            )
        taken.add(name)
        if isinstance(estimator, str) and estimator == "drop":
            continue
        if not is_estimator(estimator) or get_tags(estimator).estimator_type != kind:
            raise InputError(
                f"The candidate {name!r} must be an instance of a scikit-learn {kind}; "
                f"got {estimator!r}."
            )
        estimators[name] = estimator
    if not estimators:
        raise InputError(
            "Candidates must be a list of (name, estimator) pairs, with at least one that is not "
            "dropped, such as [('first', model), ('second', other)]."
        )
    return estimators


def named_pairs(pairs: Any) -> list[tuple[str, Any]]:
    """Empty if the pairs are malformed: only `fit` may complain of that."""
    is_well_formed = isinstance(pairs, list | tuple) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and isinstance(pair[0], str)
        for pair in pairs
    )
    return list(pairs) if is_well_formed else []


def is_estimator(thing: Any) -> bool:
    return hasattr(thing, "__sklearn_tags__") and not isinstance(thing, type)
