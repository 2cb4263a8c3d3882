"""Choosing the mixture from held-out predictions, and refitting its members."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starhull._runtime import OUT_OF_TIME, InputError
from starhull.aggregation import Frontier, Mixture, check_limit, frontier, read_budget, star
from starhull.data import Target
from starhull.estimators import Referee, Ruling
from starhull.selection._cross_validation import CrossValidation, HeldOut, refit
from starhull.selection._fitting import Candidate


@dataclass(frozen=True, kw_only=True)
class Chooser:
    """`star`, with an estimator's settings."""

    max_models: int | None
    q_penalty: float
    n_jobs: int | None
    costs: Mapping[Any, float] | None = None
    latency_budget: float | None = None

    def __call__(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Mixture:
        return star(predictions, target.y, max_models=self.max_models, **self._options(target))

    def frontier(self, predictions: Mapping[Any, np.ndarray], target: Target) -> Frontier:
        """Of every size, and whatever the budget."""
        points = frontier(predictions, target.y, **self._options(target) | {"latency_budget": None})
        labelled: Any = {"classes": target.classes, "_floor": target.floor}
        return Frontier(replace(p, mixture=replace(p.mixture, **labelled)) for p in points)

    def affords(self, name: Any) -> bool:
        """Whether the candidate alone fits the budget."""
        return read_budget(self.costs, self.latency_budget, [name]).fits(np.array([0]))

    def check(self, target: Target) -> None:
        """Lets `star` refuse a setting or a target now, and not after all the fitting."""
        check_limit(self.latency_budget)
        guess = target.y.mean() if target.classes is None else 1 / len(target.classes)
        replace(self, costs=None, latency_budget=None)({"constant": target.repeat(guess)}, target)

    def _options(self, target: Target) -> dict[str, Any]:
        return {
            "loss": target.loss,
            "sample_weight": target.sample_weight,
            "classes": None if target.classes is None else np.arange(len(target.classes)),
            "target_range": target.target_range,
            "q_penalty": self.q_penalty,
            "costs": self.costs,
            "latency_budget": self.latency_budget,
            "n_jobs": self.n_jobs,
        }


@dataclass(frozen=True, eq=False)
class Selection:
    """The mixture, its fitted members in the same order, and why candidates were left out."""

    mixture: Mixture
    members: dict[Any, Any]
    failures: dict[Any, str]
    ruling: Ruling | None


def select(
    candidates: Sequence[Candidate],
    loop: CrossValidation,
    held_out: HeldOut,
    choose: Chooser,
    referee: Referee | None,
    already_fitted: Mapping[Any, Any],
) -> Selection:
    """Chooses and refits. A member that fails on all rows is left out, and the choice made anew."""
    target, failures, fitted = loop.target, dict(held_out.failures), dict(already_fitted)
    assert target is not None
    held_out_target = target.take(held_out.rows)
    while usable := {name: p for name, p in held_out.predictions.items() if name not in failures}:
        mixture = replace(choose(usable, held_out_target), _floor=target.floor)
        risks = dict(zip(usable, mixture.risks, strict=True))
        ruling = None
        if referee is not None:
            servable = (name for name in referee.ranking if name in usable and choose.affords(name))
            winner = next(servable, mixture.best)
            if mixture.members != [winner]:
                alone = replace(
                    mixture,
                    members=[winner],
                    weights=np.ones(1),
                    risk=float(risks[winner]),
                    gap=None,
                    cost=choose.costs[winner] if choose.costs else None,
                )
                ruling = referee.rule(mixture, alone, usable)
                mixture = mixture if ruling.is_allowed else alone
        waiting = [c for c in candidates if c.name in mixture.members and c.name not in fitted]
        for name, fit in refit(waiting, loop.X, target, loop.runner, loop.judge).items():
            if fit.failure is None:
                fitted[name] = fit.estimator
            else:
                failures[name] = f"{fit.failure} (when refitted on all rows)"
        if fitted.keys() >= set(mixture.members):
            names = [candidate.name for candidate in candidates]
            all_risks = np.array([risks.get(name, np.inf) for name in names])
            return Selection(
                replace(mixture, names=names, risks=all_risks, classes=target.classes),
                {name: fitted[name] for name in mixture.members},
                {name: failures[name] for name in names if name in failures},
                ruling,
            )

    # Data of the wrong type raises what any one of the candidates would have raised.
    wrong_type = all(reason.startswith("TypeError:") for reason in failures.values())
    raise (TypeError if wrong_type else InputError)(
        f"Every candidate failed; mend the data or a candidate.\n{list_failures(failures)}"
    )


def list_failures(failures: Mapping[Any, str]) -> str:
    """One line for each distinct reason."""
    names: dict[str, list[str]] = {}
    for name, reason in failures.items():
        names.setdefault(reason, []).append(str(name))
    if len(late := names.get(OUT_OF_TIME, [])) > 3:
        names[OUT_OF_TIME] = [f"{late[0]} and {len(late) - 1} more"]
    return "\n".join(f"  {', '.join(group)}: {reason}" for reason, group in names.items())
