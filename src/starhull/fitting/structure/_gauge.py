"""Measuring how much harder new groups, or later rows, are to predict than shuffled ones."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Self, TypeVar

import numpy as np
from scipy.stats import chi2

from starhull._runtime import Deadline
from starhull.fitting.learners._entity_effects import left_out_effects
from starhull.fitting.structure._cells import entity_codes
from starhull.fitting.structure._entity_clues import Entity
from starhull.fitting.structure._probe import Probe, probe_folds
from starhull.losses import Target
from starhull.tables import Dataset, standard_error

Subject = TypeVar("Subject")

_SHARE_OF_LIMIT = 0.07
_SECONDS_PER_CELL = 1.2e-6  # For one comparison, and with up to `_MAX_COLUMNS` columns.
_MAX_COLUMNS = 32
_MIN_SAMPLE = 600
_USUAL_SAMPLE = 2_400
_MAX_SAMPLE = 12_000
_MIN_GROUPS_SAMPLED = 60
_MIN_SERIES_SAMPLED = 12
_ROWS_PER_SPELL = 16
_SHARE_OF_USUAL_ERRORS = 0.9
_STANDARD_ERRORS = 3.0
_CHANCE_OF_DESIGN_EFFECT = 0.01


class Gauge:
    """Each `of_` method gives the probe's loss on harder splits over its loss on shuffled ones.

    That is 1 where chance could explain the difference.
    """

    def __init__(self, data: Dataset, deadline: Deadline) -> None:
        seconds = _SHARE_OF_LIMIT * deadline.seconds_allowed
        # There should be time for three comparisons.
        affordable = seconds / 3 / _SECONDS_PER_CELL / min(data.columns.shape[1] + 8, _MAX_COLUMNS)
        size = min(np.clip(len(data) // 20, _USUAL_SAMPLE, _MAX_SAMPLE), affordable)
        self._data, self._size = data, int(max(size, _MIN_SAMPLE))
        self._deadline = Deadline(seconds)
        self._shuffled: dict[bytes, tuple[Probe, np.ndarray]] = {}

    def on(self, data: Dataset) -> Self:
        """For other rows, within the same time."""
        gauge = copy(self)
        gauge._data, gauge._shuffled = data, {}
        return gauge

    def hardest(
        self, measure: Callable[[Subject], float], subjects: Sequence[Subject], material: float
    ) -> tuple[float, Subject | None]:
        """If any is materially harder. The first is the likeliest, and is always measured."""
        ratio, hardest = 1.0, None
        for rank, subject in enumerate(subjects):
            if rank and self._deadline.seconds_left < 0:
                break
            if (measured := measure(subject)) >= material * ratio:
                ratio, hardest = measured, subject
        return ratio, hardest

    def of_groups(self, groups: np.ndarray) -> float:
        rows = self._sample(groups, _MIN_GROUPS_SAMPLED)
        probe, easy = self._on_shuffled(rows)
        hard = probe.predict(probe_folds(Target(rows, groups=groups[rows])))
        return _ratio(probe.losses(hard), easy, groups[rows])

    def of_entity(self, entity: Entity) -> float:
        if entity.feature is None:
            return self.of_groups(entity.codes)
        rows = self._sample(entity.codes, _MIN_GROUPS_SAMPLED)
        (probe, easy), groups = self._on_shuffled(rows), entity.codes[rows]
        blind = probe.without([entity.feature] * entity.is_label)
        hard = blind.predict(probe_folds(Target(rows, groups=groups)))
        return _ratio(probe.losses(hard), _or_levelled(easy, probe.Y - hard, groups), groups)

    def design_effect(self, entity: Entity) -> float:
        """How many times the entities multiply the variance of a mean error, as in Kish."""
        rows = self._sample(entity.codes, _MIN_GROUPS_SAMPLED)
        probe, groups = self._on_shuffled(rows)[0], entity.codes[rows]
        blind = probe.without([] if entity.feature is None else [entity.feature])
        errors = (probe.Y - blind.predict(probe_folds(Target(rows, groups=groups))))[:, 0]
        related, unrelated = (standard_error(errors, np.ones(len(rows)), g) for g in (groups, None))
        degrees = len(np.unique(groups)) - 1
        by_chance = chi2.isf(_CHANCE_OF_DESIGN_EFFECT, degrees) / degrees
        return (related / unrelated) ** 2 if related**2 > by_chance * unrelated**2 else 1.0

    def of_time(self, times: np.ndarray, series: Entity | None) -> float:
        rows = self._sample(None if series is None else series.codes, _MIN_SERIES_SAMPLED)
        probe, easy = self._on_shuffled(rows)
        if not np.ptp(times := times[rows]):
            return 1.0
        errors = probe.Y - probe.predict(probe_folds(Target(rows, time=times)))
        is_later = ~np.isnan(errors[:, 0])
        errors, times = errors[is_later], times[is_later]
        spells = entity_codes(np.searchsorted(np.sort(times), times) // _ROWS_PER_SPELL)
        ratios = []
        # A few holidays or spikes can hide a drift that moves every other row.
        for limit in (np.inf, np.quantile(np.abs(errors), _SHARE_OF_USUAL_ERRORS)):
            hard = errors.clip(-limit, limit)
            levelled = _or_levelled(easy[is_later].clip(0, hard.shape[1] * limit**2), hard, spells)
            ratios.append(_ratio((hard**2).sum(axis=1), levelled, None))
        return max(ratios)

    def _on_shuffled(self, rows: np.ndarray) -> tuple[Probe, np.ndarray]:
        if (key := rows.tobytes()) not in self._shuffled:
            probe = Probe.of(self._data.take(rows))
            self._shuffled[key] = probe, probe.losses(probe.predict(probe_folds(Target(rows))))
        return self._shuffled[key]

    def _sample(self, groups: np.ndarray | None, min_groups: int) -> np.ndarray:
        """Whole groups, since a row is easier only beside its own. Huge ones are thinned."""
        rows, random = np.arange(len(self._data)), np.random.default_rng(0)
        if groups is not None and len(rows) > self._size:
            sizes = np.bincount(groups)
            order = random.permutation(len(sizes))
            count = max(int(np.searchsorted(sizes[order].cumsum(), self._size)), min_groups)
            rows = np.flatnonzero(np.isin(groups, order[:count]))
        return np.sort(random.choice(rows, min(len(rows), self._size), replace=False))


def _or_levelled(easy: np.ndarray, errors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The losses on shuffled rows or, if lower, those after learning each group's level.

    So small a forest learns little from an id or a date, where the portfolio would learn that much.
    """
    levelled = ((errors - left_out_effects(errors, groups)) ** 2).sum(axis=1)
    return min(easy, levelled, key=np.sum)


def _ratio(hard: np.ndarray, easy: np.ndarray, units: np.ndarray | None) -> float:
    """A few rows can hide a rise in a sum of squares, so each row's relative change counts too."""
    total = hard.sum()
    if units is not None:  # A row that is alone in its group is as hard either way.
        is_related = np.bincount(units)[units] > 1
        hard, easy, units = hard[is_related], easy[is_related], units[is_related]
    if not hard.any():
        return 1.0
    tiny = 0.1 * np.median(np.sqrt(hard)) + 1e-3 * np.sqrt(hard.mean()) + 1e-300
    relative = (np.sqrt(hard) - np.sqrt(easy)) / (np.sqrt(hard) + np.sqrt(easy) + tiny)
    if not any(
        rises.mean() > _STANDARD_ERRORS * standard_error(rises, np.ones(len(rises)), units)
        for rises in (hard - easy, relative)
    ):
        return 1.0
    return float(total / max(total - hard.sum() + easy.sum(), 1e-12 * total))
