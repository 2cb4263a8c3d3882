"""Which rows of a batch were fitted or monitored before, so that no label counts twice."""

import math
from typing import Literal

import numpy as np

from starhull._runtime import InputError, listing, option, warn
from starhull.model._document import TableDocument
from starhull.model.monitoring._digests import (
    TAG,
    BatchChecksums,
    BatchDigest,
    KeyedRows,
    hash_in_order,
    running_sums,
)
from starhull.model.monitoring._matching import (
    chance_of_match,
    counted_in_run,
    find_runs,
    find_starts,
    find_window,
    may_be_lookalikes,
    pair,
)
from starhull.model.monitoring._rows import BatchRows
from starhull.model.monitoring._state import State
from starhull.tables import checksum, count_equal, with_values

_MIN_ROWS_TO_TELL = 10  # Fewer rows can recur by chance.
_MAX_CHANCE = 0.02  # Of taking a fresh row for an old one, with no key.
_MAX_CORRECTED = 0.05  # Of the labels. If more differ, it is not a few slips that were put right.


class Recognition:
    """What a state says of a batch's rows. It refuses a batch if it cannot tell old from new.

    Attributes
    ----------
    is_known, is_counted : ndarray
        Flags on the rows that came before, and on those whose labels are not to be counted again.
    contained : set of int
        The positions in the history of the batches that lie wholly in this one, labels and all.
    latest : int or None
        The position of the latest batch that had some of the rows.
    """

    def __init__(self, document: TableDocument, batch: BatchRows, state: State) -> None:
        self._batch, self._sketch, self._n_fitted = batch, document.sketch, document.summary.n_rows
        # The chance that a fresh row equals a fitted one, label and all.
        self._chance = 0.0 if self._sketch is None else self._sketch.chance
        n_rows = len(batch.y)
        # Once a later batch has shown that an outcome is new, fewer marks must not overrule it.
        self.is_known, self.is_counted, self._has_new_outcome = np.zeros((3, n_rows), bool)
        self.contained: set[int] = set()
        self.latest: int | None = None
        self._has_corrections = self._counts_no_label = False
        may_recur = n_rows < _MIN_ROWS_TO_TELL and self._chance**n_rows > _MAX_CHANCE
        for digest in reversed(state.digests):
            if digest.key in batch.by_key and (digest.key or not may_recur):
                self._compare(digest, batch.by_key[digest.key])
        for position, checksums in reversed(list(enumerate(state.checksums))):
            if self._starts_with(position, checksums):
                break
        self._accept(None, batch.is_copy, batch.is_copy)
        self.is_counted |= self._counts_no_label & batch.is_labelled
        if self._has_corrections:
            warn(
                "Some rows were counted before with other labels, which stand: a test cannot take "
                f"rows back. To count the new ones instead, start another {option('state')}. If "
                f"they are new outcomes, {_ask_for_key()}."
            )

    def leave_out_fitted(self) -> bool:
        """Takes the labels of training rows as counted, and tells whether there were any."""
        sketch, labelled = self._sketch, np.flatnonzero(self._batch.is_labelled)
        if sketch is None or self.is_counted[labelled].all():
            return False
        hashes, has_fitted_rows = self._batch.hashes, False
        for start in find_starts(running_sums(hashes[labelled]), self._n_fitted, sketch.checksum)[
            :1
        ]:
            fitted = labelled[start : start + self._n_fitted]
            has_fitted_rows = not self.is_counted[fitted].all()
            self._accept(None, fitted, fitted)
        others = labelled[~self.is_counted[labelled]]
        if len(others) and (share := sketch.overlap(hashes[others])):
            warn(
                f"About {share:.0%} of these labelled rows were fitted, and cannot be told from "
                "the others, so no label of this batch counts. Labels that arrive later "
                "will count. To count the fresh rows now, give them alone, with another "
                f"{option('state')}."
            )
            self.is_counted[others], has_fitted_rows = True, True
        return has_fitted_rows

    def _accept(self, batch: int | None, known: np.ndarray, counted: np.ndarray) -> None:
        self.is_known[known] = self.is_counted[counted] = True
        self.latest = batch if self.latest is None else self.latest

    def _compare(self, digest: BatchDigest, rows: KeyedRows) -> None:
        marks, runs = digest.read_marks(), list(find_runs(digest, rows))
        # A batch with no marks lies in a later one, which knows more of its rows.
        is_settled = self.is_counted if len(marks) else self.is_known
        is_in_order = any(is_in_order for _, is_in_order in runs)
        window = None if is_in_order else find_window(digest, marks, rows)
        positions = np.arange(len(rows.ids))
        # A window can drop the same common rows as it adds, and so look like a shuffled batch.
        if window is not None and not (runs and (np.delete(rows.n_equal, window[1]) == 1).any()):
            known, tags = positions[window[1]], marks[window[0]] & TAG
            is_open = not (self.is_counted[known] | self._has_new_outcome[known]).all()
            if is_open and self._has_same_outcomes(digest, rows, known, tags):
                self._accept_tagged(digest, rows, known, tags)
            marks, positions = np.delete(marks, window[0]), np.delete(positions, window[1])
            self._compare_marks(digest, rows, marks, positions)
        elif not runs:
            self._compare_marks(digest, rows, marks, positions)
        elif not all(is_settled[run].all() for run, _ in runs):
            self._compare_runs(digest, rows, marks, runs)

    def _compare_runs(
        self,
        digest: BatchDigest,
        rows: KeyedRows,
        marks: np.ndarray,
        runs: list[tuple[np.ndarray, bool]],
    ) -> None:
        for run, is_in_order in runs:
            counted = counted_in_run(digest, rows, run, is_in_order)
            is_same = checksum(rows.with_labels[counted]) == digest.labels
            if is_same or not rows.is_labelled[counted].any():
                self.contained.update([digest.batch] * is_same)
                self._accept(digest.batch, run, counted)
                return
        # Some labels differ or are gone, and the marks tell how many.
        run, is_in_order = runs[0]
        if not len(marks) or self._has_new_outcome[run].all():
            return
        counted, short = counted_in_run(digest, rows, run, is_in_order), digest.shorten(rows.ids)
        old, new = pair(digest.shorten(marks), short[run])
        tags = np.zeros(len(run), np.uint64)
        tags[new] = marks[old] & TAG
        tags *= (
            is_in_order or count_equal(short)[run] == 1
        )  # Shuffled, equal rows may have swapped.
        has_all = bool(rows.is_labelled[counted].all())
        has_no_more = has_all and np.count_nonzero(rows.is_labelled[run]) == len(counted)
        if has_no_more and not is_in_order and not tags[rows.is_labelled[run]].any():
            self._has_new_outcome[run] = True  # Among a few categories, the same counts can recur.
        elif self._has_same_outcomes(digest, rows, run, tags):
            self._has_corrections |= has_no_more or bool(_has_changed(rows, run, tags).any())
            self.contained.update([digest.batch] * has_all)
            self._accept(digest.batch, run, counted)

    def _compare_marks(
        self, digest: BatchDigest, rows: KeyedRows, marks: np.ndarray, free: np.ndarray
    ) -> None:
        """Looks for those marks in any order, among the rows at the positions `free`."""
        old = digest.shorten(marks)
        nearest = np.searchsorted(rows.sorted_ids, old).clip(max=len(rows.ids) - 1)
        if not (len(free) and (digest.shorten(rows.sorted_ids[nearest]) == old).any()):
            return
        new = digest.shorten(rows.ids[free])
        # A small batch can lack equal rows by luck, though the fitted rows show that they occur.
        least = self._chance * min(len(free) / self._n_fitted, 1.0)
        chance = 0.0 if digest.key else chance_of_match(digest, marks, new + rows.tags[free], least)
        if chance is None:
            return
        # Rows are paired first with marks of the same label, and then with any that are left.
        same_marks, same_rows = pair(marks, new + rows.tags[free])
        left_marks, left_rows = np.delete(marks, same_marks), np.delete(free, same_rows)
        other_marks, other_rows = pair(digest.shorten(left_marks), np.delete(new, same_rows))
        known = np.append(free[same_rows], left_rows[other_rows])
        tags = np.append(marks[same_marks], left_marks[other_marks]) & TAG
        is_changed = _has_changed(rows, known, tags)
        # Different rows that share their features say nothing about changed labels.
        is_lookalike = is_changed & (
            not digest.key
            and may_be_lookalikes(len(other_marks), len(left_marks), np.delete(new, same_rows))
        )
        is_exact = bool(digest.key) or len(known) == digest.n_rows
        is_complete = len(digest.read_marks()) == digest.n_rows
        is_certain = is_complete and (is_exact or chance <= _MAX_CHANCE)
        is_open = ~self.is_counted[known] & ~self._has_new_outcome[known]
        if not is_certain:
            is_open &= (tags > 0) & rows.is_labelled[known] & (is_complete | ~is_lookalike)
        # Other batches may account for the overlap, so that what is left is chance.
        n_by_chance = 0 if is_certain or digest.key else 2 + 2 * chance * len(marks)
        if is_open.sum() <= n_by_chance:
            return
        if not self._has_same_outcomes(digest, rows, known, tags * ~is_lookalike):
            return
        if is_certain:
            is_old = is_exact | ~is_changed  # Otherwise a changed row more likely shares its mark.
            self._accept_tagged(digest, rows, known[is_old], tags[is_old])
        elif not self._batch.key:
            raise InputError(
                f"Some of these rows were counted in batch {digest.batch + 1:,}, and cannot be "
                f"told from the new ones. Give only the new rows, or {_ask_for_key()}."
            )
        elif not self._counts_no_label:
            self._counts_no_label = True
            warn(
                f"Some of these rows were counted in batch {digest.batch + 1:,}, whose keys the "
                "state lacks, so no label of this batch counts. Labels that arrive later will "
                "count."
            )

    def _accept_tagged(
        self, digest: BatchDigest, rows: KeyedRows, known: np.ndarray, tags: np.ndarray
    ) -> None:
        self._has_corrections |= bool(_has_changed(rows, known, tags).any())
        if len(known) == digest.n_rows and rows.is_labelled[known[tags > 0]].all():
            self.contained.add(digest.batch)
        self._accept(digest.batch, known, known[tags > 0])

    def _has_same_outcomes(
        self, digest: BatchDigest, rows: KeyedRows, known: np.ndarray, tags: np.ndarray
    ) -> bool:
        """`tags` are of the labels that the `known` rows had in the earlier batch, or else 0."""
        chances = rows.change_chances[known[(tags > 0) & rows.is_labelled[known]]]
        outcomes = _judge(int(_has_changed(rows, known, tags).sum()), chances, bool(digest.key))
        if outcomes == "unclear" and digest.key == self._batch.key and not self._counts_no_label:
            raise InputError(
                f"These rows have the {listing(digest.key) if digest.key else 'features'} of rows "
                f"in batch {digest.batch + 1:,}, and many have other labels. If those are new "
                f"outcomes, {_ask_for_key()}. If they are corrections, start another "
                f"{option('state')}."
            )
        self._has_new_outcome[known] |= outcomes != "same"
        return outcomes == "same"

    def _starts_with(self, position: int, earlier: BatchChecksums) -> bool:
        """Whether the first rows are a batch of a state of format 1. If so, it accepts them."""
        hashes, y = self._batch.unrounded_hashes[: earlier.n_rows], self._batch.y[: earlier.n_rows]
        known, labelled = np.arange(len(y)), np.flatnonzero(~np.isnan(y))
        if self.is_counted[known].all() or hash_in_order(np.sort(hashes)) != earlier.features:
            return False
        counted, is_changed = known, False
        if earlier.rows is not None:
            counted = labelled[pair(np.array(earlier.rows, float), hashes[labelled] >> 24)[1]]
        elif len(labelled) == len(y):
            is_changed = checksum(with_values(hashes, y)) != earlier.labels
        if is_changed and (self._batch.key or len(y) < _MIN_ROWS_TO_TELL):
            return False
        self._has_corrections |= is_changed
        self._accept(position, known, counted)
        return True


def _has_changed(rows: KeyedRows, known: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """Flags on the `known` rows that had a label, and now have another."""
    return (tags > 0) & rows.is_labelled[known] & (tags != rows.tags[known])


def _judge(n_changed: int, chances: np.ndarray, has_key: bool) -> Literal["same", "new", "unclear"]:
    """Whether some rows have their old outcomes, but for corrections, or new ones."""
    expected = float(chances.sum())
    n_corrections = min(max(2.0, _MAX_CORRECTED * len(chances)), expected / 3)
    if has_key:
        return "same" if n_changed <= max(2.0, n_corrections) else "unclear"
    if len(chances) < _MIN_ROWS_TO_TELL:
        return "new" if n_changed else "same"
    if n_changed <= n_corrections:
        return "same"
    is_as_drawn = n_changed >= min(0.6 * expected, expected - 2.5 * math.sqrt(expected))
    return "new" if is_as_drawn else "unclear"


def _ask_for_key() -> str:
    return f"give {option('key')} the columns that name a row, such as a customer and a month"
