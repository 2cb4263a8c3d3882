"""Reading a batch for the monitor, in one pass: each row's id, its label and its predictions."""

import re
from dataclasses import replace
from hashlib import blake2b

import numpy as np

from starhull._runtime import InputError, listing, option
from starhull.graph import texts_of, with_texts
from starhull.model._diagnostics import ScoredRows
from starhull.model._document import TableDocument
from starhull.model._drift import MIN_DRIFT_ROWS, DriftCounter
from starhull.model._outputs import join
from starhull.model._test_rows import read_targets
from starhull.model.monitoring._digests import KeyedRows
from starhull.model.monitoring._state import State
from starhull.model.scoring._rival import Rival
from starhull.model.task._base import Task
from starhull.tables import (
    ParsedTable,
    Roles,
    Table,
    count_equal,
    fixed_draw,
    hash_rows,
    read_roles,
    with_targets,
    with_values,
)

_MAX_SAMPLED_CELLS = 2**23  # 64 MB of features, from which the new rows are then checked for drift.
_MIN_SAMPLED_ROWS = 2000  # Enough for any drift that is an alarm.
_MAX_CHECKED_ROWS = 20_000  # More would show no more drift.
# What one format adds to a key and another does not: 7.0 for 7, or midnight after a date.
_PADDING = re.compile(r"(?<=\d)\.0+$|(?<=\d{4}-\d\d-\d\d)[ T]00:00(:00(\.0+)?)?$")


class BatchRows:
    """Ids are hashed with a `secret`, so that a state alone cannot confirm a guess at one.

    Attributes
    ----------
    by_key : dict
        The rows under each key that the batch has columns for. The empty key is the features.
    y : ndarray
        NaN where there is no label.
    is_copy : ndarray
        Flags a row whose key and values are those of a row above it.
    scored : ScoredRows or None
        The labelled rows, in order.
    rival_prediction : ndarray or None
        For those rows, from the model of `against`.
    hashes : ndarray
        Of each row's features and label, as the model's sketch has them.
    unrounded_hashes : ndarray
        As a state of format 1 has them. Empty unless it began as one.
    """

    def __init__(
        self,
        document: TableDocument,
        table: Table,
        state: State,
        key: list[str],
        secret: bytes,
        rival: Rival | None,
    ) -> None:
        self.rival_prediction = None
        self._document, self.key = document, _choose_key(key, state, table)
        schema, task, summary = document.schema, document.task, document.summary
        wanted = Roles(summary.weight, summary.structure.group)
        keys = {self.key, *(digest.key for digest in state.digests)} - {()}
        names = list(dict.fromkeys([*self.key, schema.target, *wanted.headers, *sum(keys, ())]))
        present = table.match(names, set(names).difference(self.key))
        roles = Roles(*(header if header in present else None for header in wanted))
        with table.parse([*schema.reader.needed_from(table), *present]) as whole:
            parsed, test = whole.without_totals(), None
            parsed = parsed.take(~parsed.blank_rows())  # They only separate others.
            if not len(parsed):
                raise InputError(f"{table.label} has only blank rows. Give a table with data.")
            rows = read_roles(parsed, roles).without_blank_roles()
            self.weights, self._groups = rows.weights, rows.groups
            if schema.target in present and task.has_targets(parsed[schema.target], schema):
                test = read_targets(document, rows.without_zero_weights())
            hashes, members = self._read_features(parsed, test is not None, bool(state.checksums))
            ids = {k: _hash_keys(parsed, k, secret) for k in keys if set(k) <= set(present)}
            ids[()] = hashes
            for word in np.frombuffer(secret, "<u4"):
                ids[()] = with_values(ids[()], np.array([word], float))
            y, chances, self.scored = np.full(len(parsed), np.nan), np.ones(len(parsed)), None
            if test is not None:
                used = np.searchsorted(parsed.positions, test.rows.parsed.positions)
                predictions = {name: column[used] for name, column in join(members).items()}
                target = summary.structure.with_copies(test.target, ids[()][used])
                if wanted.group and not roles.group and document.profile:
                    # Runs of as many rows as a training group had stand in for the groups.
                    runs = np.arange(len(target)) // round(document.profile.rows_per_unit)
                    target = replace(target, groups=runs)
                self.scored = ScoredRows(document.mixture(), predictions, target)
                if rival is not None:
                    own = self.scored.mixture.combine(predictions)
                    self.rival_prediction = rival.predict(test.rows.parsed.positions, target, own)
                y[used], chances[used] = target.y, _change_chances(task, self.scored)
            self.y, self.is_labelled, self.hashes = y, ~np.isnan(y), with_targets(hashes, y)
            self.is_copy = _find_copies(parsed, self.key, ids[self.key], with_targets(ids[()], y))
        self.by_key = {each: KeyedRows(each, ids[each], y, chances) for each in ids}

    def _read_features(
        self, parsed: ParsedTable, predicts: bool, hashes_unrounded: bool
    ) -> tuple[np.ndarray, list[dict[str, np.ndarray]]]:
        """Their hashes, and the members' predictions in batches. It keeps a sample of the rows."""
        schema, n_rows = self._document.schema, len(parsed)
        size = max(_MAX_SAMPLED_CELLS // len(schema.features), _MIN_SAMPLED_ROWS)
        is_sampled, start = np.zeros(n_rows, bool), 0
        is_sampled[fixed_draw(n_rows, size)] = True
        hashes, unrounded, sample, members = [], [np.empty(0, np.uint64)], [], []
        # A code such as -999 is what the monitor is there to raise an alarm for.
        for values, _ in schema.reader.read(parsed, texts=[], refuses_codes=False):
            features = schema.features_of(values)
            hashes.append(hash_rows(features, schema.is_text))
            if hashes_unrounded:
                unrounded.append(hash_rows(features, schema.is_text, rounds=False))
            if predicts:
                members.append(self._document.predict_members(features))
            sample.append(np.asarray(values)[is_sampled[start : start + len(features)]])
            start += len(features)
        self._sampled, self.unrounded_hashes = np.flatnonzero(is_sampled), np.concatenate(unrounded)
        self._sample = with_texts(np.concatenate(sample), texts_of(values))
        return np.concatenate(hashes), members

    def count_drift(self, is_new: np.ndarray) -> DriftCounter | None:
        """Of the new rows if there are enough, since old rows would hide a break in them."""
        weights = (
            np.ones(len(is_new)) if self.weights is None else np.nan_to_num(self.weights, nan=1)
        )
        is_checked = weights > 0
        if np.count_nonzero((is_new & is_checked)[self._sampled]) >= MIN_DRIFT_ROWS:
            is_checked &= is_new
        chosen = np.flatnonzero(is_checked[self._sampled])
        if self._document.profile is None or len(chosen) < MIN_DRIFT_ROWS:
            return None
        chosen = np.random.default_rng(0).permutation(chosen)[:_MAX_CHECKED_ROWS]
        values = with_texts(np.asarray(self._sample)[chosen], texts_of(self._sample))
        rows, counter = self._sampled[chosen], DriftCounter(self._document, self._document.profile)
        groups = None if self._groups is None else self._groups[rows]
        counter.add(values, int(is_checked.sum()), weights[rows], groups)
        return counter


def _choose_key(key: list[str], state: State, table: Table) -> tuple[str, ...]:
    """A key holds until another is given, so that a run without it counts nothing twice."""
    if key or not state.digests:
        return tuple(sorted(set(key)))
    last_key = state.digests[-1].key
    if missing := sorted(set(last_key).difference(table.match(last_key, last_key))):
        raise InputError(
            f"{table.label} has no column {listing(missing)}, by which this state knows its rows. "
            f"Add it, or give another {option('key')}."
        )
    return last_key


def _change_chances(task: Task, scored: ScoredRows) -> np.ndarray:
    """The chance that each row would get another label, were its outcome drawn again."""
    y = scored.target.y
    if scored.target.n_classes:
        probabilities = task.as_outputs(scored.mixture.combine(scored.predictions))
        return 1 - probabilities[np.arange(len(y)), y]
    return 1 - (count_equal(y) - 1) / len(y)


def _hash_keys(parsed: ParsedTable, key: tuple[str, ...], secret: bytes) -> np.ndarray:
    ids = np.zeros(len(parsed), np.uint64)
    for name in key:
        levels, codes = parsed[name].levels()
        texts = (_PADDING.sub("", level).encode(errors="replace") for level in [*levels, ""])
        digests = b"".join(blake2b(text, digest_size=8, key=secret).digest() for text in texts)
        # Each is cut to the 53 bits that a float holds exactly.
        ids = with_values(ids, (np.frombuffer(digests, "<u8") >> 11).astype(np.float64)[codes])
    return ids


def _find_copies(
    parsed: ParsedTable, key: tuple[str, ...], ids: np.ndarray, contents: np.ndarray
) -> np.ndarray:
    if not key:  # Equal rows may then be different cases.
        return np.zeros(len(ids), bool)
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
