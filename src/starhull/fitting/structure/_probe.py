"""A small forest on a sample of rows, and how much harder it finds new groups or later rows."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np
from scipy.stats import chi2, rankdata
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from starhull._runtime import Deadline
from starhull.fitting._splits import ordered_folds
from starhull.fitting.learners._cross_fitting import inner_folds
from starhull.fitting.learners._entity_effects import left_out_effects
from starhull.fitting.structure._clues import Entity, as_columns
from starhull.losses import Target
from starhull.tables import Dataset, as_codes, standard_error

Subject = TypeVar("Subject")

_N_FOLDS = 3  # The probe only compares two kinds of split, so it need not be precise.
_MAX_COLUMNS_PER_SPLIT = 16  # More would slow it on a wide table.
_SHARE_OF_LIMIT = 0.07  # For all the comparisons of a fit.
_SECONDS_PER_CELL = 1.2e-6  # For one comparison.
_MAX_COLUMNS = 32  # More cost no more time, since each split tries only a few.
_MIN_SAMPLE = 600  # However short the time.
_USUAL_SAMPLE = 2_400  # Rows, if there is time.
_MAX_SAMPLE = 12_000  # A long table gives a twentieth of its rows, up to this.
_MIN_GROUPS_SAMPLED = 60  # Fewer would leave the standard error unsure.
_MIN_SERIES_SAMPLED = 12  # Each should keep enough rows to show its course.
_ROWS_PER_SPELL = 16  # Consecutive rows, whose common level a learner could take from the date.
_SHARE_OF_USUAL_ERRORS = 0.9  # The others may be holidays or spikes.
_STANDARD_ERRORS = 3.0  # A table is questioned several times, so two would often pass by chance.
_CHANCE_OF_DESIGN_EFFECT = 0.01  # That unrelated rows show one.


class Probe:
    """Like the portfolio's best, it can tell rows apart and so remember them. It reads no text."""

    def __init__(self, data: Dataset, n_trees: int = 12, leaf_size: int = 2) -> None:
        # The trees draw their thresholds uniformly, so they get ranks, with 0 for a blank.
        ranks = np.nan_to_num(rankdata(data.columns[:], axis=0, nan_policy="omit"))
        self._X = (ranks * ~data.columns.is_text).astype(np.float32)
        self.Y, self._n_trees, self._leaf_size = as_columns(data.target), n_trees, leaf_size

    def predict(
        self,
        groups: np.ndarray | None = None,
        times: np.ndarray | None = None,
        hidden: Iterable[int] = (),
    ) -> np.ndarray:
        """Out of fold, without the `hidden` features. In time, all but the last periods get NaN."""
        splits: Iterable[tuple[np.ndarray, np.ndarray]]
        if times is not None and np.ptp(times):  # These periods train on no less than a fold does.
            splits = islice(ordered_folds(times, None), _N_FOLDS - 1)
        else:
            codes = None if groups is None else as_codes(groups)
            folds = inner_folds(Target(self.Y[:, 0], groups=codes), _N_FOLDS)
            splits = (split for split in map(folds.rows, range(_N_FOLDS)) if all(map(len, split)))
        visible, predictions = self._X.copy(), np.full(self.Y.shape, np.nan)
        visible[:, list(hidden)] = 0
        tree = ExtraTreeRegressor(
            min_samples_leaf=self._leaf_size,
            max_features=min(1 + visible.shape[1] // 2, _MAX_COLUMNS_PER_SPLIT),
            random_state=np.random.RandomState(0),
        )
        with config_context(skip_parameter_validation=True):
            for train, test in splits:
                X, Y, held_out = np.asfortranarray(visible[train]), self.Y[train], visible[test]
                total = sum(
                    tree.fit(X, Y, check_input=False).predict(held_out, check_input=False)
                    for _ in range(self._n_trees)
                )
                predictions[test] = np.reshape(total, (len(test), -1)) / self._n_trees
        return predictions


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

    def keep_only(self, rows: np.ndarray) -> None:
        self._data, self._shuffled = self._data.take(rows), {}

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

    def of_groups(
        self, codes: np.ndarray, feature: int | None = None, hides: bool = False
    ) -> float:
        """`feature` is the position of the groups' own column, if it is a feature."""
        rows, probe, easy = self._on_shuffled(codes, _MIN_GROUPS_SAMPLED)
        groups, hidden = codes[rows], [feature] if hides and feature is not None else []
        errors = probe.Y - probe.predict(groups, hidden=hidden)
        easy = easy if feature is None else _or_levelled(easy, errors, groups)
        return _ratio((errors**2).sum(axis=1), easy, groups)

    def of_entity(self, entity: Entity) -> float:
        return self.of_groups(entity.codes, entity.feature, hides=entity.is_label)

    def design_effect(self, entity: Entity) -> float:
        """How many times the entities multiply the variance of a mean error, as in Kish."""
        rows, probe, _ = self._on_shuffled(entity.codes, _MIN_GROUPS_SAMPLED)
        groups, hidden = entity.codes[rows], [] if entity.feature is None else [entity.feature]
        errors = (probe.Y - probe.predict(groups, hidden=hidden))[:, 0]
        related, unrelated = (standard_error(errors, np.ones(len(rows)), g) for g in (groups, None))
        degrees = len(np.unique(groups)) - 1
        by_chance = chi2.isf(_CHANCE_OF_DESIGN_EFFECT, degrees) / degrees
        return (related / unrelated) ** 2 if related**2 > by_chance * unrelated**2 else 1.0

    def of_time(self, times: np.ndarray, series: Entity | None) -> float:
        groups = None if series is None else series.codes
        rows, probe, easy = self._on_shuffled(groups, _MIN_SERIES_SAMPLED)
        if not np.ptp(times := times[rows]):
            return 1.0
        errors = probe.Y - probe.predict(times=times)
        is_later = ~np.isnan(errors[:, 0])
        errors, times = errors[is_later], times[is_later]
        spells = as_codes(np.searchsorted(np.sort(times), times) // _ROWS_PER_SPELL)
        ratios = []
        # A few holidays or spikes can hide a drift that moves every other row.
        for limit in (np.inf, np.quantile(np.abs(errors), _SHARE_OF_USUAL_ERRORS)):
            hard = errors.clip(-limit, limit)
            levelled = _or_levelled(easy[is_later].clip(0, hard.shape[1] * limit**2), hard, spells)
            ratios.append(_ratio((hard**2).sum(axis=1), levelled, None))
        return max(ratios)

    def _on_shuffled(
        self, groups: np.ndarray | None, min_groups: int
    ) -> tuple[np.ndarray, Probe, np.ndarray]:
        """A sample of rows, a probe of them, and their losses in shuffled folds.

        It takes whole groups, since a row is easier only beside its own. Huge ones are thinned.
        """
        rows, random = np.arange(len(self._data)), np.random.default_rng(0)
        if groups is not None and len(rows) > self._size:
            sizes = np.bincount(groups)
            order = random.permutation(len(sizes))
            count = max(int(np.searchsorted(sizes[order].cumsum(), self._size)), min_groups)
            rows = np.flatnonzero(np.isin(groups, order[:count]))
        rows = np.sort(random.choice(rows, min(len(rows), self._size), replace=False))
        if (key := rows.tobytes()) not in self._shuffled:
            probe = Probe(self._data.take(rows))
            self._shuffled[key] = probe, ((probe.Y - probe.predict()) ** 2).sum(axis=1)
        return rows, *self._shuffled[key]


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
