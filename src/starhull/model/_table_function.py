"""The side of a table model that predicts: from a table's columns, through its graph."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from starhull._runtime import InputError, ModelFileError, UsageError, option, warn
from starhull.graph import LARGEST, Clip, Function, InvalidModel, Part, Within, chain
from starhull.mixing import Intervals
from starhull.model._attachments import Attachments
from starhull.model._decision import ThresholdRule, positive_class
from starhull.model._drift import MIN_DRIFT_ROWS, Tally
from starhull.model._outputs import Outputs, refuse_clashes
from starhull.model._predictor import Predictor
from starhull.model._records import damaged
from starhull.model._scoring import Scoring
from starhull.model._serving import RecordPredictor
from starhull.model._summary import Summary
from starhull.tables import ParsedTable, Schema, Table, open_table

# Each split of a fit in time predicts one period, and the last has five before it.
_VALIDATED_REACH = 1 / 5
_MAX_LEVELS_KEPT = 8
_OUTPUTS_AT_ONCE = 1 << 22


class TableFunction:
    """The base of `TableModel`. `predictor` takes the schema's features."""

    # The files that were read to make this model, which nothing that it writes may replace.
    _inputs: tuple[str, ...] = ()

    def __init__(
        self,
        schema: Schema,
        predictor: Predictor,
        summary: Summary,
        scoring: Scoring | dict[str, Any] | None,
        attachments: Attachments,
    ) -> None:
        self.schema, self.summary, self._predictor = schema, summary, predictor
        self._given_scoring = scoring
        indices = None if schema.classes is None else list(range(len(schema.classes)))
        own = None if predictor.classes_ is None else predictor.classes_.tolist()
        if predictor.n_features_in_ != len(schema.features) or own != indices:
            raise InvalidModel("the predictor was not fitted to the schema's columns and labels")
        if indices and not hasattr(predictor, "predict_proba"):
            raise InvalidModel("the predictor of a table's classes must give probabilities")
        self._attachments, self._inverse_transform = attachments, _inverse_transform(summary)
        self._from_features = chain(predictor._part, self._inverse_transform)
        # The whole function, from the table's columns to the predictions.
        graph = chain(schema._reader.graph, self._from_features)
        self._whole = Predictor(
            graph, predictor._method, len(schema._reader.columns), predictor.classes_
        )
        self._rule: ThresholdRule | None = None
        try:
            self._positive = positive_class(schema.classes, summary.positive)
            self._rule = self._rule_for(None, summary.threshold)
        except InputError:
            raise damaged("threshold") from None
        self._record_predictors: dict[Any, RecordPredictor] = {}
        self._validated_times = _validated_times(schema, summary)

    def predict(
        self,
        table: Any,
        keep: Sequence[str] = (),
        *,
        positive: Any = None,
        threshold: float | None = None,
        interval: float | None = None,
        **options: Any,
    ) -> Any:
        """Predict every row of a table.

        Parameters
        ----------
        table : path, pandas or polars DataFrame, list of dicts, or dict of columns
            Columns are found by name; others are ignored.
        keep : sequence of str
            Columns of the table to copy to the result, such as an identifier.
        positive, threshold : label and float, optional
            Predict that class wherever its probability is at least `threshold`, and elsewhere the
            likeliest of the others. The default is the fit's rule, or else the likeliest class.
            `positive` may be left out if the fit knew it.
        interval : float, optional
            The share of rows, such as 0.9, whose target should lie between `lower` and `upper`, or
            be a label for which `in_set_<label>` is true. It adds those columns.
        **options
            How to read a file, as `sheet`, `encoding`, `decimal`, `date_order`, `missing` and
            `header`.

        Returns
        -------
        data frame, or dict of arrays
            The kept columns, `prediction`, and `p_<label>` for each class or, after `log_target`,
            the `mean`. A frame gives a frame of the same kind, with the same index; anything else
            gives a dict.
        """
        outputs = Outputs(self, self._rule_for(positive, threshold), interval)
        keep, opened = outputs.check_kept(keep), open_table(table, **options)
        return gather(table, opened, keep, lambda kept: self._predict(opened, kept, outputs))

    def predict_batches(
        self,
        table: Any,
        keep: Sequence[str] = (),
        *,
        positive: Any = None,
        threshold: float | None = None,
        interval: float | None = None,
        **options: Any,
    ) -> Iterator[dict[str, np.ndarray]]:
        """The columns of `predict`, a batch of rows at a time, for tables larger than memory."""
        outputs = Outputs(self, self._rule_for(positive, threshold), interval)
        yield from self._predict(open_table(table, **options), outputs.check_kept(keep), outputs)

    def predict_one(
        self,
        record: Mapping[str, Any],
        *,
        positive: Any = None,
        threshold: float | None = None,
        interval: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        """Predict one row, in microseconds. It is safe under threads, and after a fork.

        The first call loads the compiled evaluator, unless `starhull.load(path, warm=True)` did.

        Parameters
        ----------
        record : dict
            A value for each of the model's columns, as JSON gives them, with None for a blank.
        positive, threshold, interval, **options
            As for `predict`. With `decimal` or `date_order`, a call takes far longer.

        Returns
        -------
        dict
            With `predict`'s columns as keys, and plain Python values.

        Examples
        --------
        >>> import starhull
        >>> from sklearn.linear_model import LinearRegression
        >>> table = {"x": range(20), "y": [x / 4 for x in range(20)]}
        >>> model = starhull.fit_table(table, target="y", estimators=[("line", LinearRegression())])
        >>> round(model.predict_one({"x": 50})["prediction"], 6)
        12.5
        """
        rule = self._rule_for(positive, threshold)
        return self._record_predictor(interval, rule)(record, rule, options)

    def export(
        self,
        path: str | os.PathLike[str],
        *,
        positive: Any = None,
        threshold: float | None = None,
        interval: float | None = None,
        force: bool = False,
    ) -> None:
        """Write the model as ONNX, or as one C file, by whether `path` ends in .onnx or .c.

        `positive`, `threshold` and `interval` are as for `predict`. An existing file is replaced
        only if it is an export, or under `force`.
        """
        from starhull.model.export._exported import Exported
        from starhull.model.export._write import write_exported

        outputs = Outputs(self, self._rule_for(positive, threshold), interval)
        exported = Exported(
            self.schema, outputs.graph, outputs.names, outputs.rule, outputs.columns
        )
        write_exported(exported, path, force, self._inputs)

    @property
    def intervals(self) -> Intervals | None:
        return self._attachments.intervals

    def _warm_up(self) -> None:
        self._whole._warm_up()
        self._record_predictor(None, None).warm_up()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_record_predictors": {}}

    def _rule_for(
        self, positive: Any, threshold: Any, *, needs_threshold: bool = True
    ) -> ThresholdRule | None:
        """What is left out is the fit's. Its threshold serves only for its own class."""
        classes = self.schema.classes
        if threshold is not None:
            named = self.summary.positive if positive is None else positive
            return ThresholdRule.read(classes, named, threshold)
        if positive is None:
            return self._rule
        if positive_class(classes, positive) == self._positive and self._rule is not None:
            return self._rule
        if needs_threshold:
            raise UsageError(
                f"{option('positive')} and {option('threshold')} go together: give the probability "
                f"from which to predict {positive!r}."
            )
        return None

    def _record_predictor(
        self, interval: float | None, rule: ThresholdRule | None
    ) -> RecordPredictor:
        key = None if interval is None else (interval, rule)
        try:
            return self._record_predictors[key]
        except (KeyError, TypeError):
            predictor = RecordPredictor(self, interval, rule)
        if len(self._record_predictors) < _MAX_LEVELS_KEPT:
            self._record_predictors[key] = predictor
        return predictor

    def _predict(
        self, table: Table, keep: Sequence[str], outputs: Outputs
    ) -> Iterator[dict[str, np.ndarray]]:
        for rows, kept in self._read(table, keep):
            self._warn_of_extrapolation(rows)
            step = max(1, _OUTPUTS_AT_ONCE // len(outputs.names))
            for start in range(0, max(1, len(rows)), step):
                part = slice(start, start + step)
                yield {name: kept[name][part] for name in kept} | outputs.columns(rows[part])

    def _read(
        self, table: Table | ParsedTable, keep: Sequence[str], texts: list[str] | None = None
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """The batches of the schema's reader. After the last, it warns of drift."""
        profile = self._attachments.profile
        tally = None
        for rows, kept in self.schema._reader.read(table, keep, texts):
            if profile and (tally or len(rows) >= MIN_DRIFT_ROWS):
                tally = tally or Tally(profile, self.schema)
                tally.add(rows)
            yield rows, kept
        if tally:
            tally.warn()

    def _warn_of_extrapolation(self, rows: np.ndarray) -> None:
        if self._validated_times is None:
            return
        column, first, last = self._validated_times
        times, name = rows[:, column], self.summary._structure.time
        if len(times) == 1 and first <= times[0] <= last:  # One record cannot wait for arrays.
            return
        if ((times < first) | (times > last)).any():
            warn(
                f"Some rows' {name!r} is outside the fitted range by over {_VALIDATED_REACH:.0%} "
                "of its length. The model was not validated so far out, and does not carry a "
                "trend there. Fit on rows nearer in time, or predict changes in place of levels."
            )

    @cached_property
    def _scoring(self) -> Scoring:
        """Unlike its stored form, a Scoring can hold a user's own loss."""
        if (scoring := self._given_scoring) is None:
            raise ModelFileError("This model file does not say how to score it. Fit it again.")
        return scoring if isinstance(scoring, Scoring) else Scoring.from_json(scoring, self.summary)


def _validated_times(schema: Schema, summary: Summary) -> tuple[int, float, float] | None:
    """The column of times, and the range in which the fit's validation says something."""
    time = summary._structure.time
    if summary.time_range is None or time not in schema._reader.names:
        return None
    position = schema._reader.names.index(time)
    column, (first, last) = schema._reader.columns[position], summary.time_range
    if column.vocabulary or column.first.is_text:  # Its values are codes, and not times.
        return None
    reach = _VALIDATED_REACH * (last - first)
    return position, first - reach, last + reach


def _inverse_transform(summary: Summary) -> Part:
    """From the scale that was fitted to the target's. Rounding must not leave its range."""
    if not summary.log_target:
        return chain()
    low, high = np.array(summary.target_range or (0.0, LARGEST))[:, None]
    finite = Within(np.array([-LARGEST]), np.array([LARGEST]))
    return chain(finite, Function("exp"), Clip(low, high))


def join(batches: Iterator[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    held = list(batches)
    return {name: np.concatenate([batch[name] for batch in held]) for name in held[0]}


def gather(
    source: Any,
    table: Table,
    keep: list[str],
    batches: Callable[[Sequence[str]], Iterator[dict[str, np.ndarray]]],
) -> Any:
    """A dict for a path. A frame copies its kept columns itself, so that they keep their types."""
    if isinstance(source, str | os.PathLike):
        return join(batches(keep))
    table.require(keep)
    columns = join(batches(()))
    refuse_clashes(keep, columns)
    return table.beside(keep, columns)
