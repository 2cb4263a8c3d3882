"""One batch through the monitor: drift by column, and two tests that carry on between batches."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from numbers import Real
from typing import Any, Literal

import numpy as np

from starhull._runtime import InputError, listing, option, warn
from starhull.graph import texts_of, with_texts
from starhull.model._diagnostics import ScoredRows
from starhull.model._document import TableDocument
from starhull.model._drift import MIN_DRIFT_ROWS, DriftCounter, batch_lines, name_of_prediction
from starhull.model._profile import Drift
from starhull.model._summary import if_finite
from starhull.model.monitoring._checksums import recognise_by_checksums
from starhull.model.monitoring._digests import thinned
from starhull.model.monitoring._recognition import Recognition, find_starts
from starhull.model.monitoring._rows import BatchRows, read_batch, with_units
from starhull.model.monitoring._state import Batch, State, locked, read_state, write_state
from starhull.model.monitoring._tests import LossTests
from starhull.tables import Table

_MAX_CHECKED_ROWS = 20_000  # More would show no more drift.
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
        The member that the mixture is compared with. None if one model ships alone.
    kind : "finite-sample" or "asymptotic"
        Of the bound on the gain. It is asymptotic for a regression with no target range.
    confidence : float
    """

    batches: tuple[Batch, ...]
    batch: Batch
    is_repeat: bool
    drift: tuple[Drift, ...]
    expected_loss: float
    tolerated_loss: float | None
    rival: str | None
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
        """Whether the loss has risen, or this batch is far from the training rows."""
        return self.loss_has_risen or bool(self.batch.far_columns)

    def to_json(self) -> dict[str, Any]:
        """The result as plain dicts, lists, text and numbers."""
        answers = {
            name: getattr(self, name) for name in ("alarm", "loss_has_risen", "beats_winner")
        }
        drift = [column._asdict() for column in self.drift]
        plain = {name: value for name, value in asdict(self).items() if name not in _ONLY_IN_WORDS}
        return answers | json.loads(json.dumps(plain)) | {"drift": drift}


def monitor(
    document: TableDocument,
    table: Table,
    path: str | os.PathLike[str],
    confidence: float,
    key: list[str],
    ignore: list[str],
    tolerance: float | None,
    baseline: float | None,
) -> Monitoring:
    _check_options(document, confidence, ignore, tolerance, baseline)
    fingerprint = _fingerprint(document)
    fresh = State(
        model=fingerprint[:12].hex(),
        confidence=confidence,
        tolerance=None if tolerance is None else float(tolerance),
        baseline=None if baseline is None else float(baseline),
    )
    with locked(path):
        before = read_state(path, fresh, document.summary.weight is not None)
        names = _choose_key(key, before, table)
        rows = read_batch(document, table, before, names, secret=fingerprint[16:])
        result, state = _carry_on(document, rows, before, names, ignore)
        if not result.is_repeat or fresh.tolerance is not None or fresh.baseline is not None:
            write_state(path, state)
    return result


def _check_options(
    document: TableDocument, confidence: float, ignore: list[str], tolerance: Any, baseline: Any
) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"{option('confidence')} is between 0 and 1, not {confidence!r}.")
    if tolerance is not None and not (
        isinstance(tolerance, Real) and 0 <= float(tolerance) < math.inf
    ):
        raise InputError(
            f"{option('tolerance')} is a share from 0 up, such as 0.05, not {tolerance!r}."
        )
    if baseline is not None and not (isinstance(baseline, Real) and 0 < float(baseline) < math.inf):
        raise InputError(f"{option('baseline')} is a loss above 0, not {baseline!r}.")
    schema = document.schema
    names = [*dict.fromkeys(f.name for f in schema.features), name_of_prediction(schema)]
    if unknown := sorted(set(ignore).difference(names, (c.name for c in schema.columns))):
        raise InputError(
            f"{option('ignore')} names {listing(unknown)}, which the model lacks. Choose from "
            f"{listing(names)}."
        )


def _fingerprint(document: TableDocument) -> bytes:
    """It outlives saving, loading and calibrating. A state holds only its start."""
    summary = document.summary
    fit = [document.schema.target, summary.n_rows, summary.selection_loss, summary.members]
    return sha256(json.dumps(fit).encode()).digest()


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


def _carry_on(
    document: TableDocument, rows: BatchRows, state: State, key: tuple[str, ...], ignore: list[str]
) -> tuple[Monitoring, State]:
    earlier, is_labelled = _recognise(document, rows, state, key), ~np.isnan(rows.y)
    is_repeat = bool((earlier.is_known & (earlier.is_counted | ~is_labelled)).all())
    has_fitted_rows = _leave_out_fitted(document, rows, earlier)
    is_new = ~earlier.is_known
    counter = _count_drift(document, rows, is_new)
    drift, moved, far = _find_drift(document, counter, ignore)
    tests = LossTests(
        document,
        state,
        _is_weighted(document, rows, counter),
        bool(counter and counter.spans_calendar()),
    )
    if is_repeat and earlier.latest is not None:
        line = _repeated_line(state, earlier.latest, far, ignore)
    else:
        is_repeat, is_counted, loss = False, is_labelled & ~earlier.is_counted, None
        if rows.scored is not None and is_counted.any():
            scored = _take(with_units(rows.scored, document, rows), is_counted[is_labelled])
            state, loss = tests.count(state, scored)
        bound = state.gain.lower_bound(tests.ceiling, 1 - state.confidence)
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
        digest = rows.by_key[key].digest(len(state.batches), n_checked)
        history = thinned((*state.digests, digest), earlier.contained)
        state = replace(state, digests=history, batches=(*state.batches, line))
    result = Monitoring(
        batches=state.batches,
        batch=line,
        is_repeat=is_repeat,
        drift=drift,
        expected_loss=tests.expected,
        tolerated_loss=tests.tolerated,
        rival=tests.rival,
        kind="asymptotic" if tests.ceiling == math.inf else "finite-sample",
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


def _recognise(
    document: TableDocument, rows: BatchRows, state: State, key: tuple[str, ...]
) -> Recognition:
    """Finds the rows that came before, or refuses a batch in which they cannot be told."""
    sketch = document.sketch
    chance = 0.0 if sketch is None else sketch.chance
    earlier = Recognition(len(rows.y), chance, document.summary.n_rows)
    for digest in reversed(state.digests):
        if digest.key in rows.by_key:
            earlier.compare(digest, rows.by_key[digest.key])
    recognise_by_checksums(earlier, state.checksums, rows.unrounded_hashes, rows.y, bool(key))
    earlier.accept(None, rows.is_copy, rows.is_copy)
    name_rows = f"{option('key')} the columns that name a row, such as a customer and a month"
    for digest, doubt in earlier.doubts:
        batch = f"batch {digest.batch + 1:,}"
        if doubt == "outcomes" and digest.key == key:
            raise InputError(
                f"These rows have the {listing(key) if key else 'features'} of rows in {batch}, "
                f"and many have other labels. If those are new outcomes, give {name_rows}. If they "
                f"are corrections, start another {option('state')}."
            )
        if doubt == "overlap" and not key:
            raise InputError(
                f"Some of these rows were counted in {batch}, and cannot be told from the new "
                f"ones. Give only the new rows, or give {name_rows}."
            )
        if doubt == "overlap":
            warn(
                f"Some of these rows were counted in {batch}, whose keys the state lacks, so no "
                "label of this batch counts. Rows that later batches add to it will."
            )
            earlier.is_counted |= ~np.isnan(rows.y)
            break
    if earlier.has_corrections:
        warn(
            "Some rows were counted before with other labels, which stand: a test cannot take rows "
            f"back. To count the new ones instead, start another {option('state')}. If they are "
            f"new outcomes, give {name_rows}."
        )
    return earlier


def _leave_out_fitted(document: TableDocument, rows: BatchRows, earlier: Recognition) -> bool:
    """Takes the labels of training rows as counted, and tells whether there were any."""
    sketch, labelled = document.sketch, np.flatnonzero(~np.isnan(rows.y))
    if sketch is None or earlier.is_counted[labelled].all():
        return False
    hashes, n_fitted = rows.hashes, document.summary.n_rows
    sums, has_fitted_rows = np.append(np.uint64(0), hashes[labelled].cumsum()), False
    for start in find_starts(sums, n_fitted, sketch.checksum)[:1]:
        fitted = labelled[start : start + n_fitted]
        has_fitted_rows = not earlier.is_counted[fitted].all()
        earlier.accept(None, fitted, fitted)
    others = labelled[~earlier.is_counted[labelled]]
    if len(others) and (share := sketch.overlap(hashes[others])):
        warn(
            f"About {share:.0%} of these labelled rows were fitted, and cannot be told from the "
            "others, so no label of this batch counts. Rows that later batches add to it will. "
            f"To count the fresh rows now, give them alone, with another {option('state')}."
        )
        earlier.is_counted[others], has_fitted_rows = True, True
    return has_fitted_rows


def _take(scored: ScoredRows, marks: np.ndarray) -> ScoredRows:
    members = {name: values[marks] for name, values in scored.predictions.items()}
    return ScoredRows(scored.mixture, members, scored.target.take(np.flatnonzero(marks)))


def _count_drift(
    document: TableDocument, rows: BatchRows, is_new: np.ndarray
) -> DriftCounter | None:
    """Of the new rows if there are enough, since a file's old rows would hide a break in them."""
    weights = np.ones(len(is_new)) if rows.weights is None else rows.weights
    is_checked = weights > 0
    if np.count_nonzero((is_new & is_checked)[rows.sampled]) >= MIN_DRIFT_ROWS:
        is_checked &= is_new
    chosen = np.flatnonzero(is_checked[rows.sampled])
    if (profile := document.profile) is None or len(chosen) < MIN_DRIFT_ROWS:
        return None
    chosen = np.random.default_rng(0).permutation(chosen)[:_MAX_CHECKED_ROWS]
    values = with_texts(np.asarray(rows.values)[chosen], texts_of(rows.values))
    lines, positions = batch_lines(document.schema, values, document.root), rows.sampled[chosen]
    units = None if rows.groups is None else rows.groups[positions]
    n_rows = int(is_checked.sum())
    return DriftCounter.of(profile, document.schema, lines, weights[positions], units, n_rows)


def _find_drift(
    document: TableDocument, counter: DriftCounter | None, ignore: list[str]
) -> tuple[tuple[Drift, ...], tuple[Drift, ...], tuple[str, ...]]:
    """Each column's drift, the changes that are worth a mention, and the names that are alarms."""
    columns, prediction = (
        ([], None) if counter is None else counter.changes(document.task.is_logarithm)
    )
    changes = [*columns, prediction] if prediction else columns
    # A far column, or an ignored one that moved, accounts for a shift in the predictions.
    is_explained = any(d.is_far or (has_moved and d.column in ignore) for d, has_moved in columns)
    is_alone = prediction and prediction.drift.is_far and not is_explained
    drift = tuple(change.drift for change in ([changes[-1], *columns] if is_alone else columns))
    far = tuple(each.column for each in drift if each.is_far and each.column not in ignore)
    moved = tuple(each for each, has_moved in changes if has_moved and each.column not in far)
    return drift, moved, far


def _is_weighted(document: TableDocument, rows: BatchRows, counter: DriftCounter | None) -> bool:
    """Whether the batch's loss is to be compared with the fit's weighted loss."""
    summary = document.summary
    if rows.weights is not None or summary.largest_weight is None:
        return True
    if counter is not None and counter.looks_weighted():
        return True
    # The weights may have been left out, or these may be the rows that they stood for.
    return summary.weight is not None and summary.honest_loss > summary.expected_loss(False)[0]
