"""Recognising the batches that a state knows only by checksums, with no digest of their rows."""

import zlib
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from starhull.graph import texts_of
from starhull.model.monitoring._digests import checksum
from starhull.model.monitoring._recognition import MIN_ROWS_TO_TELL, Recognition
from starhull.tables import Schema, with_values


@dataclass(frozen=True)
class BatchChecksums:
    """A checksum of a batch's features, and one of its counted rows with their labels.

    `rows` has a hash of each counted row's features, or is None if that was all of them.
    """

    n_rows: int
    features: str
    labels: int
    rows: tuple[int, ...] | None


def hash_unrounded(features: np.ndarray, schema: Schema) -> np.ndarray:
    hashes, texts = np.zeros(len(features), np.uint64), texts_of(features)
    for feature, values in zip(schema.features, np.asarray(features).T, strict=True):
        if feature.is_text:
            cells = (texts[int(position)] if position >= 0 else "" for position in values.tolist())
            values = np.array([zlib.crc32(cell.encode(errors="replace")) for cell in cells], float)
        hashes = with_values(hashes, values)
    return hashes


def recognise_by_checksums(
    recognition: Recognition,
    history: tuple[BatchChecksums, ...],
    hashes: np.ndarray,
    y: np.ndarray,
    has_key: bool,
) -> None:
    """Adds the latest of those batches that these rows are, or that they start with."""
    for batch, checksums in reversed(list(enumerate(history))):
        start = hashes[: checksums.n_rows]
        if len(start) < checksums.n_rows or recognition.is_counted[: checksums.n_rows].all():
            continue
        if sha256(np.sort(start).astype("<u8").tobytes()).hexdigest()[:24] != checksums.features:
            continue
        labelled = np.flatnonzero(~np.isnan(y[: checksums.n_rows]))
        counted = (
            np.arange(checksums.n_rows)
            if checksums.rows is None
            else _listed(start, labelled, checksums)
        )
        is_changed = len(labelled) == checksums.n_rows and checksums.rows is None
        is_changed &= checksum(with_values(start, y[: checksums.n_rows])) != checksums.labels
        if not (is_changed and (has_key or checksums.n_rows < MIN_ROWS_TO_TELL)):
            recognition.has_corrections |= is_changed
            recognition.accept(batch, slice(checksums.n_rows), counted)
            return


def _listed(hashes: np.ndarray, labelled: np.ndarray, checksums: BatchChecksums) -> np.ndarray:
    """Of rows with equal features, as many were counted as are listed."""
    unmatched, counted = Counter(checksums.rows), []
    for row, short in zip(labelled, (hashes[labelled] >> np.uint64(24)).tolist(), strict=True):
        counted += [row] * (unmatched[short] > 0)
        unmatched[short] -= 1
    return np.array(counted, np.intp)
