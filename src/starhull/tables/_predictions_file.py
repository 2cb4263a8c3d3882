"""The headers of a file that holds many candidates' out-of-fold predictions.

`fit` writes it and `blend` reads it. A candidate has the column `oof:NAME` or, for classes, one
column `oof:NAME:p_LABEL` for each.
"""

import re
from collections.abc import Iterable, Sequence

from starhull.tables._schema import Label

_HEADER = re.compile(r"oof:(.+?)(?::p_.*)?", re.DOTALL)


def out_of_fold_headers(name: str, classes: Sequence[Label] | None) -> list[str]:
    return [f"oof:{name}"] if classes is None else [f"oof:{name}:p_{label}" for label in classes]


def out_of_fold_candidates(headers: Iterable[str]) -> dict[str, list[str]]:
    """The candidates that these headers name, each with its own."""
    found: dict[str, list[str]] = {}
    for match in filter(None, map(_HEADER.fullmatch, headers)):
        found.setdefault(match[1], []).append(match[0])
    return found
