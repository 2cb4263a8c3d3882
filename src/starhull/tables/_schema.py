"""What was learned about a table's columns, and how to encode another table the same way."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._errors import InputError, ModelFileError, StarhullWarning
from starhull.tables._cells import DATE_ORDERS, Cells
from starhull.tables._table import Table, in_batches

TASKS = ("binary", "multiclass", "regression")
Label = str | int | float | bool


@dataclass(frozen=True)
class Feature:
    """One column of the matrix.

    Attributes
    ----------
    name : str
        Its header in the table.
    categories : list of str or None
        The texts that the codes 0, 1, ... stand for; None for numbers and dates.
    is_date : bool
        Whether the column holds dates, as days since 1970.
    date_order : {"dmy", "mdy"} or None
        How the training table wrote them, if not year first.
    """

    name: str
    categories: list[str] | None = None
    is_date: bool = False
    date_order: str | None = None


@dataclass(frozen=True)
class Column:
    """How one column of the training table was read.

    Attributes
    ----------
    name : str
        Its header.
    role : {"feature", "target", "left out"}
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
        The training table's decimal mark, which holds for a table that does not show its own.

    Examples
    --------
    >>> import polars as pl
    >>> from starhull.tables import open_table
    >>> schema = Schema("price", "regression", None, [Feature("town", ["Ely", "Rye"])], [])
    >>> [(X, _)] = schema.encode(open_table(pl.DataFrame({"town": ["Rye", None]})))
    >>> X.tolist()
    [[1.0], [nan]]
    """

    target: str
    task: str
    classes: list[Label] | None
    features: list[Feature]
    columns: list[Column]
    decimal: str | None = None

    def encode(
        self, table: Table, keep: Sequence[str] = ()
    ) -> Iterator[tuple[NDArray[np.float64], dict[str, NDArray[Any]]]]:
        """Yield every row of `table`, in order, as batches of the matrix and the `keep` columns.

        Missing values and unknown categories are NaN; one warning counts the latter.
        A table with no rows gives one empty batch.
        """
        keep = [keep] if isinstance(keep, str) else keep
        names = [feature.name for feature in self.features]
        unseen: Counter[str] = Counter()
        blank_rows = 0
        with table.load([*names, *keep]) as columns:
            numeric = [f.name for f in self.features if f.categories is None and not f.is_date]
            decimal = table.decimal([columns[name] for name in numeric]) or self.decimal
            # The whole column settles the order of day and month, so that batches cannot differ.
            dates = {
                f.name: _dates(columns[f.name], table.date_order, f.date_order)
                for f in self.features
                if f.is_date
            }
            for batch in in_batches(columns):
                rows = batch[names[0]].rows
                X = np.empty((len(rows), len(names)))
                for index, feature in enumerate(self.features):
                    cells = batch[feature.name]
                    if feature.categories is not None:
                        X[:, index], count = _codes(cells, feature.categories)
                        unseen[feature.name] += count
                    elif feature.is_date:
                        X[:, index] = dates[feature.name][rows.start : rows.stop]
                    else:
                        parsed = cells.numbers(decimal)
                        X[:, index] = _checked(cells, parsed.values, parsed.bad, "a number")
                blank_rows += np.isnan(X).all(axis=1).sum()
                yield X, {name: batch[name].raw() for name in keep}
        if blank_rows and len(names) > 2:  # With one or two columns, such a row is ordinary.
            warnings.warn(
                f"Rows with none of the model's columns filled were predicted too: {blank_rows:,}.",
                StarhullWarning,
                stacklevel=2,
            )
        if unseen.total():
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in (+unseen).items())
            warnings.warn(
                f"Categories unseen in training, or too rare there, count as missing: {counts}.",
                StarhullWarning,
                stacklevel=2,
            )

    def to_json(self) -> dict[str, Any]:
        """Return the schema as plain dicts and lists."""
        return asdict(self)

    @classmethod
    def from_json(cls, obj: Any) -> "Schema":
        """Rebuild a schema from `to_json`'s result, or raise ModelFileError."""
        try:
            features = [Feature(**entry) for entry in obj["features"]]
            columns = [Column(**entry) for entry in obj["columns"]]
            schema = cls(**{**obj, "features": features, "columns": columns})
            if schema._is_valid():
                return schema
        except (KeyError, TypeError):
            pass
        raise ModelFileError("The model's description of its table is damaged. Fit it again.")

    def _is_valid(self) -> bool:
        if self.task == "regression":
            has_classes = self.classes is None
        else:
            count = len(self.classes or ()) if _is_distinct(self.classes, Label) else 0
            has_classes = count == 2 if self.task == "binary" else count > 2
        return (
            has_classes
            and self.task in TASKS
            and self.decimal in (None, ".", ",")
            and isinstance(self.target, str)
            and _is_distinct([feature.name for feature in self.features], str)
            and all(
                (feature.categories is None or _is_distinct(feature.categories, str))
                and feature.is_date in (False, feature.categories is None)
                and feature.date_order in (None, *DATE_ORDERS)
                for feature in self.features
            )
            and all(isinstance(text, str) for c in self.columns for text in vars(c).values())
        )


def _is_distinct(values: Any, kind: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(value, kind) for value in values)
        and 0 < len(values) == len(set(values))
    )


def _dates(cells: Cells, order: str | None, usual: str | None) -> NDArray[np.float64]:
    parsed = cells.dates(order, usual)
    return _checked(cells, parsed.values, parsed.bad, "a date")


def _checked(
    cells: Cells, values: NDArray[np.float64], bad: NDArray[np.bool_], kind: str
) -> NDArray[np.float64]:
    if bad.any():
        raise InputError(
            f"{cells.first(bad)} is not {kind}, as it was in training. Correct or empty the cell."
        )
    return values


def _codes(cells: Cells, categories: list[str]) -> tuple[NDArray[np.float64], int]:
    """Return each cell's category, and the number of filled cells that have none."""
    levels, codes = cells.levels()
    exact = {text: code for code, text in enumerate(categories)}
    meanings = [_meaning(text) for text in categories]
    uses = Counter(meanings)
    loose = {meaning: code for code, meaning in enumerate(meanings) if uses[meaning] == 1}
    found = [exact[text] if text in exact else loose.get(_meaning(text), np.nan) for text in levels]
    values = np.array([*found, np.nan])[codes]
    return values, int(np.count_nonzero(np.isnan(values) & (codes >= 0)))


def _meaning(text: str) -> str | Decimal:
    """Return what survives a change of format: 1, 1.0, 01, true and True are all 1."""
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text.lower(), text))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text
