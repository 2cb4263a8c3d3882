"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Sequence
from math import inf
from pathlib import Path
from time import monotonic

from starhull import __version__
from starhull._runtime import Destination, InputError, counted
from starhull.fitting import BlendResult
from starhull.forecasting import Forecast
from starhull.model import Diagnostics, Evaluation, Monitoring, TableModel, Task
from starhull.report import _forecasts, _sections
from starhull.report._blocks import Block, Details, Facts, Paragraph, Section, Shares, Table
from starhull.report._figures import (
    column_figures,
    forecast_figures,
    member_figures,
    monitor_figures,
    score_figures,
)
from starhull.report._html import render
from starhull.report._members import describe_members
from starhull.report._monitoring import describe_monitoring
from starhull.report._output import REPORT
from starhull.report._overview import Scores, cautions, drivers
from starhull.report._report_data import ReportData, read_report_data
from starhull.report._results import describe_test_rows
from starhull.report._segments import describe_segments
from starhull.report._verdict import describe_threshold, how_to_forecast, overlap_caveat
from starhull.tables import Schema

_LEADERS_SHOWN = 8
_MAX_COLUMNS_UNFOLDED = 40


def write_report(
    source: TableModel | Evaluation | Forecast, path: str | os.PathLike[str], *, force: bool = False
) -> None:
    """Write the page that `--report` writes: one HTML file, with no scripts or outside requests.

    Parameters
    ----------
    source : TableModel, Evaluation or Forecast
        What `fit_table`, a model's `evaluate` or `forecast` returned. A loaded model has no rows,
        so its page lacks most plots; that of its evaluation has them.
    path : path
        Its name ends in .html. An existing report is replaced, once the new one is whole.
    force : bool, default=False
        Replace any other file too, but never a table that `source` was made from.

    Examples
    --------
    >>> import pandas as pd, pathlib, starhull, tempfile
    >>> from sklearn.linear_model import Ridge
    >>> table = pd.DataFrame({"x": range(40), "y": [x / 4 + x % 5 for x in range(40)]})
    >>> model = starhull.fit_table(table, target="y", estimators=[("ridge", Ridge())])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_report(model, f"{folder}/report.html")
    ...     "What drives it" in pathlib.Path(folder, "report.html").read_text("utf-8")
    True
    """
    if not isinstance(source, TableModel | Evaluation | Forecast):
        raise InputError(
            "A report is of a forecast, a table model or its evaluation, not of "
            f"{type(source).__name__}. For a TableClassifier or TableRegressor, give its "
            "`model_`. For another estimator or a Mixture, use starhull.plots."
        )
    if isinstance(source, Forecast):
        _write_forecast(source, Destination(path, REPORT, force, source.inputs))
    else:
        write_page(source, path, force)


def _write_forecast(result: Forecast, destination: Destination) -> None:
    summary = result.summary
    context = Paragraph(f"· {_forecasts.subject(summary)}", "aside", "Forecast report")
    members = Shares(summary.members, f"Predictions are {summary.statistic}s.")
    opening = [context, _forecasts.headline(summary), members, *_forecasts.answers(summary)]
    blocks: list[Block] = [
        Section("", opening, "opening"),
        _forecasts.ranking(summary),
        *forecast_figures(result),
        Section("How the table was read", [_forecasts.facts(summary)]),
    ]
    _write(destination, "Forecast", summary.target, blocks)


def write_page(
    source: TableModel | Evaluation | BlendResult,
    path: str | os.PathLike[str],
    force: bool,
    seconds: float = inf,
) -> None:
    """Plots of the columns are cut short so that the page takes about `seconds` at most."""
    if isinstance(source, BlendResult):
        inputs = [*source.files.values(), *source.test_files.values()]
        destination, blocks = Destination(path, REPORT, force, inputs), _of_blend(source)
        return _write(destination, "Blend", source.schema.target, blocks)
    data, kind = read_report_data(source), "Fit" if isinstance(source, TableModel) else "Evaluation"
    assert data.model is not None
    destination = Destination(path, REPORT, force, data.model.inputs)
    blocks = _of_model(data.model, data, kind, monotonic() + seconds)
    return _write(destination, kind, data.model.schema.target, blocks)


def _of_model(model: TableModel, data: ReportData, kind: str, until: float) -> list[Block]:
    """How good it is, what drives it and what to watch out for. Then what it is made of."""
    document, schema, summary, evaluation = (
        model.document,
        model.schema,
        model.summary,
        data.evaluation,
    )
    is_evaluation = kind == "Evaluation"
    scores = Scores(summary, evaluation, are_held_out=not is_evaluation)
    fitted = f"Fitted on {counted(summary.n_rows, 'row')}"
    tested = f"Tested {scores.rows.lower()}" if evaluation else scores.rows
    context = f"· {_subject(schema, document.task)} · {fitted} · {tested}"
    opening = [Paragraph(context, "aside", f"{kind} report"), *scores.opening(is_evaluation)]
    test_blocks: list[Block] = []
    scored: list[Block] = [scores.table(scores.all())]
    if evaluation is not None:
        scored += describe_test_rows(evaluation, model)
        test_blocks = [
            _sections.decisions(evaluation, schema),
            describe_segments(evaluation, summary),
        ]
    watch: list[Block] = [
        Paragraph(text, "alarm", "Check this first.")
        if text in summary.warnings
        else Paragraph(text)
        for text in cautions(scores, document, is_evaluation)
    ]
    watch += how_to_forecast(summary)
    if is_evaluation and evaluation is not None and document.sketch is None:
        watch.append(Paragraph(overlap_caveat(evaluation.certificate)))
    rule = Paragraph("" if is_evaluation else describe_threshold(summary))
    members = describe_members(summary, evaluation.certificate if evaluation else None)
    origin = _sections.origin(summary)
    of_scores, of_members = score_figures(data), member_figures(data)
    return [
        Section("", [*opening, *scores.cards(), rule], "opening"),
        drivers(document, summary.importance),
        Section("What to watch out for", watch or [Paragraph("No check found anything.")], "half"),
        Section("Scores", scored, "half"),
        *test_blocks,
        *sorted([*of_scores, *column_figures(data, until)], key=lambda figure: not figure.svg),
        _sections.coefficients(summary),
        _sections.curve_tables(summary, document.task, is_open=False),
        Section("What the model is made of", members, "opening"),
        _sections.leaderboard(summary, _LEADERS_SHOWN, has_times=True, has_gaps=True),
        _sections.validation_scores(summary),
        *of_members,
        _reading(schema, summary.notes),
        Section("Where the model is from", [Facts(origin)] if origin else []),
    ]


def _of_blend(result: BlendResult) -> list[Block]:
    schema, summary = result.schema, result.summary
    data = ReportData(diagnostics=Diagnostics(out_of_fold=result.scored), fit=result)
    scores = Scores(summary, None, are_held_out=False)
    files = counted(len(summary.leaderboard), "candidate")
    context = f"· {_subject(schema, result.task)} · {counted(summary.n_rows, 'row')} · {files}"
    opening = [Paragraph(context, "aside", "Blend report"), *scores.opening(), *scores.cards()]
    members = describe_members(summary, result.certificate, is_blend=True)
    return [
        Section("", opening, "opening"),
        Section("What the blend is made of", members, "opening"),
        _sections.leaderboard(summary, _LEADERS_SHOWN, has_times=False, has_gaps=True),
        _sections.validation_scores(summary),
        *member_figures(data),
        *score_figures(data),
        Section("How the files were read", [_sections.table_facts(schema, summary.notes)]),
    ]


def _subject(schema: Schema, task: Task) -> str:
    kind = f"{len(schema.classes)} classes" if schema.classes else task.name
    return f"Predicting {schema.target} ({kind})"


def _reading(schema: Schema, notes: Sequence[str]) -> Section:
    classes = [", ".join(map(str, schema.classes))] if schema.classes else []
    facts = Facts({"Classes": classes, "Notes": notes})
    rows = [(column.name, column.role, column.reading) for column in schema.columns]
    n_read = sum(column.role == "feature" for column in schema.columns)
    columns = Details(
        f"{counted(len(rows), 'column')}, of which the model reads {n_read:,}",
        Table(["Column", "Role", "Read as"], rows, is_text=True),
        is_open=len(rows) <= _MAX_COLUMNS_UNFOLDED,
    )
    return Section("How the table was read", [facts, columns])


def write_monitor_report(result: Monitoring, model: TableModel, path: Path, force: bool) -> None:
    answers, drift = describe_monitoring(result, model)
    basis = (
        "They stay valid however often they are read, if no row took part in the fit, and no row "
        "was kept or left out because of its outcome."
    )
    context = Paragraph(f"· Predicting {model.schema.target}", "aside", "Monitor report")
    opening = [context, *answers.blocks, Paragraph(basis, "aside", "What the tests rest on.")]
    figures = monitor_figures(result, model.summary.loss_words)
    blocks: list[Block] = [Section("", opening, "opening"), *figures, drift]
    _write(Destination(path, REPORT, force), "Monitor", model.schema.target, blocks)


def _write(destination: Destination, kind: str, target: str, blocks: Sequence[Block]) -> None:
    page = render("page.html", kind=kind, target=target, blocks=blocks, version=__version__)
    with destination.writing() as scratch:
        scratch.write_text(page, "utf-8")
