"""A model's scores and certificate on rows that took no part in its fit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from starhull.aggregation import Mixture
from starhull.certificates import Certificate
from starhull.model._findings import Findings, Scored
from starhull.model._fresh import certify_fresh
from starhull.model._metrics import usual_metrics
from starhull.model._records import checked
from starhull.model._summary import Summary
from starhull.tables import Labelled


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `TableModel.evaluate` returns. Print it for the certificate's words.

    Attributes
    ----------
    certificate : Certificate
        Its `risk` is the model's mean loss on these rows, and its `n` the number of rows or groups.
    metrics, baseline_metrics : dict of str to float or None
        Of the model, and of the single model that `certificate.baseline` names: `rmse`, `mae` and
        `r2`, or `accuracy`, `balanced_accuracy`, `roc_auc`, `log_loss` and `brier`. They are
        weighted if the fit was, and in the target's units even if the loss is of its logarithm.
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
    # For plots. It has no annotation because it is no field: it is neither stored nor compared.
    _findings = Findings()

    def _with_findings(self, findings: Findings) -> Self:
        object.__setattr__(self, "_findings", findings)
        return self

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
    fresh: Labelled,
    summary: Summary,
    confidence: float,
    caveats: Sequence[str] = (),
) -> Evaluation:
    """Score fresh rows, from the predictions of the members and of any other candidates."""
    weights = fresh.rows.weights
    certificate = certify_fresh(
        mixture,
        predictions,
        fresh.y,
        confidence,
        groups=fresh.rows.groups,
        sample_weight=weights,
        max_weight=None if weights is None else float(weights.max()),
    )

    def metrics(prediction: np.ndarray) -> dict[str, float | None]:
        with np.errstate(over="ignore"):
            pair = np.exp([prediction, fresh.y]) if summary.log_target else (prediction, fresh.y)
        return usual_metrics(pair[0], pair[1], mixture.classes is not None, weights)

    members = {name: predictions[name] for name in mixture.members}
    scored = Scored(mixture=mixture, predictions=members, y=fresh.y, weights=weights)
    return Evaluation(
        certificate=_qualified(certificate, fresh, summary, caveats),
        metrics=metrics(mixture.combine(predictions)),
        baseline_metrics=metrics(predictions[certificate.baseline]),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=fresh.n_missing,
    )._with_findings(Findings(fresh=scored))


def _qualified(
    certificate: Certificate, fresh: Labelled, summary: Summary, caveats: Sequence[str]
) -> Certificate:
    """The certificate, with what the fit's options and these rows add to its assumptions."""
    words = [*certificate.assumptions, *caveats]
    if fresh.rows.weights is not None:
        heaviest = f"{fresh.rows.weights.max():g}, the largest of these"
        words = [sentence.replace("max_weight", heaviest) for sentence in words]
    if fresh.n_unseen:
        words.append(
            f"It is about the labels that were fitted, and leaves out the {fresh.n_unseen:,} of "
            "these rows with another."
        )
    if summary.time is not None:
        certificate = replace(certificate, kind="heuristic")
        words.insert(
            0,
            f"Rows that follow each other in {summary.time!r} are not independent, and the future "
            "may differ from them, so what the bound assumes does not hold.",
        )
    loss = certificate.loss + " of the logarithm" * summary.log_target
    return replace(certificate, assumptions=tuple(words), loss=loss)
