"""Turn a table into a schema, a matrix and a target."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError
from starhull.tables._cells import Cells
from starhull.tables._features import Feature
from starhull.tables._inference import read_feature
from starhull.tables._schema import Column, Schema
from starhull.tables._table import Table
from starhull.tables._target import read_target

_TOTAL = re.compile(r"((grand|sub) ?)?totals?:?|sum:?|summe:?|gesamt:?", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingData:
    """A table, ready to fit.

    Attributes
    ----------
    schema : Schema
    X : ndarray of shape (n, d)
        One column for each feature: numbers, or codes of categories. Missing values are NaN.
    y : ndarray of shape (n,)
        Floats, or indices into ``schema.classes``.
    notes : list of str
        Why the task is what it is, and what was left out, as sentences.
    rows : ndarray of shape (n,)
        Each row's position in the table.
    """

    schema: Schema
    X: NDArray[np.float64]
    y: NDArray[Any]
    notes: list[str]
    rows: NDArray[np.intp] = field(default_factory=lambda: np.empty(0, dtype=np.intp))


def read_training(
    table: Table,
    target: str,
    *,
    task: str | None = None,
    drop: Sequence[str] = (),
    rows: NDArray[np.bool_] | None = None,
) -> TrainingData:
    """Learn a schema from every cell of `table` and encode the rows that have a target.

    Parameters
    ----------
    table : Table
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        Inferred from the target by default.
    drop : sequence of str
        Columns to leave out.
    rows : ndarray of bool, optional
        The rows that count, if the others have been emptied.

    Examples
    --------
    >>> import polars as pl
    >>> from starhull.tables import open_table
    >>> frame = pl.DataFrame({"age": [31, 45, 27], "left": ["no", "yes", "no"]})
    >>> data = read_training(open_table(frame), "left")
    >>> data.schema.classes, data.y.tolist()
    (['no', 'yes'], [0, 1, 0])
    """
    drop = [drop] if isinstance(drop, str) else drop
    table.require([target, *drop])
    if target in drop:
        raise InputError(f"{target!r} is the target, so --drop cannot leave it out.")
    notes = list(table.notes)
    with table.load([name for name in table.names if name not in drop]) as cells:
        if not cells[target].rows:
            raise InputError(f"{table.label} has a header but no rows. Give a table with data.")
        if (total := _totals_row(list(cells.values()))) is not None:
            notes.append(f"Left out row {total + 1:,} under the header: it holds totals.")
            cells = {name: column.within(range(total)) for name, column in cells.items()}
        decimal = table.decimal(list(cells.values()))
        if decimal is None:
            table.refuse_grouping_points(list(cells.values()))
        found = read_target(cells.pop(target), task, decimal)
        used = ~np.isnan(found.values)
        notes += found.notes
        n_rows = len(used) if rows is None else np.count_nonzero(rows)
        if unused := n_rows - np.count_nonzero(used):
            notes.append(f"Left out {unused:,} of {n_rows:,} rows: they have no {target!r}.")

        columns = {name: Column(name, "left out", "dropped on request") for name in drop}
        words = f"{len(found.classes)} classes" if found.classes else "numbers"
        columns[target] = Column(target, "target", words)
        features: list[Feature] = []
        by_feature = np.empty((len(cells), np.count_nonzero(used)))
        for name, column in cells.items():
            reading = read_feature(column, used, decimal, table.date_order)
            columns[name] = Column(
                name, "feature" if reading.features else "left out", reading.words
            )
            if reading.note:
                notes.append(reading.note)
            if (width := len(features) + len(reading.features)) > len(by_feature):
                by_feature.resize((width, by_feature.shape[1]), refcheck=False)  # No copy.
            for feature, values in zip(reading.features, reading.values, strict=True):
                by_feature[len(features)] = values
                features.append(feature)
            if not reading.features:
                notes.append(f"Left out {name!r} ({reading.words}).")
    if not features:
        reasons = "; ".join(f"{name!r}: {columns[name].reading}" for name in list(cells)[:3])
        raise InputError(
            f"{table.label} has no column to predict {target!r} from"
            + (f" ({reasons})." if reasons else ".")
            + " Add columns that describe each row."
        )
    in_order = [columns[name] for name in table.names]
    schema = Schema(target, found.task, found.classes, features, in_order, decimal)
    y = found.values[used].astype(np.intp if found.classes else np.float64)
    return TrainingData(schema, by_feature[: len(features)].T, y, notes, np.flatnonzero(used))


def _totals_row(columns: list[Cells]) -> int | None:
    """Find a last row, but for notes, that starts with a word like Total, as none above does."""
    database, texts = columns[0].database, [f"{cells.column}::VARCHAR" for cells in columns]
    query = (
        f"SELECT rowid, {', '.join(texts)} FROM cells WHERE rowid >= {len(columns[0].rows) - 20}"
    )
    for row, *cells in reversed(database.execute(query).fetchall()):
        word, *others = [text for cell in cells if (text := (cell or "").strip())] or [""]
        if _TOTAL.fullmatch(word):
            first = ", ".join(f"nullif(trim({text}), '')" for text in texts)
            above = f"SELECT 1 FROM cells WHERE rowid < {row} AND coalesce({first}) = '{word}'"
            return None if database.execute(f"{above} LIMIT 1").fetchall() else row
        if others and word.lower() not in ("average", "mean"):
            break
    return None
