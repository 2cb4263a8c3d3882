"""What each command prints of its result: blocks for `print_blocks`, or an object for --json."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starhull._runtime import counted, listing, option
from starhull.mixing import word_details
from starhull.model import Evaluation, Summary, TableModel
from starhull.report import _sections
from starhull.report._blocks import Block, Heading, Paragraph, Section, Table, Tone
from starhull.report._verdict import (
    against_expected,
    against_naive,
    how_much_it_helps,
    how_to_forecast,
    is_of_use,
    judge_blend,
    leak_verdict,
    naive_verdict,
    on_other_rows,
    overlap_caveat,
    what_it_costs,
    what_to_ship,
    worst_case,
)
from starhull.tables import Schema

if TYPE_CHECKING:  # Importing it loads numba, which `show` must not wait for.
    from starhull.fitting import BlendResult

_NAMES_SHOWN = 100  # Of each kind of column, before a fit. `show` lists them all.
_FILES_SHOWN = 15  # Of a blend, which can have thousands.
_MAX_LISTED = 6  # Columns whose number of categories is given.


def describe_task(
    schema: Schema, n_rows: int, notes: Sequence[str], max_names: int | None = _NAMES_SHOWN
) -> list[Block]:
    """What is predicted, and how each column was read."""
    heading = Heading(f"Predicting {schema.target} from {counted(n_rows, 'row')}.")
    return [heading, _sections.table_facts(schema, notes, max_names)]


def describe_fit(model: TableModel) -> list[Block]:
    """The scores and the verdict, and then the certificate if the fit had test rows."""
    path = str(model.inputs[0]) if model.inputs else None
    return [*describe_summary(model.summary, path), *_held_out(model)]


def describe_model(model: TableModel) -> list[Block]:
    """Everything that a model file says, for `show`. Its certificate comes first."""
    schema, summary, about_file = model.schema, model.summary, []
    if (intervals := model.intervals) is not None:
        kind = model.document.task.intervals_noun
        about_file.append(f"{kind} are {intervals.kind}, from {counted(intervals.n_rows, 'row')}.")
    about_file.append(" ".join(describe_contents(model)))
    return [
        *_held_out(model),
        Section("", describe_task(schema, summary.n_rows, summary.notes, max_names=None)),
        *describe_summary(summary),
        _sections.coefficients(summary),
        _sections.curve_tables(summary, model.document.task, is_open=True),
        *map(Paragraph, about_file),
    ]


def describe_contents(model: TableModel, is_export: bool = False) -> list[str]:
    """What a model file would tell someone of the table that it was fitted on, as sentences.

    An export has the function alone, and so no background.
    """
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


def describe_summary(summary: Summary, path: str | None = None) -> list[Block]:
    """The leaderboard, the scores and, last so that it stays on the screen, the verdict."""
    blocks: list[Block] = [
        _sections.leaderboard(summary, len(summary.leaderboard), has_times=True),
        _sections.validation_scores(summary),
        Paragraph(what_it_costs(summary)),
        Paragraph(on_other_rows(summary)),
    ]
    if leak := leak_verdict(summary):
        blocks += [Paragraph(leak, "doubt"), *map(Paragraph, summary.warnings)]
    elif verdict := naive_verdict(summary):
        blocks.append(Paragraph(verdict, "doubt"))
    else:
        blocks += [
            Paragraph(what_to_ship(summary) if is_of_use(summary) else "", "good"),
            Paragraph(how_much_it_helps(summary), "plain" if summary.beats_constant else "doubt"),
        ]
    blocks += [Paragraph(against_naive(summary)), *how_to_forecast(summary, path)]
    if summary.threshold is not None and summary.options.costs:
        false_positive, false_negative = summary.options.costs
        rule = (
            f"{summary.positive} is predicted from a probability of {summary.threshold:.3g}, "
            f"chosen out of fold for costs of {false_positive:g} for a false positive and "
            f"{false_negative:g} for a false negative."
        )
        blocks.append(Paragraph(rule))
    return blocks


def _held_out(model: TableModel) -> list[Block]:
    if model.held_out is None:
        return []
    return [Section("", describe_evaluation(model.held_out, model, held_out=True))]


def describe_evaluation(
    evaluation: Evaluation, model: TableModel, *, held_out: bool = False
) -> list[Block]:
    """The loss, the gain, the scores and what the bound rests on. `held_out` rows are the fit's."""
    certificate = evaluation.certificate
    tone: Tone = "good" if certificate.gain > 0 else "strong"
    winner = f"The best single model is {certificate.baseline}. " * evaluation.baseline_is_winner
    may_overlap = not held_out and model.document.sketch is None
    return [
        against_expected(evaluation, model.summary),
        Paragraph(certificate.verdict, "plain" if evaluation.loss_has_risen else tone),
        _sections.fresh_scores(evaluation, model.summary, model.document.task, held_out=held_out),
        _sections.decisions(evaluation, model.schema),
        Paragraph(winner + word_details(certificate)),
        Paragraph(overlap_caveat(certificate) if may_overlap else "", "doubt"),
    ]


def describe_blend(result: "BlendResult") -> list[Block]:
    """How the files were read, the leaders, the scores, the verdict and what it rests on."""
    summary, certificate = result.summary, result.certificate
    ship, helps = what_to_ship(summary), how_much_it_helps(summary)
    if not summary.beats_constant:
        advice = (
            "Nothing beats the constant by more than chance. Check that the rows and classes of "
            "the files match the truth's, and that they predict the target on its own scale."
        )
        verdict = [Paragraph(advice, "doubt")]
    elif len(summary.members) == 1:
        verdict = [Paragraph(ship, "good"), Paragraph(helps)]
    else:
        verdict = [
            Paragraph(f"{ship} {judge_blend(summary, certificate)[1]}", "good"),
            Paragraph(f"The estimate is the gain to expect. {helps}"),
        ]
    bound = "No certificate: these rows can certify only the winner and one partner."
    if certificate is not None:
        bound = f"{worst_case(certificate)} {word_details(certificate)}"
    return [
        *describe_task(result.schema, summary.n_rows, summary.notes),
        _sections.leaderboard(summary, _FILES_SHOWN, has_times=False),
        _sections.validation_scores(summary),
        *verdict,
        Paragraph(bound),
    ]


def describe_plan(document: Mapping[str, Any]) -> list[Block]:
    """The object that `plan --json` prints, for people."""
    rows = [
        [
            f"{plan['method'].upper()}, {plan['assumes']}",
            f"{plan['n_rows']:,}",
            *("" if plan[key] is None else f"{plan[key]:.4g}" for key in ("lam", "alpha", "step")),
        ]
        for plan in document["plans"]
    ]
    is_smooth = document["smoothness"] is not None
    names = ["radius", "lipschitz", *(["smoothness", "loss_at_zero"] if is_smooth else [])]
    constants = ", ".join(
        f"{name.replace('_', ' ')} {document[name]:.4g}"
        for name in names
        if document[name] is not None
    )
    notes = [
        f"Assumes independent rows and a convex{', nonnegative' * is_smooth} loss with "
        f"{constants}. These are worst cases: real problems often need far fewer rows.",
        "RLM adds lambda |w|^2 to the mean loss; alpha is that penalty for starhull's models.",
        *document["notes"],
    ]
    table = Table(["Method", "Rows", "lambda", "alpha", "Step"], rows)
    return [Paragraph(document["verdict"]), table, *map(Paragraph, notes)]


def model_json(model: TableModel, path: Path) -> dict[str, Any]:
    """Everything that the model file says of its fit."""
    return {
        "model": str(path),
        "held_out": None if model.held_out is None else model.held_out.to_json(),
        "intervals": model.intervals and model.intervals.kind,
        "members": model.summary.members,
        "contents": describe_contents(model),
        **model.summary.to_json(),
        "schema": model.schema.to_json(),
    }
