"""Every name that must keep working.

`python tools/surface.py` prints them with their signatures, and tests/surface.txt pins that list.
The manual's API pages show the part of it that users need: tools/manual.py says which.
"""

import inspect
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cached_property
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import starhull
from starhull.cli._main import app

MODULES = (
    "starhull",
    "starhull.cli",
    "starhull.integrations.optuna",
    *(f"starhull.{name}" for name in ("links", "losses", "optimize", "plots", "theory")),
)
# What the functions above hand back. Their attributes are public; their homes and constructors not.
RESULTS = (
    "starhull.model:TableModel",
    "starhull.model:Predictor",
    "starhull.model:Summary",
    "starhull.model._summary:CandidateScore",
    "starhull.model._evaluation:Evaluation",
    "starhull.model:Comparison",
    "starhull.forecasting:Forecast",
    "starhull.forecasting:ForecastSummary",
    "starhull.mixing:Intervals",
    "starhull.model:Monitoring",
    "starhull.model.monitoring._state:Batch",
    "starhull.model._profile:Drift",
    "starhull.tables._schema:Schema",
    "starhull.tables._features:Feature",
    "starhull.tables._schema:Column",
    "starhull.estimators._leaderboard:Leaderboard",
    "starhull.estimators._leaderboard:Entry",
    "starhull.estimators._leaderboard:SearchEntry",
    "starhull.fitting.selection._choice:HonestEstimate",
    "starhull.solvers.inference._table:CoefficientTable",
    "starhull.solvers.inference._table:Coefficient",
    "starhull.solvers.inference._table:Curve",
    "starhull.fitting.selection._cross_validation:HeldOut",
    "starhull.fitting.selection._runner:Progress",
    "starhull.solvers._fit:AlphaPath",
    "starhull.mixing._star:Frontier",
    "starhull.mixing._star:Point",
)
# Methods that only the package calls, and those that scikit-learn writes into each estimator.
_NOT_OURS = re.compile(r"_.*|from_json|encode|set_\w+_request")
# Members that have no underscore only because other packages of starhull use them.
_INTERNAL = {
    "Comparison": "describe_gain",
    "Evaluation": "describe_briefly familiar_metrics segment_table with_diagnostics with_segments",
    "Feature": "describe_value takes_any_zone takes_ticks",
    "Forecast": "inputs largest worst",
    "Intervals": "bounds check cuts floor labels least scale scores strata stratify with_scores",
    "Log": "negative_log",
    "Mixture": "alone floor prediction_range",
    "Monitoring": "has_fitted_rows moved n_old_rows",
    "Predictor": "outputs raw_outputs warm_up",
    "Schema": "check exposure features_of is_text reader",
    "Summary": (
        "check describe_briefly expected_loss familiar_metrics given_trees leaks "
        "loss_standard_error loss_words options second_loss "
        "stored_options structure unweighted_loss unweighted_standard_error"
    ),
    "TableModel": "warm_up with_inputs",
}
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def names_in(module_name: str) -> dict[str, Any]:
    module = import_module(module_name)
    exports = {name: getattr(module, name) for name in sorted(module.__all__)}
    return {name: value for name, value in exports.items() if not inspect.ismodule(value)}


def results() -> dict[str, type]:
    return {home.split(":")[1]: resolve_name(home) for home in RESULTS}


def commands() -> list[str]:
    return [name for name in app if not name.startswith("-")]


def members(kind: type) -> dict[str, Any]:
    """The methods and properties that starhull, and no base class of another library, gives it."""
    bases = (base for base in kind.__mro__ if base.__module__.startswith("starhull"))
    names = sorted({name for base in bases for name in vars(base) if not _NOT_OURS.fullmatch(name)})
    values = {name: getattr(kind, name) for name in names if name not in _internal(kind)}
    return {name: v for name, v in values.items() if inspect.isroutine(v) or is_property(v)}


def _internal(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name in _INTERNAL.get(base.__name__, "").split()}


def is_property(member: Any) -> bool:
    return isinstance(member, property | cached_property)


def attributes(kind: type) -> list[str]:
    """Its fields, and whatever its docstring lists. A regressor's are listed at its classifier."""
    if kind.__name__.endswith("Regressor"):
        twin = getattr(starhull, kind.__name__.replace("Regressor", "Classifier"))
        return [name for name in attributes(twin) if name != "classes_"]
    # An estimator's fields are its parameters, which its signature already lists.
    is_record = is_dataclass(kind) and not hasattr(kind, "get_params")
    names = [f.name for f in fields(kind)] if is_record else getattr(kind, "_fields", [])
    terms = re.findall(r"^\w+(?:, \w+)*", sections(kind).get("Attributes", ""), re.MULTILINE)
    listed = (name for term in terms for name in term.split(", "))
    return sorted(
        {name for name in (*names, *listed) if not name.startswith("_")} - _internal(kind)
    )


def sections(thing: Any) -> dict[str, str]:
    """A numpydoc docstring by heading. What comes before the first is under ""."""
    opening, *rest = _SECTION.split(inspect.getdoc(thing) or "")
    return {"": opening, **dict(zip(rest[::2], rest[1::2], strict=True))}


def signature(thing: Any) -> str:
    """Without annotations, which each Python prints in its own way."""
    if inspect.isclass(thing) and issubclass(thing, BaseException):
        return ""
    parameters = inspect.signature(thing).parameters.values()
    hidden = {"self", *(_internal(thing) if inspect.isclass(thing) else ())}
    public = [p for p in parameters if p.name not in hidden and p.name[0] != "_"]
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in public]))


def _lines_of_class(name: str, kind: type) -> Iterator[str]:
    routines = members(kind)
    for attribute in sorted({*attributes(kind), *routines}):
        is_method = attribute in routines and not is_property(routines[attribute])
        yield f"{name}.{attribute}{signature(routines[attribute]) if is_method else ''}"


def lines() -> Iterator[str]:
    for module in MODULES:
        for name, thing in names_in(module).items():
            yield f"{module}.{name}{signature(thing)}"
            if inspect.isclass(thing):
                yield from _lines_of_class(f"{module}.{name}", thing)
    for name, kind in results().items():
        yield from _lines_of_class(name, kind)
    for name in commands():
        for argument in app[name].assemble_argument_collection(
            default_parameter=app.default_parameter
        ):
            if argument.parse and not argument.children:
                yield f"starhull {name} {' '.join(argument.names)}"


if __name__ == "__main__":
    print(*lines(), sep="\n")
