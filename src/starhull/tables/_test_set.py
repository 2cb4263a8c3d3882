"""Read rows and their targets as an existing schema prescribes, in order to score a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from starhull._runtime import InputError, listing, option
from starhull.losses import Loss, Target
from starhull.tables._cells import Cells
from starhull.tables._codebook import UNSEEN, Codebook
from starhull.tables._encoding import look_up, read_numbers
from starhull.tables._roles import Roles, TableRows, exposed_rows, read_roles
from starhull.tables._schema import Label, Schema
from starhull.tables._scoring import check_targets, logarithms
from starhull.tables._table import Table
from starhull.tables._target import refuse_missing_codes
from starhull.tables.data._structure import Structure


class TestSet(NamedTuple):
    """The rows that have a target. `schema.encode(rows.parsed)` gives their features.

    `n_missing` rows were left out for having no target, and `n_unseen` because the schema lacks
    their label. Rows with an exposure of 0 are left out too: every model is right about them.
    """

    target: Target
    rows: TableRows
    n_missing: int
    n_unseen: int


@contextmanager
def parse_for_testing(
    table: Table, schema: Schema, weight: str | None, structure: Structure
) -> Iterator[TableRows]:
    """The rows that count: all but a row of totals, and those of weight 0."""
    needed, roles = (
        schema.reader.needed_from(table, schema.target),
        roles_in(table, weight, structure),
    )
    for role, header in roles._asdict().items():
        if header is not None and header not in table.names:
            raise InputError(
                f"{table.label} has no column {header!r}, which gives each row's {role} when this "
                "model is scored. Add it."
            )
    with table.parse(table.in_order([*needed, *roles.headers])) as parsed:
        rows = read_roles(parsed.without_totals(), roles)
        yield (rows.without_blank_roles() if structure.is_found else rows).without_zero_weights()


def roles_in(table: Table, weight: str | None, structure: Structure) -> Roles:
    """The columns that scoring reads. A group that the fit found is used only if it is there."""
    group = structure.group
    is_absent = structure.is_found and group is not None and not table.match([group], [group])
    return Roles(weight, None if is_absent else group)


def read_test_set(
    rows: TableRows,
    schema: Schema,
    loss: Loss,
    target_range: tuple[float, float] | None,
    *,
    log_target: bool,
    is_holdout: bool = False,
) -> TestSet:
    """Numbers must lie within the range, and in the loss's domain.

    An unknown label is an error, except in a holdout: there it was too rare to have been fitted.
    """
    parsed, cells = rows.parsed, rows.parsed[schema.target]
    decimal = parsed.table.decimal or schema.decimal
    if schema.classes is None:
        values = _read_numbers(
            cells, decimal, schema.target_unit, target_range or (-np.inf, np.inf)
        )
        if not is_holdout:  # Its targets were checked among those of the whole table.
            refuse_missing_codes(cells, values, parsed.table.missing)
        unseen = np.zeros(len(parsed), dtype=bool)
    else:
        values, unseen = _read_labels(cells, decimal, schema.classes)
        if unseen.any() and not is_holdout:
            raise InputError(
                f"{cells.first(unseen)} is not among the labels that were fitted: "
                f"{listing(schema.classes)}. If it stands for a blank, pass "
                f"{option('missing', cells.locate(int(unseen.argmax()))[0])}. Otherwise correct "
                "the cell, merge rare labels, or fit on rows that hold every label."
            )
    used, exposures = ~np.isnan(values), None
    n_missing = int((~used & ~unseen).sum())
    if (exposure := schema.exposure) is not None:
        mark = parsed.table.decimal or exposure.decimal or schema.decimal
        exposures = read_numbers(parsed[exposure.name], mark, None)
        used = exposed_rows(parsed[exposure.name], exposures, values, schema.target)
        values, exposures = np.where(used, values, np.nan), exposures[used]
    if not used.any():
        raise InputError(
            f"{parsed.table.label} has no row with a {schema.target!r} to score the model on. "
            "Give more rows, or fill in that column."
        )
    target = replace(rows.target(values, len(schema.classes or ())), exposure=exposures)
    if log_target:
        target = replace(target, y=logarithms(target.y, parsed.positions[used], schema.target))
    else:
        check_targets(target.y, parsed.positions[used], schema.target, loss)
    return TestSet(target, rows.take(used), n_missing, int(unseen.sum()))


def has_targets(cells: Cells, schema: Schema) -> bool:
    """Whether any of the target's cells is filled. NA among numbers is not."""
    if schema.classes is None:
        numbers = cells.numbers(schema.decimal or ".", schema.target_unit)
        return bool((numbers.bad | ~np.isnan(numbers.values)).any())
    values, unseen = _read_labels(cells, schema.decimal, schema.classes)
    return bool((unseen | ~np.isnan(values)).any())


def _read_numbers(
    cells: Cells, decimal: str | None, unit: str | None, limits: tuple[float, float]
) -> np.ndarray:
    values = read_numbers(cells, decimal, unit)
    cells.sign()  # It refuses numbers on two scales.
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        raise InputError(
            f"{cells.first(outside)} is outside the model's target range, {limits[0]:g} to "
            f"{limits[1]:g}. Correct the cell, or fit with a range and a loss that cover it."
        )
    return values


def _read_labels(
    cells: Cells, decimal: str | None, classes: list[Label]
) -> tuple[np.ndarray, NDArray[np.bool_]]:
    """Return each row's class, NaN if it has none, and marks on the labels that are unknown."""
    values = look_up(cells, Codebook([str(label) for label in classes]))
    if (unseen := values == UNSEEN).any():
        values[unseen] = np.nan
        numbers = cells.numbers(decimal or ".")
        # As in training, NA among labels that are numbers is a missing label.
        if not numbers.bad[~np.isnan(values)].any():
            unseen &= numbers.bad | ~np.isnan(numbers.values)
    return values, unseen
