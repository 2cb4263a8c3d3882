"""What was learned about a table's columns, and how to encode another table the same way."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import ModelFileError
from starhull.graph import DATE_PARTS, apply_part, texts_of, with_texts
from starhull.tables._encoding import ColumnReader
from starhull.tables._features import (
    MISSING_CODE,
    TRUE_OR_FALSE,
    WEEKDAYS,
    ZERO_OR_ONE,
    Feature,
    code_feature,
)
from starhull.tables._grammar import DATE_ORDERS
from starhull.tables._parsed import ParsedTable
from starhull.tables._table import Table

TASKS = ("binary", "multiclass", "regression")
# The fields that format 1 lacks. They are written only where they are set.
_LATER_FIELDS = (
    "unit",
    "zone",
    "years",
    "decimal",
    "sign",
    "is_optional",
    "is_exposure",
    "is_entity",
)
_FORMAT_3_FIELDS = (
    "extremes",
    "two_values",
    "has_only_words",
    "qualifiers",
    "missing_codes",
    "is_ordered",
    "median",
    "unnamed_share",
    "takes_ticks",
    "takes_any_zone",
)
_CODE = re.compile(r"-?(inf|\d+(\.\d+)?(e[-+]\d+)?)", re.ASCII)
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
    target_unit: str | None = None
    missing: list[str] = field(default_factory=list)
    # Release 0.1 recorded neither zones nor units of time, so its models take any.
    _is_first_release: bool = field(default=False, repr=False, compare=False)

    def encode(
        self, table: Table | ParsedTable, keep: Sequence[str] = ()
    ) -> Iterator[tuple[NDArray[np.float64], dict[str, NDArray[Any]]]]:
        """Yield every row of `table`, in order, as batches of the matrix and the `keep` columns.

        Missing values and unknown categories are NaN; one warning counts the latter.
        A table with no rows gives one empty batch.
        """
        for values, kept in self._reader.read(table, [keep] if isinstance(keep, str) else keep):
            yield self._features(values), kept

    def _encode_whole(self, parsed: ParsedTable) -> Iterator[NDArray[np.float64]]:
        """Batches of the matrix that share one list of texts, so that their rows can be mixed."""
        return (self._features(values) for values, _ in self._reader.read(parsed, texts=[]))

    def _features(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return with_texts(apply_part(self._reader.graph, values), texts_of(values))

    def to_json(self) -> dict[str, Any]:
        """Return the schema as plain dicts and lists."""
        document = asdict(self)
        optional = {*_LATER_FIELDS, *_FORMAT_3_FIELDS}
        document["features"] = [
            {key: value for key, value in entry.items() if _is_set(value) or key not in optional}
            for entry in document["features"]
        ]
        del document["_is_first_release"]
        for key in ("target_unit", "missing"):
            if not document[key]:
                del document[key]
        return document

    @property
    def _exposure(self) -> Feature | None:
        return next((feature for feature in self.features[-1:] if feature.is_exposure), None)

    @property
    def _format_version(self) -> int:
        """The earliest format of model file that can hold these readings."""
        newest = (getattr(feature, name) for feature in self.features for name in _FORMAT_3_FIELDS)
        if (
            self.missing
            or any(map(_is_set, newest))
            or any(f.date_order == "ymd" for f in self.features)
        ):
            return 3
        later = (getattr(feature, name) for feature in self.features for name in _LATER_FIELDS)
        has_text = any(feature.is_text for feature in self.features)
        return 2 if self.target_unit or has_text or any(later) else 1

    @classmethod
    def from_json(cls, obj: Any, written_by: str = "") -> "Schema":
        """Rebuild a schema from `to_json`'s result in that release, or raise ModelFileError."""
        try:
            features = [Feature(**entry) for entry in obj["features"]]
            if str(written_by).startswith("0.1."):
                features = [replace(f, takes_ticks=True, takes_any_zone=True) for f in features]
            columns = [Column(**entry) for entry in obj["columns"]]
            fields = {**obj, "features": features, "columns": columns}
            schema = cls(**fields, _is_first_release=str(written_by).startswith("0.1."))
            if schema._is_valid():
                return schema
        except (KeyError, TypeError):
            pass
        raise ModelFileError("The model's description of its table is damaged. Fit it again.")

    @cached_property
    def _reader(self) -> ColumnReader:
        headers = [column.name for column in self.columns]
        import inspect

        old = [self._is_first_release] * ("is_first_release" in inspect.signature(ColumnReader).parameters)
        return ColumnReader(self.features, headers, self.decimal, self.missing, *old)

    reader = property(lambda self: self._reader)
    exposure = property(lambda self: self._exposure)
    features_of, encode_whole = _features, _encode_whole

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
            and isinstance(self.target_unit, str | None)
            and (self.missing == [] or _is_distinct(self.missing, str))
            and all(map(_has_valid_reading, self.features))
            and _is_distinct([name for name, _ in groupby(f.name for f in self.features)], str)
            and all(map(_can_follow, [None, *self.features], self.features))
            and all(isinstance(text, str) for c in self.columns for text in vars(c).values())
        )


def _has_valid_reading(feature: Feature) -> bool:
    years = [0, 0] if feature.years is None else feature.years
    extremes = [0.0, 0.0] if feature.extremes is None else feature.extremes
    return (
        all(
            text is None or (isinstance(text, str) and text)
            for text in (feature.unit, feature.zone, feature.sign)
        )
        and type(feature.is_exposure) is type(feature.is_entity) is type(feature.is_ordered) is bool
        and all(map(_is_finite_or_none, (feature.median, feature.unnamed_share)))
        and list(map(type, extremes)) == [float, float]
        and all(map(math.isfinite, extremes))
        and feature.two_values in (None, TRUE_OR_FALSE, ZERO_OR_ONE)
        and type(feature.has_only_words) is bool
        and (feature.qualifiers is None or _is_distinct(feature.qualifiers, str))
        and (feature.missing_codes is None or _are_numbers(feature.missing_codes))
        and not (feature.missing_codes and (feature.categories or feature.part))
        and feature.decimal in (None, ".", ",")
        and isinstance(years, list)
        and len(years) == 2
        and all(type(year) is int and abs(year) < 10**7 for year in years)
    )


def _can_follow(previous: Feature | None, feature: Feature) -> bool:
    """Tell whether a feature is valid. A column's further features come right after its first."""
    categories, counts = feature.categories, feature.counts
    if feature.date_order not in (None, *DATE_ORDERS) or type(feature.is_date) is not bool:
        return False
    is_first = previous is None or previous.name != feature.name
    if type(feature.is_optional) is not bool or (not is_first and previous and previous.is_text):
        return False
    if feature.is_text:
        return categories is None and counts is None and not feature.is_date
    if is_first != (feature.part is None):
        return False
    if previous and not is_first and previous.is_qualifier:
        return False
    if feature.is_qualifier:
        return not feature.is_date and _is_distinct(categories, str)
    if feature.part == MISSING_CODE:
        return bool(previous and previous.missing_codes and feature == code_feature(previous))
    if previous and previous.part == MISSING_CODE and not is_first:
        return feature.is_date and _can_follow(replace(feature, part=None), feature)
    if previous and not is_first and previous.is_date != feature.is_date:
        return False
    if feature.is_date:
        expected = WEEKDAYS if feature.part == "weekday" else None
        return feature.part in (None, *DATE_PARTS) and categories == expected and counts is None
    if feature.part is None:
        return counts is None and (categories is None or _is_distinct(categories, str))
    if previous is None or previous.categories is None:
        return False
    if feature.part == "rarer categories":
        return counts is None and _is_distinct(categories, str)
    return (
        feature.part == "frequency"
        and categories is None
        and isinstance(counts, dict)
        and all(type(count) is int and 0 < count < 2**63 for count in counts.values())
    )


def _is_set(value: Any) -> bool:
    return value is not None and value is not False


def _is_finite_or_none(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isfinite(value))


def _are_numbers(texts: Any) -> bool:
    return _is_distinct(texts, str) and all(map(_CODE.fullmatch, texts))


def _is_distinct(values: Any, kind: Any) -> bool:
    return (
        isinstance(values, list)
        and all(isinstance(value, kind) for value in values)
        and 0 < len(values) == len(set(values))
    )
