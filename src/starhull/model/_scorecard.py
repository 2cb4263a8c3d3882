"""How good a model is, as both a fit's summary and an evaluation say it."""

from dataclasses import dataclass, field

from starhull.model.task._metrics import metric_label

# The first of these that a model has says most to most people.
_FAMILIAR = ("cost", "roc_auc", "recall", "precision", "accuracy", "d2", "mae", "rmse", "r2")


@dataclass(frozen=True, kw_only=True)
class WeakSegment:
    """The rows whose `column` is in `segment`: their share, their mean loss, and the others'."""

    column: str
    segment: str
    share: float
    loss: float
    other_loss: float


@dataclass(frozen=True, kw_only=True)
class Scorecard:
    """Files of earlier releases hold only the `metrics`."""

    metrics: dict[str, float | None] = field(hash=False)
    metric_intervals: dict[str, tuple[float, float]] = field(default_factory=dict, hash=False)
    constant_metrics: dict[str, float | None] = field(default_factory=dict, hash=False)
    loss_interval: tuple[float, float] | None = None
    worst_segments: tuple[WeakSegment, ...] = ()

    def familiar_metrics(self, first: str | None = None) -> list[str]:
        """The names of those that most people know, after the one to put `first`."""
        names = dict.fromkeys((first or "", *_FAMILIAR))
        return [name for name in names if self.metrics.get(name) is not None]

    def describe_briefly(self, first: str | None = None) -> str:
        """Such as 'ROC AUC 0.858 (0.832 to 0.881)'."""
        for name in self.familiar_metrics(first)[:1]:
            ends = " to ".join(map(figure, self.metric_intervals.get(name, ())))
            return f"{metric_label(name)} {figure(self.metrics[name])}" + f" ({ends})" * bool(ends)
        return "no metrics"


def figure(value: float | None) -> str:
    """A score to about three significant digits, which is as many as a test set can tell."""
    if value is None:
        return "undefined"
    if 100 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    if 0.99 < value < 1:  # What it lacks of 1 is what matters.
        return f"{min(value, 0.9999):.4f}"
    return f"{value:#.3g}".rstrip(".") if value else "0"
