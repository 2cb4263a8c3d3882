"""One C99 file: the packed program as constant arrays, and the function that runs it."""

import math
import re
from collections.abc import Iterable
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from starhull import __version__
from starhull._runtime import slices
from starhull.graph import OPERATIONS, pack
from starhull.model.export._exported import Exported
from starhull.model.export._inputs import BLANK

# What could end a string or a comment, start a trigraph, or not be ASCII.
_NOT_PLAIN = re.compile(rb'[^ -~]|["\\?*]')
_ITEMS_PER_LINE = 12


def to_c(model: Exported, stem: str) -> str:
    """Its names start with the file's `stem`, so that several models can be linked together."""
    prefix = re.sub(r"\W", "_", stem, flags=re.ASCII)
    environment = Environment(
        loader=PackageLoader("starhull.model.export"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(text=_text, real=_real, listed=_listed)
    categories = [column for column in model.inputs if column.codes is not None]
    return environment.get_template("model.c").render(
        prefix=prefix if prefix[:1].isalpha() else f"model_{prefix}",
        version=__version__,
        model=model,
        blank=BLANK,
        packed=pack(model.program),
        operations=OPERATIONS,
        numbers=[column for column in model.inputs if column.codes is None],
        categories=categories,
        # In the order of `strcmp`, which stops at a zero byte.
        spellings=[
            sorted(
                (_encoded(text), code) for text, code in (c.codes or {}).items() if "\0" not in text
            )
            for c in categories
        ],
        labels=[str(label) for label in model.schema.classes or ()],
    )


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(text: str | bytes) -> str:
    """A string literal of UTF-8, which is also safe inside a comment."""
    encoded = _encoded(text) if isinstance(text, str) else text
    return '"' + _NOT_PLAIN.sub(lambda match: b"\\%03o" % match[0][0], encoded).decode() + '"'


def _real(value: float) -> str:
    if math.isfinite(value):
        return repr(value)
    return "NAN" if math.isnan(value) else "-" * (value < 0) + "INFINITY"


def _listed(items: Iterable[Any]) -> str:
    """The inside of an initializer, which in C99 cannot be empty."""
    texts = list(map(str, items)) or ["0"]
    return ",\n".join(",".join(texts[line]) for line in slices(len(texts), _ITEMS_PER_LINE))
