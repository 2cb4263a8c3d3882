"""From prediction files to a blend: name, read, choose, certify, write."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from starhull._runtime import InputError
from starhull.aggregation import Mixture
from starhull.automl import Metric, check_loss, check_range
from starhull.blend._certificate import Bound, certify_blend, check_bound
from starhull.blend._choice import Choice, choose
from starhull.blend._names import name_files
from starhull.blend._reader import Reader
from starhull.blend._result import BlendResult, MetricScores
from starhull.blend._shelf import OnProgress, Shelf
from starhull.blend._submission import Submission
from starhull.blend._truth import Roles, Truth, read_truth
from starhull.data import Target
from starhull.losses import loss_name
from starhull.model import CandidateScore, Summary, if_finite
from starhull.tables import open_table


def blend_files(
    files: Sequence[Path],
    truth_table: Path,
    roles: Roles,
    *,
    tests: Sequence[Path] = (),
    sample: Path | None = None,
    output: Path | None = None,
    verbatim: bool = False,
    column: str | None = None,
    positive: str | None = None,
    task: str | None = None,
    loss: str | None = None,
    metric: str | None = None,
    max_models: int | None = 2,
    target_range: tuple[float, float] | None = None,
    bound: Bound = "pooled",
    confidence: float = 0.95,
    on_progress: OnProgress = None,
    **read_options: str | None,
) -> BlendResult:
    """The work of `starhull blend`, whose options these are."""
    if bool(tests) != bool(output) or (sample and not tests):
        raise InputError("A submission needs both --test, with the test predictions, and -o.")
    paths, test_paths = name_files(files, tests)
    truth = read_truth(open_table(truth_table, **read_options), roles, task)
    target = _target(truth, loss, target_range)
    check_bound(bound, truth)
    judge = Metric.suited(metric, target.classes is not None) if metric else None
    reader = Reader(truth, column, positive, read_options)
    submission = Submission.plan(reader, test_paths, sample) if tests else None

    bytes_each = 8 * len(target.y) * math.prod(target.row_shape)
    shelf = Shelf(paths, reader.held_out, bytes_each, on_progress)
    choice = choose(shelf, target, truth, max_models, judge)
    mixture = choice.mixture
    certificate = certify_blend(mixture, shelf, truth, bound, confidence)
    predictions = {name: shelf[name] for name in (*mixture.members, mixture.best)}
    scores = _score(judge, mixture, predictions, target) if judge else None
    if submission and output:
        submission.write(mixture, output, verbatim=verbatim)

    return BlendResult(
        schema=truth.data.schema,
        summary=_summarise(choice, target, roles, metric, truth.data.notes + reader.notes),
        mixture=mixture,
        certificate=certificate,
        metric=scores,
        files=paths,
        test_files=test_paths,
        y=target.y,
        sample_weight=target.sample_weight,
        predictions=predictions,
        output=output,
    )


def _target(truth: Truth, name: str | None, target_range: tuple[float, float] | None) -> Target:
    data, classes = truth.data, truth.data.schema.classes
    loss = check_loss(name, classes is not None, data.schema.target)
    if classes is None and data.y.min() < loss.target_domain[0]:
        raise InputError(
            f"{data.schema.target!r} falls to {data.y.min():g}, which the {loss_name(loss)} loss "
            "does not allow. Choose another --loss."
        )
    return Target(
        y=data.y,
        loss=loss,
        sample_weight=truth.weights,
        classes=None if classes is None else np.arange(len(classes)),
        target_range=check_range(target_range, loss, data),
    )


def _score(
    metric: Metric, mixture: Mixture, predictions: dict[str, np.ndarray], target: Target
) -> MetricScores:
    winner = np.clip(predictions[mixture.best], *(target.target_range or (-np.inf, np.inf)))
    both = mixture.combine(predictions), winner
    return MetricScores(
        metric.name, *(metric.value(target.y, p, target.sample_weight) for p in both)
    )


def _summarise(
    choice: Choice, target: Target, roles: Roles, metric: str | None, notes: list[str]
) -> Summary:
    mixture, honest = choice.mixture, choice.honest
    weights = dict(zip(mixture.members, mixture.weights.tolist(), strict=True))
    risks = dict(zip(map(str, mixture.names or ()), mixture.risks.tolist(), strict=True))
    return Summary(
        n_rows=len(target.y),
        n_folds=choice.n_folds,
        seed=0,
        notes=tuple(notes),
        loss=loss_name(mixture.loss),
        leaderboard=tuple(
            CandidateScore(
                name=name,
                loss=risks[name],
                weight=weights.get(name, 0.0),
                fit_seconds=math.nan,
                predict_seconds=math.nan,
                failure=None,
            )
            for name in sorted(risks, key=lambda name: (name != mixture.best, risks[name]))
        ),
        selection_loss=mixture.risk,
        honest_loss=honest.risk,
        honest_single_loss=honest.best_risk,
        gain_standard_error=if_finite(honest.gain_standard_error),
        constant_loss=honest.constant_risk,
        beats_constant=bool(honest.beats_constant),
        weight=roles.weight,
        group=roles.group,
        target_range=target.target_range,
        metric=metric,
        lost_on_metric=choice.was_vetoed,
    )
