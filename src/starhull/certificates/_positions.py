"""What is being certified, and against which of the given candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Candidates, Mixture


@dataclass(frozen=True)
class Positions:
    """Positions are among the given candidates. `weights` is empty for an arbitrary predictor."""

    weights: dict[int, float]
    baseline: int | None
    has_every_candidate: bool


def locate(mix: Any, predictions: Any, candidates: Candidates, baseline: Any) -> Positions:
    """Find the mixture's members, and the baseline, among the candidates."""
    labels = [candidates.label(index) for index in range(len(candidates))]
    if not isinstance(mix, Mixture):
        return Positions({}, None if baseline is None else _position(labels, baseline), True)
    own = list(range(len(mix.risks))) if mix.names is None else mix.names
    is_keyed = isinstance(predictions, Mapping) or None not in (candidates.names, mix.names)
    if not is_keyed:
        if len(labels) != len(own):
            raise InputError(
                f"Got predictions of {len(labels)} candidates, but the mixture was chosen from "
                f"{len(own)}: give them all, or a mapping that holds {mix.members}."
            )
        labels = own
    weights = zip(mix.members, mix.weights.tolist(), strict=True)
    # A candidate that was left out has no predictions to give.
    needed = {label for label, risk in zip(own, mix.risks, strict=True) if np.isfinite(risk)}
    return Positions(
        {_position(labels, member): weight for member, weight in weights},
        _position(labels, mix.best if baseline is None else baseline),
        needed <= set(labels),
    )


def _position(labels: list[Any], label: Any) -> int:
    if label not in labels:
        raise InputError(
            f"The predictions lack {label!r}. Give those of every member and of the best single "
            "candidate, or name another model to compare with in baseline=."
        )
    return labels.index(label)
