"""`explain`'s columns: a baseline and a contribution for each column, or the top reasons."""

import warnings
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError, option
from starhull.graph import apply_part, texts_of, with_texts
from starhull.model._background import Background
from starhull.model._decision import find_class, predicted_classes
from starhull.model._outputs import refuse_clashes
from starhull.model._predictor import finite_predictions
from starhull.model._representatives import summarise_rows
from starhull.model.explain._shapley import Explainer, ShapleyValues
from starhull.tables import Roles, Table, hash_rows, read_roles, text_of

if TYPE_CHECKING:
    from starhull.model._table_model import TableModel

_ROWS_FROM_A_TABLE = 100  # An explanation's time grows with their number.
_CELLS_AT_ONCE = 1 << 20


def _summarise_table(table: Table, model: "TableModel") -> Background:
    """Rows that stand for the table. It is weighted if it has the fit's column of weights."""
    schema, weight = model.schema, model.summary.weight
    roles = Roles(weight if weight and table.match([weight], [weight]) else None)
    with table.parse(
        table.in_order([*schema._reader.needed_from(table), *roles.headers])
    ) as parsed:
        given = read_roles(parsed.without_totals(), roles)
        weights = np.ones(len(given.parsed)) if given.weights is None else given.weights
        if (is_blank := np.isnan(weights)).any():
            raise InputError(
                f"Row {is_blank.argmax() + 1:,} of the background has no {weight!r}. Fill it in, "
                "or leave that column out to count all rows alike."
            )
        is_text = [feature.is_text for feature in schema.features]
        hashes = np.concatenate([hash_rows(X, is_text) for X in schema._encode_whole(given.parsed)])

        def take(rows: np.ndarray) -> np.ndarray:
            taken = given.parsed.take(np.isin(np.arange(len(hashes)), rows))
            with warnings.catch_warnings(action="ignore"):  # They were given for all the rows.
                batches = list(schema._encode_whole(taken))
            return with_texts(np.vstack(batches)[rows.argsort().argsort()], texts_of(batches[-1]))

        predict = model._from_features
        return summarise_rows(take, hashes, weights, predict, schema, _ROWS_FROM_A_TABLE)


def saved_positive(model: "TableModel") -> int | None:
    """The position of the class that the model was fitted to find, if it was told one."""
    positive = model.summary.positive
    return None if positive is None else find_class(model.schema.classes or (), positive)


class TableExplainer:
    """Explains rows of a model's features. `names` are the columns that get a contribution."""

    def __init__(self, model: "TableModel", background: Background | Table | None) -> None:
        if background is None:
            raise InputError(
                "This model holds no background rows to compare with. Give some that are like "
                f"the training rows, with {option('background')}."
            )
        if not isinstance(background, Background):
            background = _summarise_table(background, model)
        self._model, self._background = model, background
        players = {name: at for at, name in enumerate(dict.fromkeys(model.schema._reader.names))}
        self.names = list(players)
        of_features = np.array([players[feature.name] for feature in model.schema.features])
        self._explainer = Explainer(
            model._from_features,
            of_features,
            background.matrix(),
            background.weights,
            background.n_parts,
        )

    def shapley_values(self, features: np.ndarray, outputs: np.ndarray) -> ShapleyValues:
        rows = self._background.sharing_texts(features, self._model.schema)
        return self._explainer(rows, outputs)

    def batches(
        self, table: Table, keep: Sequence[str], top: int | None, positive: Any
    ) -> Iterator[dict[str, np.ndarray]]:
        schema = self._model.schema
        if top is not None and not (isinstance(top, Integral) and top > 0):
            raise InputError(f"{option('top')} is a whole number from 1 up, not {top!r}.")
        if positive is not None and schema.classes is None:
            raise InputError(f"This model predicts numbers: leave out {option('positive')}.")
        column = (
            saved_positive(self._model)
            if positive is None
            else find_class(schema.classes or (), positive)
        )
        shown: list[str] = schema._reader.needed_from(table) if top else []
        step = max(1, _CELLS_AT_ONCE // len(schema.features))
        for values, raw in self._model._read(table, list(dict.fromkeys([*keep, *shown]))):
            for rows in (slice(at, at + step) for at in range(0, max(1, len(values)), step)):
                cells = {name: column_cells[rows] for name, column_cells in raw.items()}
                found = self._columns(schema._features(values[rows]), cells, top, column)
                refuse_clashes(keep, found)
                yield {name: cells[name] for name in keep} | found

    def _columns(
        self,
        features: np.ndarray,
        cells: dict[str, np.ndarray],
        top: int | None,
        column: int | None,
    ) -> dict[str, np.ndarray]:
        model = self._model
        outputs = finite_predictions(apply_part(model._from_features, features))
        own, chosen = {"prediction": outputs[:, 0]}, np.zeros(len(outputs), np.intp)
        if model.schema.classes is not None:
            labels, predicted = (
                np.array(model.schema.classes),
                predicted_classes(outputs, model._rule),
            )
            chosen = predicted if column is None else chosen + column
            own = {"prediction": labels[predicted], "class": labels[chosen]}
            own["probability"] = outputs[np.arange(len(chosen)), chosen]
        found = self.shapley_values(features, chosen)
        own["baseline"] = found.baseline
        errors = {} if self._explainer.is_exact else {"std_error": found.errors}
        if top is not None:
            return own | self._reasons(found.contributions, cells, top) | errors
        contributions = dict(zip(self.names, found.contributions.T, strict=True))
        return self._renamed(own) | contributions | self._renamed(errors)

    def _renamed(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The table's own columns keep their names, and ours make way."""

        def free(name: str) -> str:
            return free(f"_{name}") if name in self.names else name

        return {free(name): values for name, values in columns.items()}

    def _reasons(
        self, contributions: np.ndarray, cells: dict[str, np.ndarray], top: int
    ) -> dict[str, np.ndarray]:
        """For a class, what raises its probability most. For a number, what moves it most."""
        sizes = np.abs(contributions) if self._model.schema.classes is None else contributions
        names, rows, reasons = np.array(self.names, object), np.arange(len(sizes)), {}
        for rank, players in enumerate(np.argsort(-sizes, kind="stable").T[:top], start=1):
            # What lowers a class's probability is no reason for it.
            is_reason = sizes[rows, players] > 0
            own = np.where(is_reason, names[players], "")
            values = (cells[name][row] if name in cells else None for row, name in enumerate(own))
            reasons[f"reason_{rank}"] = own
            reasons[f"value_{rank}"] = np.array([*map(_as_text, values)], object)
            reasons[f"contribution_{rank}"] = np.where(
                is_reason, contributions[rows, players], np.nan
            )
        return reasons


def _as_text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return text_of(cell).removesuffix(".0") if isinstance(cell, float) else text_of(cell)
