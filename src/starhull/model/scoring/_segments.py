"""A model's scores in each category or bin of a column."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from math import nan
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Target
from starhull.model._notebook import ResultTable
from starhull.model.scoring._scores import loss_metric, score
from starhull.model.task._base import Task
from starhull.model.task._metrics import Metric, mean
from starhull.tables import (
    Codebook,
    ColumnKinds,
    Feature,
    ParsedTable,
    Schema,
    feature_values,
    read_feature,
)

_N_BINS = 5
_MAX_VALUES = 30  # Up to this many numbers or dates each get a segment. More are cut into bins.
_MAX_SEGMENTS = 1000  # The smaller ones of more categories are pooled.
_BLANK = "(blank)"


class Segments(NamedTuple):
    """Each row's segment, as a position among the `labels`. Some may have no row."""

    labels: list[str]
    codes: np.ndarray


def read_segments(parsed: ParsedTable, column: str, schema: Schema) -> Segments:
    """Numbers and dates are read as a fit would read them. Anything else is categories."""
    cells, table = parsed[column], parsed.table
    cells.refuse_unusable()
    names = [f.name for f in schema.features if (f.categories or f.is_entity) and not f.part]
    kinds = ColumnKinds(names + [c.name for c in schema.columns if c.role == "group"])
    fitted_order = next((f.date_order for f in schema.features if f.name == column), None)
    conventions = table.decimal or schema.decimal, table.date_order or fitted_order
    with suppress(InputError):
        reading = read_feature(cells, np.ones(len(parsed), bool), *conventions, kinds)
        for first in reading.features[:1]:
            if first.categories is None and not first.is_text:
                return cut(next(feature_values(reading, cells, [])), first, _MAX_VALUES)
    levels, codes = cells.levels()
    for feature in schema.features:
        if feature.name == column and feature.categories and not feature.part:
            levels, codes = _as_the_model_reads(levels, codes, feature.categories)
    sizes = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
    kept = np.sort(np.argsort(-sizes, kind="stable")[:_MAX_SEGMENTS])
    recode = np.full(len(levels) + 1, len(kept))
    recode[kept], recode[-1] = np.arange(len(kept)), len(kept) + 1
    return Segments([*(levels[index] for index in kept), "(other)", _BLANK], recode[codes])


def _as_the_model_reads(
    levels: list[str], codes: np.ndarray, categories: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """Spellings that the model takes for one category, as `MALE` and `Male`, are one segment."""
    codebook = Codebook(categories)
    names = [categories[int(k)] if (k := codebook[level]) >= 0 else level for level in levels]
    merged = {name: code for code, name in enumerate(dict.fromkeys([*categories, *names]))}
    return list(merged), np.array([*(merged[name] for name in names), -1])[codes]


def cut(values: np.ndarray, feature: Feature, max_values: int) -> Segments:
    """Numbers or dates, each on its own or in bins of about equal size, and then the blanks."""
    is_blank = np.isnan(values)
    edges = distinct = np.unique(filled := values[~is_blank])
    if len(distinct) <= max_values:
        labels = [feature.describe_value(value) for value in distinct.tolist()]
    else:
        # A bin holds its upper edge, so the largest value cannot be one.
        levels = np.arange(1, _N_BINS) / _N_BINS
        edges = np.unique(np.quantile(filled, levels, method="lower").clip(max=distinct[-2]))
        gaps = np.diff([distinct[0], *edges, distinct[-1]])
        # Round edges read better, and are no row's value.
        step = 10 ** (np.floor(np.log10(gaps[gaps > 0].min())) - 1)
        step = max(step, 1.0) if feature.is_date else step
        edges = np.unique(np.fmax(np.ceil(edges / step - 1e-9) * step, edges)) + 0.0  # Not -0.
        ends = [feature.describe_value(edge) for edge in edges.tolist()]
        inner = [f"over {low}, up to {high}" for low, high in pairwise(ends)]
        labels = [f"up to {ends[0]}", *inner, f"over {ends[-1]}"]
    codes = np.where(is_blank, len(labels), np.searchsorted(edges, values))
    return Segments([*labels, _BLANK], codes)


def score_segments(
    column: str,
    segments: Segments,
    task: Task,
    prediction: np.ndarray,
    target: Target,
    is_covered: np.ndarray | None,
    confidence: float,
) -> ResultTable:
    """Each score has a column, and `_low` and `_high` ones for its interval. Undefined is NaN."""
    metrics = {"loss": loss_metric(task, prediction, target)}
    metrics |= task.reported_metrics(target) | task.segment_metrics()
    coverage = {"interval_coverage": Metric(lambda hits, rows: mean(hits, rows.weights))}
    order = np.argsort(segments.codes, kind="stable")
    present, starts, sizes = np.unique(segments.codes[order], return_index=True, return_counts=True)
    lines = []
    for rows in np.split(order, starts[1:]):
        lines.append(score(metrics, prediction[rows], target.take(rows), confidence))
        if is_covered is not None:
            lines[-1] |= score(coverage, is_covered[rows], target.take(rows), confidence)
    columns = {"n_rows": sizes}
    columns |= {name: np.array([line[name].value for line in lines], float) for name in lines[0]}
    for name in lines[0]:
        ends = np.array([line[name].interval or (nan, nan) for line in lines])
        columns[f"{name}_low"], columns[f"{name}_high"] = ends.T
    labels = np.array([segments.labels[code] for code in present], object)
    # The scores keep their names, so that a program finds them whatever the column is called.
    return ResultTable({f"{column}_" if column in columns else column: labels} | columns)
