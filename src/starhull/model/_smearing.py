"""What turns the prediction of a log target into its mean."""

from dataclasses import dataclass
from typing import Any, Self

from starhull.graph import InvalidModel, Part
from starhull.tables import Schema


@dataclass(frozen=True, eq=False)
class Smearing:
    """From the features and then the predicted logarithm, `shift` gives what to add to that."""

    shift: Part

    @classmethod
    def from_document(cls, stored: dict[str, Any], schema: Schema) -> Self:
        shift = stored["shift"]
        if not isinstance(shift, Part) or shift.output_width(len(schema.features) + 1) != 1:
            raise InvalidModel("the mean does not fit the model")
        return cls(shift)
