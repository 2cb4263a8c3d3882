"""The rows that an explanation compares with."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from starhull.graph import InvalidModel, texts_of, with_texts
from starhull.model._records import checked, stored_floats
from starhull.tables import Schema

MAX_BACKGROUND_ROWS = 1000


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
        rows, texts, is_text = np.array(features), texts_of(features), _text_features(schema)
        cells = rows[:, is_text]
        used, cells[cells >= 0] = np.unique(cells[cells >= 0], return_inverse=True)
        rows[:, is_text] = cells
        return cls(rows, tuple(texts[int(at)] for at in used), weights, n_parts)

    @classmethod
    def from_document(cls, stored: dict[str, Any], schema: Schema) -> Self:
        rows = stored_floats(stored["rows"])
        if rows.shape[1:] != (len(schema.features),) or not 0 < len(rows) <= MAX_BACKGROUND_ROWS:
            raise InvalidModel("the background does not fit the model")
        texts = checked(stored["texts"], tuple[str, ...], "background")
        if stored.get("weights") is None:
            return cls(rows, texts)
        weights = stored_floats(stored["weights"])
        n_parts = checked(stored["n_parts"], int, "background")
        are_shares = (weights >= 0).all() and np.isclose(weights.sum(), 1)
        if not (weights.shape == (len(rows),) and are_shares and 0 < n_parts <= len(rows)):
            raise InvalidModel("the background's weights are not valid")
        return cls(rows, texts, weights, n_parts)

    def matrix(self) -> np.ndarray:
        return with_texts(self.rows, self.texts)

    def sharing_texts(self, features: np.ndarray, schema: Schema) -> np.ndarray:
        """Other rows, with a list of texts that starts with these."""
        shifted = np.asarray(features) + len(self.texts) * _text_features(schema)
        return with_texts(shifted, [*self.texts, *texts_of(features)])


def _text_features(schema: Schema) -> np.ndarray:
    return np.array([feature.is_text for feature in schema.features])
