"""The report: one HTML file that needs nothing else."""

import os
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from starhull import __version__
from starhull._runtime import InputError, replacing
from starhull.blend import BlendResult
from starhull.certificates import Certificate
from starhull.model import Diagnostics, Evaluation, Summary, TableModel
from starhull.report._evaluation import evaluation_scores
from starhull.report._headline import write_headline
from starhull.report._panels import draw_panels
from starhull.report._report_data import ReportData, read_report_data
from starhull.report._terminal import familiar_scores, heading, number
from starhull.report._terms import by_size, curve_cells
from starhull.report._text import counted, one_line
from starhull.report._verdict import share, what_it_costs

_LEADERS_SHOWN = 8


def write_report(source: TableModel | Evaluation, path: str | os.PathLike[str]) -> None:
    """Write the page that `--report` writes: one HTML file, with no scripts or outside requests.

    Parameters
    ----------
    source : TableModel or Evaluation
        What `fit_table` or a model's `evaluate` returned. A loaded model has no rows, so its page
        lacks most plots; that of its evaluation has them.
    path : path
        An existing file is replaced only once the new one is whole.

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
    write_table_report(source, path, inf)


def write_table_report(
    source: TableModel | Evaluation, path: str | os.PathLike[str], seconds: float
) -> None:
    """Shuffling columns is cut short so that the page takes about `seconds` at most."""
    until = monotonic() + seconds
    data = read_report_data(source)
    kind = "Fit" if isinstance(source, TableModel) else "Evaluation"
    certificate = None if data.evaluation is None else data.evaluation.certificate
    _write(path, kind, data, certificate, until)


def write_blend_report(result: BlendResult, path: Path) -> None:
    diagnostics = Diagnostics(out_of_fold=result.scored)
    data = ReportData(diagnostics=diagnostics, schema=result.schema, summary=result.summary)
    _write(path, "Blend", data, result.certificate, inf)


def _write(
    path: str | os.PathLike[str],
    kind: str,
    data: ReportData,
    certificate: Certificate | None,
    until: float,
) -> None:
    summary, evaluation, test = data.summary, data.evaluation, data.diagnostics.test
    assert summary is not None
    # The scratch file is made first, so that a bad path costs no drawing.
    with replacing(path) as scratch, _create(scratch, path) as page:
        html = _template().render(
            kind=kind,
            version=__version__,
            schema=data.schema,
            summary=summary,
            loss=heading(summary),
            headline=write_headline(summary, certificate, test, is_blend=kind == "Blend"),
            evaluation=evaluation,
            test_scores=evaluation and evaluation_scores(evaluation, summary),
            scores=familiar_scores(summary),
            cost=what_it_costs(summary),
            board=_leaderboard_sections(summary),
            coefficients=summary.coefficients and summary.coefficients._cells(),
            curves=[(curve.column, curve_cells(curve)) for curve in by_size(summary)],
            panels=draw_panels(data, until),
        )
        page.write(html)


def _create(scratch: Path, path: str | os.PathLike[str]) -> Any:
    try:
        return scratch.open("w", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from None


def _leaderboard_sections(summary: Summary) -> dict[str, list[Any]]:
    """The leaders and the members; the other scored candidates; and those with no score."""
    ranked = list(enumerate((c for c in summary.leaderboard if c.loss is not None), start=1))
    shown = _LEADERS_SHOWN if len(ranked) > _LEADERS_SHOWN + 2 else len(ranked)
    return {
        "leaders": [(rank, line) for rank, line in ranked if rank <= shown or line.weight],
        "others": [(rank, line) for rank, line in ranked if rank > shown and not line.weight],
        "unscored": [line for line in summary.leaderboard if line.loss is None],
    }


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("starhull.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
    )
    environment.filters.update(number=number, share=share, counted=counted)
    return environment.get_template("page.html")
