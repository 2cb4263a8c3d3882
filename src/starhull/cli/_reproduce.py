"""The `reproduce` command."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from starhull.cli._arguments import Force, Json
from starhull.theory import TITLES, run_experiment

_DISAGREED = 3


def _check_name(_: object, name: str | None) -> None:
    if name is not None and name not in TITLES:
        raise ValueError(f"The experiments are {', '.join(TITLES)}.")


def reproduce(
    name: Annotated[
        str | None,
        Parameter(validator=_check_name, help=f"One of {', '.join(TITLES)}. Default: all."),
    ] = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")] = Path("starhull-plots"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Test the theory's claims by experiment, and plot them.

    The exit status is 3 if a measurement disagrees with its claim.

    Parameters
    ----------
    output
        The folder for the plots. Default: starhull-plots.
    """
    from starhull.report import print_line, print_object
    from starhull.theory import plot_destinations, save_plot

    experiments, verdicts = [], []
    for each, plot in plot_destinations(output, [name] if name else TITLES, force).items():
        outcome, title = run_experiment(each), TITLES[each]
        save_plot(title, outcome.panels, plot)
        verdicts += [check.agrees for check in outcome.checks]
        checks = [check.to_json() for check in outcome.checks]
        experiments.append({"name": each, "title": title, "plot": str(plot.path), "checks": checks})
        if not json:
            print(f"{each}: {title}", *outcome.checks, sep="\n")
            print_line(f"  Saved {plot.path}")
            print()
    if json:
        print_object({"agrees": all(verdicts), "experiments": experiments})
    else:
        print(f"{sum(verdicts)} of {len(verdicts)} checks agree.")
    sys.stdout.flush()
    if not all(verdicts):
        raise SystemExit(_DISAGREED)
