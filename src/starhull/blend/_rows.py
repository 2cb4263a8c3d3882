"""The rows that every file must hold, and where each lies in a given file."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starhull._runtime import InputError, listing


@dataclass(frozen=True, eq=False)
class ExpectedRows:
    """`count` rows of the file called `source`, with their ids if it has them."""

    source: str
    count: int
    ids: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not self.count:
            raise InputError(f"{self.source} has no rows. Give a file with data.")
        if self.ids is not None and (len(self._positions) < self.count or "" in self._positions):
            _refuse_flawed(self.ids, self.source)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {} if self.ids is None else dict(zip(self.ids, range(self.count), strict=True))

    def arrange(self, values: np.ndarray, ids: np.ndarray | None, label: str) -> np.ndarray:
        """Put a file's values in these rows' order. Without ids they must be in it already."""
        if ids is None or self.ids is None:
            if len(values) != self.count:
                hint = " Does it lack a header?" * (len(values) == self.count - 1)
                raise InputError(
                    f"{label} has {len(values):,} rows, but {self.source} has {self.count:,}. "
                    f"Give one prediction for each.{hint}"
                )
            return values
        if np.array_equal(ids, self.ids):
            return values
        find = self._positions.get
        positions = np.fromiter((find(id_, -1) for id_ in ids), np.intp, len(ids))
        uses = np.bincount(positions + 1, minlength=self.count + 1)[1:]
        if len(ids) != self.count or (uses != 1).any():
            _refuse_flawed(ids, label)
            extra, missing = ids[positions < 0], self.ids[uses == 0]
            faults = [f"lacks the ids {listing(list(missing))}"] * bool(len(missing))
            faults += [f"has the extra ids {listing(list(extra))}"] * bool(len(extra))
            raise InputError(
                f"{label} {' and '.join(faults)}. It needs the same rows as {self.source}."
            )
        arranged = np.empty_like(values)
        arranged[positions] = values
        return arranged


def _refuse_flawed(ids: np.ndarray, label: str) -> None:
    uses = Counter(ids)
    if "" in uses:
        raise InputError(f"{label} has no id in {uses['']:,} of its rows. Give every row one.")
    if repeated := [id_ for id_, count in uses.items() if count > 1]:
        raise InputError(f"{label} repeats the ids {listing(repeated)}. Give each row once.")
