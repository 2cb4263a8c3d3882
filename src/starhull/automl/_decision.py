"""A fit with costs: its class, its threshold, and the scores of the decisions that it makes."""

from dataclasses import replace

from starhull._runtime import InputError, listing, option
from starhull.automl._options import FitOptions
from starhull.automl._task import TableTask
from starhull.model import (
    Summary,
    ThresholdRule,
    choose_threshold,
    class_scores,
    each_class,
    find_class,
)
from starhull.selection import NestedValidation, Selection


def find_positive(task: TableTask, options: FitOptions) -> int | None:
    """The class that the costs are about, if there are any."""
    classes = task.table.schema.classes
    if options.costs is None:
        return None
    if classes is None:
        raise InputError(
            f"The target is numbers, and {option('false_positive_cost')} is for classes. Leave "
            f"out the costs, or give {option('task', 'classification')}."
        )
    if options.positive is None and len(classes) > 2:
        raise InputError(
            f"Say which class the costs are about, with {option('positive')}: one of "
            f"{listing(classes)}."
        )
    return 1 if options.positive is None else find_class(classes, options.positive)


def with_decision(
    summary: Summary,
    task: TableTask,
    options: FitOptions,
    selection: Selection,
    validation: NestedValidation,
) -> Summary:
    """If there are costs, the summary with the threshold that ships, and its metrics at that."""
    column, target, costs = find_positive(task, options), selection.target, options.costs
    if column is None or costs is None:
        return summary
    p = each_class(selection.mixture.combine(selection.predictions))[:, column]
    rule = ThresholdRule(column, choose_threshold(p, target.y == column, target.weights, costs))
    mixed = validation.single if summary.lost_on_metric else validation.mixed
    return replace(
        summary,
        positive=str((task.table.schema.classes or ())[column]),
        false_positive_cost=costs[0],
        false_negative_cost=costs[1],
        threshold=rule.threshold,
        metrics=summary.metrics | class_scores(mixed, target, rule, costs),
        single_metrics=summary.single_metrics
        | class_scores(validation.single, target, rule, costs),
    )
