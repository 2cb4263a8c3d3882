"""A candidate's predictions at each of its stages, on every fold, and which stage to ship."""

from collections.abc import Sequence
from math import inf

import numpy as np

from starhull.fitting.selection._fitting import total_loss
from starhull.losses import Objective, Target


class StagePaths:
    """`paths[fold][stage]` predicts `targets[fold]`. A fold that stopped early has a short path."""

    def __init__(
        self, paths: Sequence[Sequence[np.ndarray]], targets: Sequence[Target], objective: Objective
    ) -> None:
        self._paths, self._targets, self._objective = paths, targets, objective
        self._losses = np.zeros((len(paths), max(map(len, paths))))
        for losses, path, target in zip(self._losses, paths, targets, strict=True):
            losses[: len(path)] = [total_loss(prediction, target, objective) for prediction in path]
            losses[len(path) :] = losses[len(path) - 1]
        # A fold stops where it starts to overfit, so only a stage that half of the folds reached
        # may ship. In time order the first fold has the most rows, so its stages count as well.
        n_stages = sorted(map(len, paths))[len(paths) // 2]
        if targets[0].time is not None:
            n_stages = max(n_stages, len(paths[0]))
        self._losses = self._losses[:, :n_stages]

    def best(self, without: int | None = None) -> int | None:
        """Over the folds, or all but one. None if no stage has a finite loss."""
        losses = self._losses if without is None else np.delete(self._losses, without, axis=0)
        totals = np.nan_to_num(losses.sum(axis=0), nan=inf, posinf=inf)
        return int(totals.argmin()) if np.isfinite(totals.min()) else None

    def at(self, fold: int, stage: int) -> np.ndarray:
        """A fold that stopped before that stage stays at its last."""
        return self._paths[fold][min(stage, len(self._paths[fold]) - 1)]

    def honest(self, fold: int) -> np.ndarray:
        """The fold's predictions at the stage that the other folds choose."""
        prediction = self.at(fold, self.best(without=fold) or 0)
        is_finite = np.isfinite(total_loss(prediction, self._targets[fold], self._objective))
        return prediction if is_finite else self.at(fold, self.best() or 0)
