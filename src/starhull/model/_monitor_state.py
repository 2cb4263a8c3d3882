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
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Seen:
    """A batch's features, as a digest, and the labelled rows of it that have been counted.

    While some rows still lack a label, `rows` lists a hash of each labelled one. Then it is None,
    and the digest `labels` is enough.
    """

    features: str
    labels: str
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

    def match(self, seen: Seen, labelled: np.ndarray) -> tuple[int | None, np.ndarray]:
        """The latest entry for this batch, if any, and marks on its labelled rows that are new.

        The same features with other labels are another batch.
        """
        for at in reversed(range(len(self.seen))):
            earlier = self.seen[at]
            if earlier.features != seen.features:
                continue
            if earlier.labels == seen.labels or not len(labelled):
                return at, np.zeros(len(labelled), bool)
            if earlier.rows is None:
                if seen.rows is not None:  # It was counted whole, and this is a part of it.
                    return at, np.zeros(len(labelled), bool)
                continue
            unmatched, is_new = Counter(earlier.rows), []
            for row in short_hashes(labelled):
                is_new.append(unmatched[row] <= 0)
                unmatched[row] -= 1
            if not any(is_new) or not +unmatched:
                return at, np.array(is_new)
        return None, np.ones(len(labelled), bool)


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
