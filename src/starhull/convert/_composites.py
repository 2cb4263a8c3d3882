"""Converters for estimators that hold other estimators, or a graph of their own."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing

from starhull.convert._registry import Request, Unsupported, convert, converts, is_passthrough
from starhull.convert._responses import SCORE_FLOOR, UNSEEN_SCORE, align_classes
from starhull.convert._transformers import function_link, undo_scaling
from starhull.graph import (
    Affine,
    Clip,
    Concatenate,
    Function,
    Lookup,
    Mix,
    Part,
    PerColumn,
    Rescale,
    Select,
    chain,
    identity,
    mixture_graph,
)
from starhull.mixing import Mixture
from starhull.model import category_codes
from starhull.tables import UNSEEN, meaning

_LAST_DAY = 1e7  # A larger number of days is the hash of a text.


@converts("Pipeline")
def _pipeline(pipeline: Any, request: Request) -> Part:
    *leading, (last_name, last) = pipeline.steps
    parts, inner = [], request._replace(method="transform", has_offset=False)
    for name, step in leading:
        parts.append(_step(step, inner, name))
        inner = inner._replace(rows=parts[-1](inner.rows), example=inner.transformed(step))
    if request.has_offset:
        offset = Select(np.array([request.width]))
        parts = [Concatenate((request.without_offset(chain(*parts)), offset))]
    request = request._replace(rows=inner.rows, example=inner.example)
    return chain(*parts, _step(last, request, last_name))


def _step(step: Any, request: Request, name: str) -> Part:
    return identity() if is_passthrough(step) else convert(step, request, name)


@converts("FrozenEstimator")
def _frozen(frozen: Any, request: Request) -> Part:
    return convert(frozen.estimator, request)


@converts("GridSearchCV", "RandomizedSearchCV")
def _search(search: Any, request: Request) -> Part:
    return convert(search.best_estimator_, request)


@converts("FeatureUnion")
def _union(union: Any, request: Request) -> Part:
    steps = [(name, step) for name, step in union.transformer_list if step != "drop"]
    return Concatenate(tuple(_weighted(union, name, step, request) for name, step in steps))


@converts("ColumnTransformer")
def _column_transformer(transformer: Any, request: Request) -> Part:
    parts = []
    for name, step, columns in transformer.transformers_:
        select = Select(_positions(transformer, columns))
        if step != "drop" and len(select.columns):
            example = _safe_indexing(request.example, select.columns.tolist(), axis=1)
            inner = request._replace(rows=select(request.rows), example=example)
            parts.append(chain(select, _weighted(transformer, name, step, inner)))
    return Concatenate(tuple(parts))


def _positions(transformer: Any, columns: Any) -> np.ndarray:
    by_name = {name: j for j, name in enumerate(getattr(transformer, "feature_names_in_", ()))}
    if isinstance(columns, slice):
        # A slice of names includes its end.
        stop = by_name[columns.stop] + 1 if columns.stop in by_name else columns.stop
        columns = slice(by_name.get(columns.start, columns.start), stop, columns.step)
    else:
        columns = [by_name.get(column, column) for column in np.atleast_1d(columns).tolist()]
    return np.arange(transformer.n_features_in_)[columns]


def _weighted(parent: Any, name: str, step: Any, request: Request) -> Part:
    part = _step(step, request, name)
    weight = (parent.transformer_weights or {}).get(name)
    if weight is None:
        return part
    width = part.output_width(request.width)
    rounding = request.rounding(step)
    # NumPy rounds a Python number to the array's type before it multiplies.
    weights = rounding(np.full(width, float(weight)))
    return chain(part, Rescale(weights, np.zeros(width)), rounding)


@converts("TransformedTargetRegressor")
def _transformed_target(regressor: Any, request: Request) -> Part:
    target = regressor.transformer_
    is_function = type(target).__name__ == "FunctionTransformer"
    undo = function_link(target.inverse_func) if is_function else undo_scaling(target)
    return chain(convert(regressor.regressor_, request), undo)


def convert_mixture(
    mixture: Mixture | None, members: Mapping[Any, Any], with_offset: Set[Any], request: Request
) -> Part:
    """Fitted `members` by name, combined as in the mixture. With no mixture, the only one.

    `with_offset` names those that were fitted with the offset.
    """
    if mixture is None or mixture.classes is None:
        parts = []
        for name, member in members.items():
            part = convert(member, request._replace(has_offset=name in with_offset), name)
            parts.append(part if name in with_offset else request.without_offset(part))
        if mixture is None:
            return parts[0]
        return mixture_graph(parts, mixture.weights, 1, mixture.prediction_range)
    classes, wants_probabilities = mixture.classes, request.method == "predict_proba"
    if wants_probabilities and mixture.loss.takes == "probabilities":
        parts = [_probabilities(member, classes, request, name) for name, member in members.items()]
        within = Clip(np.zeros(len(classes)), np.ones(len(classes)))
        return chain(Mix(tuple(parts), mixture.weights), within)
    request = request._replace(method="decision_function")
    parts = [_scores(member, classes, request, name) for name, member in members.items()]
    mixed = Mix(tuple(parts), mixture.weights)
    if wants_probabilities:
        return chain(mixed, Function("softmax"))
    return chain(mixed, Affine(np.array([[-1], [1]]), np.zeros(1))) if len(classes) == 2 else mixed


def _probabilities(member: Any, classes: np.ndarray, request: Request, name: str) -> Part:
    part = convert(member, request._replace(method="predict_proba"), name)
    return align_classes(part, member, classes)


def _scores(member: Any, classes: np.ndarray, request: Request, name: str) -> Part:
    """One score for each class, as `predict_for_loss` defines them."""
    if not hasattr(member, "decision_function"):
        floor = Clip(np.full(len(classes), SCORE_FLOOR), np.ones(len(classes)))
        return chain(_probabilities(member, classes, request, name), floor, Function("log"))
    part = convert(member, request, name)
    if len(member.classes_) == 2:
        part = chain(part, Affine(np.array([[0, 1]]), np.zeros(2)))
    return align_classes(part, member, classes, UNSEEN_SCORE)


@converts("TableClassifier", "TableRegressor", package="starhull")
def _table_model(estimator: Any, request: Request) -> Part:
    """As a step of a pipeline, it gets floats in which text is a hash."""
    model = estimator.model_
    positions, parts = {c.name: j for j, c in enumerate(model.schema.columns)}, []
    reader = model.schema.reader
    for name, column in zip(reader.names, reader.columns, strict=True):
        if column.first.is_text:
            raise Unsupported(
                f"{name!r} is read as text; drop it, name it in `categorical`, or save the table "
                "estimator by itself"
            )
        if column.first.is_date and (request.rows[:, positions[name]] > _LAST_DAY).any():
            raise Unsupported(f"{name!r} holds dates as text; give the column a type of dates")
        if column.first.unit or column.first.qualifiers or column.first.zone not in (None, "UTC"):
            raise Unsupported(
                f"{name!r} holds times with a zone, durations, units or text among numbers; "
                "convert it to plain numbers or dates, or save the table estimator by itself"
            )
        parts.append(_vocabulary_codes(column.vocabulary) if column.vocabulary else identity())
    select = Select(np.array([positions[name] for name in reader.names]))
    return chain(select, PerColumn(tuple(parts)), model.document.from_columns)


def _vocabulary_codes(vocabulary: list[str]) -> Part:
    # A categorical of numbers arrives as those numbers.
    values = [
        value if isinstance(value, str) else float(value) for value in map(meaning, vocabulary)
    ]
    keys = category_codes([*vocabulary, *values, None])
    hashes, first = np.unique(keys, return_index=True)
    codes = np.append(np.where(first < len(keys) - 1, first % len(vocabulary), np.nan), UNSEEN)
    return Lookup(hashes, False, codes[:, None])
