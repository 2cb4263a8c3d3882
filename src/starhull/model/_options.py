"""The options of a fit, each declared once, with its check and its help.

`fit_table`'s keywords, the flags of `starhull fit` and the parameters of the table estimators all
come from `FitOptions`. The command reads it for `--help`, so this module loads no NumPy.
"""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from math import inf, isfinite
from typing import Annotated, Any, Self

from starhull._runtime import (
    POSITIVE,
    SECONDS,
    Check,
    UsageError,
    fraction,
    one_of,
    option,
    whole_number,
)
from starhull.tables import NOT_STORED, ReadOptions, as_header, as_headers

MAX_BACKGROUND_ROWS = 1000


def _read_header(name: Any) -> str | None:
    return header if isinstance(header := as_header(name), str) else None


def _read_headers(names: Any) -> tuple[str, ...] | None:
    headers = tuple(as_headers(names))
    return headers if all(isinstance(header, str) for header in headers) else None


def _read_names(names: Any) -> tuple[str, ...]:
    """Several may be given in one text, with commas between."""
    return tuple(dict.fromkeys(",".join(as_headers(names)).replace(",", " ").split()))


def _read_range(ends: Any) -> tuple[float, float] | None:
    low, high = map(float, ends)
    return (low, high) if low < high and isfinite(high - low) else None


HEADER = Check("the header of a column of the table, as text", _read_header)
_METRIC = Check("the name of a metric", lambda name: name if isinstance(name, str) else None)
# Any text would count as true, and "False" must not turn on `keep_rows` or `insecure`.
_SWITCH = Check("True or False", lambda value: bool(value) if value in (None, 0, 1) else None)
_MAX_MODELS = whole_number(1, expected="a whole number from 1 up, or None for any number")
_N_JOBS = Check("a whole number", lambda count: int(count) if count == int(count) else None)
_NAMES = Check("the names of candidates, as text", _read_names)
_RANGE = Check("two finite numbers, LOW under HIGH", _read_range)

Header = Annotated[str | None, HEADER]
Headers = Annotated[Sequence[str], Check("the headers of columns, as text", _read_headers)]
Switch = Annotated[bool, _SWITCH]
Amount = Annotated[float | None, POSITIVE]
Seconds = Annotated[float | None, SECONDS]
NJobs = Annotated[int | None, _N_JOBS]
Seed = Annotated[int, whole_number(0, 2**32 - 1)]


@dataclass(frozen=True)
class FitOptions(ReadOptions):
    """What a user asks of a fit.

    Parameters
    ----------
    target : str
        The column to predict.
    task : {"classification", "regression"}, optional
        Either classification or regression. By default it is inferred. A target with at most ten
        distinct whole numbers is taken as classes, unless it looks like a count.
    drop : sequence of str
        Columns to leave out.
    categorical : sequence of str
        Columns to read as categories, such as ids that are numbers.
    text : sequence of str
        Columns to read as free text. Most are found without this.
    weight : str, optional
        The column of row weights, for the fits and every score. A weight of 0 deletes its row.
    max_weight : float, optional
        A weight that no row can exceed, now or later. Without it, a certificate caps the weights of
        test rows at the largest training weight.
    group : str, optional
        The column that names related rows, such as a customer's. No group is on both sides of a
        split, and groups are the units of the standard error and of certificates.
    time : str, optional
        The column of dates or numbers that orders the rows. Every split then trains on earlier rows
        than it predicts, and certificates become heuristics. The column is also a feature.
    independent : bool, default=False
        Take the rows as independent, as for a test set that is drawn at random. By default, with no
        group or time, the fit looks for copies, repeated entities and an order in time.
    exposure : str, optional
        The column, such as years insured, that multiplies the predicted mean. The default loss is
        then poisson, unless a target is negative.
    increasing : sequence of str
        Columns with which the prediction, or the positive class's probability, may only rise.
        Models that cannot promise it are left out.
    decreasing : sequence of str
        Columns with which it may only fall.
    family : {"linear", "additive"}, optional
        Ship one linear model with its coefficients, or one additive model with its curves.
    false_positive_cost : float, optional
        What it costs to predict the positive class wrongly. With either cost, the threshold that
        costs least is chosen and saved. A cost that is left out is 1.
    false_negative_cost : float, optional
        What it costs to miss the positive class.
    positive : label, optional
        The class of interest, such as fraud. Metrics and explanations are about it. Error costs and
        monotone columns need it, unless the labels are 0/1, false/true, no/yes or ordered.
    log_target : bool, default=False
        Fit and score the logarithm of a positive target. Predictions are in the target's units:
        geometric means, under the squared error. For sums, use the extra column `mean`.
    loss : str or starhull.losses.Loss, optional
        What to minimise. For classes: log_loss (default) or brier. For numbers: squared_error
        (default), absolute_error, huber, huber:2.5, poisson, gamma, tweedie:1.5, quantile:0.9 or
        rmsle.
    metric : str, optional
        A metric, such as roc_auc, accuracy or mae. If the mixture is worse on it than the best
        single model, that model is shipped alone.
    max_models : int or None, default=2
        The most models to ship. 1 is plain selection, and None the best convex combination.
    latency_budget : float, optional
        The most seconds that `predict_one` may spend in the shipped models together.
    holdout : float, optional
        The fraction of rows, such as 0.2, to keep from the fit and to certify the model on. They
        are drawn at random, by whole groups or, with a time, from the latest. The model does not
        learn from them until it is refitted.
    test : path or data frame, optional
        Another table to certify the model on, in place of a holdout.
    target_range : (float, float), optional
        The lowest and the highest value that a regression target can take. Predictions are clipped
        to them, which makes a certificate finite-sample.
    time_limit : float, optional
        Seconds for the whole fit. Candidates that would not end in time are left out.
    candidates : sequence of str
        Try only these candidates, or these families of them, such as linear or boosting.
    estimators : list of (str, estimator), optional
        Candidates to use in place of the portfolio. They get a float matrix of numbers, codes of
        categories, and NaN for missing values. Text and columns of over 250 categories are replaced
        by encodings, at the end. Classes arrive as their indices. If the model file cannot hold
        one, a warning says so before any fitting. Should it be chosen, the model still predicts,
        but `save` refuses. For regression, a loss of your own needs estimators that fit it.
    extra_estimators : list of (str, estimator), optional
        Your own candidates, to race beside the portfolio. They get what `estimators` get.
    cache : path, optional
        A folder that keeps each finished fit, so that a rerun repeats none.
    n_jobs : int, optional
        Fits to run at once. By default there is one for each core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then run the fits. Unless it is on this
        machine's loopback, it must start with tls://.
    insecure : bool, default=False
        Allow any scheduler, though the table then crosses the network without encryption.
    random_state : int, default=0
        Seeds the held-out rows, the folds and the portfolio. With no time limit or latency budget,
        the same seed gives the same model. By default it is 0.
    save_predictions : path, optional
        A CSV, Parquet or xlsx file for each candidate's out-of-fold predictions, with each row's
        fold and target. `starhull blend` reads it.
    background_rows : int, default=64
        How many rows the model keeps for `explain` to compare with: 64 by default, or 0 for none.
        They are made up to resemble the table.
    keep_rows : bool, default=False
        Let the model hold real training rows, and names and words that occur once. Its file and its
        exports are then as private as the table.
    force : bool, default=False
        Replace an existing file of any kind. An input is never replaced.
    """

    target: Annotated[str, HEADER]
    _: KW_ONLY
    task: Annotated[str | None, one_of("classification", "regression")] = None
    drop: Headers = ()
    categorical: Headers = ()
    text: Headers = ()
    weight: Header = None
    max_weight: Amount = None
    group: Header = None
    time: Header = None
    independent: Switch = False
    exposure: Header = None
    increasing: Headers = ()
    decreasing: Headers = ()
    family: Annotated[str | None, one_of("linear", "additive")] = None
    false_positive_cost: Amount = None
    false_negative_cost: Amount = None
    positive: Any = None
    log_target: Switch = False
    loss: Any = None  # A name or a Loss, whose class would load NumPy.
    metric: Annotated[str | None, _METRIC] = None
    max_models: Annotated[int | None, _MAX_MODELS] = 2
    latency_budget: Seconds = None
    holdout: Annotated[float | None, fraction(0.2)] = None
    test: Any = field(default=None, metadata=NOT_STORED)
    target_range: Annotated[tuple[float, float] | None, _RANGE] = None
    time_limit: Seconds = None
    candidates: Annotated[Sequence[str], _NAMES] = ()
    estimators: list[tuple[str, Any]] | None = field(default=None, metadata=NOT_STORED)
    extra_estimators: list[tuple[str, Any]] | None = field(default=None, metadata=NOT_STORED)
    cache: str | os.PathLike[str] | None = field(default=None, metadata=NOT_STORED)
    n_jobs: NJobs = field(default=None, metadata=NOT_STORED)
    scheduler: str | None = field(default=None, metadata=NOT_STORED)
    insecure: Switch = field(default=False, metadata=NOT_STORED)
    random_state: Seed = 0
    save_predictions: str | os.PathLike[str] | None = field(default=None, metadata=NOT_STORED)
    background_rows: Annotated[int, whole_number(0, MAX_BACKGROUND_ROWS)] = 64
    keep_rows: Switch = False
    force: Switch = field(default=False, metadata=NOT_STORED)

    def __post_init__(self) -> None:
        super().__post_init__()
        roles = ("target", "weight", "group", "time")
        headers = [getattr(self, role) for role in roles]
        if repeated := [name for name in headers if name is not None and headers.count(name) > 1]:
            raise UsageError(f"{repeated[0]!r} can be only one of {', '.join(map(option, roles))}.")
        if self.holdout is not None and self.test is not None:
            raise UsageError(
                f"{option('holdout')} and {option('test')} both name the rows to certify on: give "
                "only one."
            )
        if self.estimators is not None and (self.increasing or self.decreasing):
            raise UsageError(
                "starhull cannot make your own estimators monotone: leave out estimators, or "
                "increasing and decreasing."
            )
        if self.candidates and (self.family or self.estimators is not None):
            other = option("family" if self.family else "estimators")
            raise UsageError(f"{option('candidates')} and {other} both name the models: give one.")
        if self.family and (self.estimators or self.extra_estimators or self.text):
            raise UsageError(
                f"{option('family')} ships a model that can be printed, so it takes no "
                f"{option('text')} and none of your own estimators. Leave one out."
            )

    @property
    def costs(self) -> tuple[float, float] | None:
        """The costs of a false positive and of a false negative. One that is left out is 1."""
        costs = self.false_positive_cost, self.false_negative_cost
        return None if costs == (None, None) else (costs[0] or 1.0, costs[1] or 1.0)

    @property
    def seeks_structure(self) -> bool:
        """Whether the fit has to find out for itself how the rows are related."""
        return not self.independent and self.group is None and self.time is None

    def stored(self) -> dict[str, Any]:
        """The options that shape a model, as its file holds them. JSON has no infinity."""
        from starhull.losses import Loss, loss_name

        values = {name: getattr(self, name) for name in _STORED}
        values["positive"] = None if self.positive is None else str(self.positive)
        values["loss"] = loss_name(self.loss) if isinstance(self.loss, Loss) else self.loss
        return {name: None if value == inf else value for name, value in values.items()}

    @classmethod
    def from_stored(cls, values: dict[str, Any]) -> Self:
        """A file may come from anyone, so it can never set a path, an address or an estimator."""
        return cls(**{name: value for name, value in values.items() if name in _STORED})


_STORED = tuple(field.name for field in fields(FitOptions) if field.metadata != NOT_STORED)
