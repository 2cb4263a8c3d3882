"""Reading a batch for the monitor, in one pass: each row's id, its label and its predictions."""

import re
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import texts_of, with_texts
from starhull.model._decision import each_class
from starhull.model._diagnostics import ScoredRows
from starhull.model._document import TableDocument
from starhull.model._outputs import join
from starhull.model._test_rows import read_targets
from starhull.model.monitoring._checksums import hash_unrounded
from starhull.model.monitoring._digests import KeyedRows
from starhull.model.monitoring._state import State
from starhull.tables import (
    Cells,
    ParsedTable,
    Roles,
    Table,
    has_targets,
    hash_rows,
    read_roles,
    with_targets,
    with_values,
)

_MAX_SAMPLED_CELLS = 2**23  # 64 MB of features, from which the new rows are then checked for drift.
_MIN_SAMPLED_ROWS = 2000  # Enough for any drift that is an alarm.
# What one format adds to a key and another does not: 7.0 for 7, or midnight after a date.
_PADDING = re.compile(r"(?<=\d)\.0+$|(?<=\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$")


@dataclass(frozen=True, eq=False, kw_only=True)
class BatchRows:
    """Each array has an entry for each row, unless it says otherwise.

    Attributes
    ----------
    by_key : dict
        The rows under each key that the batch has columns for. The empty key is the features.
    y : ndarray
        NaN where there is no label.
    weights, groups : ndarray or None
        None if the table lacks the column.
    is_copy : ndarray
        Marks a row whose key and values are those of a row above it.
    sampled, values : ndarray
        The positions of a sample of the rows, and what the schema's reader gives for them.
    scored : ScoredRows or None
        The labelled rows, in order.
    hashes : ndarray
        Of each row's features and label, as the model's sketch has them.
    unrounded_hashes : ndarray
        Empty unless the state knows some batches only by their checksums.
    """

    by_key: dict[tuple[str, ...], KeyedRows]
    y: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    is_copy: np.ndarray
    sampled: np.ndarray
    values: np.ndarray
    scored: ScoredRows | None
    hashes: np.ndarray
    unrounded_hashes: np.ndarray


def read_batch(
    document: TableDocument, table: Table, state: State, key: tuple[str, ...], secret: bytes
) -> BatchRows:
    """Ids are hashed with the `secret`, so that a state alone cannot confirm a guess at one."""
    schema, structure = document.schema, document.summary.structure
    wanted = Roles(document.summary.weight, structure.group)
    earlier_keys = {digest.key for digest in state.digests}
    optional = [schema.target, *wanted.headers, *(name for k in earlier_keys for name in k)]
    present = table.match(list(dict.fromkeys([*key, *optional])), set(optional).difference(key))
    roles = Roles(*(header if header in present else None for header in wanted))
    keys = {each for each in {key, *earlier_keys} if each and set(each) <= set(present)}
    needed = [*schema.reader.needed_from(table), *present]
    with table.parse(table.in_order(needed)) as whole:
        parsed, test = whole.without_totals(), None
        parsed = parsed.take(~parsed.blank_rows())  # They only separate others.
        if not len(parsed):
            raise InputError(f"{table.label} has only blank rows. Give a table with data.")
        rows = read_roles(parsed, roles).without_blank_roles()
        if schema.target in present and has_targets(parsed[schema.target], schema):
            test = read_targets(document, rows.without_zero_weights())
        size = min(len(parsed), max(_MAX_SAMPLED_CELLS // len(schema.features), _MIN_SAMPLED_ROWS))
        is_sampled = np.zeros(len(parsed), bool)
        is_sampled[np.random.default_rng(0).choice(len(parsed), size, replace=False)] = True
        start = 0
        hashes, unrounded_hashes, sampled, members = [], [np.empty(0, np.uint64)], [], []
        # A code such as -999 is what the monitor is there to raise an alarm for.
        for values, _ in schema.reader.read(parsed, texts=[], refuses_codes=False):
            features = schema.features_of(values)
            hashes.append(hash_rows(features, schema.is_text))
            unrounded_hashes += [hash_unrounded(features, schema)] if state.checksums else []
            members += [] if test is None else [document.predict_members(features)]
            sampled.append(np.asarray(values)[is_sampled[start : start + len(features)]])
            start += len(features)
        ids = {each: _hash_keys(parsed, each, secret) for each in keys}
        ids[()] = unkeyed = np.concatenate(hashes)
        for word in np.frombuffer(secret, "<u4"):
            ids[()] = with_values(ids[()], np.array([word], float))
        y, unrest, scored = np.full(len(parsed), np.nan), np.ones(len(parsed)), None
        if test is not None:
            used = np.searchsorted(parsed.positions, test.rows.parsed.positions)
            predictions = {name: column[used] for name, column in join(members).items()}
            target = structure.with_copies(test.target, ids[()][used])
            scored = ScoredRows(document.mixture(), predictions, target)
            y[used], unrest[used] = target.y, _unrest(scored)
        is_copy = np.zeros(len(parsed), bool)
        if key:
            is_copy = _find_copies(parsed, key, ids[key], with_targets(ids[()], y))
    return BatchRows(
        by_key={each: KeyedRows(each, values, y, unrest) for each, values in ids.items()},
        y=y,
        weights=None if rows.weights is None else np.nan_to_num(rows.weights, nan=1.0),
        groups=rows.groups,
        is_copy=is_copy,
        sampled=np.flatnonzero(is_sampled),
        values=with_texts(np.concatenate(sampled), texts_of(values)),
        scored=scored,
        hashes=with_targets(unkeyed, y),
        unrounded_hashes=np.concatenate(unrounded_hashes),
    )


def with_units(scored: ScoredRows, document: TableDocument, batch: BatchRows) -> ScoredRows:
    """With no column of groups, runs of as many rows as a training group had stand in for them."""
    profile = document.profile
    if document.summary.structure.group is None or batch.groups is not None or profile is None:
        return scored
    runs = np.arange(len(scored.target)) // round(profile.rows_per_unit)
    return scored._replace(target=replace(scored.target, groups=runs))


def _unrest(scored: ScoredRows) -> np.ndarray:
    """The chance that each row would get another label, were its outcome drawn again."""
    y = scored.target.y
    if scored.target.n_classes:
        return 1 - each_class(scored.mixture.combine(scored.predictions))[np.arange(len(y)), y]
    _, index, counts = np.unique(y, return_inverse=True, return_counts=True)
    return 1 - (counts[index] - 1) / len(y)


def _hash_keys(parsed: ParsedTable, key: tuple[str, ...], secret: bytes) -> np.ndarray:
    ids = np.zeros(len(parsed), np.uint64)
    for name in key:
        ids = with_values(ids, _hash_cells(parsed[name], secret))
    return ids


def _hash_cells(cells: Cells, secret: bytes) -> np.ndarray:
    """As whole numbers that a float holds exactly."""
    levels, codes = cells.levels()
    texts = (_PADDING.sub("", level).encode(errors="replace") for level in [*levels, ""])
    digests = b"".join(blake2b(text, digest_size=8, key=secret).digest() for text in texts)
    return (np.frombuffer(digests, "<u8") >> np.uint64(11)).astype(np.float64)[codes]


def _find_copies(
    parsed: ParsedTable, key: tuple[str, ...], ids: np.ndarray, contents: np.ndarray
) -> np.ndarray:
    remedy = f"Give {option('key')} the columns that together name a row"
    if (is_blank := np.logical_and.reduce([parsed[name].blanks() for name in key])).any():
        row = parsed.positions[is_blank.argmax()] + 1
        raise InputError(f"Row {row:,} has no {listing(key)}. {remedy}, and fill them in.")
    _, firsts, index = np.unique(ids, return_index=True, return_inverse=True)
    if (differs := contents != contents[firsts[index]]).any():
        rows = parsed.positions[[firsts[index[differs.argmax()]], differs.argmax()]] + 1
        raise InputError(
            f"Rows {rows[0]:,} and {rows[1]:,} differ, but have the same {listing(key)}. {remedy}, "
            "such as a customer and a month."
        )
    return firsts[index] != np.arange(len(ids))
