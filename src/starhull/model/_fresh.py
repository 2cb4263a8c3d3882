"""Certifying a shipped mixture on fresh rows, when its winner may not have been shipped."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starhull._mixture import Mixture
from starhull.certificates import Certificate, certify


@dataclass(frozen=True, kw_only=True)
class AgainstMember(Certificate):
    """A certificate whose baseline is the mixture's best member, and not the winner."""

    @property
    def verdict(self) -> str:
        return super().verdict.replace("the best single model", "its best member")


def certify_fresh(
    mixture: Mixture,
    predictions: Mapping[str, np.ndarray],
    y: Any,
    confidence: float,
    **options: Any,
) -> Certificate:
    """Against the winner if `predictions` hold it, else the member that scored best in the fit."""
    if mixture.best in predictions:
        return certify(mixture, predictions, y, "fresh", confidence, **options)
    baseline = min(mixture.members, key=lambda name: mixture.risks[mixture._position(name)])
    found = certify(mixture, predictions, y, "fresh", confidence, baseline=baseline, **options)
    reason = (
        f"The best single model, {mixture.best}, is not a member, so the gain is over the best "
        f"member, {baseline}."
    )
    return AgainstMember(**vars(replace(found, assumptions=(reason, *found.assumptions))))
