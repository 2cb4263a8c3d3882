"""What `monitor` remembers between batches, and how it knows a batch that it has seen."""

import json
import os
import zlib
from collections import Counter
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Self

import numpy as np

from starhull._runtime import InputError, ModelFileError, option, replacing
from starhull.certificates import GainSequence, RiseTest
from starhull.graph import texts_of
from starhull.model._records import checked
from starhull.tables import Schema

_FORMAT, _VERSION = "starhull monitor", 1
_MIN_ROWS_TO_TELL = 10
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Seen:
    """A digest of a batch's features, and the rows that have been counted.

    `labels` is a checksum of those rows with their labels. `rows` has a hash of each one's
    features, or is None once that is all of them.
    """

    features: str
    labels: int
    rows: tuple[int, ...] | None


@dataclass(frozen=True, kw_only=True)
class Batch:
    """One line of a monitor's history.

    Attributes
    ----------
    n_rows, n_labelled : int
        The batch's rows, and those whose labels were counted.
    loss : float or None
        Their mean loss.
    far_columns : tuple of str
        The columns that were far from the training rows.
    evidence : float or None
        That the loss has risen, after this batch. It is an alarm from 1 / (1 - confidence) up.
    measured_gain, gain : float or None
        Over the winner on all labelled rows so far, and a lower bound on it.
    """

    n_rows: int
    n_labelled: int
    loss: float | None
    far_columns: tuple[str, ...]
    evidence: float | None
    measured_gain: float | None
    gain: float | None


@dataclass(frozen=True, kw_only=True)
class State:
    """`seen` and `batches` have an entry for each batch that was counted."""

    model: str
    confidence: float
    rise: RiseTest = RiseTest()
    gain: GainSequence = GainSequence()
    seen: tuple[Seen, ...] = ()
    batches: tuple[Batch, ...] = ()

    def read(self, path: str | os.PathLike[str]) -> Self:
        """The state in that file, which must be for the same model. With no file, this one."""
        another = f"Give another path with {option('state')}, to start afresh."
        try:
            document = json.loads(Path(path).expanduser().read_bytes())
            if document["format"] != _FORMAT or document["version"] != _VERSION:
                raise ValueError
            found = checked(document, type(self), "state")
            stakes = [len(test.log_wealth) for s in (found, self) for test in (s.rise, s.gain)]
            if stakes[:2] != stakes[2:] or len(found.seen) != len(found.batches):
                raise ValueError
        except FileNotFoundError:
            return self
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. {another}") from None
        except (ValueError, LookupError, TypeError, RecursionError, ModelFileError):
            raise InputError(f"{path} is not a monitor's state, or is damaged. {another}") from None
        if found.model != self.model:
            raise InputError(f"{path} is the state of another model. {another}")
        if found.confidence != self.confidence:
            raise InputError(
                f"{path} was started with {option('confidence', found.confidence)}, and a test is "
                f"valid only at the level that was set in advance. Use that. {another}"
            )
        return found

    def write(self, path: str | os.PathLike[str]) -> None:
        text = json.dumps({"format": _FORMAT, "version": _VERSION, **asdict(self)}, allow_nan=False)
        try:
            with replacing(path) as scratch:
                scratch.write_text(text, "ascii")
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from None

    def find(self, features: str, labels: int, n_rows: int) -> int | None:
        """The latest entry for this batch. A few rows can recur by chance, with other labels."""
        for at, earlier in reversed(list(enumerate(self.seen))):
            may_be_other = n_rows < _MIN_ROWS_TO_TELL and earlier.rows is None and bool(labels)
            if earlier.features == features and (earlier.labels == labels or not may_be_other):
                return at
        return None


def mark_new(hashes: np.ndarray, counted: tuple[int, ...] | None) -> np.ndarray:
    """Of rows with equal features, as many are old as have been counted."""
    if counted is None:
        return np.zeros(len(hashes), bool)
    if not counted:
        return np.ones(len(hashes), bool)
    unmatched, is_new = Counter(counted), []
    for row in short_hashes(hashes):
        is_new.append(unmatched[row] <= 0)
        unmatched[row] -= 1
    return np.array(is_new, bool)


def hash_rows(features: np.ndarray, schema: Schema) -> np.ndarray:
    """Equal for rows that the model cannot tell apart, whatever file they came in."""
    hashes, texts = np.zeros(len(features), np.uint64), texts_of(features)
    for feature, values in zip(schema.features, np.asarray(features).T, strict=True):
        if feature.is_text:
            own = (texts[int(at)] if at >= 0 else "" for at in values.tolist())
            values = np.array([zlib.crc32(text.encode(errors="replace")) for text in own], float)
        hashes = with_values(hashes, values)
    return hashes


def with_values(hashes: np.ndarray, values: np.ndarray) -> np.ndarray:
    bits = np.nan_to_num(values + 0.0, nan=np.inf).view(np.uint64)
    mixed = (hashes ^ bits ^ (bits >> np.uint64(32))) * _MULTIPLIER + np.uint64(1)
    return mixed ^ (mixed >> np.uint64(29))


def short_hashes(hashes: np.ndarray) -> tuple[int, ...]:
    return tuple((hashes >> np.uint64(24)).tolist())


def digest(hashes: np.ndarray) -> str:
    """Of the rows, in any order."""
    return sha256(np.sort(hashes).astype("<u8").tobytes()).hexdigest()[:24]


def checksum(hashes: np.ndarray, start: int = 0) -> int:
    """A sum, so that it is the same for rows that came in parts. It is 0 for none."""
    return (start + int(hashes.sum())) % 2**62
