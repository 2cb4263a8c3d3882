"""The result of `evaluate`: a model's scores, comparison and certificate on test rows."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from starhull._runtime import as_json, counted, option
from starhull.mixing import Certificate
from starhull.model._comparison import Comparison
from starhull.model._diagnostics import Diagnostics
from starhull.model._notebook import ResultTable, ShownInNotebook
from starhull.model._scorecard import Scorecard


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation(Scorecard, ShownInNotebook):
    """What `TableModel.evaluate` returns. Print it for its findings in words.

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
    metric_intervals : dict of str to (float, float)
        An asymptotic confidence interval for each metric that the rows define. It allows for
        weights, and takes groups, or periods of time, as the independent units.
    constant_metrics : dict of str to float or None
        Of the best prediction that ignores every column. With a threshold, each is the better score
        of flagging every row and of flagging none.
    comparison : Comparison or None
        With `against`, the gain over that model.
    segments : data frame, dict of arrays, or None
        With `by`, a row for each of its categories or bins: that column, `n_rows`, `loss`, the
        metrics, `bias` and `interval_coverage`. For a positive class, also `selection_rate`,
        `false_positive_rate` and `false_negative_rate`. Each has its interval in two more columns,
        such as `loss_low` and `loss_high`. A frame gives a frame of the same kind.
    worst_segments : tuple
        Up to three segments of the model's columns whose loss is shown to be above the other rows'.
        Each has its `column`, `segment`, `share` of the rows, `loss` and `other_loss`.
    n_rows : int or None
        The rows that were scored.
    has_fitted_rows : bool
        Whether many of them took part in the fit, so that the scores are too good.
    baseline_is_winner : bool
        False if the best single model is not a member, and the best member stands in for it.
    n_missing : int
        The rows that were left out because they have no target.
    loss, expected_loss : float or None
        The mean loss on these rows, and the fit's `honest_loss`. None where not known.
    loss_interval : (float, float) or None
    constant_loss : float or None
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
    baseline_metrics: dict[str, float | None]
    baseline_is_winner: bool
    n_missing: int
    loss: float | None
    expected_loss: float | None
    loss_has_risen: bool
    confusion: tuple[tuple[float, ...], ...] | None
    positive: str | None
    threshold: float | None
    n_rows: int | None = None
    constant_loss: float | None = None
    has_fitted_rows: bool = False
    comparison: Comparison | None = None
    # These have no annotation because they are no fields: they are neither stored nor compared.
    diagnostics = Diagnostics()
    segment_table = ResultTable()
    segments = None

    def with_diagnostics(self, diagnostics: Diagnostics) -> Self:
        return self._with_attributes(diagnostics=diagnostics)

    def with_segments(self, table: ResultTable, frame: Any) -> Self:
        """`frame` is the same table, in the kind that the user gave, if that was a frame."""
        is_frame = frame is not None and not isinstance(frame, dict)
        return self._with_attributes(segment_table=table, segments=frame if is_frame else table)

    def _with_attributes(self, **attributes: Any) -> Self:
        evaluation = copy(self)
        vars(evaluation).update(attributes)
        return evaluation

    def __repr__(self) -> str:
        rows = counted(self.n_rows or self.certificate.n, "row")
        verdict = "" if self.comparison is None else f". {self.comparison.verdict}"
        return f"<Evaluation on {rows}: {self.describe_briefly()}{verdict}>"

    def __str__(self) -> str:
        sentences = f"{self.describe_briefly()}.", self.comparison, self.certificate
        return " ".join(map(str, filter(None, sentences)))

    def to_json(self) -> dict[str, Any]:
        """The evaluation as plain dicts, lists, text and numbers. An infinite bound is None."""
        plain = {"verdict": self.certificate.verdict, **as_json(self)}
        if (comparison := self.comparison) is not None:
            plain["comparison"] = comparison.to_json()
        return plain | {"segments": as_json(self.segment_table.records() or None)}


def describe_unknown_weight_limit() -> str:
    return (
        "This model file does not hold the largest weight that was fitted, and no proof covers a "
        f"limit that is taken from the certified rows. Evaluate with {option('max_weight')}."
    )
