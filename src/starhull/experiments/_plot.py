"""An outcome as a PNG file. A bare `Figure` needs no screen and keeps no global state."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from starhull._runtime import replacing
from starhull.experiments._outcome import Subplot

_MARKERS = "os^Dv"
_DASHES = ("--", ":", "-.")
_MAX_MARKERS = 12


def save_plot(title: str, panels: list[Subplot], path: Path) -> None:
    """Draw the panels two to a row, and write the file atomically."""
    n_columns, n_rows = min(len(panels), 2), (len(panels) + 1) // 2
    figure = Figure(figsize=(1 + 4.6 * n_columns, 0.4 + 4.2 * n_rows), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    for position, panel in enumerate(panels, start=1):
        _draw(figure.add_subplot(n_rows, n_columns, position), panel)
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=120)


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
