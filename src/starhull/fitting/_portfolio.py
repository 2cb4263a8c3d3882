"""The default candidates of a table, in an order that was learnt from other tables."""

from collections.abc import Sequence
from difflib import get_close_matches

from starhull._runtime import InputError, UsageError, option, warn
from starhull.fitting._recipes import recipes_for
from starhull.fitting._sizing import Sizing
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._leafwise import LeafwiseBoosting
from starhull.fitting.selection._bagging import BAG
from starhull.fitting.selection._race import Candidate
from starhull.losses import Objective, Target

# For each kind of table: the candidates that always run, and those that spare time goes to.
# `benchmarks/portfolio.py` learns these orders.
_ORDERS = {
    "short": (
        "linear spline kernel boosting_log lightgbm_plain sparse_linear kernel_log "
        "boosting_near_formulas network boosting_near_on_spline boosting_random "
        "boosting_on_spline",
        "network_plain network_log boosting_formulas_on_spline boosting_formulas boosting_fine "
        "lightgbm_slow extra_trees kernel_smooth network_formulas kernel_large star_glm "
        "boosting_deeper boosting lightgbm_formulas lightgbm boosting_near boosting_encoded "
        "boosting_formulas_log",
    ),
    "medium": (
        "linear spline boosting_near_formulas boosting_log sparse_linear lightgbm_plain "
        "kernel_log network boosting_on_spline network_log boosting_fine kernel_smooth "
        "boosting_encoded lightgbm_formulas boosting_formulas_log",
        "network_formulas lightgbm_slow boosting_formulas_on_spline network_plain "
        "boosting_formulas boosting_near extra_trees boosting kernel_large lightgbm star_glm "
        "boosting_random boosting_near_on_spline kernel boosting_deeper",
    ),
    "large": (
        "linear lightgbm sparse_linear network_plain lightgbm_plain boosting_near_formulas "
        "boosting_log",
        "boosting_near_on_spline kernel_log boosting_encoded lightgbm_formulas boosting_random "
        "boosting_formulas_on_spline boosting_formulas kernel_smooth network boosting_fine "
        "boosting_on_spline network_formulas boosting boosting_deeper kernel_large network_log "
        "boosting_formulas_log spline lightgbm_slow star_glm extra_trees kernel boosting_near",
    ),
}
_SCREENED = "linear_screened"  # It goes first, on a table that it suits.
_MEDIUM_ROWS = 2_500
_LARGE_ROWS = 50_000
# From this many rows, or this many cells, leaf-wise boosting is the likeliest to end in time.
_ROWS_FOR_PRIMARY = 10_000
_CELLS_FOR_PRIMARY = 2_000_000
FAMILIES_IN_BAG = ("boosting", "lightgbm")  # A network is an average already, and slower to serve.
# These need OpenMP, which some systems lack. treelite turns other libraries' trees into parts.
_LIBRARIES = {"lightgbm": (LeafwiseBoosting,), "treelite": (LeafwiseBoosting, ExtraTrees)}


def default_portfolio(
    target: Target,
    objective: Objective,
    seed: int,
    sizing: Sizing,
    names: Sequence[str] = (),
    among: Sequence[str] = (),
) -> dict[str, Candidate]:
    """The candidates in the order to try them. The first is the quick fallback.

    They are just these `names`, or those `among` some names and families, or else all.
    """
    size, recipes = sizing.size, recipes_for(target, objective, sizing, {*names, *among})
    usual, spare = map(str.split, _ORDERS[kind_of_table(size.n_rows, size.needs_encoding)])
    usual, spare = (
        [name for name in each if name in recipes] for each in ([_SCREENED, *usual], spare)
    )
    if among:
        usual, spare = _restrict(usual, spare, among)
    elif names:
        usual, spare = [name for name in names if name in recipes], []
    n_cells = size.n_rows * min(size.n_columns, size.n_rows)
    is_long = size.n_rows >= _ROWS_FOR_PRIMARY or n_cells >= _CELLS_FOR_PRIMARY
    # Beside a primary candidate the fallback gets very little time, which suits only a linear one.
    has_primary = (is_long or size.needs_encoding) and "".join(usual).startswith("linear")
    has_bag = not among or not {BAG, _family(BAG)}.isdisjoint(among)
    return {
        name: Candidate(
            recipes[name].build(seed),
            family=_family(name),
            may_join_bag=has_bag and _family(name) in FAMILIES_IN_BAG,
            needs_spare_time=name not in usual,
            is_primary=has_primary and name == "lightgbm",
        )
        for name in (*usual, *spare)
    }


def _family(name: str) -> str:
    return name.partition("_")[0]


def _restrict(usual: list[str], spare: list[str], among: Sequence[str]) -> tuple[list[str], ...]:
    """A candidate that is named always runs, and so does at least one of a family that is."""
    check_names(among)
    chosen, running = set[str](), set(usual)
    for wanted in among:
        families = FAMILIES_IN_BAG if wanted == BAG else (wanted,)
        matches = [name for name in (*usual, *spare) if name == wanted or _family(name) in families]
        if not matches:
            raise InputError(
                f"{option('candidates', wanted)} does not suit this target or loss. Leave it out."
            )
        chosen.update(matches)
        running.add(wanted if wanted in matches else matches[0])
    ordered = [name for name in (*usual, *spare) if name in chosen]
    return [n for n in ordered if n in running], [n for n in ordered if n not in running]


def check_names(among: Sequence[str]) -> None:
    """Refuses a name that is of no candidate and no family."""
    known = {_SCREENED, BAG, *" ".join(_ORDERS["short"]).split()}
    for name in among:
        if name not in known:
            close = get_close_matches(name, known, 1)
            shortest = {_family(each): each for each in sorted(known, reverse=True)}
            raise UsageError(
                f"{option('candidates')} names {name!r}, which is no candidate. "
                + f"Is it {''.join(close)!r}? " * bool(close)
                + f"The families are {', '.join(sorted(shortest.values()))}."
            )


def kind_of_table(n_rows: int, needs_encoding: bool) -> str:
    """Tables of one kind share an order. One with ids or text counts as large."""
    if needs_encoding or n_rows >= _LARGE_ROWS:
        return "large"
    return "medium" if n_rows >= _MEDIUM_ROWS else "short"


def without_missing_libraries(portfolio: dict[str, Candidate]) -> dict[str, Candidate]:
    """Leaves out, with a warning, the candidates whose library cannot be loaded."""
    missing, lost = [], set[str]()
    for library, kinds in _LIBRARIES.items():
        if users := {n for n, c in portfolio.items() if isinstance(c.learner.innermost, kinds)}:
            try:
                __import__(library)
            except OSError:
                missing.append(library)
                lost |= users
    if missing:
        warn(
            f"The system's OpenMP library cannot be loaded by {' or '.join(missing)}, so some tree "
            "models are left out, and long tables get worse models. Install libgomp1 (apt), "
            "libgomp (dnf, apk) or libomp (brew)."
        )
    return {name: candidate for name, candidate in portfolio.items() if name not in lost}
