"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Sequence
from math import inf
from pathlib import Path
from time import monotonic

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from starhull import __version__
from starhull._runtime import Destination, InputError, counted
from starhull.fitting import BlendResult
from starhull.forecasting import Forecast
from starhull.model import Diagnostics, Evaluation, Monitoring, TableModel
from starhull.report import _forecasts, _sections
from starhull.report._blocks import Block, Details, Facts, Paragraph, Section, Shares, Table
from starhull.report._figures import fit_figures, forecast_figures, monitor_figures
from starhull.report._monitoring import describe_monitoring
from starhull.report._output import REPORT
from starhull.report._report_data import ReportData, read_report_data
from starhull.report._text import one_line, share
from starhull.report._verdict import against_expected, loss_words, write_headline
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
    ...     "Ship one model: ridge." in pathlib.Path(folder, "report.html").read_text("utf-8")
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
    """Shuffling columns is cut short so that the page takes about `seconds` at most."""
    until = monotonic() + seconds
    if isinstance(source, BlendResult):
        data = ReportData(diagnostics=Diagnostics(out_of_fold=source.scored), fit=source)
        kind, certificate = "Blend", source.certificate
        inputs: Sequence[str | Path] = [*source.files.values(), *source.test_files.values()]
    else:
        data = read_report_data(source)
        kind = "Fit" if isinstance(source, TableModel) else "Evaluation"
        certificate = data.evaluation.certificate if data.evaluation else None
        inputs = data.model.inputs if data.model else ()
    destination = Destination(path, REPORT, force, inputs)
    assert data.fit is not None
    schema, summary, evaluation = data.fit.schema, data.fit.summary, data.evaluation

    is_blend = kind == "Blend"
    task = f"{len(schema.classes)} classes" if schema.classes else data.fit.task.name
    context = (
        f"· Predicting {schema.target} ({task}) · {'Scored' if is_blend else 'Fitted'} on "
        f"{counted(summary.n_rows, 'row')} · {counted(len(summary.leaderboard), 'candidate')}"
    )
    opening = write_headline(summary, certificate, data.diagnostics.test, evaluation, kind)
    blocks: list[Block] = [
        Section("", [Paragraph(context, "aside", f"{kind} report"), *opening], "opening"),
        _sections.leaderboard(summary, _LEADERS_SHOWN, has_times=not is_blend, has_gaps=True),
        _sections.validation_scores(summary),
    ]
    if evaluation is not None:
        scores = _sections.fresh_scores(evaluation, summary, data.fit.task, held_out=True)
        if not evaluation.loss_has_risen:  # A rise is in the headline.
            comparison = against_expected(evaluation, summary)
            scores = scores._replace(blocks=[*scores.blocks, comparison])
        blocks += [scores, _sections.decisions(evaluation, schema)]
    blocks += [
        _sections.coefficients(summary),
        *sorted(fit_figures(data, until), key=lambda figure: not figure.svg),
        _sections.curve_tables(summary, data.fit.task, is_open=False),
        _reading(schema, summary.notes, is_blend),
    ]
    _write(destination, kind, schema.target, blocks, None if is_blend else summary.seed)


def _reading(schema: Schema, notes: Sequence[str], is_blend: bool) -> Section:
    classes = [", ".join(map(str, schema.classes))] if schema.classes else []
    facts = Facts({"Classes": classes, "Notes": notes})
    if is_blend:
        return Section("How the files were read", [facts])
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
    figures = monitor_figures(result, loss_words(model.summary))
    blocks: list[Block] = [Section("", opening, "opening"), *figures, drift]
    _write(Destination(path, REPORT, force), "Monitor", model.schema.target, blocks)


def _write(
    destination: Destination,
    kind: str,
    target: str,
    blocks: Sequence[Block],
    seed: int | None = None,
) -> None:
    environment = Environment(
        loader=PackageLoader("starhull.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
    )
    environment.filters["share"] = share
    page = environment.get_template("page.html").render(
        kind=kind, target=target, blocks=blocks, seed=seed, version=__version__
    )
    with destination.writing() as scratch:
        scratch.write_text(page, "utf-8")
