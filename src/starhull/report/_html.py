"""Blocks as HTML: a whole page, or a piece for a notebook. Nothing here draws a plot."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from starhull.report._text import one_line, share


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("starhull.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else one_line(str(value)),
    )
    environment.filters["share"] = share
    return environment.get_template(template).render(**values)
