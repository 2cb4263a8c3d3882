"""Reads one file of predictions, and checks it against the rows and classes of the truth."""

from collections import defaultdict
from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from starhull._runtime import InputError, listing
from starhull.fitting.blend._layout import (
    LABEL,
    FileLayout,
    class_headers,
    find_layout,
    is_bookkeeping,
)
from starhull.fitting.blend._truth import ExpectedRows, Truth
from starhull.tables import Cells, ParsedTable, Table, out_of_fold_candidates

_ROUNDING = 1e-7  # What single precision leaves in a copy of the truth.
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt")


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
        return find_layout(table, self.truth, id_, self._column)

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
                layout = FileLayout(class_headers(table, headers, self.classes))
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
        others = [name for name in table.names if name not in known and not is_bookkeeping(name)]
        if id_ and others:
            table.require([id_])
        if shared := [name for name in others if name in self.truth.headers]:
            raise InputError(
                f"{table.label} shares the column {shared[0]!r} with {self.truth.rows.source}. "
                "Name the column that matches their rows with --id, or delete this one."
            )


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
