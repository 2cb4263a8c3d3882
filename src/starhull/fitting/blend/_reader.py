"""Reads one file of predictions, and checks it against the rows and classes of the truth."""

from collections import defaultdict
from collections.abc import Callable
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
from starhull.losses import loss_name
from starhull.model import positive_class
from starhull.tables import Cells, ParsedTable, Table, out_of_fold_candidates

_ROUNDING = 1e-6  # What single precision leaves in a probability, or in a copy of the truth.
_SUM_TOLERANCE = 0.011  # Three probabilities of two decimals may sum to 0.99.
_PICKLES = (".pkl", ".pickle", ".joblib", ".pt")


class PredictionReader:
    """Gives float64 predictions of shape (rows,) or, beyond two classes, (rows, classes)."""

    def __init__(
        self,
        truth: Truth,
        column: str | None,
        open_table: Callable[[Path], Table],
        log_target: bool,
    ) -> None:
        """Under `log_target`, the predictions that it returns are logarithms."""
        self.truth, self.classes, self.log_target = truth, truth.schema.classes, log_target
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
        return self._checked(path, values)

    def read(self, path: Path, rows: ExpectedRows, id_: str | None) -> np.ndarray:
        """Any predictions, in the order of `rows`."""
        table = self.open(path)
        if table is None:
            values, ids = self._read_array(path, rows), None
            layout = FileLayout([], self.truth.positive)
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
                predictions[name] = self._checked(
                    path, self._arranged(path, values, layout, rows, None)
                )
        return predictions

    def _checked(self, path: Path, values: np.ndarray) -> np.ndarray:
        """Out-of-fold predictions, unless the truth shows that they cannot be mixed."""
        target, objective = self.truth.target, self.truth.objective
        if target.n_classes == 2 and _runs_against(values, target.y):
            raise InputError(
                f"{path} runs against the truth: it may hold the probability of the other class. "
                "Name that class with --positive, head the column p_<label>, or leave the file out."
            )
        if not (is_finite := np.isfinite(objective.row_losses(values, target.y))).all():
            raise InputError(
                f"{path} predicts {values[is_finite.argmin()]}, for which the "
                f"{loss_name(objective.loss)} loss is not finite. Correct the file, or choose "
                "another --loss."
            )
        return values

    def _arranged(
        self, path: Path, values: np.ndarray, layout: FileLayout, rows: ExpectedRows, ids: Any
    ) -> np.ndarray:
        if self.classes:
            values = self._probabilities(path, values, layout)
        if self.log_target:
            values = _logarithms(path, values)
        how = f"taken in the order of {rows.source}" if ids is None else f"matched by {layout.id!r}"
        self._remarks[f"rows were {how}."][path] = None
        values = np.ascontiguousarray(values[:, 0] if values.shape[1] == 1 else values)
        return rows.arrange(values, ids, str(path))

    def lone_class(self, layout: FileLayout, source: Any) -> int:
        """The class whose probability a lone column holds. The labels' order says nothing."""
        if layout.single_class is None:
            positive_class(self.classes, None, needed_by=f"the lone probability in {source}")
        assert layout.single_class is not None
        return layout.single_class

    def _read_array(self, path: Path, rows: ExpectedRows) -> np.ndarray:
        array = self.map_array(path)
        n_classes = len(self.classes or ())
        widths = {0: [1], 2: [1, 2]}.get(n_classes, [n_classes])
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

    def _probabilities(self, path: Path, values: np.ndarray, layout: FileLayout) -> np.ndarray:
        """One column for two classes, that of the second; otherwise one for each class."""
        classes: Any = self.classes
        if values.size and (values.min() < -_ROUNDING or values.max() > 1 + _ROUNDING):
            raise InputError(
                f"{path} runs from {values.min():g} to {values.max():g}, so it does not hold "
                "probabilities. Convert its scores, or pass --task regression."
            )
        np.clip(values, 0, 1, out=values)
        if values.shape[1] == 1:
            single_class = self.lone_class(layout, path)
            label = classes[single_class]
            self._remarks[f"took them as the probability of {label!r}."][path] = None
            return values if single_class else 1 - values
        sums = values.sum(axis=1)
        errors = np.abs(sums - 1)
        if (wrong := errors > max(_SUM_TOLERANCE, 0.001 * len(classes))).any():
            raise InputError(
                f"The probabilities in row {wrong.argmax() + 1:,} of {path} sum to "
                f"{sums[wrong.argmax()]:.4g}. They must sum to 1 over {listing(classes)}."
            )
        if (errors > _ROUNDING).any():
            values /= sums[:, None]
            self._remarks["rescaled rounded probabilities to sum to 1."][path] = None
        return values[:, 1:] if len(classes) == 2 else values


def _logarithms(path: Path, values: np.ndarray) -> np.ndarray:
    if (wrong := np.flatnonzero(values <= 0)).size:
        raise InputError(
            f"--log-target needs every prediction above 0, but {path} has "
            f"{values.flat[wrong[0]]:g} in row {wrong[0] + 1:,}. Give predictions in the target's "
            "own units, and raise any that are too low."
        )
    return np.log(values)


def _runs_against(p: np.ndarray, y: np.ndarray) -> bool:
    """Whether the covariance, in a sample of the rows, is four standard errors below 0."""
    step = max(1, len(y) // 10_000)
    p, y = p[::step], y[::step]
    return np.mean((p - p.mean()) * (y - y.mean())) < -4 * p.std() * y.std() / len(y) ** 0.5 - 1e-3


def _same(values: np.ndarray, truth: np.ndarray) -> bool:
    return bool((np.abs(values - truth) <= _ROUNDING / 10 * np.abs(truth)).all())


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
