"""Proposition 4 on a fitted mixture."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starhull.losses import Modulus
from starhull.mixing import Mixture
from starhull.theory._predictions import distances, read_predictions


@dataclass(frozen=True, eq=False)
class Margin:
    """How far each candidate's risk lies above the mixture's, and how far it must.

    Attributes
    ----------
    candidates : list
        Names or indices, without any candidate that `star` left out.
    gaps : ndarray
        Each candidate's mean loss minus the mixture's.
    required : ndarray
        The mean of mu(d / 3), where d is the candidate's distance from the mixture on a row.
    ratio : float
        The least constant that could replace the 3 on these rows.
    holds : bool
        Whether every gap is at least what is required, up to rounding.
    """

    candidates: list[Any]
    gaps: np.ndarray
    required: np.ndarray
    ratio: float
    holds: bool


def margin(
    mix: Mixture,
    predictions: Any,
    y: Any,
    *,
    modulus: Modulus | None = None,
    sample_weight: Any = None,
) -> Margin:
    """Measure the star's margin: R_n(f) - R_n(star) >= E_n mu(d(f, star) / 3) for every f.

    This is Proposition 4. It holds for a star of two on the rows that chose it. Plain selection
    has no such margin, which is why its rate is slower.

    Parameters
    ----------
    mix : Mixture
    predictions, y, sample_weight
        As they were given to `star`.
    modulus : Modulus, optional
        By default, the first of the loss's `constants().moduli`.

    Examples
    --------
    >>> from starhull import star
    >>> predictions, y = np.array([[1.0, -1.0], [1.0, -1.0]]), [0.0, 0.0]
    >>> measured = margin(star(predictions, y, "squared_error"), predictions, y)
    >>> measured.holds, round(measured.ratio, 3)
    (True, 1.0)
    >>> margin(star(predictions, y, "squared_error", max_models=1), predictions, y).holds
    False
    """
    every = range(len(mix.risks)) if mix.names is None else mix.names
    labels = [label for label, risk in zip(every, mix.risks, strict=True) if np.isfinite(risk)]
    columns = {label: mix._pick(predictions, label) for label in labels}
    sample = read_predictions(columns, y, mix.loss, mix.classes, mix.target_range, sample_weight)
    modulus = sample.modulus(modulus)
    members = sample.values[[labels.index(member) for member in mix.members]]
    mixed = np.tensordot(mix.weights, members, axes=1)[None]
    losses = sample.losses(sample.values)
    excesses = losses - sample.losses(mixed)
    apart = distances(excesses if modulus.distance == "loss" else sample.values - mixed)
    gaps = np.average(excesses, axis=1, weights=sample.weights)
    required = np.average(modulus(apart / 3), axis=1, weights=sample.weights)
    # The line search and the sums both round.
    allowed = gaps + 1e-10 * abs(losses).mean(axis=1) + np.finfo(float).tiny
    worst = float(np.max(required / allowed)) if (allowed > 0).all() else np.inf
    return Margin(labels, gaps, required, 3 * worst ** (1 / modulus.power), worst <= 1)
