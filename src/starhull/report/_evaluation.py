"""A fit, or a certificate and its scores, on a terminal or as JSON."""

from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from starhull.certificates import word_details
from starhull.model import Summary, TableModel
from starhull.report._terminal import (
    heading,
    metric_rows,
    new_table,
    number,
    print_result,
    print_table,
    say,
)
from starhull.report._text import counted, print_object
from starhull.report._verdict import counted_units

# Importing it loads the certificates' compiler, which printing must not wait for.
if TYPE_CHECKING:
    from starhull.model import Evaluation


def evaluation_scores(evaluation: "Evaluation", summary: Summary) -> list[tuple[str, ...]]:
    """The loss and then each metric: its name, the mixture's value, and the baseline's."""
    certificate = evaluation.certificate
    losses = certificate.risk, certificate.risk + certificate.measured_gain
    # RMSLE is the root of the loss of that name, so it is no repetition.
    names = [name for name in evaluation.metrics if name != summary.loss or name == "rmsle"]
    scores = metric_rows(names, evaluation.metrics, evaluation.baseline_metrics)
    return [(heading(summary), *map(number, losses)), *scores]


def print_evaluation(evaluation: "Evaluation", summary: Summary, *, held_out: bool) -> None:
    """One sentence, the scores, and what the bound rests on. `held_out` rows are the fit's own."""
    certificate = evaluation.certificate
    say(certificate.verdict, "bold green" if certificate.gain > 0 else "bold")
    print()
    rival = "Best single" if evaluation.baseline_is_winner else "Best member"
    table = new_table(counted_units(certificate, "fresh " * held_out), "Mixture", rival)
    for place, (name, *cells) in enumerate(evaluation_scores(evaluation, summary)):
        table.add_row(Text(name), *cells, style=None if place else "bold")
    print_table(table)
    if summary.log_target:
        say("The first line and the bound are of the logarithm; the other lines are not.")
    if evaluation.n_missing:
        say(f"Left out {counted(evaluation.n_missing, 'row')} with no target.")
    winner = f"The best single model is {certificate.baseline}. " * evaluation.baseline_is_winner
    say(winner + word_details(certificate))
    if not held_out:
        say(
            f"If any of these {certificate.unit} took part in the fit, the bound does not hold.",
            "yellow",
        )


def print_fit(model: TableModel) -> None:
    """The leaderboard and the verdict, and then the certificate if the fit had test rows."""
    print_result(model.summary)
    if model.held_out is not None:
        print()
        print_evaluation(model.held_out, model.summary, held_out=True)


def print_json(model: TableModel, path: Path) -> None:
    """Everything that the model file says of its fit."""
    document = {
        "model": str(path),
        "held_out": None if model.held_out is None else model.held_out.to_json(),
        "members": model.summary.members,
        **model.summary.to_json(),
        "schema": model.schema.to_json(),
    }
    print_object(document)
