"""What `monitor` remembers between batches, and the file that holds it."""

import os
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from starhull._runtime import InputError, option, replacing
from starhull.mixing import GainSequence, RiseTest
from starhull.model._json import decode, encode, parse
from starhull.model._migrate import migrate_state
from starhull.model.monitoring._digests import BatchChecksums, BatchDigest

_HEADER = {"format": "starhull monitor", "version": 2}
# What reading raises on a file that is no state.
_DAMAGE = (ArithmeticError, LookupError, RecursionError, TypeError, ValueError, zlib.error)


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
        Over the rival on all labelled rows so far, and a lower bound on it.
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
    """`checksums` and then `digests` have an entry for each of `batches`.

    `largest_unit` is the weight of the heaviest row or group so far. Both tests divide by it.
    """

    model: str
    rival: str | None = None
    confidence: float
    tolerance: float | None = None
    baseline: float | None = None
    rise: RiseTest = RiseTest()
    gain: GainSequence = GainSequence()
    largest_unit: float = 0.0
    checksums: tuple[BatchChecksums, ...] = ()
    digests: tuple[BatchDigest, ...] = ()
    batches: tuple[Batch, ...] = ()

    def check(self) -> None:
        """Raises a ValueError, or an error of unpacking, if its parts do not fit each other."""
        tests = (self.rise, RiseTest()), (self.gain, GainSequence())
        positions = list(range(len(self.checksums), len(self.batches)))
        if (
            any(len(test.log_wealth) != len(fresh.log_wealth) for test, fresh in tests)
            or not all(0 <= test.n < 2**62 for test, _ in tests)
            or len(self.checksums) > len(self.batches)
            or [digest.batch for digest in self.digests] != positions
            or any(digest.n_rows < 1 for digest in self.digests)
        ):
            raise ValueError
        for digest in self.digests:
            digest.read_labelled()
            digest.read_marks()


def read_state(path: str | os.PathLike[str], fresh: State, is_weighted: bool) -> State:
    """The state in that file, which must agree with `fresh`. With no file, `fresh` itself."""
    another = f"Give another path with {option('state')}, to start afresh."
    try:
        plain = migrate_state(parse(Path(path).expanduser().read_bytes()), is_weighted)
        if any(plain[key] != value for key, value in _HEADER.items()):
            raise ValueError
        stored = decode(plain, State)
        stored.check()
    except FileNotFoundError:
        return fresh
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {another}") from None
    except _DAMAGE:
        raise InputError(f"{path} is not a monitor's state, or is damaged. {another}") from None
    if stored.model != fresh.model:
        raise InputError(f"{path} is the state of another model. {another}")
    if stored.rival != fresh.rival:
        if stored.gain.n or stored.rise.n:
            start = "no" if stored.rival is None else "another model as" if fresh.rival else "an"
            raise InputError(
                f"{path} was started with {start} {option('against')}, and its evidence is about "
                f"that. Give the same for every batch. {another}"
            )
        stored = replace(stored, rival=fresh.rival)
    if stored.confidence != fresh.confidence:
        raise InputError(
            f"{path} was started with {option('confidence', stored.confidence)}, and a test is "
            f"valid only at the level that was set in advance. Use that. {another}"
        )
    for name in ("tolerance", "baseline"):
        wanted, started_with = getattr(fresh, name), getattr(stored, name)
        if wanted in (None, started_with):
            continue
        if stored.rise.n:
            start = f"no {option(name)}" if started_with is None else option(name, started_with)
            raise InputError(
                f"{path} was started with {start}, and its evidence is about that. Leave out "
                f"{option(name)} to carry on. {another}"
            )
        stored = replace(stored, **{name: wanted})
    return stored


def write_state(path: str | os.PathLike[str], state: State) -> None:
    with _writing(path), replacing(path) as scratch:
        scratch.write_bytes(encode(_HEADER, state, {}))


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
