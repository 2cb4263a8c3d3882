"""From prediction files to a blend: name, read, choose, certify, write."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from starhull._runtime import InputError, UsageError, count_threads, empty_predictions
from starhull.fitting.blend._names import MAX_FILES, expand_patterns, name_files
from starhull.fitting.blend._reader import PredictionReader
from starhull.fitting.blend._result import BlendResult
from starhull.fitting.blend._submission import Submission
from starhull.fitting.blend._truth import Truth, TruthColumns, read_truth
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._cross_validation import HeldOut
from starhull.fitting.selection._selection import Selection
from starhull.fitting.selection._summary import summarize_selection
from starhull.mixing import Assumptions, Certificate, certify_assuming
from starhull.model import FitOptions, ScoredRows
from starhull.tables import as_codes, open_table

_MAX_THREADS = 4  # Each holds several whole columns while it certifies.
BoundKind = Literal["pooled", "per-fold", "holdout"]


def blend_files(
    files: Sequence[Path],
    truth_table: Path,
    options: FitOptions,
    *,
    id_: str | None,
    fold: str | None,
    column: str | None,
    tests: Sequence[Path],
    sample: Path | None,
    output: Path | None,
    verbatim: bool,
    bound: BoundKind,
    confidence: float,
    on_progress: Callable[[str, int, int], None],
) -> BlendResult:
    """The work of `starhull blend`. `options` holds those of its flags that `fit` has too."""
    if bool(tests) != bool(output) or (sample and not tests):
        raise UsageError("A submission needs both --test, with the test predictions, and -o.")
    files, tests = expand_patterns(files), expand_patterns(tests)
    if not 0 < len(files) <= MAX_FILES:
        raise UsageError(f"Give from 1 to {MAX_FILES:,} files of out-of-fold predictions.")
    open_once = cache(partial(open_table, **options.reading))
    columns = TruthColumns(options.target, id_, options.weight, options.group, fold)
    truth = read_truth(open_once(truth_table), columns, options)
    _check_bound(bound, truth)
    task, target = truth.task, truth.target
    metric = task.metric(options.metric)

    reader = PredictionReader(truth, column, open_once)
    saved = {path: models for path in files if (models := reader.saved_by_fit(path))}
    paths, test_paths = name_files([path for path in files if path not in saved], tests, saved)
    submission = Submission.plan(reader, test_paths, sample) if tests else None
    inputs = [*files, truth_table, *tests, sample]
    destination = submission and output and submission.destination(output, options.force, inputs)
    store = empty_predictions((len(paths), len(target), *target.row_shape))
    for index, (name, path) in enumerate(paths.items()):
        store[index] = saved[path].pop(name) if path in saved else reader.out_of_fold(path)
        on_progress("Reading", index + 1, len(paths))

    on_progress("Choosing", len(paths), len(paths))
    chooser = Chooser(
        task.objective,
        max_models=options.max_models,
        metric=metric and metric.score,
        n_jobs=min(count_threads(), _MAX_THREADS),
    )
    selection = _select(dict(zip(paths, store, strict=True)), truth, chooser)
    mixture, validation = selection.mixture, selection.validate()
    summary = summarize_selection(
        selection,
        validation,
        task,
        options,
        n_rows=len(target),
        n_folds=validation.n_folds,
        notes=(*truth.notes, *reader.notes),
    )
    certificate = _certify(selection, truth, bound, confidence, from_fit=bool(saved))
    predictions = {name: selection.predictions[name] for name in (*mixture.members, mixture.best)}
    metric_scores = None
    if metric:
        score = partial(metric.value, target.y, weights=target.sample_weight)
        mixed, best = mixture.combine(predictions), task.objective.clip(predictions[mixture.best])
        metric_scores = {"mixture": score(mixed), "best": score(best)}
    if submission and destination:
        submission.write(mixture, destination, verbatim=verbatim)
    return BlendResult(
        schema=truth.schema,
        task=task,
        summary=summary,
        scored=ScoredRows(mixture, predictions, target),
        certificate=certificate,
        metric_scores=metric_scores,
        files=paths,
        test_files=test_paths,
        output=output,
    )


def _select(predictions: dict[str, np.ndarray], truth: Truth, chooser: Chooser) -> Selection:
    """Without folds the rows are one split, which the honest estimate cuts into folds itself."""
    rows = np.arange(len(truth.target))
    splits = np.zeros_like(rows) if truth.folds is None else truth.folds
    out_of_fold = HeldOut(predictions=predictions, rows=rows, splits=splits)
    return Selection(chooser(predictions, truth.target), out_of_fold, truth.target, chooser)


def _check_bound(bound: BoundKind, truth: Truth) -> None:
    """Refuse a bound that the truth table cannot support."""
    if bound != "per-fold":
        return
    if truth.folds is None:
        raise InputError("--bound per-fold needs each row's fold. Name that column with --fold.")
    if truth.target.groups is not None:
        pairs = truth.target.groups * (truth.folds.max() + 1) + truth.folds
        if len(np.unique(pairs)) > len(np.unique(truth.target.groups)):
            raise InputError(
                "A group lies in two folds, so a model was fitted on groups that it predicted. "
                "Leave out --bound per-fold, or keep each group in one fold."
            )


def _find_flaw(truth: Truth, bound: BoundKind, from_fit: bool) -> str | None:
    """Why no proof covers the bound or, if it is pooled, would cover a bound for each fold."""
    if from_fit:
        return (
            "The predictions that fit saves come from models that stopped early or raced on these "
            "rows, which no proof covers. Use fit --holdout for a valid bound."
        )
    target, folds = truth.target, truth.folds
    if bound == "holdout" or folds is None:
        return None
    folds = as_codes(folds)
    if not folds.any():
        return None
    remedy = "which no proof covers. Draw the folds at random for a valid bound."
    if (strata := target.strata).any():
        counts = np.zeros((folds.max() + 1, strata.max() + 1))
        np.add.at(counts, (folds, strata), 1)
        if np.ptp(counts, axis=0).max() <= 1:
            return f"Every fold has the same classes, so they look stratified, {remedy}"
    if target.groups is not None:
        sizes, totals = np.bincount(target.groups)[target.groups], np.bincount(folds)
        smallest = np.full(len(totals), len(folds))
        np.minimum.at(smallest, folds, sizes)
        # This holds if each group in turn, from the largest, joined the fold with the fewest rows.
        if np.ptp(sizes) and (totals - smallest <= totals.min()).all():
            return f"The folds look balanced by the sizes of their groups, {remedy}"
    return None


def _certify(
    selection: Selection, truth: Truth, bound: BoundKind, confidence: float, *, from_fit: bool
) -> Certificate | None:
    """None beyond two members, which the rows that chose them cannot certify."""
    mixture, target = selection.mixture, truth.target
    if len(mixture.members) > 2 or mixture.best not in mixture.members:
        return None
    flaw = _find_flaw(truth, bound, from_fit)
    per_fold_option = "--fold and " * (truth.folds is None) + "--bound per-fold"
    assumptions = Assumptions(
        rows="same" if bound == "holdout" else "out-of-fold",
        groups=target.groups,
        folds=truth.folds if bound == "per-fold" else None,
        per_fold_option=None if flaw else per_fold_option,
        flaw=None if bound == "pooled" else flaw,
        is_foreign=True,
        is_of_logarithm=truth.task.is_logarithm,
        ignores_weights=target.sample_weight is not None,
    )
    predictions, n_jobs = selection.predictions, selection.chooser.n_jobs
    return certify_assuming(assumptions, mixture, predictions, target.y, confidence, n_jobs=n_jobs)
