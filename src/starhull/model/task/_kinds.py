"""Which task a table and its options ask for."""

import numpy as np

from starhull._runtime import UsageError, option
from starhull.losses import Target
from starhull.model._options import FitOptions
from starhull.model.task._base import resolve_table_loss
from starhull.model.task._classes import ClassTask
from starhull.model.task._metrics import METRICS_OF_CLASSES
from starhull.model.task._numbers import LogTask, NumberTask
from starhull.tables import CLASSES_IF_FEW, Schema

AnyTask = NumberTask | LogTask | ClassTask  # Those that a model file can hold.


def stated_task_name(options: FitOptions) -> str | None:
    """The task to read the target's column for, as far as the options say. None is to infer it.

    A few whole numbers may be counts or classes, unless some option suits only one of those.
    """
    needs_numbers = options.log_target or options.exposure is not None
    if needs_numbers and options.task == "classification":
        named = option("log_target", True) if options.log_target else option("exposure")
        raise UsageError(f"{named} is for regression: leave it out, or change {option('task')}.")
    loss = None if options.loss is None else resolve_table_loss(options.loss)
    if needs_numbers or (loss is not None and loss.takes == "means"):
        return options.task or "regression"
    names_classes = options.metric in METRICS_OF_CLASSES or any(
        value is not None for value in (options.loss, options.positive, options.costs)
    )
    return options.task or (CLASSES_IF_FEW if names_classes else None)


def read_task(
    schema: Schema, target: Target, positions: np.ndarray, options: FitOptions
) -> tuple[AnyTask, Target]:
    """Calls `read` of the right kind of task, once the schema shows whether there are classes."""
    kind = ClassTask if schema.classes else LogTask if options.log_target else NumberTask
    task, target = kind.read(schema, target, positions, options)
    task.metric(options.metric)  # It refuses one that does not suit, before any planning.
    return task, target
