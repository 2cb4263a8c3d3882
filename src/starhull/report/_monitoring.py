"""A monitor's result, in words."""

from starhull._runtime import counted, listing, option
from starhull.model import MIN_DRIFT_ROWS, Drift, Monitoring, TableModel
from starhull.report._blocks import Answer, Block, Heading, Paragraph, Section, Table, fold
from starhull.report._text import number

_COLUMNS_SHOWN = 20  # The others are folded away.
_CHANGES_NAMED = 3  # The table has the others.
_WIDE_MARGIN = 1.5  # A small fit, or a loss that swings with the seasons, leads to more.


def describe_monitoring(result: Monitoring, model: TableModel) -> tuple[Section, Section]:
    """The answers, and then each column's largest change."""
    answers: list[Block] = [
        Heading(_title(result, model), "alarm" if result.alarm else "good"),
        Paragraph(_batch_words(result)),
        _drift(result, model),
        _rise(result, model.summary.loss_words),
        _gain(result, model),
    ]
    rows = [
        [f"{d.column}: {d.cells}", f"{d.share:.0%}", f"{d.training_share:.0%}", _verdict(d, result)]
        for d in result.drift
        if d.share or d.training_share
    ]
    table = Table(["Each column's largest change", "This batch", "Training", ""], rows)
    changes = fold(table, _COLUMNS_SHOWN, "column") if rows else []
    return Section("", answers), Section("Drift in this batch", changes)


def _title(result: Monitoring, model: TableModel) -> str:
    causes, far = ["the loss has risen"] * result.loss_has_risen, result.batch.far_columns
    if result.comparison is not None and result.comparison.is_worse:
        causes.append(f"{result.comparison.rival} does better")
    if _is_prediction_alone(far, model):
        causes.append("the predictions have shifted")
    elif far:
        causes.append(f"{counted(len(far), 'column')} {'has' if len(far) == 1 else 'have'} drifted")
    return f"Alarm: {', and '.join(causes)}." if causes else "No alarm."


def _is_prediction_alone(far: tuple[str, ...], model: TableModel) -> bool:
    return bool(far) and all(feature.name not in far for feature in model.schema.features)


def _batch_words(result: Monitoring) -> str:
    batch = result.batch
    words = f"{counted(batch.n_rows, 'row')}, with {counted(batch.n_labelled, 'new label')}"
    if result.is_repeat:
        return f"This batch was counted before, so nothing has changed. It had {words}."
    words = f"Batch {len(result.batches):,} has {words}."
    if result.n_old_rows:
        words += f" {counted(result.n_old_rows, 'row')} had been seen before."
    return words + " It holds training rows, whose labels do not count." * result.has_fitted_rows


def _drift(result: Monitoring, model: TableModel) -> Answer:
    question, far = "The columns", result.batch.far_columns
    moved = "; ".join(map(str, result.moved[:_CHANGES_NAMED]))
    if far:
        shown = [drift for drift in result.drift if drift.is_far and drift.column in far]
        reason = f"{'; '.join(map(str, shown[:_CHANGES_NAMED]))}. " * bool(shown)
        if _is_prediction_alone(far, model):
            reason += "No one column is far. " + f"These moved: {moved}." * bool(moved)
            return Answer(question, "Together they shift the predictions", reason.strip(), "alarm")
        reason += f"Check {listing(far)}." + f" Also, {moved}." * bool(moved)
        return Answer(question, "Far from training", reason, "alarm")
    if moved:
        return Answer(question, "Moved, with no alarm", f"{moved}.", "doubt")
    if result.drift:
        reason = "None has moved by more than chance and the calendar explain."
        return Answer(question, "As in training", reason, "good")
    if model.document.profile is None:
        return Answer(question, "Not checked", "This model file holds no profile. Fit it again.")
    return Answer(question, "Not checked", f"It takes {MIN_DRIFT_ROWS} rows in a batch.")


def _rise(result: Monitoring, loss: str) -> Answer:
    question, batch = "The loss", result.batch
    if result.tolerated_loss is None:
        return Answer(question, "Not tested", "The test needs a loss that is above 0.")
    if batch.evidence is None:
        return Answer(question, "Not tested", "No batch has had fresh labels yet.")
    this_batch = "" if batch.loss is None else f"The {loss} of this batch is {number(batch.loss)}. "
    reason = (
        f"{this_batch}The baseline is {number(result.expected_loss)}. The evidence that the loss "
        f"is above {number(result.tolerated_loss)} is "
        f"{batch.evidence:,.{2 * (batch.evidence < 100)}f}, and "
        f"{1 / (1 - result.confidence):,.4g} is an alarm."
    )
    if result.tolerated_loss > _WIDE_MARGIN * result.expected_loss and not result.loss_has_risen:
        reason += f" For a narrower margin, give {option('tolerance')} and {option('baseline')}."
    if result.loss_has_risen and (batch.loss is None or batch.loss <= result.tolerated_loss):
        reason += " It comes from other batches, and falls with each normal one."
    if result.loss_has_risen:
        return Answer(question, "Has risen", reason, "alarm")
    return Answer(question, "No rise shown", reason, "good")


def _gain(result: Monitoring, model: TableModel) -> Answer:
    if (comparison := result.comparison) is not None:
        question, reason = f"Against {comparison.rival}", comparison.describe_gain()
        if comparison.is_better:
            return Answer(question, "This model is better", reason, "good")
        if comparison.is_worse:
            return Answer(question, "This model is worse", reason, "alarm")
        return Answer(question, "No difference shown yet", reason)
    is_member = result.rival is None or result.rival in model.summary.members
    question, batch = (
        f"Against {'the best single model' if is_member else result.rival}",
        result.batch,
    )
    if result.rival is None:
        return Answer(question, "Nothing to test", "One model ships alone.")
    if batch.measured_gain is None:
        return Answer(question, "Not tested", "No batch has had fresh labels yet.")
    side = "lower" if batch.measured_gain >= 0 else "higher"
    so_far = (
        f"On all labelled rows so far, the mixture's loss is {number(abs(batch.measured_gain))} "
        f"{side} than that of {result.rival}."
    )
    if not result.beats_winner or batch.gain is None:
        return Answer(question, "No gain shown yet", so_far)
    sure = f"{100 * result.confidence:g}% confidence"
    bound = f"its true gain over these batches is at least {number(batch.gain)}"
    if result.kind == "asymptotic":
        bound += f". The bound is asymptotic; a fit with {option('target_range')} gives a proof"
        sure = f"about {sure}"
    return Answer(question, "The mixture is better", f"{so_far} With {sure}, {bound}.", "good")


def _verdict(drift: Drift, result: Monitoring) -> str:
    if drift.is_far:
        return "far" if drift.column in result.batch.far_columns else "ignored"
    return "moved" * (drift in result.moved)
