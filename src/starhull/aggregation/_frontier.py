"""The trade-off between a mixture's loss and its cost, as members are added."""

from dataclasses import dataclass
from typing import Any

from starhull._runtime import InputError
from starhull.aggregation._mixture import Mixture
from starhull.aggregation._star import star

_SIZES = (1, 2, 3, 5, None)


@dataclass(frozen=True)
class Point:
    """The mixture of at most `max_models` members, with its mean loss and its cost."""

    max_models: int | None
    risk: float
    cost: float
    mixture: Mixture


class Frontier(list[Point]):
    """A list of points, which prints as a table."""

    def __repr__(self) -> str:
        lines = [f"{'at most':>7} {'members':>7} {'loss':>11} {'cost':>10}"]
        lines += [
            f"{point.max_models or 'any':>7} {len(point.mixture.members):>7} "
            f"{point.risk:>#11.5g} {point.cost:>10.3g}"
            for point in self
        ]
        return "\n".join([*lines, "", "These rows chose the mixtures, which favours larger ones."])


def frontier(predictions: Any, y: Any, costs: Any, **options: Any) -> Frontier:
    """Loss against cost, for mixtures of at most 1, 2, 3, 5 and any number of members.

    Parameters
    ----------
    predictions, y, costs
        As for `star`.
    **options
        Any other argument of `star` but `max_models`.

    Returns
    -------
    list
        Five points, each with `max_models`, `risk`, `cost` and `mixture`. It prints as a table.

    Examples
    --------
    >>> held_out = {"low": [0.0, 1.0], "high": [4.0, 5.0]}
    >>> points = frontier(held_out, [1.0, 2.0], {"low": 1, "high": 9}, loss="squared_error")
    >>> [(point.max_models, round(point.risk, 9), point.cost) for point in points[:2]]
    [(1, 1.0, 1.0), (2, 0.0, 10.0)]
    """
    if costs is None:
        raise InputError("A frontier needs costs: give one for each candidate.")
    if "max_models" in options:
        raise InputError("A frontier covers every size: leave out max_models.")
    points = Frontier()
    for size in _SIZES:
        mixture = star(predictions, y, max_models=size, costs=costs, **options)
        assert mixture.cost is not None
        points.append(Point(size, mixture.risk, mixture.cost, mixture))
    return points
