"""What an experiment returns: claims with their measurements, and the curves behind them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from starhull._runtime import Destination, InputError, as_json, marked_kind

Scale = Literal["linear", "log"]
Curves = Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Check:
    """A claim agrees with the experiment if `measured` lies from `low` to `high`."""

    claim: str
    quantity: str
    measured: float
    low: float = -inf
    high: float = inf

    @property
    def agrees(self) -> bool:
        return bool(np.isfinite(self.measured) and self.low <= self.measured <= self.high)

    def __str__(self) -> str:
        """The claim with its verdict, and under it the measurement and its tolerance."""
        allowed = f"{self.low:.6g} to {self.high:.6g}"
        if self.low == -inf:
            allowed = f"at most {self.high:.6g}"
        elif self.high == inf:
            allowed = f"at least {self.low:.6g}"
        return (
            f"  {'agrees' if self.agrees else 'DISAGREES':<9}  {self.claim}\n"
            f"{'':13}{self.quantity}: {self.measured:.6g} (allowed: {allowed})"
        )

    def to_json(self) -> dict[str, Any]:
        return as_json(self) | {"agrees": self.agrees}


@dataclass(frozen=True)
class Subplot:
    """Curves over `x`, by label: the `measured` ones, and those that `theory` predicts."""

    title: str
    x_label: str
    y_label: str
    x: ArrayLike
    measured: Curves
    theory: Curves = field(default_factory=dict)
    x_scale: Scale = "log"
    y_scale: Scale = "log"


@dataclass(frozen=True)
class Outcome:
    checks: list[Check] = field(default_factory=list)
    panels: list[Subplot] = field(default_factory=list)

    def check(self, claim: str, quantity: str, measured: float, **limits: float) -> None:
        self.checks.append(Check(claim, quantity, measured, **limits))

    def check_rate(self, claim: str, sizes: Any, values: Any, power: float, tol: float) -> None:
        """Check that `values` follow sizes ** power, by least squares on their logarithms."""
        is_positive = np.all(np.greater(values, 0))
        slope = np.polyfit(np.log(sizes), np.log(values), 1)[0] if is_positive else np.nan
        self.check(claim, "log-log slope", float(slope), low=power - tol, high=power + tol)

    def plot(self, *fields: Any, **scales: Any) -> None:
        """Add a `Subplot` with these fields."""
        self.panels.append(Subplot(*fields, **scales))


_MARKERS = "os^Dv"
_DASHES = ("--", ":", "-.")
_MAX_MARKERS = 12
# Earlier releases left no mark, but drew 672 or 1,224 pixels wide at 120 dots an inch.
_MARK = rb"Software\0starhull"
_EARLIER_MARK = rb"(?<=IHDR)\0\0(\x02\xa0|\x04\xc8).{,40}Matplotlib.{,80}pHYs\0\0\x12\x74"
_PLOT = marked_kind(
    "a plot of an experiment", (".png",), rb"\x89PNG.{,60}(%s|%s)" % (_MARK, _EARLIER_MARK)
)


def plot_destinations(folder: Path, names: Iterable[str], force: bool) -> dict[str, Destination]:
    """Make the folder, and check the file of each experiment in it."""
    try:
        folder.expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        cause = str(error.strerror).lower()
        raise InputError(f"Cannot make the folder {folder}: {cause}. Give -o another.") from error
    return {name: Destination(folder / f"{name}.png", _PLOT, force, (), "output") for name in names}


def save_plot(title: str, panels: list[Subplot], destination: Destination) -> None:
    """Draw the panels two to a row, and write the file atomically."""
    n_columns, n_rows = min(len(panels), 2), (len(panels) + 1) // 2
    # Unlike pyplot, a bare Figure needs no screen and keeps no global state.
    figure = Figure(figsize=(1 + 4.6 * n_columns, 0.4 + 4.2 * n_rows), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    for position, panel in enumerate(panels, start=1):
        _draw(figure.add_subplot(n_rows, n_columns, position), panel)
    with destination.writing() as scratch:
        figure.savefig(scratch, format="png", dpi=120, metadata={"Software": "starhull"})


def _draw(axes: Axes, panel: Subplot) -> None:
    has_markers = np.size(panel.x) <= _MAX_MARKERS
    for (label, y), marker in zip(panel.measured.items(), _MARKERS, strict=False):
        # Hollow markers show through one another where curves coincide.
        shape = marker if has_markers else ""
        axes.plot(panel.x, y, marker=shape, fillstyle="none", ms=8, label=label)
    for (label, y), dashes in zip(panel.theory.items(), _DASHES, strict=False):
        axes.plot(panel.x, y, dashes, color="0.25", linewidth=1.2, label=label)
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    axes.set(xscale=panel.x_scale, yscale=panel.y_scale)
    if has_markers:
        ticks = np.asarray(panel.x)
        axes.set_xticks(ticks, [f"{tick:,.10g}" for tick in ticks])
        axes.set_xticks([], minor=True)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=2, frameon=False)
