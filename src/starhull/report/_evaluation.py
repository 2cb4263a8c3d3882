"""A fit, or a certificate and its scores, on a terminal or as JSON."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from starhull._runtime import option
from starhull.mixing import word_details
from starhull.model import Summary, TableModel
from starhull.report._contents import describe_contents
from starhull.report._terminal import (
    heading,
    metric_rows,
    new_table,
    print_cells,
    print_result,
    print_table,
    say,
)
from starhull.report._text import counted, number, one_line, print_object
from starhull.report._verdict import counted_units, loss_words
from starhull.tables import Schema

# Importing it loads the certificates' compiler, which printing must not wait for.
if TYPE_CHECKING:
    from starhull.model import Evaluation

_AT_BASE_RATE, _MAX_CLASSES_SHOWN = "balanced_accuracy_at_base_rate", 12


def evaluation_scores(evaluation: "Evaluation", summary: Summary) -> list[tuple[str, ...]]:
    """The loss and then each metric: its name, the mixture's value, and the baseline's."""
    certificate = evaluation.certificate
    losses = certificate.risk, certificate.risk + certificate.measured_gain
    # RMSLE is the root of the loss of that name, so it is no repetition.
    names = [name for name in evaluation.metrics if name != summary.loss or name == "rmsle"]
    if evaluation.threshold is None and summary.metric != "balanced_accuracy":
        # The likeliest class says little of a rare one, so the cut at the base rate stands in.
        hidden = "balanced_accuracy" if _AT_BASE_RATE in names else None
    else:
        hidden = _AT_BASE_RATE
    names = [name for name in names if name != hidden]
    scores = metric_rows(
        names, evaluation.metrics, evaluation.baseline_metrics, of_class=evaluation.positive
    )
    return [(heading(summary), *map(number, losses)), *scores]


def against_expected(evaluation: "Evaluation", summary: Summary) -> str | None:
    """The loss beside the fit's own estimate of it."""
    loss, expected = evaluation.loss, evaluation.expected_loss
    if loss is None or expected is None:
        return None
    both = f"{number(loss)} on these rows, and the fit expected {number(expected)}"
    if not evaluation.loss_has_risen:
        return f"The {loss_words(summary)} is {both}."
    return (
        f"The {loss_words(summary)} has risen: it is {both}. That is too much for chance, so "
        "these rows differ from the training rows. A gain over the best single model does not "
        "make up for it."
    )


def confusion_cells(evaluation: "Evaluation", schema: Schema) -> list[list[str]]:
    """A header, and a line for each true class. Empty if there are too many to read."""
    labels = [one_line(str(label)) for label in schema.classes or ()]
    if evaluation.confusion is None or len(labels) > _MAX_CLASSES_SHOWN:
        return []
    lines = [
        [label, *(f"{count:,.0f}" if count.is_integer() else number(count) for count in counts)]
        for label, counts in zip(labels, evaluation.confusion, strict=False)
    ]
    return [["Actual, and predicted as", *labels], *lines]


def decision_rule(evaluation: "Evaluation") -> str:
    if evaluation.threshold is not None:
        return (
            f"{evaluation.positive} is predicted from a probability of {evaluation.threshold:.3g}."
        )
    counts = evaluation.confusion or ()
    is_ignored = any(not any(column) for column in zip(*counts, strict=False))
    advice = f" Some class never is: give {option('threshold')}, or fit with the errors' costs."
    return "The likeliest class is predicted." + advice * is_ignored


def print_evaluation(evaluation: "Evaluation", model: TableModel, *, held_out: bool) -> None:
    """The loss, the gain, the scores and what the bound rests on. `held_out` rows are the fit's."""
    certificate, summary, has_risen = (
        evaluation.certificate,
        model.summary,
        evaluation.loss_has_risen,
    )
    if comparison := against_expected(evaluation, summary):
        say(comparison, "bold red" if has_risen else "bold")
    say(certificate.verdict, "" if has_risen else "bold green" if certificate.gain > 0 else "bold")
    print()
    rival = "Best single" if evaluation.baseline_is_winner else "Best member"
    table = new_table(counted_units(certificate, "fresh " * held_out), "Mixture", rival)
    for place, (name, *cells) in enumerate(evaluation_scores(evaluation, summary)):
        table.add_row(Text(name), *cells, style=None if place else "bold")
    print_table(table)
    if confusion := confusion_cells(evaluation, model.schema):
        print_cells(confusion)
        say(decision_rule(evaluation))
    if summary.log_target:
        say("The first line and the bound are of the logarithm; the other lines are not.")
    if evaluation.n_missing:
        say(f"Left out {counted(evaluation.n_missing, 'row')} with no target.")
    winner = f"The best single model is {certificate.baseline}. " * evaluation.baseline_is_winner
    say(winner + word_details(certificate))
    if not held_out and model._attachments.sketch is None:
        say(
            f"If any of these {certificate.unit} took part in the fit, the bound does not hold.",
            "yellow",
        )


def print_fit(model: TableModel) -> None:
    """The leaderboard and the verdict, and then the certificate if the fit had test rows."""
    print_result(model.summary)
    print_threshold(model.summary)
    if model.held_out is not None:
        print()
        print_evaluation(model.held_out, model, held_out=True)


def print_threshold(summary: Summary) -> None:
    if summary.threshold is not None and summary._costs:
        false_positive, false_negative = summary._costs
        say(
            f"{summary.positive} is predicted from a probability of {summary.threshold:.3g}, "
            f"chosen out of fold for costs of {false_positive:g} for a false positive and "
            f"{false_negative:g} for a false negative."
        )


def print_attachments(model: TableModel) -> None:
    """The threshold, the intervals, and what the file holds of the table."""
    print_threshold(model.summary)
    if (intervals := model.intervals) is not None:
        kind = "Intervals" if model.schema.classes is None else "Sets of classes"
        say(f"{kind} are {intervals.kind}, from {counted(intervals.n_rows, 'row')}.")
    say(" ".join(describe_contents(model)))


def print_json(model: TableModel, path: Path) -> None:
    """Everything that the model file says of its fit."""
    document = {
        "model": str(path),
        "held_out": None if model.held_out is None else model.held_out.to_json(),
        "intervals": model.intervals and model.intervals.kind,
        "members": model.summary.members,
        "contents": describe_contents(model),
        **model.summary.to_json(),
        "schema": model.schema.to_json(),
    }
    print_object(document)
