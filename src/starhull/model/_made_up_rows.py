"""Rows that resemble a table's, for a background that gives none of them away.

They come from a Gaussian copula for each band of predictions: every column keeps its distribution,
and its correlations with the others among rows that are predicted alike.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from starhull.graph import texts_of, with_texts
from starhull.tables import TOKEN, ColumnEncoding, Feature, Schema, as_codes, blurred_cells

_MIN_BAND_ROWS = 50  # In a smaller band, a made-up row would take too much after single ones.
_MAX_BANDS = 32  # More would follow the predictions no better.
_NOISE = 0.3  # In standard deviations. It keeps even a table of five rows from showing through.
_MIN_TEXTS_OF_WORD = 5  # A rarer word may be someone's name.
_CHARACTERS_READ = 1000  # Of each text, which bounds the time.


def make_up_rows(
    pool: np.ndarray,
    shares: np.ndarray,
    order: np.ndarray,
    schema: Schema,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """`pool` has rows of features, which `order` sorts by prediction."""
    bands = np.array_split(order, np.clip(len(order) // _MIN_BAND_ROWS, 1, _MAX_BANDS))
    ends = np.cumsum([shares[band].sum() for band in bands])
    band_of = np.searchsorted(ends[:-1], (np.arange(count) + 0.5) / count)

    # Only each column's own value is drawn, so that a date and its weekday agree.
    encodings, texts = schema.reader.columns, list(texts_of(pool))
    real, positions = _column_values(pool, encodings), np.argsort(order)
    orders = [
        _sorting(values, positions, rng, encoding.first.categories is not None)
        for values, encoding in zip(real, encodings, strict=True)
    ]
    scores = np.empty(real.shape)
    for column, rows in enumerate(orders):
        scores[column, rows] = np.sort(rng.normal(size=len(rows)))

    drawn = _NOISE * rng.normal(size=(len(real), count))
    for number, band in enumerate(bands):
        weights, is_in_band = shares[band] / shares[band].sum(), band_of == number
        mean = scores[:, band] @ weights[:, None]
        mixing = np.sqrt(weights)[:, None] * rng.normal(size=(len(band), is_in_band.sum()))
        drawn[:, is_in_band] += mean + (scores[:, band] - mean) @ mixing

    levels = (drawn.argsort(axis=1).argsort(axis=1) + 0.5) / count
    for column, (values, rows) in enumerate(zip(real, orders, strict=True)):
        if (feature := encodings[column].first).is_text:
            drawn[column] = _made_up_texts(values, bands, band_of, texts, rng)
        else:
            cells = values[rows] if feature.categories else _made_up_numbers(values[rows], feature)
            drawn[column] = cells[np.searchsorted(shares[rows].cumsum()[:-1], levels[column])]
    return schema.features_of(with_texts(drawn.T, texts))


def _column_values(pool: np.ndarray, encodings: Sequence[ColumnEncoding]) -> np.ndarray:
    """A line for each column, from which its features would be derived again."""
    firsts = np.cumsum([0, *(len(encoding.features) for encoding in encodings)])[:-1]
    lines = np.asarray(pool)[:, firsts].T
    for line, encoding, first in zip(lines, encodings, firsts, strict=True):
        for number, code in enumerate(encoding.codes_told_apart, start=1):
            line[pool[:, first + 1] == number] = float(code)
    return lines


def _sorting(
    values: np.ndarray, positions: np.ndarray, rng: np.random.Generator, is_category: bool
) -> np.ndarray:
    """The rows by rising value, with ties in random order. Categories go by their predictions."""
    if is_category:
        codes = as_codes(values)
        values = (np.bincount(codes, positions) / np.bincount(codes))[codes]
    return np.lexsort((rng.random(len(values)), values))


def _made_up_numbers(ascending: np.ndarray, feature: Feature) -> np.ndarray:
    """Blanks, and codes for missing, stay as they are."""
    codes = np.array(feature.missing_codes or (), float)
    is_number, numbers = np.isfinite(ascending) & ~np.isin(ascending, codes), ascending.copy()
    numbers[is_number] = blurred_cells(ascending[is_number])
    return numbers


def _made_up_texts(
    cells: np.ndarray,
    bands: Sequence[np.ndarray],
    band_of: np.ndarray,
    texts: list[str],
    rng: np.random.Generator,
) -> np.ndarray:
    """Lists of common words from each band's texts. Gives their places in `texts`."""
    distinct, index = np.unique(cells, return_inverse=True)
    words = [
        TOKEN.findall(texts[int(cell)][:_CHARACTERS_READ].lower()) if cell >= 0 else []
        for cell in distinct
    ]
    n_texts = Counter(chain.from_iterable(map(set, words)))
    words = [[word for word in text if n_texts[word] >= _MIN_TEXTS_OF_WORD] for text in words]
    places = np.full(len(band_of), np.nan)
    for number, band in enumerate(bands):
        bag = [word for text in index[band] for word in words[text]]
        for row in np.flatnonzero(band_of == number):
            if length := len(words[index[rng.choice(band)]]):
                places[row] = len(texts)
                texts.append(", ".join(sorted(bag[i] for i in rng.integers(len(bag), size=length))))
    return places
