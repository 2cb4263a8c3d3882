"""The report: one HTML file that needs nothing else."""

import os
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from starhull import __version__
from starhull._runtime import Destination, InputError
from starhull.fitting import BlendResult
from starhull.mixing import Certificate
from starhull.model import Diagnostics, Evaluation, Monitoring, Summary, TableModel
from starhull.report._evaluation import (
    against_expected,
    confusion_cells,
    decision_rule,
    evaluation_scores,
)
from starhull.report._headline import Headline, write_headline
from starhull.report._monitoring import (
    batch_words,
    drift_cells,
    monitoring_answers,
    monitoring_title,
)
from starhull.report._output import REPORT
from starhull.report._panels import draw_monitor_panels, draw_panels
from starhull.report._report_data import ReportData, read_report_data
from starhull.report._terminal import familiar_scores, heading
from starhull.report._terms import by_size, curve_cells
from starhull.report._text import counted, number, one_line
from starhull.report._verdict import (
    loss_words,
    on_other_rows,
    share,
    time_to_predict,
    what_it_costs,
)

_LEADERS_SHOWN = 8


def write_report(
    source: TableModel | Evaluation, path: str | os.PathLike[str], *, force: bool = False
) -> None:
    """Write the page that `--report` writes: one HTML file, with no scripts or outside requests.

    Parameters
    ----------
    source : TableModel or Evaluation
        What `fit_table` or a model's `evaluate` returned. A loaded model has no rows, so its page
        lacks most plots; that of its evaluation has them.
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
    if not isinstance(source, TableModel | Evaluation):
        raise InputError(
            f"A report is of a table model or its evaluation, not of {type(source).__name__}. "
            "For a TableClassifier or TableRegressor, give its `model_`. For another estimator "
            "or a Mixture, use starhull.plots."
        )
    write_table_report(source, path, inf, force)


def write_table_report(
    source: TableModel | Evaluation, path: str | os.PathLike[str], seconds: float, force: bool
) -> None:
    """Shuffling columns is cut short so that the page takes about `seconds` at most."""
    until = monotonic() + seconds
    model = source if isinstance(source, TableModel) else source._diagnostics.model
    destination = Destination(path, REPORT, force, model._inputs if model else ())
    data = read_report_data(source)
    kind = "Fit" if isinstance(source, TableModel) else "Evaluation"
    certificate = None if data.evaluation is None else data.evaluation.certificate
    _write(destination, kind, data, certificate, until)


def write_blend_report(result: BlendResult, path: Path, force: bool) -> None:
    diagnostics = Diagnostics(out_of_fold=result.scored)
    data = ReportData(diagnostics=diagnostics, schema=result.schema, summary=result.summary)
    inputs = [*result.files.values(), *result.test_files.values()]
    _write(Destination(path, REPORT, force, inputs), "Blend", data, result.certificate, inf)


def _write(
    destination: Destination,
    kind: str,
    data: ReportData,
    certificate: Certificate | None,
    until: float,
) -> None:
    summary, evaluation = data.summary, data.evaluation
    assert summary is not None
    _render(
        destination,
        "page.html",
        kind=kind,
        schema=data.schema,
        summary=summary,
        loss=heading(summary),
        headline=_headline(data, certificate, kind),
        evaluation=evaluation,
        test_scores=evaluation and evaluation_scores(evaluation, summary),
        expectation=evaluation and against_expected(evaluation, summary),
        confusion=evaluation and data.schema and confusion_cells(evaluation, data.schema),
        rule=evaluation and decision_rule(evaluation),
        scores=familiar_scores(summary),
        cost=what_it_costs(summary),
        shuffled=on_other_rows(summary),
        board=_leaderboard_sections(summary),
        coefficients=summary.coefficients and summary.coefficients._cells(),
        curves=[(curve.column, curve_cells(curve)) for curve in by_size(summary)],
        panels=draw_panels(data, until),
    )


def _headline(data: ReportData, certificate: Certificate | None, kind: str) -> Headline:
    assert data.summary is not None
    found = write_headline(
        data.summary, certificate, data.diagnostics.test, is_blend=kind == "Blend"
    )
    if kind == "Evaluation" and data.evaluation and data.evaluation.loss_has_risen:
        return found._replace(title="The loss has risen since the fit.")
    return found


def write_monitor_report(found: Monitoring, model: TableModel, path: Path, force: bool) -> None:
    _render(
        Destination(path, REPORT, force),
        "monitor.html",
        kind="Monitor",
        schema=model.schema,
        title=monitoring_title(found, model),
        batch=batch_words(found),
        answers=monitoring_answers(found, model),
        drift=drift_cells(found),
        panels=draw_monitor_panels(found, loss_words(model.summary)),
    )


def _render(destination: Destination, template: str, **values: Any) -> None:
    with destination.writing() as scratch:
        scratch.write_text(_template(template).render(values, version=__version__), "utf-8")


def _leaderboard_sections(summary: Summary) -> dict[str, list[Any]]:
    """The leaders and the members; the other scored candidates; and those with no score."""
    ranked = list(enumerate((c for c in summary.leaderboard if c.loss is not None), start=1))
    shown = _LEADERS_SHOWN if len(ranked) > _LEADERS_SHOWN + 2 else len(ranked)
    return {
        "leaders": [(rank, line) for rank, line in ranked if rank <= shown or line.weight],
        "others": [(rank, line) for rank, line in ranked if rank > shown and not line.weight],
        "unscored": [line for line in summary.leaderboard if line.loss is None],
    }


def _template(name: str) -> Template:
    environment = Environment(
        loader=PackageLoader("starhull.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
    )
    environment.filters.update(
        number=number, share=share, counted=counted, time_to_predict=time_to_predict
    )
    return environment.get_template(name)
