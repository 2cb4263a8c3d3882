"""What each command prints of its result: blocks for `print_blocks`, or an object for --json."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from starhull._runtime import counted, first_few, listing, option
from starhull.mixing import word_details
from starhull.model import Evaluation, TableModel
from starhull.report import _sections
from starhull.report._blocks import Block, Facts, Heading, Paragraph, Section, Table
from starhull.report._overview import Scores, cautions, drivers, name_drivers
from starhull.report._segments import describe_segments
from starhull.report._terminal import count_lines
from starhull.report._text import brief
from starhull.report._verdict import (
    against_expected,
    describe_threshold,
    how_much_it_helps,
    how_to_forecast,
    is_of_use,
    judge_blend,
    naive_verdict,
    overlap_caveat,
    what_it_costs,
    what_to_ship,
    worst_case,
)
from starhull.tables import Schema

if TYPE_CHECKING:  # Importing it loads numba, which `show` must not wait for.
    from starhull.fitting import BlendResult

_MAX_LINES_OF_FIT = 35  # One screen.
_CLASSES_NAMED = 4
_FILES_SHOWN = 15  # Of a blend, which can have thousands.
_MAX_LISTED = 6  # Columns whose number of categories is given.


def describe_task(schema: Schema, n_rows: int) -> list[Block]:
    """What is predicted, and from how much."""
    classes = first_few(schema.classes or (), _CLASSES_NAMED, lambda label: brief(str(label)))
    columns = counted(len({feature.name for feature in schema.features}), "column")
    target = brief(schema.target) + f" ({classes})" * bool(classes)
    return [Paragraph(f"Predicting {target} from {counted(n_rows, 'row')} and {columns}.")]


def describe_fit(model: TableModel, paths: Sequence[Path] = ()) -> list[Block]:
    """What follows `describe_task`, within one screen. `paths` were saved, the model's first."""
    summary, table = model.summary, str(model.inputs[0]) if model.inputs else None
    ending = how_to_forecast(summary, table)
    if paths:
        more = f"More: starhull show {shlex.quote(str(paths[0]))} --details"
        ending += [
            Paragraph(line, "command") for line in (more, f"Saved {', '.join(map(str, paths))}")
        ]
    room = _MAX_LINES_OF_FIT - count_lines(describe_task(model.schema, summary.n_rows))
    for n_remarks in range(_MAX_LINES_OF_FIT, -1, -1):
        if count_lines(blocks := [*_overview(model, n_remarks), *ending]) <= room:
            break
    return blocks


def _overview(model: TableModel, n_remarks: int | None = None) -> list[Block]:
    """How good it is, what drives it, and the first few cautions and notes. Then the members."""
    document, summary = model.document, model.summary
    scores = Scores(summary, model.held_out, are_held_out=True)
    remarks = [("Watch out", caution) for caution in cautions(scores, document)]
    remarks += [("Notes", note) for note in summary.notes if note not in summary.warnings]
    facts = {"Driven by": name_drivers(document)}
    for label, remark in remarks[:n_remarks]:
        facts.setdefault(label, []).append(remark)
    if n_remarks is not None and (hidden := remarks[n_remarks:]):
        facts.setdefault(hidden[0][0], []).append(f"And {len(hidden):,} more.")
    return [*scores.opening(), scores.table(scores.familiar()), Facts(facts), *_members(model)]


def _members(model: TableModel) -> list[Block]:
    summary, evaluation = model.summary, model.held_out
    if summary.leaks or naive_verdict(summary) or not is_of_use(summary):
        return []
    helps = how_much_it_helps(summary) if summary.beats_constant else ""
    if evaluation is not None and len(summary.members) > 1:
        helps = evaluation.certificate.verdict
    return [
        Paragraph(f"{what_to_ship(summary)} {helps}".strip()),
        Paragraph(describe_threshold(summary)),
    ]


def describe_model(model: TableModel, has_details: bool) -> list[Block]:
    """For `show`: what `fit` printed, where the model is from, and what its file holds."""
    schema, summary, about_file = model.schema, model.summary, []
    if (intervals := model.intervals) is not None:
        kind = model.document.task.intervals_noun
        about_file.append(f"{kind} are {intervals.kind}, from {counted(intervals.n_rows, 'row')}.")
    about_file.append(" ".join(describe_contents(model)))
    return [
        *describe_task(schema, summary.n_rows),
        *_overview(model),
        *how_to_forecast(summary),
        _sections.coefficients(summary),
        _sections.curve_tables(summary, model.document.task, is_open=True),
        *(_details(model) if has_details else ()),
        Section("", [Facts(_sections.origin(summary)), *map(Paragraph, about_file)]),
    ]


def _details(model: TableModel) -> list[Block]:
    summary, evaluation = model.summary, model.held_out
    blocks: list[Block] = [
        Section("", [_sections.table_facts(model.schema, ())]),
        _sections.leaderboard(summary, len(summary.leaderboard), has_times=True),
        _sections.validation_scores(summary),
        Paragraph(what_it_costs(summary)),
    ]
    if evaluation is None:
        return blocks
    scores = Scores(summary, evaluation, are_held_out=True)
    return [
        *blocks,
        Paragraph(how_much_it_helps(summary) * (len(summary.members) > 1)),
        scores.table(scores.all()),
        *describe_test_rows(evaluation, model),
        _sections.decisions(evaluation, model.schema),
        _sections.against_winner(evaluation, summary),
        *_certificate(evaluation, model, may_overlap=False),
    ]


def describe_for_notebook(model: TableModel) -> list[Block]:
    document, summary = model.document, model.summary
    scores = Scores(summary, model.held_out, are_held_out=True)
    return [
        *describe_task(model.schema, summary.n_rows),
        *scores.opening(),
        scores.table(scores.familiar()),
        drivers(document, summary.importance),
        Facts({"Watch out": cautions(scores, document)}),
        *_members(model),
        *how_to_forecast(summary),
    ]


def describe_evaluation(evaluation: Evaluation, model: TableModel) -> list[Block]:
    """The verdict and the scores, any segments, the cautions, and last the certificate."""
    summary = model.summary
    scores = Scores(summary, evaluation, are_held_out=False)
    watch = cautions(scores, model.document, is_evaluation=True)
    return [
        *scores.opening(is_evaluation=True),
        scores.table(scores.all()),
        *describe_test_rows(evaluation, model),
        _sections.decisions(evaluation, model.schema),
        describe_segments(evaluation, summary),
        Section("", [Facts({"Watch out": watch})] if watch else []),
        *_certificate(evaluation, model, may_overlap=model.document.sketch is None),
    ]


def describe_test_rows(evaluation: Evaluation, model: TableModel) -> list[Block]:
    """What goes under the table of their scores. A rise in the loss is among the cautions."""
    expected = "" if evaluation.loss_has_risen else against_expected(evaluation, model.summary)
    missing = f"Left out {counted(evaluation.n_missing, 'row')} with no target."
    asides = model.document.task.note_on_scores, missing * bool(evaluation.n_missing)
    return [Paragraph(expected), *(Paragraph(aside, "aside") for aside in asides)]


def _certificate(evaluation: Evaluation, model: TableModel, may_overlap: bool) -> list[Block]:
    certificate, blocks = evaluation.certificate, list[Block]()
    # Beside a comparison, a second verdict on the model's members would be mistaken for it.
    is_aside = evaluation.has_fitted_rows or evaluation.comparison is not None
    if len(model.summary.members) > 1 and not is_aside:
        winner = (
            f"The best single model is {certificate.baseline}. " * evaluation.baseline_is_winner
        )
        blocks.append(
            Paragraph(f"{certificate.verdict} {winner}{word_details(certificate)}", "aside")
        )
    return [*blocks, Paragraph(overlap_caveat(certificate) * may_overlap, "doubt")]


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
        Heading(f"Predicting {result.schema.target} from {counted(summary.n_rows, 'row')}."),
        _sections.table_facts(result.schema, summary.notes),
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
