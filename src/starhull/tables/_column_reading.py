"""What the user says of a table's columns, and what reading one of them gives."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull.tables._features import Feature


class ColumnKinds(NamedTuple):
    """The columns that the user names as categories, as text, as the exposure or as monotone.

    Without `reads_text`, free text is left out. With `keep_rows`, a name that occurs once is a
    category too. Without `takes_blanks`, the learners may be unable to take a blank.
    """

    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    exposure: str | None = None
    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    reads_text: bool = True
    keep_rows: bool = False
    takes_blanks: bool = True

    def direction(self, name: str) -> int:
        """1 if predictions may only rise with this column, -1 if only fall, and otherwise 0."""
        return (name in self.increasing) - (name in self.decreasing)


class ColumnReading(NamedTuple):
    """A column in words and, unless it is left out, its features and their values.

    `values` has a column for each feature but text, or is a vector if there is one such feature.
    For a text feature, which comes last, `texts` has the distinct cells and each row's index.
    """

    words: str
    features: Sequence[Feature] = ()
    values: NDArray[np.float64] | None = None
    note: str | None = None
    texts: tuple[list[str], NDArray[np.intp]] | None = None


def describe_missing(count: int) -> str:
    return f" ({count:,} missing)" if count else ""
