"""The result of `evaluate`: a model's scores and certificate on test rows."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from starhull._runtime import as_json, option
from starhull.mixing import Certificate
from starhull.model._diagnostics import Diagnostics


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
        The mean loss on these rows, and the fit's `honest_loss`. None where not known.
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
    loss: float | None
    expected_loss: float | None
    loss_has_risen: bool
    confusion: tuple[tuple[float, ...], ...] | None
    positive: str | None
    threshold: float | None
    # For plots. It has no annotation because it is no field: it is neither stored nor compared.
    diagnostics = Diagnostics()

    def with_diagnostics(self, diagnostics: Diagnostics) -> Self:
        evaluation = copy(self)
        object.__setattr__(evaluation, "diagnostics", diagnostics)
        return evaluation

    def __str__(self) -> str:
        return str(self.certificate)

    def to_json(self) -> dict[str, Any]:
        """The evaluation as plain dicts, lists, text and numbers. An infinite bound is None."""
        return {"verdict": self.certificate.verdict, **as_json(self)}


def describe_unknown_weight_limit() -> str:
    return (
        "This model file does not hold the largest weight that was fitted, and no proof covers a "
        f"limit that is taken from the certified rows. Evaluate with {option('max_weight')}."
    )
