"""An evaluation's scores by segment."""

from math import isnan

from starhull.model import Evaluation, Summary, figure, metric_label
from starhull.report._blocks import Block, Cell, Paragraph, Section, Table, fold
from starhull.report._overview import describe_ends
from starhull.report._text import capital

_SEGMENTS_SHOWN = 12
_RATES = ("selection_rate", "false_positive_rate", "false_negative_rate")


def describe_segments(evaluation: Evaluation, summary: Summary) -> Section:
    """A few scores to a table, each over its interval, so that a terminal has room."""
    if not (table := evaluation.segment_table):
        return Section("", [])
    column, records = next(iter(table)), table.records()
    if len(records) > _SEGMENTS_SHOWN:
        records.sort(key=lambda record: -record["n_rows"])
    familiar = evaluation.familiar_metrics(summary.metric)
    groups = [
        ["n_rows", "loss", *familiar[:2]],
        _RATES,
        [*familiar[2:3], "bias", "interval_coverage"],
    ]
    labels = {"n_rows": "Rows", "loss": "Loss"}
    blocks: list[Block] = []
    for group in groups:
        if shown := [name for name in group if name in records[0]]:
            header = [labels.get(name) or metric_label(name) for name in shown]
            rows = [[r[column], *(_cell(r, name) for name in shown)] for r in records]
            blocks += fold(Table([column, *header], rows), _SEGMENTS_SHOWN, "segment")
    level = f"{100 * evaluation.certificate.confidence:g}%"
    note = (
        f"Under each score is its {level} interval. The loss is the {summary.loss_words}, and the "
        "bias is the mean prediction less the mean outcome."
    )
    if _RATES[0] in records[0]:
        note += f" Rates are of predicting {evaluation.positive}."
    return Section(capital(f"by {column}"), [*blocks, Paragraph(note, "aside")])


def _cell(record: dict[str, float], name: str) -> str:
    if name == "n_rows":
        return f"{record[name]:,}"
    ends = record[f"{name}_low"], record[f"{name}_high"]
    value = figure(None if isnan(record[name]) else record[name])
    return Cell(value, under="" if isnan(ends[0]) else describe_ends(ends))
