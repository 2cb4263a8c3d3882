"""A model's scores and certificate on rows that took no part in its fit."""

import math
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from starhull._runtime import option, warn
from starhull.mixing import Assumptions, Certificate, certify_fresh
from starhull.model._calibration import describe_overlap
from starhull.model._class_scores import class_scores, confusion_matrix
from starhull.model._decision import (
    ThresholdRule,
    each_class,
    label_of,
    positive_class,
    predicted_classes,
)
from starhull.model._diagnostics import Diagnostics, ScoredRows
from starhull.model._metrics import all_metrics
from starhull.model._records import checked
from starhull.model._rise import has_risen
from starhull.model._summary import Summary, if_finite
from starhull.tables import TestSet

if TYPE_CHECKING:
    from starhull.model._table_model import TableModel

_MAX_CLASSES_CONFUSED = 300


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
        the loss is of its logarithm. Classes also have `calibration_error` and
        `balanced_accuracy_at_base_rate`; with a threshold `precision` and `recall`; and with
        costs `cost`. The accuracies then follow the threshold.
    baseline_is_winner : bool
        False if the best single model is not a member, and the best member stands in for it.
    n_missing : int
        The rows that were left out because they have no target.
    loss, expected_loss : float or None
        The mean loss on these rows, and the fit's `honest_loss`. None in files that lack them.
    loss_has_risen : bool
        Whether the first is above the second by over 5%, and by over two standard errors.
    confusion : tuple of tuple of float, or None
        For classes, the rows, or their weight, by true class and then by predicted class.
    positive : str or None
        The class that average precision, precision, recall and the threshold are about. Where none
        was named or follows from the labels, it is the rarer of two.
    threshold : float or None
        The probability from which that class was predicted, if not as the likeliest.
    """

    certificate: Certificate
    metrics: dict[str, float | None]
    baseline_metrics: dict[str, float | None]
    baseline_is_winner: bool
    n_missing: int
    loss: float | None = None
    expected_loss: float | None = None
    loss_has_risen: bool = False
    confusion: tuple[tuple[float, ...], ...] | None = None
    positive: str | None = None
    threshold: float | None = None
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
        plain["confusion"] = self.confusion and [list(row) for row in self.confusion]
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
    model: "TableModel",
    rule: ThresholdRule | None,
    confidence: float,
    assumptions: Assumptions = Assumptions(),
    max_weight: float | None = None,
    positive: Any = None,
) -> Evaluation:
    """Score a test set, from the predictions of the members and of any other candidates."""
    (mixture, predictions, target), summary = scored, model.summary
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
        ordered_by=summary._structure.time,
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
    classes = model.schema.classes
    named = (summary.metrics_class or summary.positive) if positive is None else positive
    target = target.with_metrics_class(rule.column if rule else positive_class(classes, named))
    # The saved costs are those of errors about the saved class.
    is_costed = rule and model._rule and rule.column == model._rule.column

    def scores_of(prediction: np.ndarray) -> dict[str, float | None]:
        found = all_metrics(prediction, target, mixture.loss, summary.log_target)
        costs = summary._costs if is_costed else None
        return found | (class_scores(prediction, target, rule, costs) if target.n_classes else {})

    mixed, confusion = mixture.combine(predictions), None
    if 0 < target.n_classes <= _MAX_CLASSES_CONFUSED:
        matrix = confusion_matrix(predicted_classes(each_class(mixed), rule), target)
        confusion = tuple(map(tuple, matrix.tolist()))
    return Evaluation(
        certificate=certificate,
        metrics=scores_of(mixed),
        baseline_metrics=scores_of(predictions[certificate.baseline]),
        baseline_is_winner=certificate.baseline == mixture.best,
        n_missing=test.n_missing,
        loss=if_finite(scored.loss_of(mixed)),
        expected_loss=summary._expected_loss(target.sample_weight is not None)[0],
        loss_has_risen=has_risen(mixture.loss.value(mixed, target.y), target, summary),
        confusion=confusion,
        positive=label_of(classes, target.metrics_class),
        threshold=rule and rule.threshold,
    )


class _NoCertificate(Certificate):
    @property
    def verdict(self) -> str:
        return "There is no certificate, since only fresh rows can give one."


def without_certificate(evaluation: Evaluation, overlap: float) -> Evaluation:
    """For rows of which this share were fitted. Their scores are facts, but they bound nothing."""
    cause = f"{describe_overlap(overlap)} Their scores are too good: evaluate on other rows."
    warn(cause)
    no_bounds: dict[str, Any] = {"gain": -math.inf, "excess": None, "rows_needed": None}
    certificate = _NoCertificate(**vars(evaluation.certificate) | no_bounds)
    certificate = replace(certificate, kind="heuristic", vacuous=True, assumptions=(cause,))
    return replace(evaluation, certificate=certificate)
