"""A fitted table job: how to read the columns, and the graph from them to the predictions."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from starhull._runtime import InputError, ModelFileError, UsageError, listing, option, warn
from starhull.aggregation import Mixture
from starhull.graph import (
    LARGEST,
    Clip,
    Function,
    InvalidModel,
    Part,
    Within,
    apply_part,
    as_prediction,
    chain,
    members_of,
)
from starhull.model._archive import write_archive
from starhull.model._diagnostics import Diagnostics, RowSample, ScoredRows
from starhull.model._predictor import Predictor, finite_predictions
from starhull.model._records import check_labels, damaged
from starhull.model._scoring import Scoring
from starhull.model._summary import Summary
from starhull.tables import Roles, Schema, open_table, parse_for_testing, read_test_set

# Scoring needs the certificates and their compiler, which predicting must not wait for.
if TYPE_CHECKING:
    from starhull.model._evaluation import Evaluation

# Each split of a fit in time predicts one period, and the last has five before it.
_VALIDATED_REACH = 1 / 5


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
        scoring: Scoring | dict[str, Any] | None = None,
        held_out: dict[str, Any] | None = None,
        diagnostics: Diagnostics = Diagnostics(),
    ) -> None:
        """`predictor` takes the schema's features. The dicts are checked on first use."""
        self.schema, self.summary, self._predictor = schema, summary, predictor
        self._given_scoring, self._held_out, self._diagnostics = scoring, held_out, diagnostics
        indices = None if schema.classes is None else list(range(len(schema.classes)))
        own = None if predictor.classes_ is None else predictor.classes_.tolist()
        if predictor.n_features_in_ != len(schema.features) or own != indices:
            raise InvalidModel("the predictor was not fitted to the schema's columns and labels")
        if indices and not hasattr(predictor, "predict_proba"):
            raise InvalidModel("the predictor of a table's classes must give probabilities")
        # The whole function, from the table's columns to the predictions.
        graph = chain(schema._reader.graph, predictor._part, _inverse_transform(summary))
        self._whole = Predictor(
            graph, predictor._method, len(schema._reader.columns), predictor.classes_
        )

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
        decide = _ThresholdRule.read(self.schema.classes, positive, threshold)
        frame = open_table(table, **options)
        keep = self._check_kept(keep)
        frame.require(keep)
        batches = (self._columns(X, decide) for X, _ in self.schema._reader.read(frame))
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
        decide = _ThresholdRule.read(self.schema.classes, positive, threshold)
        keep = self._check_kept(keep)
        for rows, kept in self.schema._reader.read(open_table(table, **options), keep):
            yield {**kept, **self._columns(rows, decide)}

    def evaluate(
        self,
        table: Any,
        confidence: float = 0.95,
        *,
        max_weight: float | None = None,
        **options: Any,
    ) -> "Evaluation":
        """Score the model, and bound its gain over the best single model.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Rows that took no part in the fit. Those with no target are left out. If the fit had
            a `weight` or a `group` column, these rows need it too.
        confidence : float
        max_weight : float, optional
            A weight that no row can exceed; by default that given to `fit_table`. With neither,
            the certificate is about weights capped at the largest that was fitted.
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

        mixture, summary, schema = self._mixture(), self.summary, self.schema
        limits: Any = summary.target_range if summary.log_target else mixture.target_range
        roles = Roles(summary.weight, summary.group)
        with parse_for_testing(open_table(table, **options), schema, roles) as rows:
            rows.check_max_weight(summary.max_weight if max_weight is None else max_weight)
            test = read_test_set(rows, schema, mixture.loss, limits, log_target=summary.log_target)
            sample = RowSample(test.target, len(schema.features))
            batches = sample.fill_from(schema._encode_whole(test.rows.parsed))
            scored = ScoredRows(mixture, _join(map(self._predict_members, batches)), test.target)
        found = evaluate_predictions(scored, test, summary, confidence, max_weight=max_weight)
        return found._with_diagnostics(Diagnostics(test=scored, sample=sample, model=self))

    @property
    def held_out(self) -> "Evaluation | None":
        if self._held_out is None:
            return None
        from starhull.model._evaluation import read_held_out

        kept = self._diagnostics
        diagnostics = Diagnostics(test=kept.test, sample=kept.sample, model=self)
        return read_held_out(self._held_out, self.summary)._with_diagnostics(diagnostics)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An existing file is replaced only once the new one is complete."""
        write_archive(path, self._to_document(), self._predictor._part)

    def _to_document(self) -> dict[str, Any]:
        check_labels(self.schema.classes)
        scoring = self._given_scoring
        return {
            "version": self.schema._format_version,
            "schema": self.schema.to_json(),
            "summary": self.summary.to_json(),
            "predictor": self._predictor._to_document(),
            "scoring": scoring.to_json() if isinstance(scoring, Scoring) else scoring,
            "held_out": self._held_out,
        }

    @cached_property
    def _scoring(self) -> Scoring:
        """Unlike its stored form, a Scoring can hold a user's own loss."""
        if (scoring := self._given_scoring) is None:
            raise ModelFileError("This model file does not say how to score it. Fit it again.")
        return scoring if isinstance(scoring, Scoring) else Scoring.from_json(scoring, self.summary)

    def _mixture(self) -> Mixture:
        return self._scoring.mixture(self.summary, len(self.schema.classes or ()))

    def _predict_members(self, features: np.ndarray) -> dict[str, np.ndarray]:
        """Each member's own predictions, on the scale that was fitted."""
        names, members = self._scoring.members, members_of(self._predictor._part)
        if len(names) != len(members):
            raise damaged("scoring")
        outputs = (finite_predictions(apply_part(member, features)) for member in members)
        return dict(zip(names, map(as_prediction, outputs), strict=True))

    def _columns(
        self, rows: np.ndarray, decide: "_ThresholdRule | None" = None
    ) -> dict[str, np.ndarray]:
        self._warn_of_extrapolation(rows)
        if self.schema.classes is None:
            return {"prediction": self._whole.predict(rows)}
        labels = np.array(self.schema.classes)
        probabilities = self._whole.predict_proba(rows)
        names = (f"p_{label}" for label in self.schema.classes)
        prediction = labels[decide(probabilities) if decide else probabilities.argmax(axis=1)]
        return {"prediction": prediction, **dict(zip(names, probabilities.T, strict=True))}

    def _warn_of_extrapolation(self, rows: np.ndarray) -> None:
        name, columns = self.summary.time, self.schema._reader.names
        if self.summary.time_range is None or name not in columns:
            return
        column = self.schema._reader.columns[columns.index(name)]
        if column.vocabulary or column.first.is_text:  # Its values are codes, and not times.
            return
        (first, last), times = self.summary.time_range, rows[:, columns.index(name)]
        reach = _VALIDATED_REACH * (last - first)
        if ((times < first - reach) | (times > last + reach)).any():
            warn(
                f"Some rows' {name!r} is outside the fitted range by over {_VALIDATED_REACH:.0%} "
                "of its length. The model was not validated so far out, and does not carry a "
                "trend there. Fit on rows nearer in time, or predict changes in place of levels."
            )

    def _check_kept(self, keep: Sequence[str]) -> list[str]:
        names = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        taken = self._columns(np.empty((0, len(self.schema._reader.columns)))) if names else {}
        if clashes := [name for name in names if name in taken]:
            raise InputError(
                f"Cannot keep {clashes}: the predictions use those names. Rename the columns."
            )
        return names


def _inverse_transform(summary: Summary) -> Part:
    """From the scale that was fitted to the target's. Rounding must not leave its range."""
    if not summary.log_target:
        return chain()
    low, high = np.array(summary.target_range or (0.0, LARGEST))[:, None]
    finite = Within(np.array([-LARGEST]), np.array([LARGEST]))
    return chain(finite, Function("exp"), Clip(low, high))


def _join(batches: Iterator[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    held = list(batches)
    return {name: np.concatenate([batch[name] for batch in held]) for name in held[0]}


class _ThresholdRule(NamedTuple):
    """The class in `column` from a probability of `threshold` up, and else the likeliest other."""

    column: int
    threshold: float

    @classmethod
    def read(cls, classes: Sequence[Any] | None, positive: Any, threshold: Any) -> Self | None:
        """`positive` is a label, or that label as text."""
        if positive is None and threshold is None:
            return None
        both = f"{option('positive')} and {option('threshold')}"
        if classes is None:
            raise InputError(f"This model predicts numbers: leave out {both}.")
        if positive is None or threshold is None:
            raise UsageError(
                f"{both} go together: give a class, one of "
                f"{listing(classes)}, and the probability from which to predict it."
            )
        if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(
                f"{option('threshold')} is a probability from 0 to 1, not {threshold!r}."
            )
        for column, label in enumerate(classes):
            if str(label) == str(positive) or label == positive:
                return cls(column, float(threshold))
        raise InputError(f"{option('positive')} is one of {listing(classes)}, not {positive!r}.")

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        """Each row's class, as an index."""
        ranks, is_positive = probabilities.copy(), probabilities[:, self.column] >= self.threshold
        ranks[:, self.column] = np.where(is_positive, np.inf, -np.inf)
        return ranks.argmax(axis=1)
