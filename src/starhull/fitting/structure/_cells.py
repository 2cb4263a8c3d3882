"""Any column of the training rows, a feature or not, as ids or as times."""

from dataclasses import replace
from functools import partial

import numpy as np

from starhull.fitting.structure._headers import names_id, names_part
from starhull.tables import FeatureColumns, ParsedTable, Roles, TrainingTable, hash_rows, read_roles

_MANY_VALUES = 50  # Among fewer ids, a common one is no surprise.
_MAX_SHARE_OF_ONE = 0.2  # Of the rows. An id that has more is a filler.
_FINER_PARTS = {"year": ("month", 12), "month": ("day", 31)}


def first_features(table: TrainingTable) -> dict[str, int]:
    """By header, the position of each column's own feature, unless that is text or an exposure."""
    features = enumerate(table.schema.features)
    return {f.name: j for j, f in features if f.part is None and not f.is_exposure}


def read_ids(table: TrainingTable, parsed: ParsedTable, name: str) -> np.ndarray:
    """A number for each training row that is equal where its cell is, and NaN for a blank."""
    if (feature := first_features(table).get(name)) is not None:
        return table.data.columns.column(feature)
    cells = parsed[name]
    if cells.is_numeric and cells.values.distinct is None:
        return cells.numbers(".").values[_rows_in(table, parsed)]
    codes = cells.levels()[1][_rows_in(table, parsed)]
    return np.where(codes < 0, np.nan, codes)


def read_times(table: TrainingTable, parsed: ParsedTable, name: str) -> np.ndarray:
    """Each training row's time."""
    if name in first_features(table):
        return feature_times(table, name)
    every = read_roles(parsed, Roles(time=name)).times
    assert every is not None
    return _without_blanks(every[_rows_in(table, parsed)])


def feature_times(table: TrainingTable, name: str) -> np.ndarray:
    weights, X = time_weights(table, name), table.data.columns
    return _without_blanks(np.sum([X.column(j) * weight for j, weight in weights.items()], axis=0))


def _without_blanks(times: np.ndarray) -> np.ndarray:
    """A blank counts as the earliest, so it is never validated on."""
    return np.nan_to_num(times, nan=np.fmin.reduce(times))


def time_weights(table: TrainingTable, name: str) -> dict[int, float]:
    """By feature, the weights of a sum that orders the rows. A year's month and day refine it."""
    features, weight = first_features(table), 1.0
    weights = {features[name]: weight}
    for part, (finer, length) in _FINER_PARTS.items():
        if not names_part(name, part):
            continue
        name = next((other for other in features if names_part(other, finer)), "")
        if not (name and table.schema.features[features[name]].is_number):
            break
        values = table.data.columns.column(features[name])
        if not (values.min() >= 0 and values.max() <= length):
            break
        weights[features[name]] = weight = weight / length
    return weights


def _rows_in(table: TrainingTable, parsed: ParsedTable) -> np.ndarray:
    return np.searchsorted(parsed.positions, table.positions)


def entity_codes(ids: np.ndarray) -> np.ndarray:
    """From 0, with one for each blank."""
    return np.unique(ids, return_inverse=True, equal_nan=False)[1]


def entities_of(name: str, ids: np.ndarray) -> np.ndarray:
    """Codes from 0. A filler for "unknown" counts as a blank."""
    codes = entity_codes(ids)
    sizes = np.bincount(codes)
    has_filler = len(sizes) >= _MANY_VALUES and sizes.max() > _MAX_SHARE_OF_ONE * len(ids)
    if not (has_filler and names_id(name)):
        return codes
    return entity_codes(np.where(codes == sizes.argmax(), np.nan, ids))


def feature_hashes(X: FeatureColumns) -> np.ndarray:
    """Of each row. A fit asks several times."""
    return X.cached("hashes", partial(hash_rows, X, X.is_text))


def with_features(table: TrainingTable, positions: np.ndarray) -> TrainingTable:
    X = table.data.features
    if len(positions) == X.shape[1]:
        return table
    X = X.extended(
        positions, FeatureColumns.from_columns([], X.shape[0]), ("only", *positions.tolist())
    )
    schema = replace(table.schema, features=[table.schema.features[j] for j in positions])
    return table._replace(schema=schema, data=replace(table.data, features=X))
