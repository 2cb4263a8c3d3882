"""From prediction files to a blend: name, read, choose, certify, write."""

from collections.abc import Sequence
from functools import cache, partial
from math import nan, prod
from pathlib import Path
from typing import Any

from starhull._runtime import InputError, UsageError, listing
from starhull.fitting.blend._certificate import BoundKind, certify_blend, check_bound
from starhull.fitting.blend._choice import Choice, blend_threads, choose_from_files
from starhull.fitting.blend._names import MAX_FILES, expand_patterns, name_files
from starhull.fitting.blend._reader import PredictionReader
from starhull.fitting.blend._result import BlendResult, MetricScores
from starhull.fitting.blend._store import OnFileProgress, PredictionStore
from starhull.fitting.blend._submission import Submission
from starhull.fitting.blend._truth import Truth, TruthColumns, read_truth
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._selection import Entry, summarize
from starhull.model import ScoredRows, Summary, label_of, positive_class, resolve_metric
from starhull.tables import TargetScoring, meaning, open_table, read_scoring, stated_task


def blend_files(
    files: Sequence[Path],
    truth_table: Path,
    columns: TruthColumns,
    *,
    tests: Sequence[Path] = (),
    sample: Path | None = None,
    output: Path | None = None,
    verbatim: bool = False,
    force: bool = False,
    column: str | None = None,
    positive: str | None = None,
    task: str | None = None,
    log_target: bool = False,
    loss: str | None = None,
    metric: str | None = None,
    max_models: int | None = 2,
    target_range: tuple[float, float] | None = None,
    bound: BoundKind = "pooled",
    confidence: float = 0.95,
    on_progress: OnFileProgress = None,
    **read_options: Any,
) -> BlendResult:
    """The work of `starhull blend`, whose options these are."""
    if bool(tests) != bool(output) or (sample and not tests):
        raise UsageError("A submission needs both --test, with the test predictions, and -o.")
    files, tests = expand_patterns(files), expand_patterns(tests)
    if not 0 < len(files) <= MAX_FILES:
        raise UsageError(f"Give from 1 to {MAX_FILES:,} files of out-of-fold predictions.")
    open_once = cache(partial(open_table, **read_options))
    truth = read_truth(open_once(truth_table), columns, stated_task(task, loss, log_target))
    scoring = read_scoring(
        truth.schema, truth.target, truth.positions, loss, target_range, log_target
    )
    positive_index = _find_positive(truth, positive)
    target, objective = scoring.target.with_metrics_class(positive_index), scoring.objective
    truth = truth._replace(target=target, notes=truth.notes + scoring.notes)
    check_bound(bound, truth)
    scorer = resolve_metric(metric, target) if metric else None
    reader = PredictionReader(truth, column, positive_index, open_once, log_target)
    saved = {path: models for path in files if (models := reader.saved_by_fit(path))}
    saved_paths = {name: path for path, models in saved.items() for name in models}
    if len(saved_paths) < sum(map(len, saved.values())):
        raise InputError(f"{listing(list(saved))} hold models of the same names. Give only one.")
    paths, test_paths = name_files(
        [path for path in files if path not in saved], tests, saved_paths
    )
    submission = Submission.plan(reader, test_paths, sample) if tests else None
    inputs = [*files, truth_table, *tests, sample]
    destination = submission and output and submission.destination(output, force, inputs)
    bytes_each = 8 * len(target) * prod(target.row_shape)
    loaded = {name: saved[path][name] for name, path in saved_paths.items()}
    store = PredictionStore(paths, reader.out_of_fold, bytes_each, on_progress, loaded)
    score = None if scorer is None else partial(scorer.score, log_target=log_target)
    choose = Chooser(objective, max_models, metric=score, n_jobs=blend_threads())
    choice = choose_from_files(store, truth, choose)
    mixture = choice.mixture
    certificate = certify_blend(
        mixture, store, truth, bound, confidence, from_fit=bool(saved), log_target=log_target
    )
    predictions = {name: store[name] for name in (*mixture.members, mixture.best)}
    scores = None
    if metric and scorer:
        both = mixture.combine(predictions), objective.clip(predictions[mixture.best])
        scores = MetricScores(
            metric, *(scorer.value(target.y, p, target.sample_weight, log_target) for p in both)
        )
    if submission and destination:
        submission.write(mixture, destination, verbatim=verbatim)
    return BlendResult(
        schema=truth.schema,
        summary=_summarize(choice, truth, metric, truth.notes + reader.notes, scoring),
        scored=ScoredRows(mixture, predictions, target),
        certificate=certificate,
        metric=scores,
        files=paths,
        test_files=test_paths,
        output=output,
    )


def _find_positive(truth: Truth, label: str | None) -> int | None:
    classes = truth.schema.classes
    if label is not None and len(classes or ()) != 2:
        raise InputError(
            f"--positive names one of two classes, but {truth.columns.target!r} holds "
            f"{listing(classes) if classes else 'numbers'}."
        )
    alike = (known for known in classes or () if label and meaning(str(known)) == meaning(label))
    return positive_class(classes, next(alike, label))


def _summarize(
    choice: Choice, truth: Truth, metric: str | None, notes: list[str], scoring: TargetScoring
) -> Summary:
    mixture = choice.mixture
    weights = dict(zip(mixture.members, mixture.weights.tolist(), strict=True))
    risks = dict(zip(map(str, mixture.names or ()), mixture.risks.tolist(), strict=True))
    ranked = sorted(risks, key=lambda name: (name != mixture.best, risks[name]))
    entries = (Entry(name, risks[name], weights.get(name, 0.0), nan, nan, None) for name in ranked)
    return summarize(
        mixture,
        choice.validation,
        truth.target,
        entries,
        {},
        lost_on_metric=choice.was_vetoed,
        n_rows=len(truth.target),
        n_folds=choice.n_folds,
        seed=0,
        notes=tuple(notes),
        weight=truth.columns.weight,
        group=truth.columns.group,
        target_range=scoring.target_range,
        log_target=scoring.log_target,
        metric=metric,
        metrics_class=label_of(truth.schema.classes, truth.target.metrics_class),
    )
