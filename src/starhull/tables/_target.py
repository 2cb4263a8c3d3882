"""Read the target column, infer the task, and check the options that depend on it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option
from starhull.tables._categories import lookalikes
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._features import meaning
from starhull.tables._grammar import MISSING
from starhull.tables._inference import describe_unit, has_leading_zeros, is_whole
from starhull.tables._parsed import ParsedTable
from starhull.tables._schema import Label
from starhull.tables._stored import HeldColumn
from starhull.tables._values import Values

MAX_CLASSES = 1_000
_MAX_INFERRED_CLASSES = 10
_MIN_ROWS_OF_CLASS = 5


class TargetColumn(NamedTuple):
    """The task, and each row's value or class index: NaN where it is missing."""

    task: str
    classes: list[Label] | None
    values: NDArray[np.float64]
    notes: list[str]
    unit: str | None = None


def read_target_column(cells: Cells, task: str | None, decimal: str | None) -> TargetColumn:
    """Read the target for `task`: "classification", "regression" or, to infer it, None."""
    if task not in (None, "classification", "regression"):
        raise InputError(f"{option('task')} is classification or regression, not {task!r}.")
    cells.refuse_unusable()
    numbers = cells.numbers(decimal)
    if numbers.bad.any() and task != "classification" and (unit := cells.unit()):
        measured = cells.numbers(decimal, unit)
        distinct = len(np.unique(measured.values[~np.isnan(measured.values)]))
        is_varied = distinct > _MAX_INFERRED_CLASSES or cells.type.kind == "time"
        if not measured.bad.any() and (task or (is_varied and not cells.type.is_categorical)):
            _require_variety(cells, distinct)
            note = f"The task is regression, since {cells.name!r} holds {describe_unit(unit)}."
            return TargetColumn("regression", None, measured.values, [note], unit)
    is_regression, reason = (task == "regression", "as asked") if task else _infer(cells, numbers)
    if is_regression:
        if numbers.bad.any():
            raise InputError(
                f"{cells.first(numbers.bad)} is not a number, which regression needs. Correct or "
                "empty the cell, delete a row of units or totals, or pass "
                f"{option('task', 'classification')}."
            )
        _require_variety(cells, len(np.unique(numbers.values[~np.isnan(numbers.values)])))
        note = f"The task is regression, {reason}."
        return TargetColumn("regression", None, numbers.values, [note])

    classes, values = _labels(cells, numbers)
    counts = np.bincount(values[~np.isnan(values)].astype(np.intp), minlength=len(classes))
    if task is None and len(classes) > max(_MAX_INFERRED_CLASSES, counts.sum() / 2):
        raise InputError(
            f"{cells.name!r} has {len(classes):,} values in {counts.sum():,} rows, as dates or "
            f"names do, and they are not numbers. Check {option('target')}, or pass "
            f"{option('task', 'classification')}."
        )
    found = "binary" if len(classes) == 2 else "multiclass"
    notes = [f"The task is {found} classification, {reason}."]
    notes += [
        f"The label {label!r} counts as a class; empty those cells if it means missing."
        for label in classes
        if str(label).lower() in MISSING
    ]
    notes += [
        f"{one!r} and {other!r} count as two classes; retype one if they are not."
        for one, other in dict.fromkeys([*lookalikes(classes), *_equal_numbers(classes)])
    ]
    if len(rare := np.flatnonzero(counts < _MIN_ROWS_OF_CLASS)):
        notes.append(
            f"Classes with under {_MIN_ROWS_OF_CLASS} rows can hardly be learnt, and the scores "
            f"say little about them: {listing([classes[at] for at in rare])}."
        )
    return TargetColumn(found, classes, values, notes)


def typed_target(y: np.ndarray, name: str, *, as_labels: bool) -> np.ndarray:
    """Give an estimator's target of objects or times the type that a table's column gets."""
    if y.dtype.kind not in "OmM":
        return y
    cells = Cells(name, HeldColumn(Values.of_array(y)), range(len(y)))
    cells.refuse_unusable()
    if (blanks := cells.blanks()).any():
        raise InputError(
            f"{name!r} is empty or NaN in row {blanks.argmax() + 1:,}. Drop such rows."
        )
    if not as_labels:
        numbers = cells.numbers(".", cells.unit())
        if numbers.bad.any():
            raise InputError(
                f"{cells.first(numbers.bad)} is not a number, which regression needs. Convert "
                "the target to numbers, or use a classifier."
            )
        return numbers.values
    if cells.is_numeric:
        return np.array(cells.raw().tolist())
    return y if y.dtype.kind == "M" or set(map(type, y)) == {str} else cells.texts()


def _equal_numbers(classes: list[Label]) -> list[tuple[Label, Label]]:
    """Pairs of labels such as 1 and 1.0."""
    first: dict[object, Label] = {}
    pairs = [(first.setdefault(meaning(str(label)), label), label) for label in classes]
    return [(one, other) for one, other in pairs if one != other]


def _infer(cells: Cells, numbers: ParsedValues) -> tuple[bool, str]:
    """Return whether the task is regression, and the reason."""
    since = f"since {cells.name!r} holds"
    filled = numbers.values[~np.isnan(numbers.values)]
    distinct = len(np.unique(filled))
    if cells.type.is_categorical:
        return False, f"{since} categories"
    if numbers.bad.any():
        if numbers.share > 0.5 and (
            distinct > _MAX_INFERRED_CLASSES or distinct == len(filled) > 3
        ):
            return True, ""  # Numbers with stray text: the caller names the cell.
        return False, f"{since} text"
    if has_leading_zeros(cells, numbers):
        return False, f"{since} codes with leading zeros"
    if distinct <= 2:
        return False, f"{since} two values"
    if is_whole(filled) and distinct <= min(_MAX_INFERRED_CLASSES, len(filled) / 3):
        override = option("task", "regression")
        return False, f"{since} only {distinct} whole numbers ({override} overrides this)"
    return True, f"{since} {distinct:,} different numbers"


def _labels(cells: Cells, numbers: ParsedValues) -> tuple[list[Label], NDArray[np.float64]]:
    levels, codes = cells.levels()
    present, first_rows = np.unique(codes, return_index=True)
    first_rows = first_rows[present >= 0]
    order = np.arange(len(levels))
    if not numbers.bad.any():
        # Labels that are all numbers sort as numbers, and NA among them is a missing label.
        meanings = numbers.values[first_rows]
        order = np.argsort(meanings, kind="stable")[: np.count_nonzero(~np.isnan(meanings))]
    _require_variety(cells, len(order))
    if len(order) > MAX_CLASSES:
        raise InputError(
            f"{cells.name!r} has {len(order):,} classes; the limit is {MAX_CLASSES:,}. "
            f"Check {option('target')}, merge rare classes, or pass {option('task', 'regression')}."
        )
    classes: list[Label] = [levels[index] for index in order]
    if cells.is_numeric:
        classes = cells.raw()[first_rows[order]].tolist()
        if len(set(map(type, classes))) > 1 and not any(isinstance(c, str) for c in classes):
            classes = np.array(classes).tolist()  # Such as 1 and 2.5, in a column of objects.
    elif cells.values.is_ordered and numbers.bad.any():
        order = np.argsort(levels)
        classes = sorted(levels)
    recode = np.full(len(levels) + 1, np.nan)
    recode[order] = np.arange(len(order))
    return classes, recode[codes]


def _require_variety(cells: Cells, distinct: int) -> None:
    if distinct < 2:
        state = "has the same value in every row" if distinct else "is empty"
        raise InputError(f"The target {cells.name!r} {state}. Choose another.")


def find_filled_targets(parsed: ParsedTable, name: str) -> NDArray[np.bool_]:
    """Mark the rows that have a target. Among numbers, NA is none."""
    numbers = parsed[name].numbers(parsed.decimal([name]) or ".")
    return ~(parsed[name].blanks() if numbers.bad.any() else np.isnan(numbers.values))
