"""A model's scores and certificate on rows that took no part in its fit."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from starhull._runtime import option
from starhull.certificates import Assumptions, Certificate, certify_fresh
from starhull.model._diagnostics import Diagnostics, ScoredRows
from starhull.model._metrics import all_metrics
from starhull.model._records import checked
from starhull.model._summary import Summary
from starhull.tables import TestSet


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `TableModel.evaluate` returns. Print it for the certificate's words.

    Attributes
    ----------
    certificate : Certificate
        Its `risk` is the model's mean loss on these rows, and its `n` the number of rows or groups.
    metrics, baseline_metrics : dict of str to float or None
        Of the model, and of the single model that `certificate.baseline` names: `rmse`, `mae` and
        `r2`, or `accuracy`, `balanced_accuracy`, `roc_auc`, `average_precision`, `log_loss` and
        `brier`. Where they apply, also `rmsle`, `d2` (the share of the deviance explained) and a
        quantile's `coverage`. They are weighted if the fit was, and in the target's units even if
        the loss is of its logarithm.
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
    _diagnostics = Diagnostics()

    def _with_diagnostics(self, diagnostics: Diagnostics) -> Self:
        object.__setattr__(self, "_diagnostics", diagnostics)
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


def read_held_out(plain: Any, summary: Summary) -> Evaluation:
    """Release 0.1.0 took the limit on weights from the certified rows, so it proved nothing."""
    found = Evaluation.from_json(plain)
    if summary.weight is None or summary.largest_weight is not None:
        return found
    assumptions = (_no_limit(), *found.certificate.assumptions)
    certificate = replace(found.certificate, kind="heuristic", assumptions=assumptions)
    return replace(found, certificate=certificate)


def _no_limit() -> str:
    return (
        "This model file does not hold the largest weight that was fitted, and no proof covers a "
        f"limit that is taken from the certified rows. Evaluate with {option('max_weight')}."
    )


def evaluate_predictions(
    scored: ScoredRows,
    test: TestSet,
    summary: Summary,
    confidence: float,
    assumptions: Assumptions = Assumptions(),
    max_weight: float | None = None,
) -> Evaluation:
    """Score a test set, from the predictions of the members and of any other candidates."""
    mixture, predictions, target = scored
    weights, max_weight = target.sample_weight, max_weight or summary.max_weight
    # The proof needs a limit on the weights that was fixed before these rows were seen.
    if weights is not None and max_weight is None:
        if (max_weight := summary.largest_weight) is None:
            max_weight, assumptions = float(weights.max()), replace(assumptions, flaw=_no_limit())
        else:
            assumptions = replace(assumptions, n_capped=int((weights > max_weight).sum()))
            weights = np.minimum(weights, max_weight)
    assumptions = replace(
        assumptions,
        max_weight=max_weight,
        ordered_by=summary.time,
        n_unseen_labels=test.n_unseen,
        is_of_logarithm=summary.log_target,
    )
    certificate = certify_fresh(
        mixture,
        predictions,
        target.y,
        confidence,
        assumptions,
        groups=target.groups,
        sample_weight=weights,
        max_weight=max_weight,
    )
    return Evaluation(
        certificate=certificate,
        metrics=all_metrics(mixture.combine(predictions), target, mixture.loss, summary.log_target),
        baseline_metrics=all_metrics(
            predictions[certificate.baseline], target, mixture.loss, summary.log_target
        ),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=test.n_missing,
    )
