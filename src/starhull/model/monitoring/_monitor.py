"""One batch through the monitor: drift by column, and two tests that carry on between batches."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import Any, Literal

import numpy as np

from starhull._runtime import (
    CONFIDENCE,
    POSITIVE,
    InputError,
    as_json,
    if_finite,
    listing,
    number,
    option,
)
from starhull.model._archive import Document
from starhull.model._comparison import Comparison
from starhull.model._document import EstimatorDocument, TableDocument
from starhull.model._drift import MIN_DRIFT_ROWS, DriftCounter, name_of_prediction
from starhull.model._json import encode
from starhull.model._profile import Drift
from starhull.model.monitoring._digests import thinned
from starhull.model.monitoring._loss_tests import LossTests
from starhull.model.monitoring._recognition import Recognition
from starhull.model.monitoring._rows import BatchRows
from starhull.model.monitoring._state import Batch, State, locked, read_state, write_state
from starhull.model.scoring._rival import Rival
from starhull.tables import Table

_TOLERANCE = number("a share from 0 up, such as 0.05", lambda share: 0 <= share < math.inf)
_ONLY_IN_WORDS = ("moved", "n_old_rows", "has_fitted_rows")  # These are no keys of `--json`.


@dataclass(frozen=True, kw_only=True)
class Monitoring:
    """What `TableModel.monitor` returns.

    Attributes
    ----------
    batches : tuple of Batch
        The history, with this batch last unless it `is_repeat`.
    batch : Batch
        This one's line, with the tests as they stand now.
    is_repeat : bool
        Whether it had been counted before, so that nothing changed.
    drift : tuple of Drift
        For each column, the farthest first, and for the prediction if it alone is far. Empty for
        under 50 rows, or a model with no profile. Of a file that grew, it is about the new rows.
    expected_loss, tolerated_loss : float
        The baseline, and what the test of a rise allows. The latter is None for a loss that can
        be negative, which has no such test.
    rival : str or None
        What the model is compared with: the model of `against`, or else its best member. None if
        one model ships alone.
    comparison : Comparison or None
        With `against`, the gain over that model on all the labelled rows so far. Its bounds hold
        however often they are read. None until there are labels.
    kind : "finite-sample" or "asymptotic"
        Of the bound on the gain. It is asymptotic with `against`, and for a regression with no
        target range.
    confidence : float
    """

    batches: tuple[Batch, ...]
    batch: Batch
    is_repeat: bool
    drift: tuple[Drift, ...]
    expected_loss: float
    tolerated_loss: float | None
    rival: str | None
    comparison: Comparison | None
    kind: Literal["finite-sample", "asymptotic"]
    confidence: float
    # What the report says besides: the changes that raise no alarm, and the rows left out.
    moved: tuple[Drift, ...]
    n_old_rows: int
    has_fitted_rows: bool

    @property
    def loss_has_risen(self) -> bool:
        """Whether the labelled rows so far show a loss above the tolerated one."""
        return (self.batch.evidence or 0.0) >= 1 / (1 - self.confidence)

    @property
    def beats_winner(self) -> bool:
        """Whether they show that the mixture has had a lower risk than its `rival`."""
        return (self.batch.gain or 0.0) > 0

    @property
    def alarm(self) -> bool:
        """Whether the loss has risen, the batch is far from training, or `against` is better."""
        is_beaten = self.comparison is not None and self.comparison.is_worse
        return self.loss_has_risen or bool(self.batch.far_columns) or is_beaten

    def to_json(self) -> dict[str, Any]:
        """The result as plain dicts, lists, text and numbers."""
        answers = {
            name: getattr(self, name) for name in ("alarm", "loss_has_risen", "beats_winner")
        }
        drift = [column._asdict() for column in self.drift]
        plain = {name: value for name, value in asdict(self).items() if name not in _ONLY_IN_WORDS}
        comparison = self.comparison and self.comparison.to_json()
        return as_json(answers | plain | {"drift": drift, "comparison": comparison})


def monitor(
    document: TableDocument,
    table: Table,
    path: str | os.PathLike[str],
    confidence: float,
    key: list[str],
    ignore: list[str],
    tolerance: float | None,
    baseline: float | None,
    against: Any,
) -> Monitoring:
    schema, summary, fingerprint = document.schema, document.summary, _fingerprint(document)
    rival = None if against is None else Rival(against, document, table)
    fresh = State(
        model=fingerprint[:12].hex(),
        rival=_fingerprint(rival.document)[:12].hex() if rival else None,
        confidence=CONFIDENCE("confidence", confidence),
        tolerance=_TOLERANCE.unless_none("tolerance", tolerance),
        baseline=POSITIVE.unless_none("baseline", baseline),
    )
    names = [*dict.fromkeys(f.name for f in schema.features), name_of_prediction(schema)]
    if unknown := sorted(set(ignore).difference(names, (c.name for c in schema.columns))):
        raise InputError(
            f"{option('ignore')} names {listing(unknown)}, which the model lacks. Choose from "
            f"{listing(names)}."
        )
    with locked(path):
        state = read_state(path, fresh, summary.weight is not None)
        rows = BatchRows(document, table, state, key, fingerprint[16:], rival)
        result, state = _carry_on(document, rows, state, ignore, rival)
        if not result.is_repeat or tolerance is not None or baseline is not None:
            write_state(path, state)
    return result


def _fingerprint(document: Document) -> bytes:
    """It outlives saving, loading and calibrating. A state holds only its start."""
    if isinstance(document, EstimatorDocument):
        arrays: dict[str, np.ndarray] = {}
        graph = encode({}, document, arrays)
        return sha256(graph + b"".join(a.astype(float).tobytes() for a in arrays.values())).digest()
    summary = document.summary
    fit = [document.schema.target, summary.n_rows, summary.selection_loss, summary.members]
    return sha256(json.dumps(fit).encode()).digest()


def _carry_on(
    document: TableDocument, rows: BatchRows, state: State, ignore: list[str], rival: Rival | None
) -> tuple[Monitoring, State]:
    earlier = Recognition(document, rows, state)
    is_repeat = (earlier.is_known & (earlier.is_counted | ~rows.is_labelled)).all()
    repeated = earlier.latest if is_repeat else None
    has_fitted_rows, is_new = earlier.leave_out_fitted(), ~earlier.is_known
    counter = rows.count_drift(is_new)
    drift, moved, far = _find_drift(counter, ignore)
    tests = LossTests(document, state, rows.weights is not None, counter, rival)
    if repeated is not None:
        line = _repeated_line(state, repeated, far, ignore)
    else:
        is_counted, loss = rows.is_labelled & ~earlier.is_counted, None
        if rows.scored is not None and is_counted.any():
            state, loss = tests.count(state, rows, is_counted[rows.is_labelled])
        bound = state.gain.lower_bound(tests.deciding_ceiling, 1 - state.confidence)
        line = Batch(
            n_rows=len(is_new),
            n_labelled=int(is_counted.sum()),
            loss=loss,
            far_columns=far,
            evidence=state.rise.evidence if state.rise.n else None,
            measured_gain=state.gain.measured_gain,
            gain=if_finite(bound) if state.gain.n else None,
        )
        n_checked = int(is_new.sum()) if is_new.sum() >= MIN_DRIFT_ROWS else len(is_new)
        digest = rows.by_key[rows.key].digest(len(state.batches), n_checked)
        history = thinned((*state.digests, digest), earlier.contained)
        state = replace(state, digests=history, batches=(*state.batches, line))
    result = Monitoring(
        batches=state.batches,
        batch=line,
        is_repeat=repeated is not None,
        drift=drift,
        expected_loss=tests.expected,
        tolerated_loss=tests.tolerated,
        rival=tests.rival,
        comparison=tests.compare(state),
        kind="asymptotic" if tests.deciding_ceiling == math.inf else "finite-sample",
        confidence=state.confidence,
        moved=moved,
        n_old_rows=int(earlier.is_known.sum()),
        has_fitted_rows=has_fitted_rows,
    )
    return result, state


def _repeated_line(state: State, batch: int, far: tuple[str, ...], ignore: list[str]) -> Batch:
    line, latest = state.batches[batch], state.batches[-1]
    if any(digest.batch == batch and digest.n_new_rows < digest.n_rows for digest in state.digests):
        # Its new rows were checked then, and cannot be picked out now.
        far = tuple(name for name in line.far_columns if name not in ignore)
    # The tests speak of all the batches, so an old one must not bring back an old answer.
    return replace(
        latest, n_rows=line.n_rows, n_labelled=line.n_labelled, loss=line.loss, far_columns=far
    )


def _find_drift(
    counter: DriftCounter | None, ignore: list[str]
) -> tuple[tuple[Drift, ...], tuple[Drift, ...], tuple[str, ...]]:
    """Each column's drift, the changes that are worth a mention, and the names that are alarms."""
    columns, predictions = ([], []) if counter is None else counter.changes()
    # A far column, or an ignored one that moved, accounts for a shift in the predictions.
    is_explained = any(d.is_far or (has_moved and d.column in ignore) for d, has_moved in columns)
    alone = [change for change in predictions[:1] if change.drift.is_far and not is_explained]
    drift = tuple(change.drift for change in alone + columns)
    far = tuple(each.column for each in drift if each.is_far and each.column not in ignore)
    moved = (each for each, has_moved in columns + predictions[:1] if has_moved)
    return drift, tuple(each for each in moved if each.column not in far), far
