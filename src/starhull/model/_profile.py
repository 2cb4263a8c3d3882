"""A small profile of the training rows: how each column, and the prediction, was spread."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from starhull.graph import InvalidModel, Part, apply_part, as_prediction
from starhull.tables import Feature, Schema

LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 0.95, 0.99])
# A column's cells are counted at each of its points, and then in these three ways.
TOO_LOW, TOO_HIGH, BLANK = range(len(LEVELS), len(LEVELS) + 3)
N_SHARES = BLANK + 1
# A value must stay on its side of a limit when a file holds it in single precision.
_ROUNDING = 2.0**-23


class Drift(NamedTuple):
    """The largest difference between a column's values in a batch and in training.

    Attributes
    ----------
    column : str
        Its header, or "prediction" for the model's output.
    cells : str
        Which cells it is about, such as "blank" or "above 400".
    share, training_share : float
        Of the column's cells, those that are so.
    is_far : bool
        Whether the difference is large, and too large for chance or the calendar.
    """

    column: str
    cells: str
    share: float
    training_share: float
    is_far: bool

    def __str__(self) -> str:
        return (
            f"{self.share:.0%} of {self.column!r} is {self.cells}, against "
            f"{self.training_share:.0%} in training"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Profile:
    """Each array has a line for each of `profiled(schema)`, and then for each predicted number.

    Attributes
    ----------
    n_rows, n_units : int
        How many rows, and how many groups, of equal weight the profile is worth.
    rows_per_unit : float
        The size of a typical row's group.
    loss_swing : float
        The multiple of its mean that the loss kept up for a while, in some period of training.
    limits : ndarray of shape (n_lines, N_SHARES - 1)
        Quantiles or the commonest categories, and two fences that few values pass. NaN if unused.
    references : ndarray of shape (3, n_lines, N_SHARES)
        Three sets of shares, between which a batch is as in training. The first is weighted and
        the second is not. The third has room for new categories, and out-of-fold predictions.
    within_unit, within_period : ndarray of shape (n_lines, N_SHARES)
        For each share, the correlation between two rows of one group, and of one period.
    varying : ndarray of shape (n_lines,)
        The share of cells that differ from the commonest value. 0 for a line that is not watched.
    n_columns : int
        The lines that are not of predictions.
    """

    n_rows: int
    n_units: int
    rows_per_unit: float
    loss_swing: float
    limits: np.ndarray
    references: np.ndarray
    within_unit: np.ndarray
    within_period: np.ndarray
    varying: np.ndarray
    n_columns: int

    def check(self, schema: Schema) -> None:
        columns, n_lines, n_classes = profiled(schema), len(self.limits), len(schema.classes or ())
        shares = self.references, self.within_unit, self.within_period, self.varying
        shapes = [(3, n_lines, N_SHARES), (n_lines, N_SHARES), (n_lines, N_SHARES), (n_lines,)]
        if not (
            self.limits.shape == (n_lines, N_SHARES - 1)
            and [array.shape for array in shares] == shapes
            and all(((array >= 0) & (array <= 1)).all() for array in shares)
            and self.n_columns == len(columns)
            and n_lines - len(columns) in (0, n_classes if n_classes > 2 else 1)
            and min(self.n_rows, self.n_units, self.rows_per_unit, self.loss_swing) >= 1
        ):
            raise InvalidModel("the profile does not fit the model")
        for feature, codes in zip(columns.values(), self.limits, strict=False):
            if feature.categories and ((codes < 0) | (codes >= len(feature.categories))).any():
                raise InvalidModel("the profile names a category that the model lacks")

    def without_predictions(self) -> Self:
        names = "limits", "within_unit", "within_period", "varying"
        arrays = {name: getattr(self, name)[: self.n_columns] for name in names}
        return replace(self, references=self.references[:, : self.n_columns], **arrays)


def profiled(schema: Schema) -> dict[int, Feature]:
    """By position, each column's first feature. Not an exposure, which is 1 to ask for rates."""
    features = schema.features
    return {
        position: feature
        for position, feature in enumerate(features)
        if not feature.is_exposure and (not position or features[position - 1].name != feature.name)
    }


def profiled_lines(schema: Schema, features: np.ndarray, model: Part | None = None) -> np.ndarray:
    """The values that a profile is about: a line for each column, and each output of `model`."""
    by_feature = np.asarray(features).T
    lines = by_feature[list(profiled(schema))]
    if model is None:
        return np.ascontiguousarray(lines)
    exposure = 1.0 if schema.exposure is None else np.where(by_feature[-1], by_feature[-1], np.nan)
    prediction = as_prediction(apply_part(model, features))
    return np.vstack([lines, np.atleast_2d(prediction.T) / exposure])


def flag_cells(
    lines: np.ndarray, limits: np.ndarray, features: Sequence[Feature]
) -> Iterator[np.ndarray]:
    """For each share in turn, flags on the values that it counts. Later lines are of numbers."""
    categorical = [line for line, feature in enumerate(features) if feature.categories is not None]
    codes, slack = lines[categorical], _ROUNDING * np.abs(limits)
    for point in range(TOO_LOW):
        flags = lines <= (limits + slack)[:, point, None]
        flags[categorical] = codes == limits[categorical, point, None]
        yield flags
    yield lines < (limits - slack)[:, TOO_LOW, None]
    yield lines > (limits + slack)[:, TOO_HIGH, None]
    yield np.isnan(lines)


def count_cells(
    lines: np.ndarray, limits: np.ndarray, features: Sequence[Feature], weights: np.ndarray
) -> np.ndarray:
    """Of shape (n_lines, N_SHARES)."""
    return np.column_stack([flags @ weights for flags in flag_cells(lines, limits, features)])


def as_shares(counts: np.ndarray, total: float) -> np.ndarray:
    """The blanks are a share of all cells, and the others of the filled ones."""
    filled = np.maximum(total - counts[:, BLANK:], 1e-9 * total)
    return np.hstack([counts[:, :BLANK] / filled, counts[:, BLANK:] / total]).clip(0, 1)
