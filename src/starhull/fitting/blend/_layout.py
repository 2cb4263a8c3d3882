"""Which columns of a table hold the predictions, judged from its header alone."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from starhull._runtime import InputError, listing
from starhull.fitting.blend._truth import Truth
from starhull.tables import IDENTIFIER_NAME, Label, Table, meaning

_INDEX = re.compile(r"column 1|unnamed: 0|index|__index_level_0__", re.IGNORECASE)
_FOLD = re.compile(r"k?_?fold(_?id)?", re.IGNORECASE)
_PREFIX_END = re.compile(r"^|[-_ :=]|[^\W\d_](?=\d)")
_PREDICTION = re.compile(r"pred|oof|prob|score|hat$", re.IGNORECASE)
_TRUTH = re.compile(r"true|truth|actual", re.IGNORECASE)
# Only after these prefixes does a lone column name a class: model_0 is not about class 0.
_CLASS_PREFIX = re.compile(r"((p|prob|proba|probability|class)[_ ]?)?", re.IGNORECASE)
LABEL = "prediction"  # Where `starhull predict` puts the likeliest class.


@dataclass(frozen=True)
class FileLayout:
    """The meaning of a file's headers.

    `values` has one header, or one for each class in the truth's order. A lone probability is that
    of the class at `named_class`, if its header says so. `counters` are columns that number the
    rows, but match no `id`.
    """

    values: list[str]
    named_class: int | None = None
    id: str | None = None
    counters: tuple[str, ...] = ()


def find_layout(table: Table, truth: Truth, id_: str | None, column: str | None) -> FileLayout:
    """`column` is the user's answer, where the header leaves a choice."""
    classes, names, named_class = truth.schema.classes, table.names, None
    id_ = id_ if id_ in names else None
    # A blank header over the only column is a nameless series, and not an index.
    counters = [name for name in names if IDENTIFIER_NAME.fullmatch(name) and len(names) > 1]
    counters = [name for name in counters if name != column and not _FOLD.fullmatch(name)]
    aside = {id_, *counters, truth.columns.weight, truth.columns.group, truth.columns.fold}
    spare = [name for name in names if name not in aside and not _FOLD.fullmatch(name)]
    unmatched = () if id_ else tuple(name for name in counters if name not in truth.columns.headers)

    if classes and column not in names:
        groups = _by_prefix([name for name in names if name != id_], classes)
        complete = [headers for headers in groups if len(headers) == len(classes)]
        if len(complete) == 1:
            values = [complete[0][index] for index in range(len(classes))]
            others = tuple(name for name in unmatched if name not in values)
            return FileLayout(values, None, id_, others)
    if classes and len(classes) > 2:
        raise InputError(
            f"{table.label} needs one column of probabilities for each of the classes "
            f"{listing(classes)}, headed like {str(classes[0])!r} or 'p_{classes[0]}'. Its header "
            f"has {listing(names)}. If the target is a quantity, pass --task regression."
        )
    chosen = column if column in names else _prediction_column(table, spare, truth)
    if classes and chosen != "0":  # pandas heads a nameless column so.
        for _, prefix, index in _readings([chosen], classes):
            if _CLASS_PREFIX.fullmatch(prefix):
                named_class = index
    return FileLayout([chosen], named_class, id_, unmatched)


def class_headers(table: Table, headers: list[str], classes: list[Label] | None) -> list[str]:
    """One candidate's headers in a file that `fit` saved, in the order of the truth's classes."""
    if classes is None and len(headers) == 1:
        return headers
    # In CSV, a label that looks like a formula has an apostrophe in cells, but none in headers.
    for labels in (classes or [], [str(label).removeprefix("'") for label in classes or ()]):
        for by_class in _by_prefix(headers, labels):
            if len(by_class) == len(labels) == len(headers):
                return [by_class[index] for index in range(len(labels))]
    raise InputError(
        f"{table.label} holds {listing(headers)}, which do not suit a truth of "
        f"{listing(classes) if classes else 'numbers'}. Check --target and --task."
    )


def identifier(table: Table, id_: str | None) -> str | None:
    """A test file's id column: the one that was named, or else one that is named like an id."""
    if id_ in table.names:
        return id_
    named_so = (name for name in table.names if IDENTIFIER_NAME.fullmatch(name))
    return next((name for name in named_so if not is_bookkeeping(name)), None)


def is_bookkeeping(header: str) -> bool:
    """Whether this is the header of a frame's index, of the folds, or of a copy of the truth."""
    return bool(_INDEX.fullmatch(header) or _FOLD.fullmatch(header) or _TRUTH.search(header))


def _prediction_column(table: Table, spare: list[str], truth: Truth) -> str:
    """The target's header means predictions if it is alone, as in a submission, and else truth."""
    left = spare
    for suits in (
        lambda name: name != truth.columns.target and not _TRUTH.search(name),
        lambda name: name not in truth.headers,
        _PREDICTION.search,
    ):
        left = list(filter(suits, left)) or left
    if len(left) != 1:
        raise InputError(
            f"{table.label} does not show which column holds the predictions: its header has "
            f"{listing(table.names)}. Name it with --column, and the ids with --id."
        )
    return left[0]


def _by_prefix(names: list[str], classes: Sequence[Label]) -> list[dict[int, str]]:
    """For each prefix, such as 'p_', the headers that it makes of the classes."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for name, prefix, index in _readings(names, classes):
        groups[prefix][index] = name
    return list(groups.values())


def _readings(names: list[str], classes: Sequence[Label]) -> Iterator[tuple[str, str, int]]:
    """Each way to read a header as a prefix and a class. An exact label goes before a like one."""
    exact = {str(label): index for index, label in enumerate(classes)}
    alike = {meaning(text.casefold()): index for text, index in exact.items()}
    for name in names:
        for cut in (match.end() for match in _PREFIX_END.finditer(name[:200])):
            index = exact.get(name[cut:], alike.get(meaning(name[cut:].casefold())))
            if index is not None:
                yield name, name[:cut], index
