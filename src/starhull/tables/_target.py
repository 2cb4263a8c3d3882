"""Read the target column, infer the task, and check the options that depend on it."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option
from starhull.tables._cells import Cells, ParsedValues
from starhull.tables._codebook import answer_of, is_finite_number, lookalikes, meaning
from starhull.tables._grammar import MISSING, read_number
from starhull.tables._inference import (
    describe_unit,
    has_leading_zeros,
    is_whole,
    refuse_other_decimal,
)
from starhull.tables._missing import NO_MARK, find_missing_codes, looks_like_code
from starhull.tables._read_options import ReadOptions
from starhull.tables._schema import Label
from starhull.tables._table import ParsedTable, row_batches
from starhull.tables._values import Floats, Mask

MAX_CLASSES = 1_000
_MAX_INFERRED_CLASSES = 10  # More whole numbers than this are amounts.
_MIN_ROWS_OF_CLASS = 5  # One for each fold.
CLASSES_IF_FEW = "classes, if there are few values"
_MAX_MARKS = 3  # Among numbers, such as <0.4 and >100, however many rows have them.
_LIMIT = re.compile(r"[<>\u2264\u2265]=? *[-+]?[.,]?\d")
_STATA_MARK = re.compile(r"\.[a-z_]")
# The most rows that a count's highest value has, over its commonest's: for 3, 4, 5 or more values.
_LAST_SHARES = (0.02, 0.05, 0.1, 0.2)


class TargetColumn(NamedTuple):
    """The task, and each row's value or class index: NaN where it is missing."""

    task: str
    classes: list[Label] | None
    values: Floats
    notes: list[str]
    unit: str | None = None


def read_target_column(
    cells: Cells, task: str | None, decimal: str | None, fitted: Mask | bool = True
) -> TargetColumn:
    """Read the target for `task`: "classification", "regression" or, to infer it, None.

    With `CLASSES_IF_FEW` it is inferred too, but a few counts are classes. Only `fitted` rows give
    classes.
    """
    reads_counts = task != CLASSES_IF_FEW
    task = task if reads_counts else None
    if task not in (None, "classification", "regression"):
        raise InputError(f"{option('task')} is classification or regression, not {task!r}.")
    cells.refuse_unusable()
    numbers, unit = cells.numbers(decimal), None
    if numbers.bad.any() and task != "classification" and (shared_unit := cells.unit()):
        measured = cells.numbers(decimal, shared_unit)
        is_varied = len(_distinct(measured)) > _MAX_INFERRED_CLASSES or cells.type.kind == "time"
        if not measured.bad.any() and (task or (is_varied and not cells.type.is_categorical)):
            numbers, unit = measured, shared_unit
    if numbers.bad.any() and (
        task == "regression" or (not task and len(cells.values.cells) > _MAX_INFERRED_CLASSES)
    ):
        refuse_other_decimal(cells, numbers, decimal, option("task", "classification"))
    is_regression, reason = task == "regression", ""  # A task that was given needs no note.
    if unit:
        is_regression, reason = True, f"since {cells.name!r} holds {describe_unit(unit)}"
    elif not task:
        is_regression, reason = _infer(cells, numbers, reads_counts)
    if not numbers.bad.any():
        refuse_missing_codes(cells, numbers.values)
    if not is_regression:
        return _read_classes(cells, numbers, fitted, reason, is_asked=task is not None)
    if numbers.bad.any():
        raise _not_a_number(cells, numbers.bad)
    cells.sign()  # It refuses numbers on two scales.
    _require_variety(cells, len(_distinct(numbers)))
    notes = [f"The task is regression, {reason}."] * bool(reason)
    return TargetColumn("regression", None, numbers.values, notes, unit)


def read_amounts(cells: Cells, decimal: str | None) -> Floats:
    """Read a target that can only be numbers. It may be long, so its text is read in batches."""
    cells.refuse_unusable()
    amounts, signs = np.empty(len(cells.rows)), set()
    for rows in row_batches(cells.rows, 1):
        batch = cells.within(rows)
        numbers = batch.numbers(decimal)
        if numbers.bad.any() and (unit := cells.unit()):
            numbers = batch.numbers(decimal, unit)
        if numbers.bad.any():
            text, _ = batch.locate(int(numbers.bad.argmax()))
            raise InputError(
                f"{batch.first(numbers.bad)} is not a number. If it stands for a blank, pass "
                f"{option('missing', text)}. Otherwise correct the cell."
            )
        decimal = decimal or numbers.convention
        amounts[rows.start : rows.stop] = numbers.values
        signs.add(batch.sign())
    if len(signs) > 1:
        cells.sign()  # It refuses numbers on two scales.
    if np.isnan(amounts).all():
        raise InputError(f"The target {cells.name!r} is empty. Choose another.")
    refuse_missing_codes(cells, amounts)
    return amounts


def _distinct(numbers: ParsedValues) -> Floats:
    return np.unique(numbers.values[~np.isnan(numbers.values)])


def _read_classes(
    cells: Cells, numbers: ParsedValues, fitted: Mask | bool, reason: str, *, is_asked: bool
) -> TargetColumn:
    classes, codes = _labels(cells, numbers)
    counts = np.bincount(codes + 1)[1:]
    if not is_asked and len(classes) > max(_MAX_INFERRED_CLASSES, counts.sum() / 2):
        raise InputError(
            f"{cells.name!r} has {len(classes):,} values in {counts.sum():,} rows, as dates or "
            f"names do, and they are not numbers. Check {option('target')}, or pass "
            f"{option('task', 'classification')}."
        )
    _refuse_missing_labels(cells, classes, counts)
    if not is_asked and (pairs := [*lookalikes(classes), *lookalikes(classes, meaning)]):
        raise InputError(
            f"{cells.name!r} has both {pairs[0][0]!r} and {pairs[0][1]!r}, which could be one "
            f"class or two. Retype one, or keep both with {option('task', 'classification')}."
        )
    counts = np.bincount(codes[(codes >= 0) & fitted], minlength=len(classes))
    _require_variety(cells, int(np.count_nonzero(counts)))
    values = np.append(np.where(counts, (counts > 0).cumsum() - 1, np.nan), np.nan)[codes]
    classes, counts = list(compress(classes, counts)), counts[counts > 0]
    kind = "binary" if len(classes) == 2 else "multiclass"
    notes = [f"The task is {kind} classification, {reason}."] * bool(reason)
    if len(rare := np.flatnonzero(counts < _MIN_ROWS_OF_CLASS)):
        notes.append(
            f"Classes with under {_MIN_ROWS_OF_CLASS} rows can hardly be learnt, and the scores "
            f"say little about them: {listing([classes[index] for index in rare])}."
        )
    return TargetColumn(kind, classes, values, notes)


def _not_a_number(cells: Cells, bad: Mask) -> InputError:
    text, _ = cells.locate(int(bad.argmax()))
    blanking = option("missing", text)
    if _LIMIT.match(text):
        return InputError(
            f"{cells.first(bad)} is a limit, and regression needs a number. Put one in its place, "
            f"such as half of a detection limit. {blanking} leaves such rows out, which "
            "biases the predictions near it."
        )
    return InputError(
        f"{cells.first(bad)} is not a number, which regression needs. If it stands for a blank, "
        f"pass {blanking}. Otherwise correct the cell, delete a row of units or totals, "
        f"or pass {option('task', 'classification')}."
    )


def refuse_missing_codes(cells: Cells, numbers: np.ndarray, *, can_blank: bool = True) -> None:
    """A target such as -200 among positive ones has two readings, and each spoils the other."""
    if cells.may_hold_codes and (codes := find_missing_codes(numbers)):
        is_code = np.isin(numbers, codes)
        raise InputError(
            f"{cells.first(is_code)} looks like a code for a missing target: it is far from the "
            f"other values, and {is_code.sum():,} of {len(numbers):,} rows have such a code. "
            + _both_remedies([str(code).removesuffix(".0") for code in codes], "real", can_blank)
        )


def _refuse_missing_labels(
    cells: Cells, classes: Sequence[Label], counts: np.ndarray, can_blank: bool = True
) -> None:
    """Beside a single other label, a mark such as - can only be a class. So is none, mostly."""
    words = np.array([str(label).lower() for label in classes])
    is_mark = np.array([word in MISSING or bool(_STATA_MARK.fullmatch(word)) for word in words])
    numbers = (read_number(word, ".") if is_finite_number(word) else None for word in words)
    is_code = np.array([looks_like_code(number or 0.0) for number in numbers])
    others = words[~is_mark & ~is_code]
    if not any(map(str.isdigit, "".join(others))):  # -9 beside yes and no.
        is_mark |= is_code
    if None in map(answer_of, words[~is_mark]):
        is_mark &= words != "none"
    if cells.may_hold_codes and is_mark.any() and np.count_nonzero(~is_mark) > 1:
        marks = [str(classes[index]) for index in np.flatnonzero(is_mark).tolist()]
        raise InputError(
            f"{cells.name!r} is {listing(marks)} in {counts[is_mark].sum():,} of {counts.sum():,} "
            "rows, which could be a missing label or a class. "
            + _both_remedies(marks, "a class", can_blank)
        )


def _both_remedies(marks: list[str], otherwise: str, can_blank: bool) -> str:
    """An estimator's `y` is no column of its table, so no mark blanks it."""
    remedy = f"To leave those rows out, pass {option('missing', marks)}"
    remedy = remedy if can_blank else "Drop those rows"
    return f"{remedy}. If it is {otherwise}, pass {option('missing', NO_MARK)}."


def typed_target(
    y: np.ndarray, name: str, *, as_labels: bool, missing: str | Sequence[str] = ()
) -> np.ndarray:
    """Give an estimator's target the type that a table's column gets, and the same checks."""
    if y.dtype.kind not in "OmMUiuf":
        return y
    cells, marks = Cells.of_array(name, y), ReadOptions(missing=missing).missing
    y = _typed(cells, y, as_labels) if y.dtype.kind in "OmM" else y
    if NO_MARK in marks:
        return y
    if y.dtype.kind in "iuf":
        refuse_missing_codes(cells, y.astype(np.float64), can_blank=False)
    elif y.dtype.kind in "OU":
        labels, codes = cells.levels()
        _refuse_missing_labels(cells, labels, np.bincount(codes + 1)[1:], can_blank=False)
    return y


def _typed(cells: Cells, y: np.ndarray, as_labels: bool) -> np.ndarray:
    cells.refuse_unusable()
    if (blanks := cells.blanks()).any():
        raise InputError(
            f"{cells.name!r} is empty or NaN in row {blanks.argmax() + 1:,}. Drop such rows."
        )
    if not as_labels:
        numbers, bad, _ = cells.numbers(".", cells.unit())
        remedy = "Convert the target to numbers, or use a classifier."
        cells.refuse(bad, f"is not a number, which regression needs. {remedy}")
        cells.sign()
        return numbers
    if cells.is_numeric:
        return np.array(cells.raw().tolist())
    return y if y.dtype.kind == "M" or set(map(type, y)) == {str} else cells.texts()


def _infer(cells: Cells, numbers: ParsedValues, reads_counts: bool) -> tuple[bool, str]:
    """Return whether the task is regression, and the reason."""
    since = f"since {cells.name!r} holds"
    filled = numbers.values[~np.isnan(numbers.values)]
    distinct = len(np.unique(filled))
    if cells.type.is_categorical:
        return False, f"{since} categories"
    if numbers.bad.any():
        is_varied = distinct > _MAX_INFERRED_CLASSES
        if (numbers.share > 0.5 and (is_varied or distinct == len(filled) > 3)) or (
            is_varied and len(set(cells.texts()[numbers.bad])) <= _MAX_MARKS
        ):
            return True, ""  # Numbers with stray text: the caller names the cell.
        return False, f"{since} text"
    if has_leading_zeros(cells, numbers):
        return False, f"{since} codes with leading zeros"
    if distinct <= 2:
        return False, f"{since} two values"
    if is_whole(filled) and distinct <= min(_MAX_INFERRED_CLASSES, len(filled) / 3):
        if reads_counts and _tails_off(*np.unique(filled, return_counts=True)):
            override = option("task", "classification")
            return (
                True,
                f"{since} whole numbers that tail off as counts do ({override} overrides this)",
            )
        override = option("task", "regression")
        return False, f"{since} only {distinct} whole numbers ({override} overrides this)"
    return True, f"{since} {distinct:,} different numbers"


def _tails_off(values: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether whole numbers rise to one peak and then thin out, given how many rows have each.

    Codes are often numbered from the commonest, and so fall too. But they tend to start at 1, and
    to end on a common one. Counts may have any number of zeros, and gaps in their tail.
    """
    has_zero = values[0] == 0
    n_telling = len(values) if has_zero else len(values) - 2
    if values[0] < 0 or values[2] - values[0] != 2 or n_telling < 3:
        return False
    body = sizes[1:] if has_zero else sizes
    peak, last_share = body.argmax(), _LAST_SHARES[min(n_telling - 3, len(_LAST_SHARES) - 1)]
    if sizes[-1] > min(last_share * sizes.max(), body[peak] / 3) or sizes[-2] > sizes.max() / 2:
        return False
    for side in (body[peak::-1], body[peak:]):
        least = np.minimum.accumulate(side)
        if (side - least > 2.5 * np.sqrt(side + least) + has_zero * 0.01 * sizes.max()).any():
            return False  # A second peak, and not by chance.
    return True


def _labels(cells: Cells, numbers: ParsedValues) -> tuple[list[Label], NDArray[np.intp]]:
    """The classes in order, and each row's index among them; -1 if it has none."""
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
    recode = np.full(len(levels) + 1, -1)
    recode[order] = np.arange(len(order))
    return classes, recode[codes]


def _require_variety(cells: Cells, distinct: int) -> None:
    if distinct < 2:
        state = "has the same value in every row" if distinct else "is empty"
        raise InputError(f"The target {cells.name!r} {state}. Choose another.")


def find_filled_targets(parsed: ParsedTable, name: str) -> Mask:
    """Mark the rows that have a target. Among numbers, NA is none."""
    numbers = parsed[name].numbers(parsed.decimal([name]) or ".")
    return ~(parsed[name].blanks() if numbers.bad.any() else np.isnan(numbers.values))
