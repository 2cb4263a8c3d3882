"""What was learned about a table's columns, and how to encode another table the same way."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull.graph import InvalidModel, apply_part, texts_of, with_texts
from starhull.tables._encoding import ColumnReader
from starhull.tables._features import DecimalMark, Feature, are_distinct, is_valid_column
from starhull.tables._table import ParsedTable, Table

# A feature's JSON always has these keys, and the others only where they are set.
_USUAL_KEYS = ("name", "categories", "is_date", "date_order", "part", "counts")

Label = str | int | float | bool


@dataclass(frozen=True)
class Column:
    """How one column of the training table was read.

    Attributes
    ----------
    name : str
        Its header.
    role : {"feature", "target", "weight", "group", "exposure", "left out"}
    reading : str
        What it was read as, or why it was left out, in plain words.
    """

    name: str
    role: str
    reading: str


@dataclass(frozen=True)
class Schema:
    """The columns that a model needs and the meaning of their values.

    Attributes
    ----------
    target : str
    task : {"binary", "multiclass", "regression"}
    classes : list or None
        The labels as typed, in sorted order; None for regression.
    features : list of Feature
        One for each column of the matrix.
    columns : list of Column
        One for each column of the training table.
    decimal : {".", ","} or None
        The training table's decimal mark, which holds for every cell that fits both marks.
    target_unit : str or None
        As a feature's `unit`.
    missing : list of str
        The marks that were given for a blank. They hold for every later table.
    """

    target: str
    task: str
    classes: list[Label] | None
    features: list[Feature]
    columns: list[Column]
    decimal: DecimalMark | None = None
    target_unit: str | None = None
    missing: list[str] = field(default_factory=list)

    @cached_property
    def reader(self) -> ColumnReader:
        headers = [column.name for column in self.columns]
        return ColumnReader(self.features, headers, self.decimal, self.missing)

    @property
    def exposure(self) -> Feature | None:
        return next((feature for feature in self.features[-1:] if feature.is_exposure), None)

    @property
    def is_text(self) -> NDArray[np.bool_]:
        return np.array([feature.is_text for feature in self.features])

    def encode(self, table: Table | ParsedTable) -> Iterator[NDArray[np.float64]]:
        """Yield the matrix in batches. They share one list of texts, so their rows can be mixed.

        Missing values and unknown categories are NaN; one warning counts the latter.
        A table with no rows gives one empty batch.
        """
        return (self.features_of(values) for values, _ in self.reader.read(table, texts=[]))

    def features_of(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The matrix for a batch of the `reader`."""
        return with_texts(apply_part(self.reader.graph, values), texts_of(values))

    def to_json(self) -> dict[str, Any]:
        """Return the schema as plain dicts and lists."""
        plain = asdict(self)
        plain["features"] = [
            {key: value for key, value in feature.items() if key in _USUAL_KEYS or _is_set(value)}
            for feature in plain["features"]
        ]
        for key in ("target_unit", "missing"):
            if not plain[key]:
                del plain[key]
        return plain

    def check(self) -> None:
        """Refuse a schema from a file whose fields, though of the right types, make no sense."""
        n_classes = len(self.classes or ())
        task = "regression" if self.classes is None else "multiclass" if n_classes > 2 else "binary"
        if task != self.task or n_classes == 1 or not are_distinct(self.classes):
            raise InvalidModel("the labels do not suit the task")
        columns = [list(features) for _, features in groupby(self.features, lambda f: f.name)]
        names = [features[0].name for features in columns]
        if not (are_distinct(names) and all(map(is_valid_column, columns))):
            raise InvalidModel("the description of its table's columns is not valid")


def _is_set(value: Any) -> bool:
    return value is not None and value is not False
