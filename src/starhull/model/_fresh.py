"""Certifying a shipped mixture on fresh rows, when its winner may not have been shipped."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from starhull.aggregation import Mixture
from starhull.certificates import Certificate, certify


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
    return replace(found, rival="its best member", assumptions=(reason, *found.assumptions))
