"""The `reproduce` command."""

from json import dumps
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from starhull.cli._arguments import Force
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
    json: bool = False,
) -> None:
    """Test the theory's claims by experiment, and plot them.

    The exit status is 3 if a measurement disagrees with its claim.

    Parameters
    ----------
    output
        The folder for the plots. Default: starhull-plots.
    json
        Print the results as JSON.
    """
    from starhull.theory import describe, plot_destinations, save_plot, to_json

    plots = plot_destinations(output, [name] if name else TITLES, force)
    documents, verdicts = [], []
    for each, plot in plots.items():
        outcome = run_experiment(each)
        save_plot(TITLES[each], outcome.panels, plot)
        verdicts += [check.agrees for check in outcome.checks]
        if json:
            documents.append(to_json(each, outcome.checks, plot.path))
        else:
            print(describe(each, outcome.checks, plot.path), flush=True)
    if json:
        print(dumps({"agrees": all(verdicts), "experiments": documents}, indent=2), flush=True)
    else:
        print(f"{sum(verdicts)} of {len(verdicts)} checks agree.", flush=True)
    if not all(verdicts):
        raise SystemExit(_DISAGREED)
