"""`explain`'s columns: a baseline and a contribution for each column, or the top reasons."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from starhull._runtime import InputError, option, slices, whole_number
from starhull.graph import apply_part, texts_of, with_texts
from starhull.model._background import Background, summarise_rows
from starhull.model._document import TableDocument, finite_predictions
from starhull.model._drift import read_watching_drift
from starhull.model._outputs import refuse_clashes
from starhull.model.explain._shapley import Explainer, ShapleyValues
from starhull.tables import Roles, Table, hash_rows, read_roles, text_of

_ROWS_FROM_A_TABLE = 100  # An explanation's time grows with their number.
_CELLS_AT_ONCE = 2**20  # This bounds the memory of a batch's contributions.


def _summarise_table(table: Table, document: TableDocument) -> Background:
    """Rows that stand for the table. It is weighted if it has the fit's column of weights."""
    schema, weight = document.schema, document.summary.weight
    roles = Roles(weight if weight and table.match([weight], [weight]) else None)
    needed = [*schema.reader.needed_from(table), *roles.headers]
    with table.parse(needed) as whole:
        weighted = read_roles(whole.without_totals(), roles)
        parsed = weighted.parsed
        weights = np.ones(len(parsed)) if weighted.weights is None else weighted.weights
        if (is_blank := np.isnan(weights)).any():
            raise InputError(
                f"Row {is_blank.argmax() + 1:,} of the background has no {weight!r}. Fill it in, "
                "or leave that column out to count all rows alike."
            )
        hashes = np.concatenate([hash_rows(X, schema.is_text) for X in schema.encode(parsed)])

        def take(rows: np.ndarray) -> np.ndarray:
            taken = parsed.take(np.isin(np.arange(len(hashes)), rows))
            with warnings.catch_warnings(action="ignore"):  # They were given for all the rows.
                batches = list(schema.encode(taken))
            return with_texts(np.vstack(batches)[rows.argsort().argsort()], texts_of(batches[-1]))

        predict = document.from_features
        return summarise_rows(
            take, hashes, weights, predict, schema, document.task, _ROWS_FROM_A_TABLE
        )


class TableExplainer:
    """Explains rows of a model's features. `names` are the columns that get a contribution."""

    def __init__(self, document: TableDocument, background: Table | None = None) -> None:
        """By default the background is the model's own."""
        rows = document.background if background is None else _summarise_table(background, document)
        if rows is None:
            raise InputError(
                "This model holds no background rows to compare with. Give some that are like "
                f"the training rows, with {option('background')}."
            )
        self._document, self._background, schema = document, rows, document.schema
        self.names = list(dict.fromkeys(schema.reader.names))
        players = {name: index for index, name in enumerate(self.names)}
        of_features = np.array([players[feature.name] for feature in schema.features])
        self._explainer = Explainer(
            document.from_features, of_features, rows.matrix(), rows.weights, rows.n_parts
        )

    def shapley_values(self, features: np.ndarray, outputs: np.ndarray) -> ShapleyValues:
        rows = self._background.sharing_texts(features, self._document.schema)
        return self._explainer(rows, outputs)

    def batches(
        self, table: Table, keep: Sequence[str], top: int | None, positive: Any
    ) -> Iterator[dict[str, np.ndarray]]:
        schema = self._document.schema
        top = whole_number(1).unless_none("top", top)
        shown: list[str] = schema.reader.needed_from(table) if top else []
        needed = list(dict.fromkeys([*keep, *shown]))
        for values, raw in read_watching_drift(self._document, table, needed):
            for rows in slices(max(1, len(values)), _CELLS_AT_ONCE // len(schema.features)):
                cells = {name: column_cells[rows] for name, column_cells in raw.items()}
                columns = self._columns(schema.features_of(values[rows]), cells, top, positive)
                refuse_clashes(keep, columns)
                yield {name: cells[name] for name in keep} | columns

    def _columns(
        self,
        features: np.ndarray,
        cells: dict[str, np.ndarray],
        top: int | None,
        positive: Any,
    ) -> dict[str, np.ndarray]:
        document = self._document
        outputs = finite_predictions(apply_part(document.from_features, features))
        leading, chosen = document.task.explained(outputs, positive)
        shapley = self.shapley_values(features, chosen)
        leading["baseline"] = shapley.baseline
        errors = {} if self._explainer.is_exact else {"std_error": shapley.errors}
        if top is not None:
            return leading | self._reasons(shapley.contributions, cells, top) | errors
        contributions = dict(zip(self.names, shapley.contributions.T, strict=True))
        return self._renamed(leading) | contributions | self._renamed(errors)

    def _renamed(self, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The table's own columns keep their names, and ours make way."""

        def free(name: str) -> str:
            return free(f"_{name}") if name in self.names else name

        return {free(name): values for name, values in columns.items()}

    def _reasons(
        self, contributions: np.ndarray, cells: dict[str, np.ndarray], top: int
    ) -> dict[str, np.ndarray]:
        sizes = self._document.task.sizes_of_reasons(contributions)
        names, rows, reasons = np.array(self.names, object), np.arange(len(sizes)), {}
        for rank, players in enumerate(np.argsort(-sizes, kind="stable").T[:top], start=1):
            is_reason = sizes[rows, players] > 0
            reason = np.where(is_reason, names[players], "")
            values = (cells[n][row] if n in cells else None for row, n in enumerate(reason))
            reasons[f"reason_{rank}"] = reason
            reasons[f"value_{rank}"] = np.array([*map(_as_text, values)], object)
            reasons[f"contribution_{rank}"] = np.where(
                is_reason, contributions[rows, players], np.nan
            )
        return reasons


def _as_text(cell: Any) -> str:
    if cell is None or cell != cell:
        return ""
    return text_of(cell).removesuffix(".0") if isinstance(cell, float) else text_of(cell)
