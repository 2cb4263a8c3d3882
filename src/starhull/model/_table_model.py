"""A predictor, with the schema that turns a table into its input."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from starhull._errors import InputError, ModelFileError
from starhull.model._archive import write_archive
from starhull.model._predictor import Predictor
from starhull.model._summary import Summary
from starhull.tables import Schema, open_table


class TableModel:
    """What `fit_table` returns, and `starhull.load` reads back.

    Attributes
    ----------
    schema : Schema
        The target, the task, the labels, and how each column is read.
    summary : Summary
        The leaderboard, the mixture and its scores.

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from sklearn.linear_model import LinearRegression
    >>> table = pd.DataFrame({"x": range(40), "y": [x / 4 for x in range(40)]})
    >>> model = starhull.fit_table(table, target="y", estimators=[("line", LinearRegression())])
    >>> model.predict(pd.DataFrame({"id": ["a"], "x": [50]}), keep=["id"]).round(6)
      id  prediction
    0  a        12.5
    """

    def __init__(self, schema: Schema, predictor: Predictor, summary: Summary) -> None:
        self.schema, self.summary, self._predictor = schema, summary, predictor
        indices = None if schema.classes is None else list(range(len(schema.classes)))
        own = None if predictor.classes_ is None else predictor.classes_.tolist()
        if predictor.n_features_in_ != len(schema.features) or own != indices:
            raise ModelFileError("the predictor was not fitted to the schema's columns and labels")

    def predict(self, table: Any, keep: Sequence[str] = (), **options: Any) -> Any:
        """Predict every row of a table.

        Parameters
        ----------
        table : path, pandas.DataFrame or polars.DataFrame
            Columns are found by name; others are ignored.
        keep : sequence of str
            Columns of the table to copy to the result, such as an identifier.
        **options
            How to read a file, as `encoding`, `decimal` and `date_order`.

        Returns
        -------
        data frame, or dict of arrays
            The kept columns, `prediction`, and `p_<label>` for each class. A frame gives a frame
            of the same kind, with the same index; a path gives a dict.
        """
        if isinstance(table, str | os.PathLike):
            return _join(self.predict_batches(table, keep, **options))
        import narwhals as nw

        keep = self._check_kept(keep)
        columns = _join(self.predict_batches(table, **options))
        frame = nw.from_native(table, eager_only=True)
        by_name = {str(name): name for name in frame.columns}
        if missing := [name for name in keep if name not in by_name]:
            raise InputError(f"The table lacks the columns {missing}, so they cannot be kept.")
        added = [
            nw.new_series(name, _plain(values), backend=frame.implementation)
            for name, values in columns.items()
        ]
        kept = [by_name[name] for name in keep]
        return frame.with_columns(added)[:, [*kept, *columns]].to_native()

    def predict_batches(
        self, table: Any, keep: Sequence[str] = (), **options: Any
    ) -> Iterator[dict[str, np.ndarray]]:
        """The columns of `predict`, a batch of rows at a time, for tables larger than memory."""
        keep = self._check_kept(keep)
        for rows, kept in self.schema.encode(open_table(table, **options), keep=keep):
            yield {**kept, **self._columns(rows)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file. An existing file is replaced only once the new one is sound."""
        document = {
            "schema": self.schema.to_json(),
            "summary": self.summary.to_json(),
            "predictor": self._predictor._to_document(),
        }
        write_archive(path, document, self._predictor._part)

    def _columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        if self.schema.classes is None:
            return {"prediction": self._predictor.predict(rows)}
        labels = np.array(self.schema.classes)
        if not hasattr(self._predictor, "predict_proba"):
            return {"prediction": labels[self._predictor.predict(rows)]}
        probabilities = self._predictor.predict_proba(rows)
        names = (f"p_{label}" for label in self.schema.classes)
        prediction = labels[probabilities.argmax(axis=1)]
        return {"prediction": prediction, **dict(zip(names, probabilities.T, strict=True))}

    def _check_kept(self, keep: Sequence[str]) -> list[str]:
        names = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        taken = self._columns(np.empty((0, len(self.schema.features))))
        if clashes := [name for name in names if name in taken]:
            raise InputError(
                f"Cannot keep {clashes}: the predictions use those names. Rename the columns."
            )
        return names


def _join(batches: Iterator[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    held = list(batches)
    return {name: np.concatenate([batch[name] for batch in held]) for name in held[0]}


def _plain(values: np.ndarray) -> Any:
    return values.tolist() if values.dtype.kind in "UO" else values
