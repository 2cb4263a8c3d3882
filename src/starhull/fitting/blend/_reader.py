"""Reads one file of predictions: which columns hold them, and whether they suit the truth."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from starhull._runtime import InputError, listing
from starhull.fitting.blend._truth import ExpectedRows, Truth
from starhull.tables import (
    IDENTIFIER_NAME,
    Cells,
    Label,
    ParsedTable,
    Table,
    meaning,
    out_of_fold_candidates,
)

_ROUNDING = 1e-7  # What single precision leaves in a copy of the truth.
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt")
_INDEX = re.compile(r"column 1|unnamed: 0|index|__index_level_0__", re.IGNORECASE)
_FOLD = re.compile(r"k?_?fold(_?id)?", re.IGNORECASE)
_PREFIX_END = re.compile(r"^|[-_ :=]|[^\W\d_](?=\d)")
_PREDICTION = re.compile(r"pred|oof|prob|score|hat$", re.IGNORECASE)
_TRUTH = re.compile(r"true|truth|actual", re.IGNORECASE)
# Only after these prefixes does a lone column name a class: model_0 is not about class 0.
_CLASS_PREFIX = re.compile(r"((p|prob|proba|probability|class)[_ ]?)?", re.IGNORECASE)
LABEL = "prediction"  # Where `starhull predict` puts the likeliest class.


@dataclass(frozen=True)
class FileLayout:
    """The meaning of a file's headers.

    `values` has one header, or one for each class in the truth's order. A lone probability is that
    of the class at `named_class`, if its header says so. `counters` are columns that number the
    rows, but match no `id`.
    """

    values: list[str]
    named_class: int | None = None
    id: str | None = None
    counters: tuple[str, ...] = ()


class PredictionReader:
    """Gives float64 predictions as the task's loss takes them."""

    def __init__(
        self, truth: Truth, column: str | None, open_table: Callable[[Path], Table]
    ) -> None:
        self.truth, self.classes = truth, truth.schema.classes
        self._column, self._open_table = column, open_table
        self._remarks: dict[str, dict[Path, None]] = defaultdict(dict)

    @property
    def notes(self) -> list[str]:
        """How the files so far were read. Files that were read alike share a sentence."""
        return [
            f"{next(iter(paths))}"
            + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
            + f": {remark}"
            for remark, paths in self._remarks.items()
        ]

    def open(self, path: Path) -> Table | None:
        """The file as a table, or None if it is an array."""
        if path.suffix.lower() in _PICKLES:
            raise InputError(f"{path} is a pickle, which could run code. Save it as .npy or CSV.")
        return None if path.suffix.lower() == ".npy" else self._open_table(path)

    @staticmethod
    def map_array(path: Path) -> np.ndarray:
        """A map reads nothing until the shape is known to be right, and never unpickles."""
        try:
            return np.lib.format.open_memmap(path.expanduser(), mode="r")
        except OSError as error:
            raise InputError(f"Cannot open {path}: {error.strerror}. Check the path.") from error
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{path} is damaged, or holds pickled objects, which are never loaded. Save an "
                "array of floats with numpy.save."
            ) from error

    def layout(self, table: Table, id_: str | None) -> FileLayout:
        return _find_layout(table, self.truth, id_, self._column)

    def out_of_fold(self, path: Path) -> np.ndarray:
        """Out-of-fold predictions, in the order of the truth."""
        values, y = self.read(path, self.truth.rows, self.truth.columns.id), self.truth.target.y
        of_truth = values if values.ndim == 1 else values[np.arange(len(y)), y]
        perfect = y if values.ndim == 1 else np.ones(len(y))
        # Ordinary files fail the first, short comparison.
        if all(_same(of_truth[rows], perfect[rows]) for rows in (slice(100), slice(None))):
            raise InputError(
                f"{path} holds the truth itself, and not predictions of it. Leave the file out, "
                "or name its column of predictions with --column."
            )
        self.truth.task.check_predictions(values, y, path)
        return values

    def read(self, path: Path, rows: ExpectedRows, id_: str | None) -> np.ndarray:
        """Any predictions, in the order of `rows`."""
        table = self.open(path)
        if table is None:
            values, ids = self._read_array(path, rows), None
            layout = FileLayout([])
        else:
            layout = self.layout(table, id_)
            if layout.id is None:
                self._refuse_unused_id(table, layout, id_)
            ids_and_counters = [*filter(None, [layout.id]), *layout.counters]
            with table.parse([*layout.values, *ids_and_counters]) as cells:
                values, ids = self._read_table(path, cells, layout)
            for remark in (*table.notes, f"read the predictions under {listing(layout.values)}."):
                self._remarks[remark][path] = None
        return self._arranged(path, values, layout, rows, ids)

    def saved_by_fit(self, path: Path) -> dict[str, np.ndarray]:
        """Each candidate's predictions, if this is a file from `fit --save-predictions`."""
        table, rows, predictions = self.open(path), self.truth.rows, {}
        if table is None or not (candidates := out_of_fold_candidates(table.names)):
            return {}
        with table.parse(
            [header for headers in candidates.values() for header in headers]
        ) as cells:
            if len(cells) != rows.count:
                raise InputError(
                    f"{path} has {len(cells):,} rows, but {rows.source} has {rows.count:,}: fit "
                    f"did not validate on every row. Give {path} as --truth too."
                )
            for name, headers in candidates.items():
                layout = FileLayout(_class_headers(table, headers, self.classes))
                values, _ = self._read_table(path, cells, layout)
                predictions[name] = self._arranged(path, values, layout, rows, None)
                self.truth.task.check_predictions(predictions[name], self.truth.target.y, path)
        return predictions

    def _arranged(
        self, path: Path, values: np.ndarray, layout: FileLayout, rows: ExpectedRows, ids: Any
    ) -> np.ndarray:
        values, remarks = self.truth.task.read_outputs(values, path, layout.named_class)
        how = f"taken in the order of {rows.source}" if ids is None else f"matched by {layout.id!r}"
        for remark in (*remarks, f"rows were {how}."):
            self._remarks[remark][path] = None
        return rows.arrange(np.ascontiguousarray(values), ids, str(path))

    def _read_array(self, path: Path, rows: ExpectedRows) -> np.ndarray:
        array = self.map_array(path)
        # A column for each output, or only those that a loss takes.
        widths = sorted({len(self.truth.task.output_names()), prod(self.truth.target.row_shape)})
        shapes = [(rows.count, width) for width in widths] + [(rows.count,)] * (1 in widths)
        if array.shape not in shapes or array.dtype.kind not in "biuf":
            raise InputError(
                f"{path} holds {array.dtype} in the shape {array.shape}. To match {rows.source} it "
                f"needs numbers in the shape {' or '.join(map(str, shapes[::-1]))}."
            )
        values = np.array(array, dtype=np.float64).reshape(rows.count, -1)
        if not np.isfinite(values).all():
            row = (~np.isfinite(values)).any(axis=1).argmax() + 1
            raise InputError(f"{path} has NaN or infinity in row {row:,}. Predict every row.")
        if self.classes and values.shape[1] > 1:
            self._remarks[f"took the columns to be {listing(self.classes)}."][path] = None
        return values

    def _read_table(
        self, path: Path, cells: ParsedTable, layout: FileLayout
    ) -> tuple[np.ndarray, np.ndarray | None]:
        try:
            decimal = cells.decimal(layout.values)
            parsed = {name: cells[name].numbers(decimal) for name in layout.values}
            values = np.column_stack([numbers.values for numbers in parsed.values()])
            used: Any = slice(None)
            if np.isnan(values).any():
                used = ~cells.blank_rows()
                for name, numbers in parsed.items():
                    _require_numbers(cells[name], numbers.bad, np.isnan(numbers.values) & used)
            for name in layout.counters:
                _require_order(cells[name], used)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return values[used], cells[layout.id].identifiers()[used] if layout.id else None

    def _refuse_unused_id(self, table: Table, layout: FileLayout, id_: str | None) -> None:
        """Position must not overrule a column that could have matched the rows."""
        known = {*layout.values, *self.truth.columns.headers, LABEL}
        others = [name for name in table.names if name not in known and not _is_bookkeeping(name)]
        if id_ and others:
            table.require([id_])
        if shared := [name for name in others if name in self.truth.headers]:
            raise InputError(
                f"{table.label} shares the column {shared[0]!r} with {self.truth.rows.source}. "
                "Name the column that matches their rows with --id, or delete this one."
            )


def _find_layout(table: Table, truth: Truth, id_: str | None, column: str | None) -> FileLayout:
    """`column` is the user's answer, where the header leaves a choice."""
    classes, names, named_class = truth.schema.classes, table.names, None
    id_ = id_ if id_ in names else None
    # A blank header over the only column is a nameless series, and not an index.
    counters = [name for name in names if IDENTIFIER_NAME.fullmatch(name) and len(names) > 1]
    counters = [name for name in counters if name != column and not _FOLD.fullmatch(name)]
    aside = {id_, *counters, truth.columns.weight, truth.columns.group, truth.columns.fold}
    spare = [name for name in names if name not in aside and not _FOLD.fullmatch(name)]
    unmatched = () if id_ else tuple(name for name in counters if name not in truth.columns.headers)

    if classes and column not in names:
        groups = _by_prefix([name for name in names if name != id_], classes)
        complete = [headers for headers in groups if len(headers) == len(classes)]
        if len(complete) == 1:
            values = [complete[0][index] for index in range(len(classes))]
            others = tuple(name for name in unmatched if name not in values)
            return FileLayout(values, None, id_, others)
    if classes and len(classes) > 2:
        raise InputError(
            f"{table.label} needs one column of probabilities for each of the classes "
            f"{listing(classes)}, headed like {str(classes[0])!r} or 'p_{classes[0]}'. Its header "
            f"has {listing(names)}. If the target is a quantity, pass --task regression."
        )
    chosen = column if column in names else _prediction_column(table, spare, truth)
    if classes and chosen != "0":  # pandas heads a nameless column so.
        for _, prefix, index in _readings([chosen], classes):
            if _CLASS_PREFIX.fullmatch(prefix):
                named_class = index
    return FileLayout([chosen], named_class, id_, unmatched)


def _class_headers(table: Table, headers: list[str], classes: list[Label] | None) -> list[str]:
    """One candidate's headers in a file that `fit` saved, in the order of the truth's classes."""
    if classes is None and len(headers) == 1:
        return headers
    # In CSV, a label that looks like a formula has an apostrophe in cells, but none in headers.
    for labels in (classes or [], [str(label).removeprefix("'") for label in classes or ()]):
        for by_class in _by_prefix(headers, labels):
            if len(by_class) == len(labels) == len(headers):
                return [by_class[index] for index in range(len(labels))]
    raise InputError(
        f"{table.label} holds {listing(headers)}, which do not suit a truth of "
        f"{listing(classes) if classes else 'numbers'}. Check --target and --task."
    )


def identifier(table: Table, id_: str | None) -> str | None:
    """A test file's id column: the one that was named, or else one that is named like an id."""
    if id_ in table.names:
        return id_
    named_so = (name for name in table.names if IDENTIFIER_NAME.fullmatch(name))
    return next((name for name in named_so if not _is_bookkeeping(name)), None)


def _is_bookkeeping(header: str) -> bool:
    """Whether this is the header of a frame's index, of the folds, or of a copy of the truth."""
    return bool(_INDEX.fullmatch(header) or _FOLD.fullmatch(header) or _TRUTH.search(header))


def _prediction_column(table: Table, spare: list[str], truth: Truth) -> str:
    """The target's header means predictions if it is alone, as in a submission, and else truth."""
    left = spare
    for suits in (
        lambda name: name != truth.columns.target and not _TRUTH.search(name),
        lambda name: name not in truth.headers,
        _PREDICTION.search,
    ):
        left = list(filter(suits, left)) or left
    if len(left) != 1:
        raise InputError(
            f"{table.label} does not show which column holds the predictions: its header has "
            f"{listing(table.names)}. Name it with --column, and the ids with --id."
        )
    return left[0]


def _by_prefix(names: list[str], classes: Sequence[Label]) -> list[dict[int, str]]:
    """For each prefix, such as 'p_', the headers that it makes of the classes."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for name, prefix, index in _readings(names, classes):
        groups[prefix][index] = name
    return list(groups.values())


def _readings(names: list[str], classes: Sequence[Label]) -> Iterator[tuple[str, str, int]]:
    """Each way to read a header as a prefix and a class. An exact label goes before a like one."""
    exact = {str(label): index for index, label in enumerate(classes)}
    alike = {meaning(text.casefold()): index for text, index in exact.items()}
    for name in names:
        for cut in (match.end() for match in _PREFIX_END.finditer(name[:200])):
            index = exact.get(name[cut:], alike.get(meaning(name[cut:].casefold())))
            if index is not None:
                yield name, name[:cut], index


def _same(values: np.ndarray, truth: np.ndarray) -> bool:
    return bool((np.abs(values - truth) <= _ROUNDING * np.abs(truth)).all())


def _require_numbers(cells: Cells, bad: np.ndarray, missing: np.ndarray) -> None:
    if bad.any():
        raise InputError(
            f"{cells.first(bad)} is not a number. Give numbers, and for classes probabilities."
        )
    if missing.any():
        raise InputError(
            f"Row {missing.argmax() + 1:,} has no finite number under {cells.name!r}. Predict "
            "every row."
        )


def _require_order(cells: Cells, used: Any) -> None:
    """A shuffled index is the mark of folds that were stacked and never sorted back."""
    if not (np.diff(cells.numbers(".").values[used]) > 0).all():
        raise InputError(
            f"Its column {cells.name!r} does not count upwards, so its rows may be out of order. "
            "Sort them and delete that column, or match them with --id."
        )
