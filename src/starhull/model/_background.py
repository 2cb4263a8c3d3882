"""The rows that an explanation compares with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from starhull.graph import InvalidModel, texts_of, with_texts
from starhull.model._options import MAX_BACKGROUND_ROWS
from starhull.tables import Schema


@dataclass(frozen=True)
class Background:
    """Rows of features. Those of text are positions in `texts`, which holds no others.

    `weights` sum to 1, or are None if they are equal. Rows that stand for more rows are dealt in
    turn into `n_parts` parts, each of which could do so alone.
    """

    rows: np.ndarray
    texts: tuple[str, ...] = ()
    weights: np.ndarray | None = None
    n_parts: int = 1

    @classmethod
    def of(
        cls, features: np.ndarray, schema: Schema, weights: np.ndarray, n_parts: int = 1
    ) -> Self:
        rows, texts, is_text = np.array(features), texts_of(features), schema.is_text
        cells = rows[:, is_text]
        used, cells[cells >= 0] = np.unique(cells[cells >= 0], return_inverse=True)
        rows[:, is_text] = cells
        return cls(rows, tuple(texts[int(index)] for index in used), weights, n_parts)

    def check(self, schema: Schema) -> None:
        rows, weights = self.rows, self.weights
        if rows.shape[1:] != (len(schema.features),) or not 0 < len(rows) <= MAX_BACKGROUND_ROWS:
            raise InvalidModel("the background does not fit the model")
        are_shares = weights is None or (
            weights.shape == (len(rows),) and (weights >= 0).all() and np.isclose(weights.sum(), 1)
        )
        if not (are_shares and 0 < self.n_parts <= len(rows)):
            raise InvalidModel("the background's weights are not valid")

    def matrix(self) -> np.ndarray:
        return with_texts(self.rows, self.texts)

    def sharing_texts(self, features: np.ndarray, schema: Schema) -> np.ndarray:
        """Other rows, with a list of texts that starts with these."""
        shifted = np.asarray(features) + len(self.texts) * schema.is_text
        return with_texts(shifted, [*self.texts, *texts_of(features)])
