"""All that is known of format 1 of the monitor's state: its layout, and how it hashed rows."""

import zlib
from collections import Counter
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from starhull.graph import texts_of
from starhull.model.monitoring._seen_rows import Recognition, checksum
from starhull.tables import Schema, with_values

_MIN_ROWS_TO_TELL = 10  # Fewer rows can recur by chance, with other labels.


@dataclass(frozen=True)
class FirstSeen:
    """A digest of a batch's features, and a checksum of its counted rows with their labels.

    `rows` has a hash of each counted row's features, or is None if that was all of them.
    """

    n_rows: int
    features: str
    labels: int
    rows: tuple[int, ...] | None


def upgraded(document: dict[str, Any], is_weighted: bool) -> dict[str, Any]:
    """In today's layout. A weighted gain was summed without its weights, so it starts again."""
    batches = zip(document["seen"], document["batches"], strict=True)
    changes = {
        "seen": [],
        "first_seen": [seen | {"n_rows": batch["n_rows"]} for seen, batch in batches],
        "gain": {} if is_weighted else document["gain"] | {"weight": document["gain"]["n"] + 0.0},
        "largest_unit": 0.0 if is_weighted else 1.0,
    }
    return document | changes


def hash_unrounded(features: np.ndarray, schema: Schema) -> np.ndarray:
    hashes, texts = np.zeros(len(features), np.uint64), texts_of(features)
    for feature, values in zip(schema.features, np.asarray(features).T, strict=True):
        if feature.is_text:
            cells = (texts[int(position)] if position >= 0 else "" for position in values.tolist())
            values = np.array([zlib.crc32(cell.encode(errors="replace")) for cell in cells], float)
        hashes = with_values(hashes, values)
    return hashes


def recognise_first(
    recognition: Recognition,
    history: tuple[FirstSeen, ...],
    hashes: np.ndarray,
    y: np.ndarray,
    has_key: bool,
) -> None:
    """Adds the latest of those batches that these rows are, or that they start with."""
    for batch, seen in reversed(list(enumerate(history))):
        start = hashes[: seen.n_rows]
        if len(start) < seen.n_rows or recognition.is_counted[: seen.n_rows].all():
            continue
        if sha256(np.sort(start).astype("<u8").tobytes()).hexdigest()[:24] != seen.features:
            continue
        labelled = np.flatnonzero(~np.isnan(y[: seen.n_rows]))
        counted = np.arange(seen.n_rows) if seen.rows is None else _listed(start, labelled, seen)
        is_changed = len(labelled) == seen.n_rows and seen.rows is None
        is_changed &= checksum(with_values(start, y[: seen.n_rows])) != seen.labels
        if not (is_changed and (has_key or seen.n_rows < _MIN_ROWS_TO_TELL)):
            recognition.has_corrections |= is_changed
            recognition.accept(batch, slice(seen.n_rows), counted)
            return


def _listed(hashes: np.ndarray, labelled: np.ndarray, seen: FirstSeen) -> np.ndarray:
    """Of rows with equal features, as many were counted as are listed."""
    unmatched, counted = Counter(seen.rows), []
    for row, short in zip(labelled, (hashes[labelled] >> np.uint64(24)).tolist(), strict=True):
        counted += [row] * (unmatched[short] > 0)
        unmatched[short] -= 1
    return np.array(counted, np.intp)
