"""The one form that a model, an evaluation, a blend or some arrays take to be plotted."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError, counted
from starhull.losses import loss_label, loss_name, read_target
from starhull.mixing import Mixture
from starhull.model import (
    Diagnostics,
    Evaluation,
    Importance,
    ScoredRows,
    TableDocument,
    TableModel,
    measure_importance,
)

if TYPE_CHECKING:  # Importing it loads numba, which plots of a loaded model do not need.
    from starhull.fitting import BlendResult

SECONDS_TO_SHUFFLE = 5.0


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """Only tables have a `fit`. Costs are seconds, unless `has_own_costs`."""

    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    fit: "TableDocument | BlendResult | None" = None
    model: TableModel | None = None
    evaluation: Evaluation | None = None
    has_own_costs: bool = False

    @property
    def has_rows(self) -> bool:
        return bool(self.diagnostics.test or self.diagnostics.out_of_fold)

    @property
    def scored(self) -> ScoredRows:
        """Test rows if there are any, and else the out-of-fold ones."""
        scored = self.diagnostics.test or self.diagnostics.out_of_fold
        if scored is None:
            raise InputError(
                "This plot needs predictions, and none were kept: give rows to score as well, or "
                "fit an estimator with keep_predictions=True."
            )
        return scored

    @property
    def rows(self) -> str:
        """Those of `scored`, as they read in a caption."""
        target = self.scored.target
        words = counted(len(target.y), "fresh row" if self.diagnostics.test else "held-out row")
        return words + ", by their weights" * (target.sample_weight is not None)

    @property
    def loss(self) -> str:
        """The loss's name as it reads in a sentence."""
        if self.fit is not None:
            return self.fit.summary.loss_words
        return loss_label(loss_name(self.scored.mixture.loss))

    @property
    def target(self) -> str:
        """What was fitted."""
        fit = self.fit
        return "target" if fit is None else fit.task.fitted_on_axis.format(fit.schema.target)

    @property
    def classes(self) -> list[Any] | None:
        if self.fit is not None:
            return self.fit.schema.classes
        classes = self.scored.mixture.classes
        return None if classes is None else classes.tolist()

    def importance(self, seconds: float = SECONDS_TO_SHUFFLE) -> Importance:
        model, sample = self.model, self.diagnostics.sample
        if model is None or sample is None:
            raise InputError(
                "Importance needs a table model and rows: give a table as well as a loaded model. "
                "For an estimator, use sklearn.inspection.permutation_importance."
            )
        mixture = self.scored.mixture

        def rise(before: np.ndarray, after: np.ndarray, rows: np.ndarray) -> np.ndarray:
            y = sample.y[rows]
            return mixture.loss.value(after, y) - mixture.loss.value(before, y)

        return measure_importance(
            lambda X: mixture.combine(model.document.predict_members(X)),
            rise,
            sample.X,
            sample.weights,
            [feature.name for feature in model.schema.features],
            seconds,
        )


def read_report_data(
    source: Any, X: Any = None, y: Any = None, sample_weight: Any = None
) -> ReportData:
    """From the arguments of a public plot."""
    if isinstance(source, TableModel | Evaluation):
        is_model = isinstance(source, TableModel)
        if y is not None or sample_weight is not None or not (is_model or X is None):
            raise InputError("Give a table model alone or with one table, and an evaluation alone.")
        return _of_table(source if X is None else source.evaluate(X))  # type: ignore[union-attr]
    if not isinstance(source, Mixture):
        return _of_estimator(source, X, y, sample_weight)
    if X is None or y is None:
        raise InputError("Give both the predictions and y.")
    return _score(source, X, y, sample_weight)


def _of_table(source: TableModel | Evaluation) -> ReportData:
    diagnostics = source.diagnostics
    if isinstance(source, TableModel):
        model, evaluation = source, source.held_out
    else:
        model, evaluation = diagnostics.model, source
    if model is None:
        raise InputError("This evaluation has lost its rows. Call the model's evaluate again.")
    return ReportData(
        diagnostics=diagnostics, fit=model.document, model=model, evaluation=evaluation
    )


def _of_estimator(star: Any, X: Any, y: Any, sample_weight: Any) -> ReportData:
    # Imported here, since reports of table models load no scikit-learn.
    from starhull.estimators import Mixing, held_out_diagnostics, predict_members

    if not isinstance(star, Mixing):
        raise InputError(
            "Give a table model, its evaluation, a StarClassifier, a StarRegressor, a StarSearchCV "
            f"or a Mixture, not {type(star).__name__}."
        )
    diagnostics = held_out_diagnostics(star)
    if X is None and y is None and sample_weight is None:
        return ReportData(diagnostics=diagnostics, has_own_costs=star.costs is not None)
    if X is None or y is None:
        raise InputError("Give both X and y.")
    return _score(star.mixture_, predict_members(star, X), y, sample_weight)


def _score(mixture: Mixture, candidates: Any, y: Any, sample_weight: Any) -> ReportData:
    predictions = {name: mixture.alone(name).combine(candidates) for name in mixture.members}
    weights = None if sample_weight is None else np.ravel(sample_weight)
    target = read_target(np.ravel(y), mixture.loss, weights, mixture.classes)
    if len(lengths := {len(target), *map(len, predictions.values())}) > 1:
        raise InputError(f"Predictions and y need the same length; got {sorted(lengths)}.")
    if not target.row_shape:  # Of two classes, a loss takes the second's column.
        predictions = {k: p[:, -1] if p.ndim == 2 else p for k, p in predictions.items()}
    return ReportData(diagnostics=Diagnostics(test=ScoredRows(mixture, predictions, target)))
