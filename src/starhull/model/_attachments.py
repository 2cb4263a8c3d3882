"""What a model keeps of its rows, for explanations, intervals and warnings.

None of it changes a prediction, so a release that does not know it can safely ignore it.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from starhull.certificates import Intervals
from starhull.graph import InvalidModel, texts_of, with_texts
from starhull.model._profile import Profile
from starhull.model._records import checked
from starhull.tables import Schema

MAX_BACKGROUND_ROWS = 1000


@dataclass(frozen=True)
class Background:
    """Rows of features. Those of text are positions in `texts`, which holds no others."""

    rows: np.ndarray
    texts: tuple[str, ...] = ()

    @classmethod
    def of(cls, features: np.ndarray, schema: Schema) -> Self:
        rows, texts, is_text = np.array(features), texts_of(features), _text_features(schema)
        cells = rows[:, is_text]
        used, cells[cells >= 0] = np.unique(cells[cells >= 0], return_inverse=True)
        rows[:, is_text] = cells
        return cls(rows, tuple(texts[int(at)] for at in used))

    def matrix(self) -> np.ndarray:
        return with_texts(self.rows, self.texts)

    def sharing_texts(self, features: np.ndarray, schema: Schema) -> np.ndarray:
        """Other rows, with a list of texts that starts with these."""
        shifted = np.asarray(features) + len(self.texts) * _text_features(schema)
        return with_texts(shifted, [*self.texts, *texts_of(features)])


def _text_features(schema: Schema) -> np.ndarray:
    return np.array([feature.is_text for feature in schema.features])


@dataclass(frozen=True)
class Attachments:
    """Each is None in a file from before it was kept."""

    background: Background | None = field(default=None, repr=False)
    intervals: Intervals | None = None
    profile: Profile | None = field(default=None, repr=False)

    def to_document(self) -> dict[str, dict[str, Any]]:
        return {
            name: {key.lstrip("_"): value for key, value in vars(kept).items()}
            for name, kept in vars(self).items()
            if kept is not None
        }

    @classmethod
    def from_document(cls, document: dict[str, dict[str, Any]], schema: Schema) -> Self:
        background = intervals = profile = None
        n_features = len(schema.features)
        if stored := document.get("background"):
            rows = _floats(stored["rows"])
            if rows.shape[1:] != (n_features,) or not 0 < len(rows) <= MAX_BACKGROUND_ROWS:
                raise InvalidModel("the background does not fit the model")
            background = Background(rows, checked(stored["texts"], tuple[str, ...], "background"))
        if stored := document.get("intervals"):
            labels = None if stored["labels"] is None else stored["labels"].astype(np.int32)
            scale, floor = stored["scale"], checked(stored["floor"], float | None, "intervals")
            intervals = Intervals(stored["kind"], _floats(stored["scores"]), labels, scale, floor)
            intervals._check(n_features, len(schema.classes or ()))
        if stored := document.get("profile"):
            points, shares = _floats(stored["points"]), _floats(stored["shares"])
            profile = Profile(checked(stored["n_rows"], int, "profile"), points, shares)
            profile.check(schema)
        return cls(background, intervals, profile)


def _floats(stored: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return stored.astype(np.float64)
