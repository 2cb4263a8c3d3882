"""What a model file or an export would tell someone of the table that it was fitted on."""

from starhull._runtime import listing, option
from starhull.model import TableModel
from starhull.report._text import counted

_MAX_LISTED = 6


def describe_contents(model: TableModel, is_export: bool = False) -> list[str]:
    """As sentences. An export has the function alone, and so no background."""
    features, background = model.schema.features, model.document.background
    n_rows = 0 if is_export or background is None else len(background.rows)
    if model.summary.keep_rows:
        rows = f"holds {counted(n_rows, 'training row')}, and may hold more" if n_rows else ""
        return [
            f"The file {rows or 'may hold training rows'} as a kernel's landmarks, with names that "
            "occur once. Share it as you would the table. A model that is fitted by this release "
            f"without {option('keep_rows')} holds neither."
        ]
    made_up = f" Its {counted(n_rows, 'row')} for explanations are made up." * (n_rows > 1)
    sentences = [f"The file holds no training row.{made_up}"]
    if forests := model.summary.given_trees:
        sentences = [
            f"The file holds your {listing(forests)} as fitted. If such regression trees have "
            "leaves of one row, they tell those rows' targets and nearly all their cells. With "
            f"min_samples_leaf=2 the file holds no training row.{made_up}"
        ]
    categorical = [f for f in features if f.categories and f.part is None and not f.is_date]
    named = sorted(
        (f for f in categorical if not f.is_ordered), key=lambda f: -len(f.categories or ())
    )
    counts = [f"{len(f.categories or ()):,} in {f.name!r}" for f in named[:_MAX_LISTED]]
    if others := named[_MAX_LISTED:]:
        counts.append(f"those of {counted(len(others), 'more column')}")
    if counts:
        sentences.append(
            f"It names the values that repeat, with their effects: {', '.join(counts)}."
        )
    scales = [f.name for f in categorical if f.is_ordered]
    if whole := scales + [model.schema.target] * (model.schema.classes is not None):
        sentences.append(f"It names every value of {listing(whole)}.")
    if ids := [f.name for f in features if f.is_entity and f.is_number]:
        sentences.append(f"It holds the ids that repeat in {listing(ids)}, with their effects.")
    if texts := [f.name for f in features if f.is_text]:
        sentences.append(f"Of {listing(texts)} it knows the words that several texts share.")
    if any(f.categories is None and not f.is_text for f in features):
        sentences.append("Of numbers and dates it holds extremes, quantiles and split thresholds.")
    return sentences
