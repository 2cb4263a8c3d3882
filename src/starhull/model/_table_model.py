"""A table model: the methods that users call. Each hands the model's document to a helper.

Helpers that only some methods need are imported when those are called, so that `predict` starts
quickly and without the compiler.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import CONFIDENCE, InputError, check_outputs, marked_kind, paths_among
from starhull.model._archive import write_document
from starhull.model._diagnostics import Diagnostics
from starhull.model._document import TableDocument
from starhull.model._evaluation import Evaluation
from starhull.model._notebook import ResultTable, ShownInNotebook
from starhull.model._options import HEADER
from starhull.model._outputs import Outputs, RecordPredictor, gather
from starhull.model._predictor import warm_up_kernels
from starhull.model.task._base import Task
from starhull.tables import as_headers, open_table

if TYPE_CHECKING:
    from starhull.model.monitoring._monitor import Monitoring

_MAX_RECORD_PREDICTORS = 8  # A service that takes any level of interval must not grow for ever.
# Reading the state refuses any other file, even under `force`: its evidence cannot be made again.
_MONITOR_STATE = marked_kind("a monitor's state", (".json", ".state", ".txt", ""), mark=b"")


class TableModel(ShownInNotebook):
    """What `fit_table` returns, and `starhull.load` reads back.

    Attributes
    ----------
    schema : Schema
        The target, the task, the labels, and how each column is read.
    summary : Summary
        The leaderboard, the mixture and its scores.
    held_out : Evaluation or None
        After a fit with `holdout` or `test`, the certificate and the scores from those rows.
    intervals : Intervals or None
        Their `kind`, "approximate" or "exact". None if its file holds none.

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from sklearn.linear_model import LinearRegression
    >>> table = pd.DataFrame({"x": range(20), "y": [x / 4 for x in range(20)]})
    >>> model = starhull.fit_table(table, target="y", estimators=[("line", LinearRegression())])
    >>> model.predict(pd.DataFrame({"id": ["a"], "x": [50]}), keep=["id"]).round(6)
      id  prediction
    0  a        12.5
    """

    def __init__(
        self,
        document: TableDocument,
        diagnostics: Diagnostics = Diagnostics(),
        inputs: tuple[str, ...] = (),
    ) -> None:
        """Wraps a document. `inputs` are the files that it came from, never to be overwritten."""
        self.document, self.diagnostics, self.inputs = document, diagnostics, inputs
        self.schema, self.summary = document.schema, document.summary
        self.intervals = document.intervals
        self._record_predictors: dict[Any, RecordPredictor] = {}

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
        outputs = self._outputs(positive, threshold, interval)
        keep, opened = outputs.check_kept(keep), open_table(table, **options)
        return gather(table, opened, keep, partial(outputs.batches, opened))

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
        outputs = self._outputs(positive, threshold, interval)
        yield from outputs.batches(open_table(table, **options), outputs.check_kept(keep))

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
        task = self.document.task.with_decision(positive, threshold)
        return self._record_predictor(task, interval)(record, task, options)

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

        outputs = self._outputs(positive, threshold, interval)
        exported = Exported(
            self.schema, outputs.graph, outputs.names, outputs.task.rule, outputs.columns
        )
        write_exported(exported, path, force, self.inputs)

    def explain(
        self,
        table: Any,
        keep: Sequence[str] = (),
        *,
        top: int | None = None,
        positive: Any = None,
        background: Any = None,
        **options: Any,
    ) -> Any:
        """Split each row's prediction into a baseline and a contribution from each column.

        Parameters
        ----------
        table, keep, **options
            As for `predict`.
        top : int, optional
            Give only this many reasons, each as `reason_1`, `value_1` and `contribution_1`.
        positive : label, optional
            The class whose probability to explain. By default the saved `positive`, or else each
            row's predicted class.
        background : path or data frame, optional
            Rows to compare with, weighted if they have the fit's weight column. By default those
            that the fit kept.

        Returns
        -------
        data frame, or dict of arrays
            The kept columns, `prediction`, for classes `class` and its `probability`, `baseline`,
            and a contribution under the name of each column that the model reads. If sampling or
            the choice of the background leaves an error, `std_error` is the largest in the row.

        Examples
        --------
        >>> import pandas as pd, starhull
        >>> from sklearn.linear_model import LinearRegression
        >>> table = pd.DataFrame({"a": range(20), "b": [0.5, 1.5] * 10}).eval("y = a + 4 * b + 0.1")
        >>> model = starhull.fit_table(table, target="y", estimators=[("line", LinearRegression())])
        >>> model.explain(table[:1]).round(2)
           prediction  baseline    a    b
        0         2.1      13.6 -9.5 -2.0
        """
        from starhull.model.explain._table import TableExplainer

        opened, keep = open_table(table, **options), as_headers(keep)
        background = None if background is None else open_table(background, **options)
        batches = TableExplainer(self.document, background).batches
        return gather(table, opened, keep, partial(batches, opened, top=top, positive=positive))

    def importance(self) -> ResultTable:
        """The columns that drive the predictions, with the largest `importance` first.

        That is how far a prediction moves, on average, when the `column` is shuffled among the
        training rows. It is in the target's units or, for classes, a probability. Of over 128
        columns, only the leading ones are listed.

        Examples
        --------
        >>> import pandas as pd, starhull
        >>> from sklearn.linear_model import Ridge
        >>> table = pd.DataFrame({"a": range(40), "b": [0.5, 1.5] * 20}).eval("y = a % 7 + 20 * b")
        >>> model = starhull.fit_table(table, target="y", estimators=[("ridge", Ridge())])
        >>> model.importance()["column"].tolist()
        ['b', 'a']
        """
        from starhull.model.explain._importance import measure_moves

        document, moves = self.document, self.summary.importance
        if not moves:
            if (background := document.background) is None:
                raise InputError(
                    "This model file holds neither importances nor rows to measure them on. Fit it "
                    "again, or give a table to starhull.plots.importance."
                )
            rows = background.matrix()
            weights = np.ones(len(rows)) if background.weights is None else background.weights
            moves = measure_moves(document.from_features, self.schema, rows, weights)
        return ResultTable(
            column=np.array([*moves], object), importance=np.array([*moves.values()])
        )

    def evaluate(
        self,
        table: Any,
        confidence: float = 0.95,
        *,
        against: Any = None,
        by: str | None = None,
        max_weight: float | None = None,
        positive: Any = None,
        threshold: float | None = None,
        **options: Any,
    ) -> Evaluation:
        """Score the model on new rows: overall, by segment, and against another model.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Rows that took no part in the fit; others get scores, but no certificate. Those with no
            target are left out. If the fit was given a `weight` or a `group`, these rows need it.
        confidence : float
            Of each interval and each bound.
        against : TableModel or path, optional
            Another model of the same target, such as last month's, to compare with on these rows.
            Rows that either was fitted on are refused.
        by : str, optional
            A column, for each of whose categories or bins to score the model. It need not be a
            feature.
        max_weight : float, optional
            A weight that no row can exceed; by default that given to `fit_table`. With neither,
            the certificate is about weights capped at the largest that was fitted.
        positive, threshold
            As for `predict`. `positive` alone names the class that the metrics are of.
        **options
            How to read a file, as for `predict`.

        Returns
        -------
        Evaluation
            It has `metrics` with `metric_intervals`, the `loss` beside the `expected_loss`, a
            `comparison`, `segments` and the mixture's `certificate`.

        Examples
        --------
        >>> import pandas as pd, starhull
        >>> from sklearn.linear_model import Ridge
        >>> table = pd.DataFrame({"x": range(40), "y": [x / 4 for x in range(40)]})
        >>> model = starhull.fit_table(table[:20], target="y", estimators=[("ridge", Ridge())])
        >>> evaluation = model.evaluate(table[20:])
        >>> evaluation.certificate.n, round(evaluation.metrics["r2"], 3)
        (20, 1.0)
        """
        from starhull.model.scoring._evaluate import evaluate

        task = self.document.task.with_decision(positive, threshold, needs_threshold=False)
        confidence, by = CONFIDENCE("confidence", confidence), HEADER.unless_none("by", by)
        opened = open_table(table, **options)
        evaluation = evaluate(self.document, task, opened, confidence, max_weight, against, by)
        model = self.with_inputs(table)
        return evaluation.with_diagnostics(replace(evaluation.diagnostics, model=model))

    def refit(self, table: Any, **options: Any) -> "TableModel":
        """A new model: the same members, with the same options, trained on another table.

        Their weights, the intervals and any threshold are chosen again. It takes a fraction of a
        fit's time. Rows that `holdout` kept back are used too.

        Parameters
        ----------
        table : path or data frame
            All the rows to learn from, old and new. It needs the columns and the classes of the
            fit, and no others.
        **options
            Those of `fit_table` that do not shape the model: `drop` for new columns, `holdout`,
            `test`, `n_jobs`, `scheduler`, `insecure`, and how to read a file. A loaded model needs
            any `estimators` or `extra_estimators` again, since a file holds no code.

        Examples
        --------
        >>> import pandas as pd, starhull
        >>> table = pd.DataFrame({"x": range(60), "y": [x / 4 + x % 3 for x in range(60)]})
        >>> model = starhull.fit_table(table[:40], target="y", candidates="linear")
        >>> model.refit(table).summary.n_rows
        60
        """
        from starhull.fitting import refit_table

        return refit_table(self, table, options)

    def calibrate(self, table: Any, **options: Any) -> "TableModel":
        """A copy of the model whose intervals are calibrated on these rows.

        The rows need their target. Those that took part in the fit are refused. Predictions do not
        change. `options` are as for `predict`.
        """
        from starhull.model._calibration import calibrate

        intervals = calibrate(self.document, open_table(table, **options))
        document = replace(self.document, intervals=intervals)
        return TableModel(document, self.diagnostics, self.inputs + paths_among([table]))

    def monitor(
        self,
        table: Any,
        state: str | os.PathLike[str],
        confidence: float = 0.95,
        *,
        against: Any = None,
        key: str | Sequence[str] = (),
        ignore: str | Sequence[str] = (),
        tolerance: float | None = None,
        baseline: float | None = None,
        **options: Any,
    ) -> "Monitoring":
        """Check a new batch for drift and, if it has labels, carry on two tests of the loss.

        Parameters
        ----------
        table : path or data frame
            Rows that took no part in the fit. A row that is given again is counted once.
        state : path
            A JSON file that carries the tests between calls. The first call makes it.
        confidence : float
            Each test is ever wrong, however often it is read, with at most 1 less this probability.
        against : TableModel or path, optional
            Another model, to test the gain over. It is an alarm if that one is shown to be better.
            Give the same one for every batch of a state.
        key : str or sequence of str
            Columns that together name a row, such as a customer and a month.
        ignore : str or sequence of str
            Columns whose drift raises no alarm.
        tolerance : float, optional
            The share by which the loss may exceed the baseline, such as 0.1.
        baseline : float, optional
            The loss to expect. By default it is the fit's, with an allowance for its error.
        **options
            As for `predict`.

        Returns
        -------
        Monitoring
            It has `alarm`, `drift`, `loss_has_risen` and `comparison`.
        """
        from starhull.model.monitoring._monitor import monitor

        if not Path(state).expanduser().exists():  # One that exists is read, or else refused.
            check_outputs([table], False, state=(state, _MONITOR_STATE))
        opened, names = open_table(table, **options), (as_headers(key), as_headers(ignore))
        return monitor(
            self.document, opened, state, confidence, *names, tolerance, baseline, against
        )

    @property
    def held_out(self) -> Evaluation | None:
        if self.document.held_out is None:
            return None
        test, sample = self.diagnostics.test, self.diagnostics.sample
        diagnostics = Diagnostics(test=test, sample=sample, model=self)
        return self.document.held_out.with_diagnostics(diagnostics)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model file, whose name ends in .starhull.

        An existing file is replaced only once the new one is complete, and only if it is a model of
        the same target. `force` replaces any file but the tables that this model was made from.
        """
        write_document(path, self.document, force, self.inputs)

    def with_inputs(self, *tables: Any) -> "TableModel":
        """A copy of the model that will not write over these tables either."""
        return TableModel(self.document, self.diagnostics, self.inputs + paths_among(tables))

    def warm_up(self) -> None:
        """Loads the compiled kernels now, so that no prediction waits for them."""
        warm_up_kernels(self.document.from_columns)
        self._record_predictor(self.document.task, None).warm_up()

    def __repr__(self) -> str:
        members = " + ".join(self.summary.members)
        scores = (self.held_out or self.summary).describe_briefly(self.summary.metric)
        return f"<TableModel of {self.schema.target!r}: {scores}, from {members}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_record_predictors": {}}

    def _outputs(self, positive: Any, threshold: float | None, interval: float | None) -> Outputs:
        return Outputs(
            self.document, self.document.task.with_decision(positive, threshold), interval
        )

    def _record_predictor(self, task: Task, interval: float | None) -> RecordPredictor:
        """The predictor for these options, cached. A threshold matters to it only for sets."""
        key = None if interval is None else (interval, task.rule)
        try:
            return self._record_predictors[key]
        except (KeyError, TypeError):
            predictor = RecordPredictor(self.document, task, interval)
        if len(self._record_predictors) < _MAX_RECORD_PREDICTORS:
            self._record_predictors[key] = predictor
        return predictor
