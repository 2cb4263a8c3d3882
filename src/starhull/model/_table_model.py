"""A predictor, with the schema that turns a table into its input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError, ModelFileError
from starhull.aggregation import Mixture
from starhull.model._archive import write_archive
from starhull.model._decision import Decision
from starhull.model._findings import Findings, RowSample
from starhull.model._predictor import Predictor
from starhull.model._records import check_labels, damaged
from starhull.model._summary import Summary
from starhull.tables import Labelled, Roles, Schema, Table, open_table, read_labelled

# Scoring needs the losses and their compiler, which predicting must not wait for.
if TYPE_CHECKING:
    from starhull.model._evaluation import Evaluation
    from starhull.model._scoring import Scoring


class TableModel:
    """What `fit_table` returns, and `starhull.load` reads back.

    Attributes
    ----------
    schema : Schema
        The target, the task, the labels, and how each column is read.
    summary : Summary
        The leaderboard, the mixture and its scores.
    held_out : Evaluation or None
        After a fit with `holdout` or `test`, the certificate and the scores from those rows.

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
        schema: Schema,
        predictor: Predictor,
        summary: Summary,
        scoring: dict[str, Any] | None = None,
        held_out: dict[str, Any] | None = None,
    ) -> None:
        self.schema, self.summary, self._predictor = schema, summary, predictor
        self._stored = {"scoring": scoring, "held_out": held_out}
        self._findings = Findings()
        indices = None if schema.classes is None else list(range(len(schema.classes)))
        own = None if predictor.classes_ is None else predictor.classes_.tolist()
        if predictor.n_features_in_ != len(schema.features) or own != indices:
            raise ModelFileError("the predictor was not fitted to the schema's columns and labels")
        if indices and not hasattr(predictor, "predict_proba"):
            raise ModelFileError("the predictor of a table's classes must give probabilities")

    def predict(
        self,
        table: Any,
        keep: Sequence[str] = (),
        *,
        positive: Any = None,
        threshold: float | None = None,
        **options: Any,
    ) -> Any:
        """Predict every row of a table.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Columns are found by name; others are ignored.
        keep : sequence of str
            Columns of the table to copy to the result, such as an identifier.
        positive, threshold : label and float, optional
            Predict that class wherever its probability is at least `threshold`, and elsewhere the
            likeliest of the others. By default the likeliest class is predicted.
        **options
            How to read a file, as `sheet`, `encoding`, `decimal` and `date_order`.

        Returns
        -------
        data frame, or dict of arrays
            The kept columns, `prediction`, and `p_<label>` for each class. A frame gives a frame
            of the same kind, with the same index; a path gives a dict.
        """
        if isinstance(table, str | os.PathLike):
            rule = {"positive": positive, "threshold": threshold}
            return _join(self.predict_batches(table, keep, **rule, **options))
        decide = Decision.read(self.schema.classes, positive, threshold)
        frame = open_table(table, **options)
        keep = self._check_kept(keep)
        frame.require(keep)
        batches = (self._columns(X, decide) for X, _ in self.schema.encode(frame))
        return frame.beside(keep, _join(batches))

    def predict_batches(
        self,
        table: Any,
        keep: Sequence[str] = (),
        *,
        positive: Any = None,
        threshold: float | None = None,
        **options: Any,
    ) -> Iterator[dict[str, np.ndarray]]:
        """The columns of `predict`, a batch of rows at a time, for tables larger than memory."""
        decide = Decision.read(self.schema.classes, positive, threshold)
        keep = self._check_kept(keep)
        for rows, kept in self.schema.encode(open_table(table, **options), keep=keep):
            yield {**kept, **self._columns(rows, decide)}

    def evaluate(self, table: Any, confidence: float = 0.95, **options: Any) -> "Evaluation":
        """Score the model, and bound its gain over the best single model.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Rows that took no part in the fit. Those with no target are left out. If the fit had
            a `weight` or a `group` column, these rows need it too.
        confidence : float
        **options
            How to read a file, as `sheet`, `encoding`, `decimal` and `date_order`.

        Returns
        -------
        Evaluation
            It has a `certificate`, `metrics`, `baseline_metrics` and `n_missing`.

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
        from starhull.model._evaluation import evaluate_predictions

        fresh = self._read_fresh(open_table(table, **options))
        sample = RowSample(fresh.y, fresh.rows.weights, len(self.schema.features))
        predictions = self._predict_members(sample.watch(fresh.batches()))
        found = evaluate_predictions(self._mixture(), predictions, fresh, self.summary, confidence)
        return found._with_findings(replace(found._findings, sample=sample, model=self))

    @property
    def held_out(self) -> "Evaluation | None":
        if self._stored["held_out"] is None:
            return None
        from starhull.model._evaluation import Evaluation

        findings = Findings(fresh=self._findings.fresh, sample=self._findings.sample, model=self)
        return Evaluation.from_json(self._stored["held_out"])._with_findings(findings)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An existing file is replaced only once the new one is sound."""
        check_labels(self.schema.classes)
        document = {
            "schema": self.schema.to_json(),
            "summary": self.summary.to_json(),
            "predictor": self._predictor._to_document(),
            **self._stored,
        }
        write_archive(path, document, self._predictor._part)

    @cached_property
    def _scoring(self) -> "Scoring":
        from starhull.model._scoring import Scoring

        if self._stored["scoring"] is None:
            raise ModelFileError("This model file does not say how to score it. Fit it again.")
        return Scoring.from_json(self._stored["scoring"], self.summary)

    def _score_by(self, scoring: "Scoring") -> None:
        """Unlike its stored form, `scoring` can hold a user's own loss."""
        self._scoring, self._stored["scoring"] = scoring, scoring.to_json()

    def _keep(self, held_out: "Evaluation") -> None:
        self._stored["held_out"] = held_out.to_json()
        self._findings = replace(self._findings, fresh=held_out._findings.fresh)

    def _mixture(self) -> Mixture:
        return self._scoring.mixture(self.summary, len(self.schema.classes or ()))

    def _read_fresh(self, table: Table) -> Labelled:
        """The rows to score, with their targets on the scale that was fitted."""
        mixture, summary = self._mixture(), self.summary
        stated: Any = summary.target_range if summary.log_target else mixture.target_range
        return read_labelled(
            self.schema,
            table,
            stated or mixture.loss.target_domain,
            roles=Roles(summary.weight, summary.group),
            log_target=summary.log_target,
        )

    def _predict_members(self, batches: Iterable[np.ndarray]) -> dict[str, np.ndarray]:
        """Each member's own predictions. For two classes, the probability of the second."""
        names, members = self._scoring.members, self._predictor._members()
        if len(names) != len(members):
            raise damaged("scoring")
        methods = [m.predict if self.schema.classes is None else m.predict_proba for m in members]
        found = _join(
            {name: method(rows) for name, method in zip(names, methods, strict=True)}
            for rows in batches
        )
        return {name: p[:, 1] if self.schema.task == "binary" else p for name, p in found.items()}

    def _in_units(self, fitted: np.ndarray) -> np.ndarray:
        """From the scale that was fitted to the target's. Rounding must not leave its range."""
        if not self.summary.log_target:
            return fitted
        low, high = self.summary.target_range or (0.0, np.finfo(np.float64).max)
        with np.errstate(over="ignore"):
            return np.clip(np.exp(fitted), low, high)

    def _columns(self, rows: np.ndarray, decide: Decision | None = None) -> dict[str, np.ndarray]:
        if self.schema.classes is None:
            return {"prediction": self._in_units(self._predictor.predict(rows))}
        labels = np.array(self.schema.classes)
        probabilities = self._predictor.predict_proba(rows)
        names = (f"p_{label}" for label in self.schema.classes)
        prediction = labels[decide(probabilities) if decide else probabilities.argmax(axis=1)]
        return {"prediction": prediction, **dict(zip(names, probabilities.T, strict=True))}

    def _check_kept(self, keep: Sequence[str]) -> list[str]:
        names = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        taken = self._columns(np.empty((0, len(self.schema.features)))) if names else {}
        if clashes := [name for name in names if name in taken]:
            raise InputError(
                f"Cannot keep {clashes}: the predictions use those names. Rename the columns."
            )
        return names


def _join(batches: Iterator[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    held = list(batches)
    return {name: np.concatenate([batch[name] for batch in held]) for name in held[0]}
