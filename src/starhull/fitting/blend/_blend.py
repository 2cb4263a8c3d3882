"""From prediction files to a blend: name, read, choose, certify, write."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from starhull._runtime import UsageError, count_threads, empty_predictions
from starhull.fitting.blend._certificate import BoundKind, certify_blend, check_bound
from starhull.fitting.blend._names import MAX_FILES, expand_patterns, name_files
from starhull.fitting.blend._reader import PredictionReader
from starhull.fitting.blend._result import BlendResult
from starhull.fitting.blend._submission import Submission
from starhull.fitting.blend._truth import Truth, TruthColumns, read_truth
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._results import HeldOut
from starhull.fitting.selection._selection import Selection
from starhull.fitting.selection._summary import summarize_selection
from starhull.model import FitOptions, ScoredRows
from starhull.tables import open_table

_MAX_THREADS = 4  # Each holds several whole columns while it certifies.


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
    check_bound(bound, truth)
    task, target, metric = truth.task, truth.target, truth.task.metric(options.metric)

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
    choose = Chooser(
        task.objective,
        options.max_models,
        metric=metric and metric.score,
        n_jobs=min(count_threads(), _MAX_THREADS),
    )
    selection = _select(dict(zip(paths, store, strict=True)), truth, choose)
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
    certificate = certify_blend(selection, truth, bound, confidence, from_fit=bool(saved))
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


def _select(predictions: dict[str, np.ndarray], truth: Truth, choose: Chooser) -> Selection:
    """Without folds the rows are one split, which the honest estimate cuts into folds itself."""
    rows = np.arange(len(truth.target))
    splits = np.zeros_like(rows) if truth.folds is None else truth.folds
    held_out = HeldOut(predictions=predictions, rows=rows, splits=splits)
    return Selection(choose(predictions, truth.target), held_out, truth.target, choose)
