"""An experiment's curves as a PNG file."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from starhull._runtime import Destination, InputError, marked_kind
from starhull.theory.experiments._outcome import Subplot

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
