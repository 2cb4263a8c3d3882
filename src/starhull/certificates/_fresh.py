"""Certifying a shipped mixture on fresh rows, when its winner may not have been shipped."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from starhull.aggregation import Mixture
from starhull.certificates._assumptions import Assumptions
from starhull.certificates._certificate import Certificate
from starhull.certificates._certify import certify


def certify_fresh(
    mixture: Mixture,
    predictions: Mapping[str, np.ndarray],
    y: Any,
    confidence: float,
    assumptions: Assumptions = Assumptions(),
    **options: Any,
) -> Certificate:
    """Against the winner if `predictions` hold it, else the member that scored best in the fit."""
    if mixture.best not in predictions:
        assumptions = replace(assumptions, absent_winner=mixture.best)
        options["baseline"] = min(
            mixture.members, key=lambda m: mixture.risks[mixture._position(m)]
        )
    return certify(
        mixture, predictions, y, "fresh", confidence, _assumptions=assumptions, **options
    )
