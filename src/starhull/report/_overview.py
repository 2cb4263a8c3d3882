"""What people ask first: how good a model is, what drives it, and what to watch out for."""

from typing import NamedTuple

from starhull._runtime import counted, listing, option
from starhull.model import Evaluation, Summary, TableDocument, WeakSegment, figure, metric_label
from starhull.report._blocks import Answer, Block, Cell, Heading, Paragraph, Section, Table, fold
from starhull.report._text import brief, capital
from starhull.report._verdict import (
    against_expected,
    against_naive,
    how_much_it_helps,
    is_of_use,
    leak_verdict,
    naive_verdict,
    on_other_rows,
)

_AT_BASE_RATE = "balanced_accuracy_at_base_rate"
_N_FAMILIAR = 5
_N_CARDS = 3
_N_DRIVERS_NAMED = 5
_N_DRIVERS_SHOWN = 10
_MIN_TEST_ROWS = 30  # On fewer, a constant that is fitted to them has too easy a task.
_GAP_OF_RARE_CLASS = 0.15  # In balanced accuracy, between the likeliest class and the base rate.
_MEANINGS = {
    "roc_auc": "How well it sorts the rows by class: 1 is perfect.",
    "accuracy": "The share of rows that get the right class.",
    "average_precision": "The share of flagged rows that are right, averaged over thresholds.",
    "recall": "The share of that class that is flagged.",
    "precision": "The share of flagged rows that are right.",
    "cost": "What the wrong decisions cost, on average.",
    "mae": "How far off a prediction is, on average.",
    "rmse": "How far off a prediction is, with more weight on large errors.",
    "loss": "The error that the fit minimised. Lower is better.",
    "r2": "The share of the variance that is explained.",
}


class Line(NamedTuple):
    """One score, as words. A part that is not known is ""."""

    name: str
    label: str
    value: str
    interval: str
    constant: str


class Scores:
    """A model's scores on test rows if there are any, and otherwise in cross-validation."""

    def __init__(self, summary: Summary, evaluation: Evaluation | None, are_held_out: bool) -> None:
        self.summary, self.evaluation, self._card = summary, evaluation, evaluation or summary
        self._of_class = evaluation.positive if evaluation else summary.metrics_class
        self.level = f"{100 * (evaluation.certificate.confidence if evaluation else 0.95):g}%"
        self.rows = "Cross-validated"
        if evaluation is not None:
            noun = "held-out row" if are_held_out else "row"
            self.rows = f"On {counted(evaluation.n_rows or evaluation.certificate.n, noun)}"
            if evaluation.n_rows and evaluation.certificate.unit == "groups":
                self.rows += f" in {counted(evaluation.certificate.n, 'group')}"

    def familiar(self) -> list[Line]:
        """The few that most people know, the most telling first, and the loss."""
        card, summary = self._card, self.summary
        names = card.familiar_metrics(summary.metric or summary.loss * (summary.loss == "rmsle"))
        if "coverage" in card.metrics:  # A quantile is not meant to be close to the target.
            return [self._loss(), self._line("coverage")]
        return [
            *map(self._line, names[:_N_FAMILIAR]),
            *[self._loss()] * (summary.loss not in names),
        ]

    def all(self) -> list[Line]:
        """The likeliest class says little of a rare one, so the cut at the base rate stands in."""
        lines, summary, card = self.familiar(), self.summary, self._card
        is_by_likeliest = "recall" not in card.metrics and _AT_BASE_RATE in card.metrics
        hidden = {"balanced_accuracy" if is_by_likeliest else _AT_BASE_RATE, summary.loss}
        hidden.update(line.name for line in lines)
        return lines + [self._line(name) for name in card.metrics if name not in hidden]

    def _line(self, name: str) -> Line:
        card = self._card
        constant = figure(card.constant_metrics[name]) if name in card.constant_metrics else ""
        label = metric_label(name, self._of_class and brief(self._of_class))
        ends = describe_ends(card.metric_intervals.get(name))
        return Line(name, label, figure(card.metrics[name]), ends, constant)

    def _loss(self) -> Line:
        card, evaluation, loss = self._card, self.evaluation, self.summary.honest_loss
        if evaluation is not None:
            loss = evaluation.certificate.risk if evaluation.loss is None else evaluation.loss
        constant = "" if card.constant_loss is None else figure(card.constant_loss)
        label = capital(self.summary.loss_words)
        return Line("loss", label, figure(loss), describe_ends(card.loss_interval), constant)

    def sentence(self) -> str:
        _, label, value, interval, constant = self.familiar()[0]
        against = f", against {constant} for a constant guess" * bool(constant)
        return f"{label} {value}{f' ({interval})' * bool(interval)}{against}."

    def opening(self, is_evaluation: bool = False) -> list[Block]:
        """The leading score, under any reason not to take it at face value."""
        if heading := self._alert(is_evaluation):
            compared = _describe_comparison(self.evaluation) if self.evaluation else []
            return [heading, *compared, Paragraph(self.sentence(), "strong")]
        return [Heading(self.sentence())]

    def _alert(self, is_evaluation: bool) -> Heading | None:
        summary, evaluation = self.summary, self.evaluation
        if evaluation is not None and (comparison := evaluation.comparison) is not None:
            tone = "good" if comparison.is_better else "alarm" if comparison.is_worse else "doubt"
            return Heading(comparison.verdict, tone)  # type: ignore[arg-type]
        if is_evaluation and evaluation is not None:
            if evaluation.has_fitted_rows:
                return Heading(
                    "These scores are too good: the model was fitted on the rows.", "doubt"
                )
            if evaluation.loss_has_risen:
                return Heading("The loss has risen since the fit.", "alarm")
        elif verdict := leak_verdict(summary) or naive_verdict(summary):
            return Heading(verdict, "doubt")
        elif not is_of_use(summary):
            return Heading("Not ready: no model beats a constant guess.", "doubt")
        if evaluation is None or (evaluation.n_rows or 0) < _MIN_TEST_ROWS:
            return None
        loss, constant = evaluation.loss, evaluation.constant_loss
        if (
            summary.beats_constant
            and loss is not None
            and constant is not None
            and loss >= constant
        ):
            return Heading("Not ready: on fresh rows, a constant guess does as well.", "doubt")
        return None

    def table(self, lines: list[Line]) -> Table:
        """With a comparison, the other model takes the place of the constant."""
        columns = {
            "Model": [line.value for line in lines],
            f"{self.level} interval": [line.interval for line in lines],
            "Constant guess": [line.constant for line in lines],
        }
        if self.evaluation is not None and (comparison := self.evaluation.comparison) is not None:
            theirs = {"loss": comparison.rival_loss, **comparison.rival_metrics}
            del columns["Constant guess"]
            columns["Other model"] = [figure(theirs[n]) if n in theirs else "" for n, *_ in lines]
        columns = {title: cells for title, cells in columns.items() if any(cells)}
        rows = zip((line.label for line in lines), *columns.values(), strict=True)
        return Table([self.rows, *columns], list(rows))

    def cards(self) -> list[Answer]:
        cards = []
        for name, label, value, interval, constant in self.familiar()[:_N_CARDS]:
            sentences = [
                _MEANINGS.get(name, ""),
                f"{self.level} interval: {interval}." * bool(interval),
                f"A constant guess: {constant}." * bool(constant),
            ]
            cards.append(Answer(label, value, " ".join(filter(None, sentences))))
        return cards


def _describe_comparison(evaluation: Evaluation) -> list[Block]:
    if (compared := evaluation.comparison) is None:
        return []
    decisions = compared.describe_decisions(evaluation.n_rows or 1)
    return [Paragraph(compared.describe_gain()), Paragraph(decisions)]


def describe_ends(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(figure, ends or ()))


def name_drivers(document: TableDocument) -> list[str]:
    """The leading columns in one sentence, or in none."""
    leaders = [pair for pair in document.summary.importance.items() if pair[1] > 0]
    named = ", ".join(
        f"{brief(name)} ({figure(size)})" for name, size in leaders[:_N_DRIVERS_NAMED]
    )
    return [f"{named}: how far shuffling each moves {_moved(document)}."] * bool(named)


def drivers(document: TableDocument, importance: dict[str, float]) -> Section:
    largest = max(importance.values(), default=0.0) or 1.0
    rows = [(name, Cell(figure(size), bar=size / largest)) for name, size in importance.items()]
    caption = (
        f"How far {_moved(document)} moves, on average, when the column is shuffled. It shows what "
        "the model does, and not a cause."
    )
    table = Table(["Column", "Importance"], rows, caption=caption)
    return Section(
        "What drives it", fold(table, _N_DRIVERS_SHOWN, "column") if rows else [], "half"
    )


def _moved(document: TableDocument) -> str:
    return "a probability" if document.task.classes else "a prediction"


def cautions(scores: Scores, document: TableDocument, is_evaluation: bool = False) -> list[str]:
    """As sentences, the most pressing first."""
    summary, evaluation = scores.summary, scores.evaluation
    sentences = list(summary.warnings)
    if evaluation is not None and evaluation.loss_has_risen:
        sentences.append(against_expected(evaluation, summary))
    if evaluation is not None and evaluation.has_fitted_rows:
        sentences += evaluation.certificate.assumptions
    if not is_evaluation:
        sentences.append("" if summary.beats_constant else how_much_it_helps(summary))
        sentences += [against_naive(summary), _stale(document), on_other_rows(summary)]
    metrics = (evaluation or summary).metrics
    plain, cut = (metrics.get(name) or 0.0 for name in ("balanced_accuracy", _AT_BASE_RATE))
    if "recall" not in metrics and cut - plain > _GAP_OF_RARE_CLASS and is_of_use(summary):
        sentences.append(
            "A rare class is seldom the likeliest, so it is seldom predicted. Use the "
            f"probabilities, or fit with {option('false_negative_cost')}."
        )
    weak = (evaluation if is_evaluation and evaluation else summary).worst_segments
    sentences += [_describe_weak(segment, summary) for segment in weak if is_of_use(summary)]
    return list(filter(None, sentences))


def _stale(document: TableDocument) -> str:
    """A holdout in time keeps back the very rows that say most about the next ones."""
    summary, time = document.summary, document.summary.structure.time
    if summary.options.holdout is None or summary.time_range is None:
        return ""
    dates = [f for f in document.schema.features if f.name == time and f.is_date and not f.part]
    since = "".join(f", after {date.describe_value(summary.time_range[1])}" for date in dates)
    return (
        f"The model has not learnt from the latest rows by {listing([time])}{since}, which were "
        "held out. Refit it on the whole table before you use it."
    )


def _describe_weak(weak: WeakSegment, summary: Summary) -> str:
    return (
        f"Weak where {brief(weak.column)} is {brief(weak.segment)} ({weak.share:.0%} of rows): "
        f"{summary.loss_words} {figure(weak.loss)}, against {figure(weak.other_loss)} elsewhere."
    )
