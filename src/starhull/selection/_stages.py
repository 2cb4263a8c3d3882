"""A candidate's predictions at each of its stages, on every fold, and which stage to ship."""

from collections.abc import Sequence
from math import inf

import numpy as np
from scipy.special import expit, logit, softmax

from starhull.data import Target
from starhull.losses import Objective
from starhull.selection._fitting import total_loss

_LEAST_PROBABILITY = 1e-9  # So that its logarithm is finite.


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

    def best(self, without: int | None = None) -> int | None:
        """Over the folds, or all but one. None if no stage has a finite loss."""
        losses = self._losses if without is None else np.delete(self._losses, without, axis=0)
        totals = np.nan_to_num(losses.sum(axis=0), nan=inf, posinf=inf)
        return int(totals.argmin()) if np.isfinite(totals.min()) else None

    def at(self, fold: int, stage: int) -> np.ndarray:
        """A fold that stopped before that stage stays at its last."""
        return self._paths[fold][min(stage, len(self._paths[fold]) - 1)]

    def honest(self, fold: int, may_extend: bool) -> np.ndarray:
        """The fold's predictions at the stage that the other folds choose.

        If the fold stopped before it, that is because its own held-out rows showed it overfitting.
        The refit has no such warning, so the fold's path is extended to that stage.
        """
        stage = self.best(without=fold) or 0
        prediction = self.at(fold, stage)
        if may_extend and stage >= len(self._paths[fold]):
            with np.errstate(all="ignore"):
                prediction = np.maximum(self._extended(fold, stage), self._objective.floor)
        is_finite = np.isfinite(total_loss(prediction, self._targets[fold], self._objective))
        return prediction if is_finite else self.at(fold, self.best() or 0)

    def _extended(self, fold: int, stage: int) -> np.ndarray:
        """Its scores go on along their line, as far as those of the longer paths did along theirs.

        That multiple is fitted by least squares, with no target. The move is no larger than theirs.
        """
        path = self._paths[fold]
        longer = [other for other in self._paths if len(other) > stage]
        first, last, end = (
            self._scores(np.concatenate([other[index] for other in longer]))
            for index in (0, len(path) - 1, stage)
        )
        distance = np.sum((last - first) * (end - last)) / (np.sum((last - first) ** 2) or 1.0)
        reach = np.mean((end - last) ** 2)
        first, last = self._scores(path[0]), self._scores(path[-1])
        move = distance * (last - first)
        scores = last + move * np.sqrt(min(1.0, reach / (np.mean(move**2) or 1.0)))
        if self._objective.link == "logit":
            return expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)
        return np.exp(scores) if self._objective.link == "log" else scores

    def _scores(self, prediction: np.ndarray) -> np.ndarray:
        if self._objective.link != "logit":
            return np.log(prediction) if self._objective.link == "log" else prediction
        prediction = prediction.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        if prediction.ndim == 1:
            return logit(prediction)
        return np.log(prediction) - np.log(prediction).mean(axis=1, keepdims=True)
