"""What a model predicts: a number, a number through its logarithm, or a class.

Besides the graph and the schema, a task is all that decides a prediction.
"""

from functools import cached_property
from math import inf
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct

from starhull._runtime import UsageError, option
from starhull.graph import LARGEST, Clip, Function, InvalidModel, Part, Rescale, Within, chain
from starhull.losses import Loss, SquaredLog, has_log_link
from starhull.model._decision import ThresholdRule, label_of, positive_class, predicted_classes
from starhull.tables import Label

# The exponential of a logarithm can round past the target that it came from, by under this share.
_ROUNDING = 1e-14


class Task(Struct, frozen=True, kw_only=True, tag_field="kind"):
    """`loss` is None after loading a model that was fitted with a user's own loss."""

    is_logarithm: ClassVar[bool] = False
    loss: Loss | None

    @property
    def classes(self) -> list[Label] | None:
        return None

    @property
    def positive(self) -> int | None:
        """The position of the class that the model was fitted to find, if it was told one."""
        return None

    @property
    def rule(self) -> ThresholdRule | None:
        """How the class is chosen, if not as the likeliest."""
        return None

    @property
    def target_range(self) -> tuple[float, float] | None:
        """In the target's units, if the user gave one."""
        return None

    @property
    def fitted_range(self) -> tuple[float, float] | None:
        """`target_range` on the scale that was fitted."""
        return self.target_range

    @property
    def limits(self) -> tuple[float, float]:
        """On the scale that was fitted, the values that a target can take under the loss."""
        is_never_negative = has_log_link(self.loss) or isinstance(self.loss, SquaredLog)
        return self.fitted_range or (0.0 if is_never_negative else -inf, inf)

    def inverse(self) -> Part:
        """From predictions on the scale that was fitted to the target's own."""
        return chain()

    def inverse_of_interval(self) -> Part:
        """The same for an interval's two ends."""
        return chain()

    def output_names(self) -> list[str]:
        """Of the columns that the model's graph gives."""
        return ["prediction"]

    def interval_names(self) -> list[str]:
        return ["lower", "upper"]

    def columns(
        self, names: list[str], outputs: np.ndarray, rule: ThresholdRule | None
    ) -> dict[str, np.ndarray]:
        """The columns of `predict`, from a matrix that has a column for each of `names`."""
        return dict(zip(names, outputs.T, strict=True))

    def rule_for(
        self, positive: Any, threshold: Any, *, needs_threshold: bool = True
    ) -> ThresholdRule | None:
        """What is left out is the fit's. Its threshold serves only for its own class."""
        if threshold is not None:
            label = label_of(self.classes, self.positive) if positive is None else positive
            return ThresholdRule.read(self.classes, label, threshold)
        rule = self.rule
        if positive is None:
            return rule
        if positive_class(self.classes, positive) == self.positive and rule is not None:
            return rule
        if needs_threshold:
            raise UsageError(
                f"{option('positive')} and {option('threshold')} go together: give the probability "
                f"from which to predict {positive!r}."
            )
        return None


class NumberTask(Task, frozen=True, kw_only=True, tag="number"):
    target_range: tuple[float, float] | None = None


class LogTask(Task, frozen=True, kw_only=True, tag="logarithm"):
    """The graph and the loss are of the logarithm of a positive number."""

    is_logarithm: ClassVar[bool] = True
    target_range: tuple[Annotated[float, Meta(gt=0)], Annotated[float, Meta(gt=0)]] | None = None

    @property
    def fitted_range(self) -> tuple[float, float] | None:
        return self.target_range and tuple(np.log(self.target_range).tolist())

    def inverse(self) -> Part:
        low, high = np.array(self.target_range or (0.0, LARGEST))[:, None]
        finite = Within(np.array([-LARGEST]), np.array([LARGEST]))
        return chain(finite, Function("exp"), Clip(low, high))

    def inverse_of_interval(self) -> Part:
        low, high = self.target_range or (0.0, inf)
        outward = Rescale(1 + np.array([-_ROUNDING, _ROUNDING]), np.zeros(2))
        within_range = Clip(np.full(2, low), np.array([min(high, LARGEST), high]))
        return chain(Function("exp"), outward, within_range)


class ClassTask(Task, frozen=True, kw_only=True, dict=True, tag="classes"):
    """With a `threshold`, the `positive` class is predicted from that probability up."""

    classes: list[Label]
    positive: int | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None

    def __post_init__(self) -> None:
        has_positive = self.positive in range(len(self.classes))
        if not has_positive and (self.positive, self.threshold) != (None, None):
            raise InvalidModel("the positive class is not one of the classes")

    @cached_property
    def rule(self) -> ThresholdRule | None:
        if self.positive is None or self.threshold is None:
            return None
        return ThresholdRule(self.positive, self.threshold)

    def output_names(self) -> list[str]:
        return [f"p_{label}" for label in self.classes]

    def interval_names(self) -> list[str]:
        return [f"in_set_{label}" for label in self.classes]

    def columns(
        self, names: list[str], outputs: np.ndarray, rule: ThresholdRule | None
    ) -> dict[str, np.ndarray]:
        probabilities, sets = np.hsplit(outputs, [len(self.classes)])
        labels = np.array(self.classes)[predicted_classes(probabilities, rule)]
        values = [*probabilities.T, *(sets.T > 0)]
        return {"prediction": labels} | dict(zip(names, values, strict=True))
