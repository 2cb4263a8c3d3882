"""The task of a fitted model: with costs, its threshold and the scores of its decisions."""

from dataclasses import replace

from starhull.fitting._plan import FitPlan
from starhull.fitting.selection._choice import NestedValidation
from starhull.fitting.selection._selection import Selection
from starhull.model import (
    ClassTask,
    LogTask,
    NumberTask,
    Summary,
    Task,
    choose_threshold,
    class_scores,
    each_class,
    label_of,
)


def fitted_task(plan: FitPlan, selection: Selection) -> NumberTask | LogTask | ClassTask:
    loss, classes, target = selection.mixture.loss, plan.table.schema.classes, selection.target
    if classes is None:
        kind = LogTask if plan.options.log_target else NumberTask
        return kind(loss=loss, target_range=plan.target_range)
    positive, costs = plan.positive, plan.options.costs
    if positive is None or costs is None:
        stated = positive if plan.is_positive_stated else None
        return ClassTask(loss=loss, classes=classes, positive=stated)
    p = each_class(selection.mixture.combine(selection.predictions))[:, positive]
    threshold = choose_threshold(p, target.y == positive, target.weights, costs)
    return ClassTask(loss=loss, classes=classes, positive=positive, threshold=threshold)


def with_decision(
    summary: Summary, task: Task, selection: Selection, validation: NestedValidation
) -> Summary:
    """The summary with its classes and, with costs, the threshold and the metrics at that."""
    target, rule, costs = selection.target, task.rule, summary.options.costs
    summary = replace(
        summary,
        positive=label_of(task.classes, task.positive),
        metrics_class=label_of(task.classes, target.metrics_class),
    )
    if rule is None:
        return summary
    mixed = validation.single if summary.lost_on_metric else validation.mixed
    return replace(
        summary,
        threshold=rule.threshold,
        metrics=summary.metrics | class_scores(mixed, target, rule, costs),
        single_metrics=summary.single_metrics
        | class_scores(validation.single, target, rule, costs),
    )
