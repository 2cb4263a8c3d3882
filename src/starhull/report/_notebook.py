"""What a notebook shows for a model, an evaluation, a forecast or a small table."""

from typing import Any

from starhull.model import Evaluation, ResultTable, TableModel
from starhull.report import _forecasts, _results
from starhull.report._blocks import Block, Paragraph, Table
from starhull.report._html import render


def notebook_html(result: Any) -> str | None:
    """None, for an evaluation that has lost its model, makes the notebook show the `repr`."""
    blocks: list[Block]
    if isinstance(result, TableModel):
        blocks = _results.describe_for_notebook(result)
    elif isinstance(result, ResultTable):
        header, *rows = result.cells()
        blocks = [Table(header, rows)]
    elif isinstance(result, Evaluation):
        if (model := result.diagnostics.model) is None:
            return None
        blocks = _results.describe_evaluation(result, model)
    else:
        summary = result.summary
        context = Paragraph(f"{_forecasts.subject(summary)}. The rows are in its table.", "aside")
        blocks = [context, _forecasts.headline(summary), *_forecasts.answers(summary)]
    return render("notebook.html", blocks=blocks)
