"""The one form that a model, an evaluation, a blend or some arrays take to be plotted."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.automl import star_findings
from starhull.losses import loss_name
from starhull.model import Evaluation, Findings, Scored, Summary, TableModel
from starhull.report._importance import Importance, measure_importance
from starhull.report._verdict import loss_words
from starhull.tables import Schema

SECONDS_TO_SHUFFLE = 5.0


@dataclass(frozen=True, kw_only=True)
class Subject:
    """Only tables have a `schema` and a `summary`. Costs are seconds, unless own."""

    findings: Findings = field(default_factory=Findings)
    schema: Schema | None = None
    summary: Summary | None = None
    model: TableModel | None = None
    evaluation: Evaluation | None = None
    has_own_costs: bool = False

    @property
    def scored(self) -> Scored:
        """The freshest rows."""
        found = self.findings.fresh or self.findings.chosen
        if found is None:
            raise InputError(
                "This plot needs predictions, and none were kept: give rows to score as well, or "
                "fit an estimator with keep_predictions=True."
            )
        return found

    @property
    def loss(self) -> str:
        """The loss's name as it reads in a sentence."""
        if self.summary is not None:
            return loss_words(self.summary)
        return loss_name(self.scored.mixture.loss).replace("_", " ")

    @property
    def target(self) -> str:
        """What was fitted."""
        if self.schema is None or self.summary is None:
            return "target"
        return "log of " * self.summary.log_target + self.schema.target

    @property
    def classes(self) -> list[Any] | None:
        if self.schema is not None:
            return self.schema.classes
        classes = self.scored.mixture.classes
        return None if classes is None else classes.tolist()

    def importance(self, seconds: float = SECONDS_TO_SHUFFLE) -> Importance:
        model, sample = self.model, self.findings.sample
        if model is None or sample is None:
            raise InputError(
                "Importance needs a table model and rows: give a table as well as a loaded model. "
                "For an estimator, use sklearn.inspection.permutation_importance."
            )
        mixture = self.scored.mixture
        return measure_importance(
            lambda X: mixture.combine(model._predict_members([X])),
            mixture.loss,
            sample,
            [feature.name for feature in model.schema.features],
            seconds,
        )


def read_subject(source: Any, X: Any = None, y: Any = None, sample_weight: Any = None) -> Subject:
    """From the arguments of a public plot."""
    if isinstance(source, TableModel | Evaluation):
        is_model = isinstance(source, TableModel)
        if y is not None or sample_weight is not None or not (is_model or X is None):
            raise InputError("Give a table model alone or with one table, and an evaluation alone.")
        return _of_table(source if X is None else source.evaluate(X))  # type: ignore[union-attr]
    is_mixture = isinstance(source, Mixture)
    if not (is_mixture or hasattr(source, "_check_mixture")):
        raise InputError(
            "Give a table model, its evaluation, a StarClassifier, a StarRegressor, a StarSearchCV "
            f"or a Mixture, not {type(source).__name__}."
        )
    if not is_mixture:
        source._check_mixture()
        if X is None and y is None and sample_weight is None:
            return _of_estimator(source)
    if X is None or y is None:
        raise InputError(f"Give both {'the predictions' if is_mixture else 'X'} and y.")
    mixture = source if is_mixture else source.mixture_
    given = X if is_mixture else source._predict_members(X)
    return Subject(findings=Findings(fresh=_score(mixture, given, y, sample_weight)))


def _of_table(source: TableModel | Evaluation) -> Subject:
    findings = source._findings
    if isinstance(source, TableModel):
        model, evaluation = source, source.held_out
    else:
        model, evaluation = findings.model, source
    if model is None:
        raise InputError("This evaluation has lost its rows. Call the model's evaluate again.")
    return Subject(
        findings=findings,
        schema=model.schema,
        summary=model.summary,
        model=model,
        evaluation=evaluation,
    )


def _of_estimator(star: Any) -> Subject:
    if star.held_out_ is None:
        return Subject()
    own = getattr(star, "costs", None) is not None
    return Subject(findings=star_findings(star), has_own_costs=own)


def _score(mixture: Mixture, given: Any, y: Any, sample_weight: Any) -> Scored:
    predictions = {name: alone(mixture, name).combine(given) for name in mixture.members}
    y = np.ravel(y)
    weights = None if sample_weight is None else np.ravel(sample_weight).astype(np.float64)
    lengths = [len(v) for v in (predictions[mixture.members[0]], y, weights) if v is not None]
    if len(set(lengths)) > 1:
        raise InputError(f"Predictions, y and any weights need the same length; got {lengths}.")
    if mixture.classes is None:
        y = y.astype(np.float64)
    else:
        index = {label: code for code, label in enumerate(mixture.classes.tolist())}
        if unknown := set(y.tolist()) - set(index):
            raise InputError(f"y holds {unknown.pop()!r}, which is not among {list(index)}.")
        y = np.array([index[label] for label in y.tolist()])
        if len(index) == 2:
            predictions = {k: p[:, -1] if p.ndim == 2 else p for k, p in predictions.items()}
    return Scored(mixture=mixture, predictions=predictions, y=y, weights=weights)


def alone(mixture: Mixture, name: Any) -> Mixture:
    """One member as a mixture, which clips it as the whole does."""
    return replace(mixture, members=[name], weights=np.ones(1))
