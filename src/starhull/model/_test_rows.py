"""Reading a table with targets, to score a model on it or to calibrate its intervals."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import InputError
from starhull.losses import Target
from starhull.model._document import TableDocument
from starhull.model._drift import read_watching_drift
from starhull.model.task._base import Task
from starhull.tables import (
    Roles,
    Schema,
    Structure,
    Table,
    TableRows,
    exposed_rows,
    hash_rows,
    read_numbers,
    read_roles,
    with_targets,
)


class TestSet(NamedTuple):
    """The rows that have a target, which is on the scale that was fitted.

    `n_missing` rows were left out for having no target, and `n_unseen` because the schema lacks
    their label. Rows with an exposure of 0 are left out too: every model is right about them.
    """

    target: Target
    rows: TableRows
    n_missing: int
    n_unseen: int


@contextmanager
def parse_for_testing(
    table: Table,
    schema: Schema,
    structure: Structure,
    weight: str | None,
    max_weight: float | None,
    by: str | None = None,
) -> Iterator[TableRows]:
    """The rows that count: all but a row of totals, and those of weight 0."""
    needed = schema.reader.needed_from(table, schema.target) + table.match(
        [] if by is None else [by]
    )
    group = structure.group
    if structure.is_found and group is not None and not table.match([group], [group]):
        group = None  # A group that the fit found is used only if it is there.
    roles = Roles(weight, group)
    for role, header in roles._asdict().items():
        if header is not None and header not in table.names:
            raise InputError(
                f"{table.label} has no column {header!r}, which gives each row's {role} when this "
                "model is scored. Add it."
            )
    with table.parse([*needed, *roles.headers]) as parsed:
        rows = read_roles(parsed.without_totals(), roles)
        rows = (rows.without_blank_roles() if structure.is_found else rows).without_zero_weights()
        rows.check_max_weight(max_weight)
        yield rows


def read_test_set(rows: TableRows, schema: Schema, task: Task, is_holdout: bool = False) -> TestSet:
    parsed, table = rows.parsed, rows.parsed.table
    values, n_unseen = task.read_cells(
        parsed[schema.target], schema, table.decimal or schema.decimal, is_holdout
    )
    used, exposures = ~np.isnan(values), None
    n_missing = int((~used).sum()) - n_unseen
    if (exposure := schema.exposure) is not None:
        mark = table.decimal or exposure.decimal or schema.decimal
        exposures = read_numbers(parsed[exposure.name], mark, None)
        used = exposed_rows(parsed[exposure.name], exposures, values, schema.target)
        values, exposures = np.where(used, values, np.nan), exposures[used]
    if not used.any():
        raise InputError(
            f"{table.label} has no row with a {schema.target!r} to score the model on. "
            "Give more rows, or fill in that column."
        )
    target = replace(rows.target(values, len(schema.classes or ())), exposure=exposures)
    target = task.to_fitted_scale(target, parsed.positions[used], schema.target)
    return TestSet(target, rows.take(used), n_missing, n_unseen)


def read_targets(document: TableDocument, rows: TableRows) -> TestSet:
    document.mixture()  # It refuses a model whose loss was not stored.
    return read_test_set(rows, document.schema, document.task)


def time_feature(schema: Schema, structure: Structure) -> list[int]:
    """The position of the feature that orders the rows, if there is one."""
    features = enumerate(schema.features)
    return [j for j, f in features if f.name == structure.time and not (f.categories or f.part)]


def with_units(
    structure: Structure, target: Target, hashes: np.ndarray, times: np.ndarray
) -> Target:
    """Test rows with their copies in groups, and their times. `times` has one column, or none."""
    time = np.asarray(times)[:, 0] if times.shape[1] else None
    return replace(structure.with_copies(target, hashes), time=time)


class TestRows:
    """Go through `features` once. The other methods need the hashes that it leaves."""

    def __init__(self, document: TableDocument, rows: TableRows) -> None:
        self._document, self.test = document, read_targets(document, rows)
        self._hashes: list[np.ndarray] = []
        self._times: list[np.ndarray] = []

    def features(self) -> Iterator[np.ndarray]:
        """Batches that share one list of texts, so that their rows can be mixed."""
        schema, structure = self._document.schema, self._document.summary.structure
        for values, _ in read_watching_drift(self._document, self.test.rows.parsed, (), []):
            features = schema.features_of(values)
            self._hashes.append(hash_rows(features, schema.is_text))
            self._times.append(features[:, time_feature(schema, structure)])
            yield features

    def target_with_units(self) -> Target:
        hashes, times = map(np.concatenate, (self._hashes, self._times))
        return with_units(self._document.summary.structure, self.test.target, hashes, times)

    def overlap(self) -> float:
        """The share of the rows that took part in the fit."""
        if (sketch := self._document.sketch) is None:
            return 0.0
        return sketch.overlap(with_targets(np.concatenate(self._hashes), self.test.target.y))


@contextmanager
def open_test_rows(
    document: TableDocument, table: Table, max_weight: float | None = None, by: str | None = None
) -> Iterator[TestRows]:
    schema, summary = document.schema, document.summary
    limit = summary.max_weight if max_weight is None else max_weight
    with parse_for_testing(table, schema, summary.structure, summary.weight, limit, by) as rows:
        yield TestRows(document, rows)


def describe_overlap(share: float, fit: str = "the fit") -> str:
    about = f"About {round(share, 1 + (share < 0.1)):.0%} of these rows"
    return f"{'These rows' if share > 0.9 else about} took part in {fit}, so they are not fresh."
