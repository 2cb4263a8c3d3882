"""What a model keeps of its rows, for explanations, intervals and warnings.

None of it changes a prediction.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from starhull.graph import InvalidModel
from starhull.mixing import Intervals
from starhull.model._background import Background
from starhull.model._profile import Profile
from starhull.model._records import checked, stored_floats
from starhull.model._smearing import Smearing
from starhull.tables import RowSketch, Schema


@dataclass(frozen=True)
class Attachments:
    """Each is None in a file from before it was kept."""

    background: Background | None = field(default=None, repr=False)
    intervals: Intervals | None = None
    profile: Profile | None = field(default=None, repr=False)
    sketch: RowSketch | None = field(default=None, repr=False)
    smearing: Smearing | None = field(default=None, repr=False)

    def to_document(self) -> dict[str, dict[str, Any]]:
        return {
            name: {key.lstrip("_"): value for key, value in vars(kept).items()}
            for name, kept in vars(self).items()
            if kept is not None
        }

    @classmethod
    def from_document(cls, document: dict[str, dict[str, Any]], schema: Schema) -> Self:
        readers: dict[str, Any] = {
            "background": Background.from_document,
            "intervals": _read_intervals,
            "profile": Profile.from_document,
            "sketch": _read_sketch,
            "smearing": Smearing.from_document,
        }
        return cls(
            **{
                name: read(document[name], schema)
                for name, read in readers.items()
                if document.get(name)
            }
        )


def _read_intervals(stored: dict[str, Any], schema: Schema) -> Intervals:
    labels, strata = (
        None if stored.get(key) is None else stored[key].astype(np.int32)
        for key in ("labels", "strata")
    )
    floor, least = (
        checked(stored.get(key), float | None, "intervals") for key in ("floor", "least")
    )
    scores, scale, part = stored_floats(stored["scores"]), stored["scale"], stored.get("stratify")
    intervals = Intervals(stored["kind"], scores, labels, scale, floor, least, part, strata)
    intervals._check(len(schema.features), len(schema.classes or ()))
    return intervals


def _read_sketch(stored: dict[str, Any], _: Schema) -> RowSketch:
    buckets = stored_floats(stored["buckets"])
    chance = checked(stored["chance"], float, "sketch")
    if not (buckets.ndim == 1 and len(buckets) and np.isfinite(buckets).all() and 0 <= chance <= 1):
        raise InvalidModel("the sketch of the training rows is not valid")
    return RowSketch(buckets, checked(stored["checksum"], int, "sketch"), chance)
