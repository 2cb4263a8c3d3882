"""What `monitor` remembers between batches, and the file that holds it."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from starhull._runtime import InputError, ModelFileError, option, replacing
from starhull.mixing import GainSequence, RiseTest
from starhull.model._records import checked
from starhull.model.monitoring._first_state import FirstSeen, upgraded
from starhull.model.monitoring._seen_rows import Seen

_FORMAT, _VERSION = "starhull monitor", 2
_DAMAGE = (ValueError, LookupError, TypeError, RecursionError, ModelFileError, zlib.error)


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
        The columns that were far from the training rows, and not ignored. It is "prediction" if
        the predictions were far although no column was.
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
    """`first_seen` and then `seen` have an entry for each of `batches`.

    `largest_unit` is the weight of the heaviest row or group so far. Both tests divide by it.
    """

    model: str
    confidence: float
    tolerance: float | None = None
    baseline: float | None = None
    rise: RiseTest = RiseTest()
    gain: GainSequence = GainSequence()
    largest_unit: float = 0.0
    first_seen: tuple[FirstSeen, ...] = ()
    seen: tuple[Seen, ...] = ()
    batches: tuple[Batch, ...] = ()

    def read(self, path: str | os.PathLike[str], is_weighted: bool) -> Self:
        """The state in that file, which must be for the same model. With no file, this one."""
        another = f"Give another path with {option('state')}, to start afresh."
        try:
            document = json.loads(Path(path).expanduser().read_bytes())
            if document["format"] != _FORMAT or document["version"] not in (1, _VERSION):
                raise ValueError
            document = upgraded(document, is_weighted) if document["version"] == 1 else document
            stored = checked(document, type(self), "state")
            stored._check()
        except FileNotFoundError:
            return self
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. {another}") from None
        except _DAMAGE:
            raise InputError(f"{path} is not a monitor's state, or is damaged. {another}") from None
        if stored.model != self.model:
            raise InputError(f"{path} is the state of another model. {another}")
        if stored.confidence != self.confidence:
            raise InputError(
                f"{path} was started with {option('confidence', stored.confidence)}, and a test is "
                f"valid only at the level that was set in advance. Use that. {another}"
            )
        settings = {}
        for name in ("tolerance", "baseline"):
            given, kept = getattr(self, name), getattr(stored, name)
            if stored.rise.n and given not in (None, kept):
                start = f"no {option(name)}" if kept is None else option(name, kept)
                raise InputError(
                    f"{path} was started with {start}, and its evidence is about that. Leave out "
                    f"{option(name)} to carry on. {another}"
                )
            settings[name] = kept if given is None else given
        return type(self)(**vars(stored) | settings)

    def write(self, path: str | os.PathLike[str]) -> None:
        document = {"format": _FORMAT, "version": _VERSION, **asdict(self)}
        text = json.dumps(document, allow_nan=False, separators=(",", ":"))
        with _writing(path), replacing(path) as scratch:
            scratch.write_text(text, "ascii")

    def _check(self) -> None:
        tests = (self.rise, RiseTest()), (self.gain, GainSequence())
        positions = list(range(len(self.first_seen), len(self.batches)))
        if (
            any(len(test.log_wealth) != len(fresh.log_wealth) for test, fresh in tests)
            or len(self.first_seen) > len(self.batches)
            or [seen.batch for seen in self.seen] != positions
            or any(seen.n_rows < 1 for seen in self.seen)
        ):
            raise ValueError
        for seen in self.seen:
            seen.read_labelled()
            seen.read_marks()
            seen.read_order()


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Waits for any other monitor on this state. The lock is a file beside it."""
    target = Path(path).expanduser().resolve()
    with ExitStack() as stack:
        with _writing(path):
            target.parent.stat()  # The lock would make a mistyped folder.
            stack.enter_context(FileLock(f"{target}.lock"))
        yield


@contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another path.") from None
