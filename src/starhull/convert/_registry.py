"""The registry of converters. A converter turns a fitted estimator into a part."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from starhull.convert._privacy import MAX_RARE_NAMES, NameCounter
from starhull.graph import Function, Part, Select, chain, identity
from starhull.model import category_codes


class Request(NamedTuple):
    """The estimator `method` to convert, and sample `rows` of its input as floats.

    `has_text` says whether any column of the whole model's input holds text. `example` is one row
    as the estimator gets it: its type decides which arithmetic scikit-learn uses.

    A model that `is_standalone` is a file by itself, with no table model to read its cells first.
    Without `keep_rows` it may hold no training row, and with `names` few names that occur once.
    With `has_offset`, the part must take each row's offset, in a column after those of `rows`.
    """

    method: str
    rows: np.ndarray
    has_text: bool
    example: Any = None
    is_standalone: bool = False
    keep_rows: bool = True
    names: NameCounter | None = None
    has_offset: bool = False

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def without_offset(self, part: Part) -> Part:
        """Lets a part that knows of no offset take the same columns as those that do."""
        return chain(Select(np.arange(self.width)), part) if self.has_offset else part

    def transformed(self, step: Any) -> Any:
        """The example after this step. It is copied, because some steps work in place."""
        return self.example if is_passthrough(step) else step.transform(deepcopy(self.example))

    def output_dtype(self, step: Any) -> np.dtype:
        output = self.transformed(step)
        return output.dtype if hasattr(output, "dtype") else np.asarray(output).dtype

    def rounding(self, step: Any) -> Part:
        """Rounds to float32 if the step computes in it. A later tree can tell the difference."""
        return Function("float32") if self.output_dtype(step) == np.float32 else identity()

    def codes(self, categories: Any) -> np.ndarray:
        """Return the floats that encode these categories in `rows`."""
        if not self.has_text and any(isinstance(value, str) for value in categories):
            raise Unsupported("it takes text, and no rows with text were given as X")
        return category_codes(categories)

    def refuse_single_names(self, categories: Any, column: int, remedy: str) -> None:
        """A hash hides no name that can be guessed, and the model gives that one row's target."""
        count = self.names.count_single(categories, self.rows[:, column]) if self.names else 0
        if count > MAX_RARE_NAMES:
            raise HoldsRows(
                f"its column {column} has {count:,} names that X does not repeat, so they may be "
                f"of single rows. Pass all the training rows as X, {remedy}"
            )


class Unsupported(Exception):
    """An estimator cannot be converted. `path` leads to it from the outermost estimator."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.path: list[str] = []


class HoldsRows(Unsupported):
    """The file would give away training data. The reason ends with a way to avoid that."""


Converter = Callable[[Any, Request], Part]

# Keys are (package, class name), so no optional package has to be imported. A subclass does not
# match its parent, because it may predict differently.
_CONVERTERS: dict[tuple[str, str], Converter] = {}
# Importing these modules registers their converters. starhull's mixtures register their own.
_CONVERTER_MODULES = ("_composites", "_linear", "_transformers", "_trees")
_KEEP_AN_OFFSET = (
    "LinearRegressor",
    "StarRegressor",
    "StarSearchCV",
    "Pipeline",
    "FrozenEstimator",
)
# The parameters in which containers keep the estimators that they predict with.
_NESTING_PARAMETERS = (
    *("steps", "transformers", "remainder", "transformer_list", "regressor", "transformer"),
    *("estimator", "estimators", "param_grid", "param_distributions"),
)


def converts(*class_names: str, package: str = "sklearn") -> Callable[[Converter], Converter]:
    """Register the decorated function as the converter of these classes."""

    def register(converter: Converter) -> Converter:
        _CONVERTERS.update({(package, name): converter for name in class_names})
        return converter

    return register


def convert(estimator: Any, request: Request, name: str | None = None) -> Part:
    """Convert a fitted estimator to a part. `name` is its name in its parent, for errors."""
    try:
        if request.has_offset and type(estimator).__name__ not in _KEEP_AN_OFFSET:
            raise Unsupported("it was fitted with an offset, which only LinearRegressor's can keep")
        return _find_converter(estimator)(estimator, request)
    except Unsupported as error:
        error.path.insert(0, _label(estimator, name))
        raise


def find_unsupported(estimator: Any) -> str | None:
    """Describe the first class in the estimator that has no converter, or return None.

    The estimator need not be fitted. Settings are not checked, so `convert` can still refuse it.
    """
    for path, nested in walk_estimators(estimator):
        try:
            _find_converter(nested)
        except Unsupported as error:
            return f"{' > '.join(path)}: {error}"
    return None


def walk_estimators(value: Any, name: str | None = None) -> Iterator[tuple[list[str], Any]]:
    """Yield each estimator in `value` with its path, parents first. Search grids are included."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from walk_estimators(item, key)
    elif isinstance(value, list | tuple):
        for item in value:
            is_pair = isinstance(item, list | tuple) and len(item) > 1 and isinstance(item[0], str)
            yield from walk_estimators(item[1], item[0]) if is_pair else walk_estimators(item, name)
    elif hasattr(value, "fit") and not hasattr(value, "rvs"):  # SciPy's distributions have a fit.
        label = _label(value, name)
        yield [label], value
        for parameter in _NESTING_PARAMETERS:
            inner_name = parameter if parameter == "remainder" else None
            held = getattr(value, "__dict__", {}).get(parameter)
            for path, nested in walk_estimators(held, inner_name):
                yield [label, *path], nested


def is_passthrough(step: Any) -> bool:
    return step in (None, "passthrough")


def package_of(estimator: Any) -> str:
    return type(estimator).__module__.partition(".")[0]


def _find_converter(estimator: Any) -> Converter:
    for module in _CONVERTER_MODULES:
        import_module(f"starhull.convert.{module}")
    converter = _CONVERTERS.get((package_of(estimator), type(estimator).__name__))
    if converter is None:
        raise Unsupported("this kind of estimator is not supported")
    return converter


def _label(estimator: Any, name: str | None) -> str:
    kind = type(estimator).__name__
    return kind if name is None else f"{name!r} ({kind})"
