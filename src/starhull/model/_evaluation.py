"""A model's scores and certificate on rows that took no part in its fit."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from starhull._mixture import Mixture
from starhull.certificates import Certificate
from starhull.model._fresh import certify_fresh
from starhull.model._metrics import usual_metrics
from starhull.model._records import checked


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `TableModel.evaluate` returns. Print it for the certificate's words.

    Attributes
    ----------
    certificate : Certificate
        Its `risk` is the model's mean loss on these rows, and its `n` their number.
    metrics, baseline_metrics : dict of str to float or None
        Of the model, and of the single model that `certificate.baseline` names: `rmse`, `mae` and
        `r2`, or `accuracy`, `balanced_accuracy`, `roc_auc`, `log_loss` and `brier`.
    baseline_is_winner : bool
        False if the best single model is not a member, and the best member stands in for it.
    n_missing : int
        The rows that were left out because they have no target.
    """

    certificate: Certificate
    metrics: dict[str, float | None]
    baseline_metrics: dict[str, float | None]
    baseline_is_winner: bool
    n_missing: int

    def __str__(self) -> str:
        return str(self.certificate)

    def to_json(self) -> dict[str, Any]:
        """The evaluation as plain dicts, lists, text and numbers. An infinite bound is None."""
        plain = asdict(self)
        certificate = plain["certificate"]
        certificate["assumptions"] = list(certificate["assumptions"])
        for bound in ("gain", "excess"):
            if certificate[bound] is not None and not math.isfinite(certificate[bound]):
                certificate[bound] = None
        return {"verdict": self.certificate.verdict, **plain}

    @classmethod
    def from_json(cls, plain: Any) -> Self:
        """The inverse of `to_json`; anything else raises a ModelFileError."""
        stored = checked(plain, dict[str, Any], "certificate")
        fields = checked(stored.get("certificate"), dict[str, Any], "certificate")
        unbounded = fields.get("gain", 0.0) is None
        stored["certificate"] = fields | {"gain": 0.0} if unbounded else fields
        found = checked(stored, cls, "certificate")
        gain = -math.inf if unbounded else found.certificate.gain
        return replace(found, certificate=replace(found.certificate, gain=gain))


def evaluate_predictions(
    mixture: Mixture,
    predictions: Mapping[str, np.ndarray],
    y: np.ndarray,
    n_missing: int,
    confidence: float,
) -> Evaluation:
    """Score fresh rows, from the predictions of the members and of any other candidates."""
    certificate = certify_fresh(mixture, predictions, y, confidence)
    classify = mixture.classes is not None
    return Evaluation(
        certificate=certificate,
        metrics=usual_metrics(mixture.combine(predictions), y, classify),
        baseline_metrics=usual_metrics(predictions[certificate.baseline], y, classify),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=n_missing,
    )
