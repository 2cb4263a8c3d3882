"""A fitted table job: what it can say of test rows, and its file."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError, check_outputs, marked_kind, paths_among
from starhull.graph import apply_part, as_prediction, members_of
from starhull.losses import Target
from starhull.mixing import Mixture
from starhull.model._archive import ATTACHMENTS, write_archive
from starhull.model._attachments import Attachments
from starhull.model._calibration import describe_overlap, recalibrate, score_rows
from starhull.model._diagnostics import Diagnostics, RowSample, ScoredRows
from starhull.model._predictor import Predictor, finite_predictions
from starhull.model._records import check_labels, damaged
from starhull.model._scoring import Scoring
from starhull.model._summary import Summary
from starhull.model._table_function import TableFunction, gather, join
from starhull.tables import (
    ParsedTable,
    Schema,
    Table,
    TableRows,
    TestSet,
    as_headers,
    hash_rows,
    open_table,
    parse_for_testing,
    read_test_set,
    with_targets,
)

# These need the compiler, which predicting must not wait for.
if TYPE_CHECKING:
    from starhull.model._evaluation import Evaluation
    from starhull.model.explain._table import TableExplainer
    from starhull.model.monitoring._monitor import Monitoring

# Reading the state refuses any other file, even under `force`: its evidence cannot be made again.
_MONITOR_STATE = marked_kind("a monitor's state", (".json", ".state", ".txt", ""), mark=b"")


class TableModel(TableFunction):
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
        Their `kind`, "approximate" or "exact". None for a file from before they were kept.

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

    # What its file says of the TableClassifier or TableRegressor that it is saved as, if any.
    _estimator: dict[str, Any] | None = None

    def __init__(
        self,
        schema: Schema,
        predictor: Predictor,
        summary: Summary,
        scoring: Scoring | dict[str, Any] | None = None,
        held_out: dict[str, Any] | None = None,
        diagnostics: Diagnostics = Diagnostics(),
        attachments: Attachments = Attachments(),
    ) -> None:
        """`predictor` takes the schema's features. The dicts are checked on first use."""
        super().__init__(schema, predictor, summary, scoring, attachments)
        self._held_out, self._diagnostics = held_out, diagnostics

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
        opened, keep = open_table(table, **options), as_headers(keep)
        explainer = self._explainer(background, options)
        return gather(table, opened, keep, lambda k: explainer.batches(opened, k, top, positive))

    def evaluate(
        self,
        table: Any,
        confidence: float = 0.95,
        *,
        max_weight: float | None = None,
        positive: Any = None,
        threshold: float | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Score the model, and bound its gain over the best single model.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Rows that took no part in the fit; others get scores, but no certificate. Those with no
            target are left out. If the fit was given a `weight` or a `group`, these rows need it.
        confidence : float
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
            It has a `certificate`, `metrics`, and the `loss` beside the `expected_loss`.

        Examples
        --------
        >>> import pandas as pd, starhull
        >>> from sklearn.linear_model import Ridge
        >>> table = pd.DataFrame({"x": range(40), "y": [x / 4 for x in range(40)]})
        >>> model = starhull.fit_table(table[:20], target="y", estimators=[("ridge", Ridge())])
        >>> found = model.evaluate(table[20:])
        >>> found.certificate.n, round(found.metrics["r2"], 3)
        (20, 1.0)
        """
        from starhull.model._evaluation import evaluate_predictions, without_certificate

        rule = self._rule_for(positive, threshold, needs_threshold=False)
        hashes: list[np.ndarray] = []
        with self._test_set(open_table(table, **options), max_weight) as test:
            sample = RowSample(test.target, len(self.schema.features))
            batches = sample.fill_from(self._features(test.rows.parsed))
            members = join(map(self._predict_members, self._hashing(batches, hashes)))
        target, overlap = self._relate(test.target, np.concatenate(hashes))
        scored, test = ScoredRows(self._mixture(), members, target), test._replace(target=target)
        evaluation = evaluate_predictions(
            scored, test, self, rule, confidence, max_weight=max_weight, positive=positive
        )
        if overlap:
            evaluation = without_certificate(evaluation, overlap)
        model = self._with_inputs(table)
        return evaluation._with_diagnostics(Diagnostics(test=scored, sample=sample, model=model))

    def calibrate(self, table: Any, **options: Any) -> "TableModel":
        """A copy of the model whose intervals are calibrated on these rows.

        The rows need their target. Those that took part in the fit are refused. Predictions do not
        change. `options` are as for `predict`.
        """
        hashes: list[np.ndarray] = []
        with self._test_set(open_table(table, **options)) as test:
            mixture = self._mixture()
            batches = self._hashing(self._features(test.rows.parsed), hashes)
            predicted = ((X, mixture.combine(self._predict_members(X))) for X in batches)
            scored = score_rows(self, predicted, test.target)
        target, overlap = self._relate(test.target, np.concatenate(hashes))
        if overlap:
            raise InputError(
                f"{describe_overlap(overlap)} Intervals that are calibrated on them would be too "
                "narrow. Give rows that the fit has not seen."
            )
        intervals = recalibrate(self, scored, target)
        intervals._warn_if_too_few(len(self.schema.classes or ()))
        attachments = replace(self._attachments, intervals=intervals)
        return self._with(attachments=attachments)._with_inputs(table)

    def monitor(
        self,
        table: Any,
        state: str | os.PathLike[str],
        confidence: float = 0.95,
        *,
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
            It has `alarm`, `drift`, `loss_has_risen` and `beats_winner`.
        """
        from starhull.model.monitoring._monitor import monitor

        if not Path(state).expanduser().exists():  # One that exists is read, or else refused.
            check_outputs([table], False, state=(state, _MONITOR_STATE))
        opened, names = open_table(table, **options), (as_headers(key), as_headers(ignore))
        return monitor(self, opened, state, confidence, *names, tolerance, baseline)

    @property
    def held_out(self) -> "Evaluation | None":
        if self._held_out is None:
            return None
        from starhull.model._evaluation import read_held_out

        kept = self._diagnostics
        diagnostics = Diagnostics(test=kept.test, sample=kept.sample, model=self)
        return read_held_out(self._held_out, self.summary)._with_diagnostics(diagnostics)

    def save(self, path: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the model file, whose name ends in .starhull.

        An existing file is replaced only once the new one is complete, and only if it is a model of
        the same target. `force` replaces any file but the tables that this model was made from.
        """
        write_archive(path, self._to_document(), self._predictor._part, force, self._inputs)

    def _to_document(self) -> dict[str, Any]:
        check_labels(self.schema.classes)
        scoring = self._given_scoring
        return {
            # A release that knows no threshold must not predict without it.
            "version": max(self.schema._format_version, 1 if self._rule is None else 2),
            "schema": self.schema.to_json(),
            "summary": self.summary.to_json(),
            "predictor": self._predictor._to_document(),
            "scoring": scoring.to_json() if isinstance(scoring, Scoring) else scoring,
            "held_out": self._held_out,
            ATTACHMENTS: self._attachments.to_document(),
            **({"estimator": self._estimator} if self._estimator else {}),
        }

    def _with(self, **changes: Any) -> "TableModel":
        kept = {"held_out": self._held_out, "diagnostics": self._diagnostics}
        given: Any = kept | {"attachments": self._attachments} | changes
        model = TableModel(self.schema, self._predictor, self.summary, self._given_scoring, **given)
        model._inputs, model._estimator = self._inputs, self._estimator
        return model

    def _with_inputs(self, *tables: Any) -> "TableModel":
        model = copy(self)
        model._inputs += paths_among(tables)
        return model

    def _mixture(self) -> Mixture:
        return self._scoring.mixture(self.summary, len(self.schema.classes or ()))

    def _predict_members(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Each member's own predictions, on the scale that was fitted."""
        names, members = self._scoring.members, members_of(self._predictor._part)
        if len(names) != len(members):
            raise damaged("scoring")
        outputs = (finite_predictions(apply_part(member, features)) for member in members)
        return dict(zip(names, map(as_prediction, outputs), strict=True))

    def _explainer(self, background: Any, options: dict[str, Any]) -> "TableExplainer":
        from starhull.model.explain._table import TableExplainer

        if background is None:
            return TableExplainer(self, self._attachments.background)
        return TableExplainer(self, open_table(background, **options))

    def _features(self, parsed: ParsedTable) -> Iterator[np.ndarray]:
        """Batches that share one list of texts, so that their rows can be mixed."""
        return (self.schema._features(rows) for rows, _ in self._read(parsed, (), []))

    def _hashing(
        self, batches: Iterator[np.ndarray], hashes: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        """Passes on the batches of features, and adds their hashes to the list."""
        for features in batches:
            hashes.append(
                hash_rows(features, [feature.is_text for feature in self.schema.features])
            )
            yield features

    def _relate(self, target: Target, hashes: np.ndarray) -> tuple[Target, float]:
        """Test rows' target with its units, and the share of them that took part in the fit."""
        sketch = self._attachments.sketch
        overlap = 0.0 if sketch is None else sketch.overlap(with_targets(hashes, target.y))
        return self.summary._structure.with_copies(target, hashes), overlap

    @contextmanager
    def _test_set(self, table: Table, max_weight: float | None = None) -> Iterator[TestSet]:
        summary = self.summary
        with parse_for_testing(table, self.schema, summary.weight, summary._structure) as rows:
            rows.check_max_weight(summary.max_weight if max_weight is None else max_weight)
            yield self._read_targets(rows)

    def _read_targets(self, rows: TableRows) -> TestSet:
        mixture, summary = self._mixture(), self.summary
        limits: Any = summary.target_range if summary.log_target else mixture.target_range
        return read_test_set(rows, self.schema, mixture.loss, limits, log_target=summary.log_target)
