"""Sample sizes on a terminal, and for scripts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import isfinite

from starhull.report._terminal import new_table, print_line, print_table
from starhull.report._text import counted, print_object
from starhull.theory import Plan, TableProblem

_METHODS = {"sgd": "one pass of SGD", "rlm": "a penalised fit (RLM)"}


def print_plans(
    plans: Sequence[Plan],
    settings: Mapping[str, float],
    problem: TableProblem | None = None,
    notes: Sequence[str] = (),
    *,
    as_json: bool,
) -> None:
    """`settings` holds the arguments that `plan` was given."""
    verdict = _verdict(plans[0], settings, problem)
    known = {name: value for name, value in settings.items() if isfinite(value)}
    notes = [*_about(problem), *notes] if problem else []
    if as_json:
        document = {
            "verdict": verdict,
            **{name: known.get(name) for name in settings},
            "plans": [asdict(found) for found in plans],
            "loss": problem and problem.loss,
            "table_rows": problem and len(problem.y),
            "notes": notes,
        }
        print_object(document)
        return
    print_line(verdict)
    print()
    table = new_table("Method", "Rows", "lambda", "alpha", "Step")
    for found in plans:
        numbers = ("" if v is None else f"{v:.4g}" for v in (found.lam, found.alpha, found.step))
        table.add_row(f"{found.method.upper()}, {found.assumes}", f"{found.n_rows:,}", *numbers)
    print_table(table)
    is_smooth = "smoothness" in known
    shown = [name for name in known if name != "excess" and (is_smooth or name != "loss_at_zero")]
    print_line(
        "Assumes independent rows and a convex"
        + (", nonnegative" if is_smooth else "")
        + " loss with "
        + ", ".join(f"{name.replace('_', ' ')} {known[name]:.4g}" for name in shown)
        + ". These are worst cases: real problems often need far fewer rows."
    )
    print_line(
        "RLM adds lambda |w|^2 to the mean loss; alpha is that penalty for starhull's models."
    )
    for note in notes:
        print_line(note)


def _verdict(best: Plan, settings: Mapping[str, float], problem: TableProblem | None) -> str:
    sentence = (
        f"With {counted(best.n_rows, 'row')}, {_METHODS[best.method]} comes on average within "
        f"{settings['excess']:g} of the best loss among weights of norm up to "
        f"{settings['radius']:.4g}"
    )
    return sentence + (f"; the table has {len(problem.y):,}." if problem else ".")


def _about(problem: TableProblem) -> list[str]:
    loss = "half the squared error" if problem.loss == "squared_error" else problem.loss
    return [
        f"The loss is {loss}"
        + (" of the standardised target" if problem.is_regression else "")
        + f", for a linear model of {counted(problem.X.shape[1], 'column')}: standardised numbers, "
        "one-hot categories and a constant.",
        f"The constants are this table's, whose longest row has norm "
        f"{problem.constants.row_norm:.4g}: they assume that no new row is more extreme.",
    ]
