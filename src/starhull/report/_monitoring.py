"""A monitor's result, in words."""

from starhull._runtime import listing, option
from starhull.model import MIN_DRIFT_ROWS, Monitoring, TableModel
from starhull.report._headline import Answer
from starhull.report._terminal import number, print_cells, say
from starhull.report._text import capital, counted, one_line
from starhull.report._verdict import loss_words

_COLUMNS_PRINTED = 20
_STYLES = {"good": "green", "alarm": "bold red", "plain": ""}


def monitoring_title(found: Monitoring) -> str:
    causes = ["the loss has risen"] * found.loss_has_risen
    if far := found.batch.far_columns:
        causes.append(f"{counted(len(far), 'column')} {'has' if len(far) == 1 else 'have'} drifted")
    return f"Alarm: {', and '.join(causes)}." if causes else "No alarm."


def batch_words(found: Monitoring) -> str:
    batch = found.batch
    words = f"{counted(batch.n_rows, 'row')}, with {counted(batch.n_labelled, 'new label')}"
    if found.is_repeat:
        return f"This batch was counted before, so nothing has changed. It had {words}."
    return f"Batch {len(found.batches):,} has {words}."


def monitoring_answers(found: Monitoring, model: TableModel) -> list[Answer]:
    return [_drift(found), _rise(found, loss_words(model.summary)), _gain(found)]


def _drift(found: Monitoring) -> Answer:
    question, far = "The columns", found.batch.far_columns
    if far:
        return Answer(question, "Far from training", f"Check {listing(far)}.", "alarm")
    if found.drift:
        return Answer(question, "As in training", "None is far from its training values.", "good")
    if found.batch.n_rows < MIN_DRIFT_ROWS:
        return Answer(question, "Not checked", f"It takes {MIN_DRIFT_ROWS} rows in a batch.")
    return Answer(question, "Not checked", "This model file holds no profile. Fit it again.")


def _rise(found: Monitoring, loss: str) -> Answer:
    question, batch = "The loss", found.batch
    if found.tolerated_loss is None:
        return Answer(question, "Not tested", "The test needs a loss that is above 0.")
    if batch.evidence is None:
        return Answer(question, "Not tested", "No batch has had labels yet.")
    own = "" if batch.loss is None else f"The {loss} of this batch is {number(batch.loss)}. "
    reason = (
        f"{own}The fit expected {number(found.expected_loss)}. The evidence that it is above "
        f"{number(found.tolerated_loss)} is {batch.evidence:,.{2 * (batch.evidence < 100)}f}, and "
        f"{1 / (1 - found.confidence):,.4g} is an alarm."
    )
    if found.loss_has_risen and (batch.loss is None or batch.loss <= found.tolerated_loss):
        reason += " It comes from other batches, and falls with each normal one."
    if found.loss_has_risen:
        return Answer(question, "Has risen", reason, "alarm")
    return Answer(question, "No rise shown", reason, "good")


def _gain(found: Monitoring) -> Answer:
    question, batch = "Against the best single model", found.batch
    if found.rival is None:
        return Answer(question, "Nothing to test", "One model ships alone.")
    if batch.measured_gain is None:
        return Answer(question, "Not tested", "No batch has had labels yet.")
    side = "lower" if batch.measured_gain >= 0 else "higher"
    so_far = (
        f"On all labelled rows so far, the mixture's loss is {number(abs(batch.measured_gain))} "
        f"{side} than that of {found.rival}."
    )
    if not found.beats_winner or batch.gain is None:
        return Answer(question, "No gain shown yet", so_far)
    sure = f"{100 * found.confidence:g}% confidence"
    bound = f"its true gain over these batches is at least {number(batch.gain)}"
    if found.kind == "asymptotic":
        bound += f". The bound is asymptotic; a fit with {option('target_range')} gives a proof"
        sure = f"about {sure}"
    return Answer(question, "The mixture is better", f"{so_far} With {sure}, {bound}.", "good")


def drift_cells(found: Monitoring) -> list[list[str]]:
    """A header, and each column's largest difference."""
    lines = [
        [
            one_line(f"{drift.column}: {drift.cells}"),
            f"{drift.share:.0%}",
            f"{drift.training_share:.0%}",
            "far" * drift.is_far,
        ]
        for drift in found.drift
    ]
    return [["Each column's largest change", "This batch", "Training", ""], *lines]


def print_monitoring(found: Monitoring, model: TableModel) -> None:
    say(monitoring_title(found), "bold red" if found.alarm else "bold green")
    say(batch_words(found))
    print()
    for question, answer, reason, tone in monitoring_answers(found, model):
        say(f"{question}: {answer.lower()}. {capital(reason)}", _STYLES[tone])
    if found.drift:
        print()
        print_cells(drift_cells(found)[: 1 + _COLUMNS_PRINTED])
    if len(found.drift) > _COLUMNS_PRINTED:
        say(f"{option('json')} lists all {len(found.drift):,} columns.", "dim")
