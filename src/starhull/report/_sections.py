"""The sections that the terminal and the page share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from starhull._runtime import counted, option
from starhull.model import (
    CandidateScore,
    Evaluation,
    FitOptions,
    Status,
    Summary,
    Task,
    metric_label,
)
from starhull.report._blocks import Details, Facts, Paragraph, Section, Table, fold
from starhull.report._text import capital, number, share
from starhull.report._verdict import counted_units, is_timed_by_record, spell_options
from starhull.solvers import Curve, coefficient_cells
from starhull.tables import Schema

_MAX_CLASSES_SHOWN = 12  # A larger confusion table cannot be read.
_POINTS_SHOWN = 7  # Of a curve, in its table.


def table_facts(schema: Schema, notes: Sequence[str]) -> Facts:
    """The classes, how each column was read, and the fit's notes."""
    features = schema.features
    groups = {
        "Classes": [str(label) for label in schema.classes or ()],
        "Numbers": [f.name for f in features if f.is_number and not f.is_exposure],
        "Dates": [f.name for f in features if f.is_date and f.part is None],
        "Categories": [
            f"{f.name} ({len(f.categories):,})"
            for f in features
            if f.categories is not None and f.part is None
        ],
        "Text": [f.name for f in features if f.is_text],
    }
    for role in ("exposure", "weight", "group", "left out"):
        groups[role.capitalize()] = [c.name for c in schema.columns if c.role == role]
    lines = {label: [", ".join(names)] for label, names in groups.items() if names}
    return Facts({**lines, "Notes": notes})


def leaderboard(
    summary: Summary, n_shown: int, *, has_times: bool, has_gaps: bool = False
) -> Section:
    """The best `n_shown` candidates and the members, and then why any has no score."""
    board, caption = summary.leaderboard, "Loss on held-out rows; lower is better."
    columns = {"Candidate": [line.name for line in board]}
    if len(board) > n_shown:
        ranks = enumerate(board, start=1)
        columns["Rank"] = ["" if line.loss is None else f"{rank:,}" for rank, line in ranks]
    columns[capital(summary.loss_words)] = [_loss_or_status(line) for line in board]
    if has_gaps:
        best = min(line.loss for line in board if line.loss is not None)
        columns["Behind"] = [_gap(line.loss, best) for line in board]
    columns["Weight"] = [share(line.weight) if line.weight else "" for line in board]
    if has_times:
        columns["Fit"] = [f"{line.fit_seconds:,.2f} s" for line in board]
        columns["Predict"] = [_time_to_predict(line, summary) for line in board]
        unit = "record" if is_timed_by_record(summary) else "fold"
        caption += f" Times are to fit one fold, and to predict one {unit}."
    rows, minor = list(zip(*columns.values(), strict=True)), ("Rank", "Behind", "Fit", "Predict")
    table = Table(list(columns), rows, summary.members, minor, caption)
    return Section("Leaderboard", [*fold(table, n_shown, "candidate"), *_failures(board)], "wide")


def _loss_or_status(line: CandidateScore) -> str:
    if line.loss is not None:
        return number(line.loss)
    if line.status in (Status.UNSUPPORTED_LOSS, Status.NOT_MONOTONE):
        return "skipped"
    return "stopped" if line.was_stopped else "failed"


def _gap(loss: float | None, best: float) -> str:
    if loss is None or not loss > best > 0:
        return ""
    return f"{loss / best - 1:+,.1%}" if loss < 1000 * best else "far"


def _time_to_predict(line: CandidateScore, summary: Summary) -> str:
    """For one record or, if that was not timed, for a fold."""
    if not is_timed_by_record(summary):
        return f"{1000 * line.predict_seconds:,.1f} ms"
    return "" if line.latency is None else f"{1e6 * line.latency:,.1f} µs"


def _failures(board: Sequence[CandidateScore]) -> list[Paragraph]:
    """One line for each reason, with the candidates that share it."""
    names: dict[str, list[str]] = {}
    for line in board:
        if line.failure is not None:
            reason = f": {line.failure}" if line.was_stopped else f" failed: {line.failure}"
            names.setdefault(reason, []).append(line.name)
    return [Paragraph(", ".join(group) + reason, "aside") for reason, group in names.items()]


def validation_scores(summary: Summary) -> Section:
    """The losses, and then the scores that people know. A model that ships alone has no rival."""
    splits = "one split" if summary.n_folds == 1 else f"{summary.n_folds} folds"
    is_mixture = len(summary.members) > 1
    losses = {"Mixture" if is_mixture else "Model": (summary.honest_loss, summary.selection_loss)}
    if is_mixture:
        losses["Best single model"] = summary.honest_single_loss, summary.leaderboard[0].loss or 0.0
    rows = [[name, *map(number, pair)] for name, pair in losses.items()]
    table = Table(
        [f"{capital(summary.loss_words)}, {splits}", "Honest", "Optimistic"],
        [*rows, ["Constant", number(summary.constant_loss), ""]],
        strong=rows[0][:1],
        caption="An honest score is from rows that took no part in choosing the models and their "
        "weights; an optimistic one is from the rows that chose them.",
    )
    names = summary.familiar_metrics(summary.metric) + ["rmsle"] * (summary.loss == "rmsle")
    columns = {"Mixture": summary.metrics, "Best single": summary.single_metrics}
    columns = columns if is_mixture else {"Model": summary.metrics}
    rows = _metric_rows(dict.fromkeys(names), summary.metrics_class, *columns.values())
    metrics = [Table(["Honest scores", *columns], rows)] if rows else []
    return Section("Scores in cross-validation", [table, *metrics], "narrow")


def _metric_rows(
    names: Iterable[str], of_class: str | None, *columns: Mapping[str, float | None]
) -> list[list[str]]:
    """Each metric's label, and its value in each of the columns."""
    return [
        [
            metric_label(name, of_class),
            *("undefined" if (v := column.get(name)) is None else number(v) for column in columns),
        ]
        for name in names
    ]


def against_winner(evaluation: Evaluation, summary: Summary) -> Section:
    """On test rows, the mixture beside the model that its certificate is about."""
    certificate, loss = evaluation.certificate, capital(summary.loss_words)
    names = evaluation.familiar_metrics(summary.metric)
    rows = [
        [loss, number(certificate.risk), number(certificate.risk + certificate.measured_gain)],
        *_metric_rows(names, evaluation.positive, evaluation.metrics, evaluation.baseline_metrics),
    ]
    rival = "Best single" if evaluation.baseline_is_winner else "Best member"
    table = Table([counted_units(certificate, "fresh "), "Mixture", rival], rows, strong=[loss])
    return Section("Two models against one", [table] * (len(summary.members) > 1))


def origin(summary: Summary) -> dict[str, list[str]]:
    """When, on what and how the model was fitted, as facts."""
    if (fitted := summary.origin) is None:
        return {}
    defaults = FitOptions("").stored()
    given = {name: v for name, v in summary.options.stored().items() if v != defaults[name]}
    when, before = (_describe_time(time) for time in (fitted.time, fitted.refit_of or ""))
    rows = f"{counted(summary.n_rows, 'row')}, checksum {fitted.checksum}"
    return {
        "Fitted": [
            f"{when} by starhull {fitted.version}{f', from the model of {before}' * bool(before)}"
        ],
        "Table": [f"{fitted.table or 'Not a file'} ({rows})"],
        "Options": [spell_options(given)],
    }


def _describe_time(iso: str) -> str:
    return iso and f"{iso[:10]} {iso[11:16]} UTC"


def decisions(evaluation: Evaluation, schema: Schema) -> Section:
    """How often each class was predicted as each other, and by which rule."""
    title, labels = "Decisions on fresh rows", [str(label) for label in schema.classes or ()]
    if evaluation.confusion is None or len(labels) > _MAX_CLASSES_SHOWN:
        return Section(title, [])
    rows = [
        [label, *(f"{count:,.0f}" if count.is_integer() else number(count) for count in counts)]
        for label, counts in zip(labels, evaluation.confusion, strict=False)
    ]
    rule = "The likeliest class is predicted."
    if (threshold := evaluation.threshold) is not None:
        rule = f"{evaluation.positive} is predicted at a probability of {threshold:.3g} or more."
    elif not all(map(any, zip(*evaluation.confusion, strict=False))):
        rule += f" Some class never is: give {option('threshold')}, or fit with the errors' costs."
    table = Table(["Actual, and predicted as", *labels], rows)
    return Section(title, [table, Paragraph(rule)], "half")


def coefficients(summary: Summary) -> Section:
    if summary.coefficients is None:
        return Section("Coefficients", [])
    header, *rows = coefficient_cells(summary.coefficients)
    notes = (Paragraph(note, "aside") for note in summary.coefficients.notes)
    return Section("Coefficients", [Table(header, rows), *notes])


def curve_tables(summary: Summary, task: Task, *, is_open: bool) -> Section:
    """An additive model's terms, the largest first."""
    tables = [Details(curve.column, _curve_table(curve), is_open) for curve in by_size(summary)]
    opening = Paragraph(f"What each column adds to the {task.describe_score()}:", "strong")
    return Section("Each column's curve, in figures", [opening, *tables] if tables else [])


def _curve_table(curve: Curve) -> Table:
    """Every category, or a few evenly spaced quantiles, and then a blank."""
    count = len(curve.labels)
    shown = np.linspace(0, count - 1, min(count, _POINTS_SHOWN) if curve.values else count).round()
    pairs = [(curve.labels[index], curve.effects[index]) for index in shown.astype(int)]
    rows = [(label, f"{effect:+,.4g}") for label, effect in (*pairs, ("(blank)", curve.blank))]
    return Table([curve.column, "Adds"], rows)


def by_size(summary: Summary) -> list[Curve]:
    return sorted(summary.curves, key=lambda curve: -float(np.std(curve.effects)))
