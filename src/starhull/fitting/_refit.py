"""`refit`: a model's options and schema, replayed on another table."""

import warnings
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from starhull._runtime import (
    Deadline,
    InputError,
    StarhullWarning,
    UsageError,
    counted,
    listing,
    option,
    refuse_unknown_keywords,
)
from starhull.fitting._fit import OnPlanned, fit_planned, in_notebook
from starhull.fitting._reading import read_and_plan
from starhull.fitting.selection._runner import fitting_on
from starhull.model import FitOptions, Lineup, TableDocument, TableModel
from starhull.tables import Codebook, Feature, ReadOptions, Schema, Table, open_table

# The options that a refit may change. Any other would make it another model.
_OF_THIS_RUN = {
    *(field.name for field in fields(ReadOptions)),
    *("drop", "holdout", "test", "n_jobs", "scheduler", "insecure"),
    *("estimators", "extra_estimators"),
}
_FIT_AGAIN = "To change what the model reads or predicts, fit a new one."


def refit_table(
    model: TableModel, source: Any, keywords: dict[str, Any], on_planned: OnPlanned = in_notebook
) -> TableModel:
    """What `TableModel.refit` and the command do."""
    refuse_unknown_keywords(keywords, FitOptions)
    for keyword in sorted(keywords.keys() - _OF_THIS_RUN):
        raise UsageError(
            f"A refit keeps the fit's {option(keyword)}. To change it, fit a new model."
        )
    old, keywords = model.document, {**(model.diagnostics.estimators or {}), **keywords}
    options = _merge_options(old.summary.options, keywords)
    lineup, deadline = _check_lineup(old, options), Deadline.from_time_limit(options.time_limit)
    with fitting_on(options.scheduler, options.insecure):
        table = open_table(source, **options.reading)
        _check_table(table, old.schema, options)
        plan = read_and_plan(table, _pin_readings(options, old, table), deadline)
        _check_schema(plan.training.schema, old.schema)
        with on_planned(plan.training) as on_progress:
            new = fit_planned(replace(plan, lineup=lineup), on_progress)
    summary, origin = new.summary, new.summary.origin
    assert origin is not None
    origin = replace(origin, refit_of=old.summary.origin.time if old.summary.origin else None)
    notes = (
        f"Refitted on this table alone. The model before had {counted(old.summary.n_rows, 'row')}.",
        *summary.notes,
    )
    summary = replace(summary, stored_options=options.stored(), origin=origin, notes=notes)
    # A column that the fit left out is dropped by its name now, but keeps its reason.
    reasons = {c.name: c for c in old.schema.columns if c.role == "left out"}
    columns = [reasons.get(c.name, c) if c.role == "left out" else c for c in new.schema.columns]
    document = replace(new.document, summary=summary, schema=replace(new.schema, columns=columns))
    return TableModel(document, new.diagnostics).with_inputs(source, options.test)


def _merge_options(fitted: FitOptions, keywords: Mapping[str, Any]) -> FitOptions:
    """Columns to drop and marks for a blank add to the fit's. Its holdout is not drawn again.

    Nor is its encoding taken, since a wrong one garbles a file with no error.
    """
    options = replace(replace(fitted, holdout=None, encoding=None), **keywords)
    drop, missing = (*fitted.drop, *options.drop), (*fitted.missing, *options.missing)
    return replace(options, drop=drop, missing=missing)


def _check_lineup(old: TableDocument, options: FitOptions) -> Lineup:
    if old.lineup is None:
        raise InputError(
            "This model file is from an earlier release, and does not say how its members were "
            "trained. Fit a new model once. That one can be refitted."
        )
    if old.task.loss is None:
        raise InputError(
            f"This model was fitted with your own loss, {old.summary.loss}, and a model file holds "
            "no code. Refit the model that fit_table returns, or fit a new one."
        )
    given = dict([*(options.estimators or ()), *(options.extra_estimators or ())])
    own = [name for name, parts in old.lineup.members.items() if not parts]
    if lacking := [name for name in own if name not in given]:
        raise InputError(
            f"This model has your own {listing(lacking)} as a member, and a model file holds no "
            "code. In Python, give refit the same `estimators` or `extra_estimators` as the fit."
        )
    return old.lineup


def _check_table(table: Table, schema: Schema, options: FitOptions) -> None:
    """Refuses a column that is missing or new, and any cell that the model could not predict."""
    known = [column.name for column in schema.columns]
    table.match(known, known)
    spellings = {table.positions[name]: name for name in known if name in table.positions}
    table.rename([spellings.get(position, name) for position, name in enumerate(table.names)])
    roles = options.target, options.weight, options.group, options.time
    needed = dict.fromkeys([*filter(None, roles), *schema.reader.names])
    missing = [name for name in needed if name not in table.names]
    expected = {*known, *needed, *options.drop, *table.index_names}
    # A column with no header is left by a delimiter at the end of each line.
    headed = [name for place, name in enumerate(table.names, 1) if name != f"column {place}"]
    added = [name for name in headed if name not in expected]
    faults = [f"lacks {listing(missing)}, which the model needs"] * bool(missing)
    faults += [f"has {listing(added)}, which the fit did not"] * bool(added)
    if faults:
        remedy = "Add or rename columns." if missing else f"Give {option('drop', added[:8])}."
        raise InputError(f"{table.label} {', and '.join(faults)}. {remedy} {_FIT_AGAIN}")
    if read := [name for name in options.drop if name in schema.reader.names]:
        raise UsageError(
            f"{option('drop')} names {listing(read)}, which the model reads. {_FIT_AGAIN}"
        )
    with (
        table.parse(schema.reader.needed_from(table)) as parsed,
        warnings.catch_warnings(action="ignore", category=StarhullWarning),  # Of new categories.
    ):
        for _ in schema.reader.read(parsed.without_totals(), refuses_codes=False):
            pass


def _pin_readings(options: FitOptions, old: TableDocument, table: Table) -> FitOptions:
    """Turns what the fit inferred into options, so that other rows cannot lead to another guess."""
    schema, kinds = old.schema, _kinds(old.schema)
    used = {*kinds, options.target, options.weight, options.group}
    table.decimal = table.decimal or schema.decimal
    orders = {feature.date_order for feature in schema.features if feature.is_date}
    table.date_order = table.date_order or (orders.pop() if len(orders) == 1 else None)
    return replace(
        options,
        drop=[name for name in table.names if name not in used],
        categorical=[name for name in kinds if kinds[name] == "categories"],
        text=[name for name in kinds if name in options.text or kinds[name] == "text"],
        task=old.task.name,
        loss=old.task.loss,
        positive=old.task.decision.positive,
    )


def _check_schema(new: Schema, old: Schema) -> None:
    """Refuses other classes, and a column that is now empty or of another kind."""
    codebook = Codebook([str(label) for label in old.classes or ()])
    places = {label: codebook[str(label)] for label in new.classes or ()}
    if added := [label for label, place in places.items() if not place >= 0]:
        raise InputError(f"{old.target!r} has the new class {listing(added)}. {_FIT_AGAIN}")
    if lost := [label for k, label in enumerate(old.classes or ()) if k not in places.values()]:
        raise InputError(f"No row's {old.target!r} is {listing(lost)} any more. {_FIT_AGAIN}")
    kinds, readings = _kinds(new), {column.name: column.reading for column in new.columns}
    for name, kind in _kinds(old).items():
        # Names and text shade into each other, as more or fewer of them repeat.
        is_other = kinds.get(name, kind) != kind and {kind, kinds[name]} & {"numbers", "dates"}
        if is_other or readings[name] == "empty":
            raise InputError(
                f"{name!r} was fitted as {kind}, and is now {readings[name]}. Correct the table. "
                f"{_FIT_AGAIN}"
            )


def _kinds(schema: Schema) -> dict[str, str]:
    """What each column that the model reads holds."""
    texts = {feature.name for feature in schema.features if feature.is_text}

    def kind(first: Feature) -> str:
        if first.categories is not None:
            return "names" if first.name in texts else "categories"
        return "text" if first.is_text else "dates" if first.is_date else "numbers"

    firsts = {feature.name: feature for feature in reversed(schema.features)}
    return {name: kind(first) for name, first in firsts.items()}
