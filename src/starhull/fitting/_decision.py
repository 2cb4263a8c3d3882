"""The class that a fit is about and, with costs, its threshold and the scores of its decisions."""

from dataclasses import replace

from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._choice import NestedValidation
from starhull.fitting.selection._selection import Selection
from starhull.model import (
    Summary,
    ThresholdRule,
    choose_threshold,
    class_scores,
    each_class,
    label_of,
)


def with_decision(
    summary: Summary,
    plan: FitPlan,
    selection: Selection,
    validation: NestedValidation,
) -> Summary:
    """The summary with its classes and, with costs, the threshold and the metrics at that."""
    column, target, costs = plan.positive, selection.target, plan.options.costs
    classes = plan.table.schema.classes
    summary = replace(
        summary,
        positive=label_of(classes, column) if costs or plan.is_positive_stated else None,
        metrics_class=label_of(classes, target.metrics_class),
    )
    if column is None or costs is None:
        return summary
    p = each_class(selection.mixture.combine(selection.predictions))[:, column]
    rule = ThresholdRule(column, choose_threshold(p, target.y == column, target.weights, costs))
    mixed = validation.single if summary.lost_on_metric else validation.mixed
    return replace(
        summary,
        false_positive_cost=costs[0],
        false_negative_cost=costs[1],
        threshold=rule.threshold,
        metrics=summary.metrics | class_scores(mixed, target, rule, costs),
        single_metrics=summary.single_metrics
        | class_scores(validation.single, target, rule, costs),
    )
