"""Which task a table and its options ask for."""

import numpy as np

from starhull._runtime import InputError, option
from starhull.losses import Target, resolve_loss
from starhull.model._options import FitOptions
from starhull.model.task._classes import ClassTask
from starhull.model.task._metrics import METRICS_OF_CLASSES
from starhull.model.task._numbers import LogTask, NumberTask
from starhull.tables import CLASSES_IF_FEW, Schema

AnyTask = NumberTask | LogTask | ClassTask  # Those that a model file can hold.


def stated_task(options: FitOptions) -> str | None:
    """How to read the target's column, as far as the options say.

    A few whole numbers may be counts or classes, unless some option suits only one of those.
    """
    needs_numbers = options.log_target or options.exposure is not None
    if needs_numbers and options.task == "classification":
        named = option("log_target", True) if options.log_target else option("exposure")
        raise InputError(f"{named} is for regression: leave it out, or change {option('task')}.")
    if needs_numbers or (options.loss is not None and resolve_loss(options.loss).takes == "means"):
        return options.task or "regression"
    names_classes = options.metric in METRICS_OF_CLASSES or any(
        value is not None for value in (options.loss, options.positive, options.costs)
    )
    return options.task or (CLASSES_IF_FEW if names_classes else None)


def read_task(
    schema: Schema, target: Target, positions: np.ndarray, options: FitOptions
) -> tuple[AnyTask, Target]:
    """`Task.read`, once the schema shows whether the target holds classes."""
    kind = ClassTask if schema.classes else LogTask if options.log_target else NumberTask
    return kind.read(schema, target, positions, options)
