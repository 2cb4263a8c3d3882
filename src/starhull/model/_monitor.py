"""One batch through the monitor: drift by column, and two tests that carry on between batches."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from starhull._runtime import InputError, option, warn
from starhull.certificates import loss_ceiling, range_of_loss
from starhull.data import Target
from starhull.losses import Poisson
from starhull.model._diagnostics import ScoredRows
from starhull.model._monitor_state import (
    Batch,
    Seen,
    State,
    checksum,
    digest,
    hash_rows,
    mark_new,
    short_hashes,
    with_values,
)
from starhull.model._profile import Drift, Tally
from starhull.model._summary import if_finite
from starhull.tables import Roles, Table, has_targets, read_roles

if TYPE_CHECKING:
    from starhull.model._table_model import TableModel

TOLERATED_RISE = 0.2  # A test set's loss often differs from the fit's estimate by a tenth.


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
        For each column, the farthest first. Empty for under 50 rows, or a model with no profile.
    expected_loss, tolerated_loss : float
        What the fit expected, and what the test of a rise allows. The latter is None for a loss
        that can be negative, which has no such test.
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
        """Whether the loss has risen, or a column of this batch is far from the training rows."""
        return self.loss_has_risen or bool(self.batch.far_columns)

    def to_json(self) -> dict[str, Any]:
        """The result as plain dicts, lists, text and numbers."""
        answers = {
            name: getattr(self, name) for name in ("alarm", "loss_has_risen", "beats_winner")
        }
        drift = [column._asdict() for column in self.drift]
        return answers | json.loads(json.dumps(asdict(self))) | {"drift": drift}


class _Rows(NamedTuple):
    """`hashes` are of every row's features, and `labelled` the positions of the scored rows."""

    drift: list[Drift]
    hashes: np.ndarray
    labelled: np.ndarray
    scored: ScoredRows | None = None


def monitor(
    model: "TableModel",
    table: Table,
    path: str | os.PathLike[str],
    confidence: float,
    key: list[str],
    ignore: list[str],
    tolerance: float | None,
    baseline: float | None,
) -> Monitoring:
    if not 0 < confidence < 1:
        raise InputError(f"{option('confidence')} is between 0 and 1, not {confidence!r}.")
    state = State(model=_fingerprint(model), confidence=confidence).read(path)
    tests, rows = _Tests(model), _read(model, table)
    labelled = rows.hashes[rows.labelled]
    with_labels = labelled if rows.scored is None else with_values(labelled, rows.scored.target.y)
    seen, labels = Seen(digest(rows.hashes), 0, ()), checksum(with_labels)
    at = state.find(seen.features, labels, len(rows.hashes))
    earlier = seen if at is None else state.seen[at]
    is_new = mark_new(labelled, earlier.rows)
    if is_repeat := at is not None and not is_new.any():
        if earlier.rows is None and len(labelled) == len(rows.hashes) and labels != earlier.labels:
            warn(
                "These rows were counted before with other labels, which stand: a test cannot "
                f"take rows back. To count the new ones instead, start another {option('state')}."
            )
    else:
        counted = (*(earlier.rows or ()), *short_hashes(labelled[is_new]))
        listed = None if len(counted) == len(rows.hashes) else counted
        seen = Seen(seen.features, checksum(with_labels[is_new], earlier.labels), listed)
        # Only the latest entry of a batch needs its list of rows.
        kept = (replace(old, rows=()) if j == at else old for j, old in enumerate(state.seen))
        state = replace(tests.count(state, rows, is_new), seen=(*kept, seen))
        state.write(path)
    # The tests speak of all the batches, so an old one must not bring back an old answer.
    latest, own = state.batches[-1], state.batches[at if is_repeat and at is not None else -1]
    return Monitoring(
        batches=state.batches,
        batch=replace(
            own, evidence=latest.evidence, measured_gain=latest.measured_gain, gain=latest.gain
        ),
        is_repeat=is_repeat,
        drift=tuple(rows.drift),
        expected_loss=model.summary.honest_loss,
        tolerated_loss=tests.tolerated,
        rival=tests.rival,
        kind="asymptotic" if tests.ceiling == math.inf else "finite-sample",
        confidence=confidence,
    )


def _fingerprint(model: "TableModel") -> str:
    """It outlives saving, loading and calibrating."""
    summary = model.summary
    fit = [model.schema.target, summary.n_rows, summary.selection_loss, summary.members]
    return sha256(json.dumps(fit).encode()).hexdigest()[:24]


def _read(model: "TableModel", table: Table) -> _Rows:
    schema, profile = model.schema, model._attachments.profile
    roles = Roles(model.summary.weight, model.summary.group)
    scoring = table.match([schema.target, *roles.headers], [schema.target, *roles.headers])
    needed = [table.names[0], *schema._reader.needed_from(table), *scoring]
    with table.parse(table.in_order(needed)) as whole:
        parsed, test = whole.without_totals(), None
        parsed = parsed.take(~parsed.blank_rows())  # They only separate others.
        if schema.target in scoring and has_targets(parsed[schema.target], schema):
            table.require(roles.headers)
            test = model._read_targets(read_roles(parsed, roles).without_zero_weights())
        tally, hashes, members = profile and Tally(profile, schema), [], []
        for values, _ in schema._reader.read(parsed):
            features = schema._features(values)
            hashes.append(hash_rows(features, schema))
            members += [] if test is None else [model._predict_members(features)]
            if tally:
                tally.add(values)
    rows = _Rows(tally.drifts() if tally else [], np.concatenate(hashes), np.arange(0))
    if test is None:
        return rows
    used = np.searchsorted(parsed.positions, test.rows.parsed.positions)
    predictions = {name: np.concatenate([m[name] for m in members])[used] for name in members[0]}
    scored = ScoredRows(model._mixture(), predictions, test.target)
    return rows._replace(labelled=used, scored=scored)


class _Tests:
    """What the two tests need of a model. All of it was fixed before any batch was seen."""

    def __init__(self, model: "TableModel") -> None:
        summary, mixture = model.summary, model._mixture()
        self._max_weight = summary.max_weight or summary.largest_weight
        is_testable = summary.honest_loss > 0 and not isinstance(mixture.loss, Poisson)
        self.tolerated = (1 + TOLERATED_RISE) * summary.honest_loss if is_testable else None
        # The leaderboard starts with the winner.
        best, weight = next(iter(summary.members.items()))
        self.rival = best if len(summary.members) > 1 else None
        n_classes = len(model.schema.classes or ())
        loss_range = range_of_loss(mixture.loss, mixture.target_range, n_classes)
        self.ceiling = loss_ceiling(mixture.loss, loss_range, 1 - weight)

    def count(self, state: State, rows: _Rows, is_new: np.ndarray) -> State:
        rise, gain, loss = state.rise, state.gain, None
        if rows.scored is not None and is_new.any():
            mixture, target = rows.scored.mixture, rows.scored.target.take(np.flatnonzero(is_new))
            members = {name: values[is_new] for name, values in rows.scored.predictions.items()}
            with np.errstate(over="ignore"):
                losses = mixture.loss.value(mixture.combine(members), target.y)
                if not np.isfinite(losses @ losses):
                    raise InputError("Some rows' loss overflows. Correct their extreme values.")
            loss = float(np.average(losses, weights=target.sample_weight))
            if self.tolerated is not None:
                rise = rise.after(self._by_unit(losses / self.tolerated - 1, target))
            if self.rival is not None:
                shortfalls = losses - mixture.loss.value(members[self.rival], target.y)
                gain = gain.after(self._by_unit(shortfalls, target), self.ceiling)
        bound = gain.lower_bound(self.ceiling, 1 - state.confidence) if gain.n else -math.inf
        batch = Batch(
            n_rows=len(rows.hashes),
            n_labelled=int(is_new.sum()),
            loss=loss,
            far_columns=tuple(drift.column for drift in rows.drift if drift.is_far),
            evidence=rise.evidence if rise.n else None,
            measured_gain=-gain.total / gain.n if gain.n else None,
            gain=if_finite(bound),
        )
        return replace(state, rise=rise, gain=gain, batches=(*state.batches, batch))

    def _by_unit(self, values: np.ndarray, target: Target) -> np.ndarray:
        """Weighted, as a mean for each group, and shuffled, since a file may be sorted by label."""
        if target.sample_weight is not None and self._max_weight is not None:
            values = values * np.minimum(target.sample_weight / self._max_weight, 1.0)
        if target.groups is not None:
            groups = np.unique(target.groups, return_inverse=True)[1]
            values = np.bincount(groups, values) / np.bincount(groups)
        return np.random.default_rng(0).permutation(values)
