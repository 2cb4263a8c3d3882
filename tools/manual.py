"""MkDocs hooks that write the API pages from the docstrings, and the commands' from their help."""

import inspect
import io
import logging
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import surface
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter
from rich.console import Console

from starhull.cli._main import app
from starhull.links import Link
from starhull.losses import Loss

_LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")
# These open their pages. The other names follow in alphabetical order.
_FIRST_NAMES = (
    "fit_table",
    "forecast",
    "load",
    "save",
    "star",
    "certify",
    "TableClassifier",
    "TableRegressor",
    "StarClassifier",
    "StarRegressor",
    "StarSearchCV",
    "Loss",
    "Link",
)

# The API pages show only what users call or read. The next three tables say what they leave out
# of `surface`, whose names all keep working.
#
# Classes that users never import, described under the function that returns them.
_RETURNED_BY = {
    "check_loss": ("LossCheck", "Counterexample"),
    "linear_constants": ("LinearConstants",),
    "margin": ("Margin",),
    "measure_stability": ("Stability",),
    "mix_trials": ("TrialMixture",),
    "offset_complexity": ("Complexity",),
    "plan": ("Plan",),
    "surrogate_decomposition": ("Decomposition",),
    "tradeoff": ("Tradeoff",),
}
# Records whose useful fields are described by their owner's docstring, or in the written pages.
_HIDDEN_RESULTS = ("AlphaPath", "Batch", "Column", "Feature", "HeldOut")
_HIDDEN_METHODS = ("to_json",)

_ROOT = Path(__file__).parents[1]
_log = logging.getLogger("mkdocs.hooks")  # Under --strict, a warning fails the build.


def on_files(files: Files, config: Any) -> Files:
    pages = {f"api/{module}.md": _module_page(module) for module in surface.MODULES}
    pages |= {"api/results.md": _results_page(), "api/commands.md": _commands_page()}
    for name, blocks in pages.items():
        files.append(File.generated(config, name, content="\n\n".join(blocks)))
    style = (_ROOT / "tools/manual.css").read_text("utf-8")
    colours = HtmlFormatter().get_token_style_defs(".codehilite")
    files.append(File.generated(config, "manual.css", content="\n".join([style, *colours])))
    return files


def _module_page(module: str) -> Iterator[str]:
    yield f"# {module}"
    yield _prose(import_module(module).__doc__)
    things = surface.names_in(module)
    returned = {name for names in _RETURNED_BY.values() for name in names}
    for name in sorted((name for name in things if name not in returned), key=_place):
        thing = things[name]
        yield from _entry(f"## `{name}`", f"{module}.{name}{surface.signature(thing)}", thing)
        if inspect.isclass(thing) and not _repeats_its_base(thing):
            yield from _members(name, thing)
        for result in _RETURNED_BY.get(name, ()):
            yield from _entry(f"### Its result: `{result}`", None, things[result])
            yield from _members(result, things[result])


def _place(name: str) -> int:
    return _FIRST_NAMES.index(name) if name in _FIRST_NAMES else len(_FIRST_NAMES)


def _repeats_its_base(kind: type) -> bool:
    """Each loss has the methods of `Loss`, and each link those of `Link`."""
    return any(base in (Loss, Link) for base in kind.__mro__[1:])


def _results_page() -> Iterator[str]:
    yield "# Results"
    yield "Functions and estimators return these objects. Do not import or build them yourself."
    for name, kind in surface.results().items():
        if name not in _HIDDEN_RESULTS:
            yield from _entry(f"## `{name}`", None, kind)
            yield from _members(name, kind)


def _commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "What `starhull COMMAND --help` prints. [The command](../command.md) is the guide."
    for name in surface.commands():
        printed = io.StringIO()
        console = Console(file=printed, width=88, color_system=None)
        app.help_print([name], console=console)
        yield f"## `starhull {name}`"
        yield f"```text\n{printed.getvalue().strip()}\n```"


def _members(owner: str, kind: type) -> Iterator[str]:
    """Each that has words of its own. The others are as in the base class, or in scikit-learn."""
    listed = surface.sections(kind).get("Attributes", "")
    others = [n for n in surface.attributes(kind) if not re.search(rf"\b{n}\b", listed)]
    entries = []
    for name, member in surface.members(kind).items():
        if name in _HIDDEN_METHODS:
            continue
        call = "" if surface.is_property(member) else surface.signature(member)
        if member.__doc__:
            entries += _entry(f"### `{owner}.{name}`", call and name + call, member)
        elif not re.search(rf"\b{name}\b", listed):
            others.append(name + call)
    if others:
        yield f"It {'also ' * bool(listed)}has {', '.join(f'`{name}`' for name in others)}."
    yield from entries


def _entry(heading: str, call: str | None, thing: Any) -> Iterator[str]:
    # A dataclass with no docstring is given its signature as one.
    if not thing.__doc__ or thing.__doc__.startswith(f"{getattr(thing, '__name__', '')}("):
        _log.warning("%s is public, and needs a docstring.", heading.lstrip("# "))
    yield heading
    if call:
        wrapped = textwrap.fill(call, 76, subsequent_indent="    ", break_on_hyphens=False)
        yield f"```python\n{wrapped}\n```"
    for title, text in surface.sections(thing).items():
        if title:
            yield f"**{title}**"
        if title in _LISTS:
            yield from _definitions(text)
        else:
            yield f"```pycon\n{text.strip()}\n```" if title == "Examples" else _prose(text)


def _definitions(text: str) -> Iterator[str]:
    unwrapped = re.sub(r",\n(?=\S)", ", ", text.strip())
    for entry in re.split(r"\n+(?=\S)", unwrapped):
        term, _, words = entry.partition("\n")
        names, _, kind = term.partition(" : ")
        label = f"`{names}`" + (f" ({_prose(kind)})" if kind else "")
        yield f"- {label}{': ' * bool(words)}{_prose(' '.join(words.split()))}"


def _prose(text: str) -> str:
    """Outside code, these signs are mathematics and not markup."""
    code_or_sign = re.compile(r"(`+[^`]+`+|^ {4}.*)|([*\[<])", re.MULTILINE)
    return code_or_sign.sub(lambda match: match[1] or f"&#{ord(match[2])};", text)
