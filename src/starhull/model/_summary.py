"""What a fit found, as plain values that travel in the model file."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal

from msgspec import Meta

from starhull._runtime import InputError, as_json
from starhull.graph import InvalidModel
from starhull.losses import loss_label
from starhull.model._options import FitOptions
from starhull.model._scorecard import Scorecard
from starhull.solvers import CoefficientTable, Curve
from starhull.tables import Structure

# The options that read as attributes of a summary, and are keys of its JSON.
ECHOED_OPTIONS = (
    "weight",
    "max_weight",
    "group",
    "time",
    "log_target",
    "target_range",
    "metric",
    "latency_budget",
    "exposure",
    "increasing",
    "decreasing",
    "family",
    "false_positive_cost",
    "false_negative_cost",
    "keep_rows",
)

Count = Annotated[int, Meta(ge=1, le=2**62)]


class Status(StrEnum):
    """What became of a candidate. Model files store the values."""

    OK = "ok"
    FAILED = "failed"
    FAR_BEHIND = "far_behind"
    OUTRANKED = "outranked"  # Only files of earlier releases have it.
    OUT_OF_TIME = "out_of_time"
    UNSUPPORTED_LOSS = "unsupported_loss"
    NOT_MONOTONE = "not_monotone"

    @property
    def words(self) -> str:
        """The `failure` of a leaderboard's line, unless an error gives a better one."""
        return {
            Status.FAR_BEHIND: "stopped after one fold: far behind, and no use as a partner",
            Status.OUTRANKED: "stopped early: others made better pairs",
            Status.OUT_OF_TIME: "not cross-validated within the time limit",
            Status.UNSUPPORTED_LOSS: "skipped: it cannot be trained for this loss",
            Status.NOT_MONOTONE: "skipped: it cannot keep a column increasing or decreasing",
        }.get(self, self.value)


@dataclass(frozen=True, kw_only=True)
class CandidateScore:
    """One line of the leaderboard. A candidate that was left out has a `failure` and no `loss`.

    Its `status` is "ok", "failed", "far_behind", "outranked", "out_of_time", "unsupported_loss" or
    "not_monotone". With the last five nothing went wrong, and `was_stopped` is true. Its
    `latency` is the seconds that `predict_one` spends in it; None with `estimators` and no budget.
    """

    name: str
    loss: float | None
    weight: float
    fit_seconds: float
    predict_seconds: float
    failure: str | None
    status: str = "ok"
    latency: float | None = None

    @property
    def was_stopped(self) -> bool:
        return self.status not in (Status.OK, Status.FAILED)


@dataclass(frozen=True, kw_only=True)
class NaiveComparison:
    """The mixture beside naive forecasts, on the validation rows of a table of regular series.

    The columns in `series` name each series. A step of `time` is a `unit`, and a `season` counts
    steps. `horizon` is the one that is suggested for a forecast.
    `metric` is "rmse" or "mae", in the target's units. Of a large table, some series are compared.
    `n_series_won` are those in which the mixture beats the naive rule that is better overall.
    """

    time: str
    series: tuple[str, ...]
    unit: str
    season: int | None
    horizon: Count
    metric: Literal["rmse", "mae"]
    error: float
    last_value_error: float
    last_season_error: float | None
    n_rows: Count
    n_series: Count
    n_series_won: int

    @property
    def rules(self) -> dict[str, float]:
        """Each naive rule in words, with its error."""
        errors = {
            "the last value": self.last_value_error,
            "last season's value": self.last_season_error,
        }
        return {rule: error for rule, error in errors.items() if error is not None}

    @property
    def best_rule(self) -> tuple[str, float]:
        return min(self.rules.items(), key=lambda rule: rule[1])


@dataclass(frozen=True, kw_only=True)
class Origin:
    """When, from what and by which release a model was fitted.

    `table` is a file's name without its folder, or None for any other table. `checksum` is of the
    fitted rows, in any order. `refit_of` is the `time` of the model that `refit` started from.
    """

    time: str
    table: str | None
    checksum: str
    version: str
    refit_of: str | None = None


@dataclass(frozen=True, kw_only=True)
class Summary(Scorecard):
    """What `fit_table` found. Every loss is a mean over out-of-fold rows, and lower is better.

    Attributes
    ----------
    n_rows, n_folds, seed : int
        The rows that were used, the number of splits that validated on them, and their seed.
    notes : tuple of str
        Why the task was taken to be what it is, and which rows and columns were left out.
    warnings : tuple of str
        Those of the notes that are reasons to distrust the scores, such as a leaking column.
    loss : str
        The name of the loss.
    leaderboard : tuple
        Each candidate's `name`, `loss`, `weight`, `fit_seconds`, `predict_seconds`, `failure`,
        `was_stopped`, `status` and `latency`, from the best single model down.
    selection_loss : float
        The mixture's loss on the rows that chose it, so optimistic.
    honest_loss, honest_single_loss : float
        The loss of the mixture and of the best single model, each chosen on the other folds and
        scored on the remaining one. A single split is cut into ten parts for this.
        Where rows are related, both are for the harder case: new entities, or later rows.
    gain_standard_error : float or None
        The standard error of `honest_single_loss - honest_loss`, taking rows, or else groups, as
        independent. None if it overflows.
    shuffled_loss : float or None
        If the fit found related rows, the mixture's loss when it is validated on shuffled rows
        instead. That is what to expect of entities that were fitted.
    constant_loss : float
        The loss of the best prediction that ignores every column.
    beats_constant : bool
        Whether `honest_loss` is below that by more than two standard errors.
    metrics, single_metrics : dict of str to float or None
        Scores such as `rmse` or `roc_auc`, of the same predictions as `honest_loss` and
        `honest_single_loss`. They are in the target's units. Empty if they are not known.
    metric_intervals, constant_metrics, loss_interval, worst_segments
        As in an `Evaluation`, for those predictions. The intervals are at 95%.
    importance : dict of str to float
        What `TableModel.importance` lists.
    origin : Origin or None
        The `time` of the fit in UTC, the `table`'s name and `checksum`, and starhull's `version`.
        After a refit, `refit_of` is the time of the model before. None in older files.
    weight, max_weight, group, time, log_target, target_range, metric, latency_budget
        As given to `fit_table`. With `log_target`, every loss is of the logarithm.
    exposure, increasing, decreasing, family
        Also as given.
    positive, false_positive_cost, false_negative_cost
        As given, with the class as text. Of two ordered labels, the higher is `positive`.
    metrics_class : str or None
        The class that average precision, precision and recall are of: the positive one, or else the
        rarer of two. With None, average precision is the mean over the classes.
    threshold : float or None
        With costs, the probability from which `positive` is predicted. It was chosen out of fold.
    coefficients : CoefficientTable or None
        With `family="linear"`, as `LinearRegressor.coefficient_table` returns it.
    curves : tuple
        With `family="additive"`, each `column`'s `labels` and their `effects` on the score.
    keep_rows : bool
        Whether the model may hold training rows, and names that occur once.
    largest_weight : float or None
        Of the rows that were fitted.
    time_range : (float, float) or None
        The first and last `time` that were fitted. Dates are days since 1970.
    lost_on_metric : bool
        Whether the winner was kept alone because the mixture did worse on `metric`.
    latency : float or None
        The members' `latency` together or, if they have none, their seconds a row in a batch.
    given_trees : tuple of str
        The members that are your own regression trees, whose leaves may hold single rows' targets.
    naive : NaiveComparison or None
        If the rows are regular series in time, the mixture's `error` beside `last_value_error` and
        `last_season_error`, with the columns that name the `series`.

    Examples
    --------
    >>> import pandas as pd, starhull
    >>> from sklearn.linear_model import Ridge
    >>> table = pd.DataFrame({"x": range(40), "y": [x / 3 + x % 4 for x in range(40)]})
    >>> summary = starhull.fit_table(table, target="y", estimators=[("ridge", Ridge())]).summary
    >>> summary.members, summary.beats_constant
    ({'ridge': 1.0}, True)
    """

    stored_options: dict[str, Any] = field(hash=False, repr=False)
    n_rows: Count
    n_folds: Count
    notes: tuple[str, ...]
    loss: str
    leaderboard: tuple[CandidateScore, ...]
    selection_loss: float
    honest_loss: float
    honest_single_loss: float
    gain_standard_error: float | None
    constant_loss: float
    beats_constant: bool
    single_metrics: dict[str, float | None] = field(hash=False)
    warnings: tuple[str, ...] = ()
    lost_on_metric: bool = False
    latency: float | None = None
    largest_weight: float | None = None
    time_range: tuple[float, float] | None = None
    positive: str | None = None
    threshold: float | None = None
    metrics_class: str | None = None
    coefficients: CoefficientTable | None = None
    curves: tuple[Curve, ...] = ()
    structure: Structure = Structure(None, None)
    shuffled_loss: float | None = None
    # The loss on rows that are new in the structure's `second`.
    second_loss: float | None = None
    # Of `honest_loss`, by the structure's units.
    loss_standard_error: float | None = None
    # After a fit with weights, the same two figures without them.
    unweighted_loss: float | None = None
    unweighted_standard_error: float | None = None
    # The columns that seem to be made from the target.
    leaks: tuple[str, ...] = ()
    given_trees: tuple[str, ...] = ()
    naive: NaiveComparison | None = None
    importance: dict[str, float] = field(default_factory=dict, hash=False)
    origin: Origin | None = None

    @cached_property
    def options(self) -> FitOptions:
        return FitOptions.from_stored(self.stored_options)

    def __getattr__(self, name: str) -> Any:
        if name not in ECHOED_OPTIONS:
            raise AttributeError(f"A summary has no attribute {name!r}.")
        if name.endswith("_cost") and (costs := self.options.costs):  # One left out is 1.
            return costs[0] if name == "false_positive_cost" else costs[1]
        return getattr(self.options, name)

    @property
    def seed(self) -> int:
        return self.options.random_state

    @property
    def members(self) -> dict[str, float]:
        """The weight of each model to ship, in leaderboard order."""
        return {line.name: line.weight for line in self.leaderboard if line.weight > 0}

    @property
    def loss_words(self) -> str:
        """The loss's name as it reads in a sentence."""
        words = loss_label(self.loss) + " of the log" * self.log_target
        return "weighted " * (self.weight is not None) + words

    def expected_loss(self, is_weighted: bool) -> tuple[float, float | None]:
        """The honest loss and its standard error, for rows that have weights or that have none."""
        if is_weighted or self.unweighted_loss is None:
            return self.honest_loss, self.loss_standard_error
        return self.unweighted_loss, self.unweighted_standard_error

    def to_json(self) -> dict[str, Any]:
        """The summary as plain dicts, lists, text and numbers."""
        plain = asdict(self) | {name: getattr(self, name) for name in ("seed", *ECHOED_OPTIONS)}
        plain["options"] = plain.pop("stored_options")
        for line, score in zip(plain["leaderboard"], self.leaderboard, strict=True):
            line["was_stopped"] = score.was_stopped
        return as_json(plain)

    def check(self) -> None:
        try:
            self.options  # noqa: B018
        except (InputError, TypeError):
            raise InvalidModel("the options of its fit are not valid") from None
        if not self.members or self.leaderboard[0].loss is None:
            raise InvalidModel("the leaderboard has no winner")
        for curve in self.curves:
            if not 0 < len(curve.labels) == len(curve.effects) == len(curve.values or curve.labels):
                raise InvalidModel("a curve does not have an effect for each label")
