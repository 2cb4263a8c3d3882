"""What a model file keeps so that test rows can be scored as the fit scored its own."""

from dataclasses import dataclass
from math import inf
from typing import Any, Self

import numpy as np

from starhull._runtime import InputError
from starhull.losses import STORED_LOSSES, Loss, SquaredLog, has_log_link
from starhull.mixing import Mixture
from starhull.model._records import checked, damaged
from starhull.model._summary import Summary


@dataclass(frozen=True)
class _Stored:
    members: tuple[str, ...]
    winner: str
    loss: str | None
    parameters: dict[str, float]
    target_range: tuple[float, ...] | None


@dataclass(frozen=True)
class Scoring:
    """`members` are in the order of the predictor's. `loss` is None for a user's own."""

    members: tuple[str, ...]
    winner: str
    loss: Loss | None
    target_range: tuple[float, float] | None

    @property
    def least_target(self) -> float:
        """Under which the loss is not defined."""
        return 0.0 if has_log_link(self.loss) or isinstance(self.loss, SquaredLog) else -inf

    def mixture(self, summary: Summary, n_classes: int) -> Mixture:
        """The mixture as `certify` takes it. Classes are their indices; regression has none."""
        if self.loss is None:
            raise InputError(
                f"This model was fitted with your own loss, {summary.loss}, and a model file "
                "holds no code. Evaluate the model that fit_table returns, or give it test=."
            )
        board = summary.leaderboard
        return Mixture(
            members=list(self.members),
            weights=np.array([summary.members[name] for name in self.members]),
            best=self.winner,
            risk=summary.selection_loss,
            risks=np.array([inf if line.loss is None else line.loss for line in board]),
            names=[line.name for line in board],
            loss=self.loss,
            classes=np.arange(n_classes) if n_classes else None,
            target_range=self.target_range,
        )

    def to_json(self) -> dict[str, Any]:
        # A subclass may compute anything, so it is never taken for its parent.
        name = next((n for n, kind in STORED_LOSSES.items() if type(self.loss) is kind), None)
        parameters = {} if name is None else vars(self.loss)
        return {
            "members": list(self.members),
            "winner": self.winner,
            "loss": name,
            "parameters": {key: float(value) for key, value in parameters.items()},
            "target_range": self.target_range and list(self.target_range),
        }

    @classmethod
    def from_json(cls, plain: Any, summary: Summary) -> Self:
        stored = checked(plain, _Stored, "scoring")
        if (
            stored.loss not in (None, *STORED_LOSSES)
            or sorted(stored.members) != sorted(summary.members)
            or stored.winner not in [line.name for line in summary.leaderboard]
            or (stored.target_range is not None and len(stored.target_range) != 2)
        ):
            raise damaged("scoring")
        try:
            loss = STORED_LOSSES[stored.loss](**stored.parameters) if stored.loss else None
        except (TypeError, InputError):
            raise damaged("loss") from None
        return cls(stored.members, stored.winner, loss, stored.target_range)
