"""Parts to JSON and named arrays, and back. Only the parts listed here can come out of a file."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np

from starhull._runtime import ModelFileError
from starhull.graph import _combinators, _encodings, _numeric, _symmetric_trees, _text, _trees
from starhull.graph._part import Opaque, Part, UnknownName

# These names, and each part's fields and their meaning, are fixed for ever. A new behaviour is a
# new part or link, which an older release refuses by name.
_PARTS: dict[str, type[Part]] = {
    "affine": _numeric.Affine,
    "by_precision": _combinators.ByPrecision,
    "chain": _combinators.Chain,
    "clip": _numeric.Clip,
    "concatenate": _combinators.Concatenate,
    "date_part": _encodings.DatePart,
    "fill_blanks": _numeric.FillBlanks,
    "impute": _numeric.Impute,
    "laplacian": _numeric.Laplacian,
    "link": _numeric.Function,
    "lookup": _encodings.Lookup,
    "mix": _combinators.Mix,
    "one_hot": _encodings.OneHot,
    "per_column": _combinators.PerColumn,
    "product": _combinators.Product,
    "radial_basis": _numeric.RadialBasis,
    "rank": _encodings.Rank,
    "rescale": _numeric.Rescale,
    "select": _combinators.Select,
    "spline": _encodings.Spline,
    "standardize": _numeric.Standardize,
    "symmetric_trees": _symmetric_trees.SymmetricTrees,
    "text_scores": _text.TextScores,
    "trees": _trees.Trees,
    "with_offset": _combinators.WithOffset,
    "within": _numeric.Within,
}
_NAMES = {kind: name for name, kind in _PARTS.items()}
# Parts call each other, so whatever loads must also fit on the stack when it predicts.
_MAX_DEPTH = 100


def encode_graph(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """The JSON form of a part or a field. Arrays go into `arrays`, and their names stay behind."""
    if isinstance(value, Opaque):
        raise ModelFileError(value.reason)
    if isinstance(value, Part):
        held = {f.name: encode_graph(getattr(value, f.name), arrays) for f in fields(value)}
        return {"part": _NAMES[type(value)], **held}
    if isinstance(value, tuple):
        return [encode_graph(item, arrays) for item in value]
    if isinstance(value, np.ndarray):
        name = f"arrays/{len(arrays)}.npy"
        arrays[name] = value
        return {"array": name}
    return value


def decode_graph(value: Any, read_array: Callable[[str], np.ndarray], depth: int = 0) -> Any:
    """The inverse of `encode_graph`."""
    if isinstance(value, list):
        return [decode_graph(item, read_array, depth) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return read_array(value["array"])
    if value["part"] not in _PARTS:
        raise UnknownName(f"the unknown part {value['part']!r}")
    if depth == _MAX_DEPTH:
        raise ModelFileError(f"Its parts nest over {_MAX_DEPTH} deep. Fit a flatter model.")
    held = {
        key: decode_graph(item, read_array, depth + 1)
        for key, item in value.items()
        if key != "part"
    }
    return _PARTS[value["part"]](**held)
