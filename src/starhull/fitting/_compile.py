"""Compiling the kernels of a fit before its clock starts, by running them on made-up rows."""

import gc
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from starhull._runtime import Pool, cache_folder, mark_compiled, was_compiled
from starhull.fitting._parallelism import one_thread_per_fit
from starhull.fitting.learners._base import GraphLearner, Learner, TableSize
from starhull.fitting.learners._boosting import Boosting
from starhull.fitting.learners._forest import ExtraTrees
from starhull.fitting.learners._linear import Linear
from starhull.fitting.learners._network import Network
from starhull.fitting.learners._readable import GLM
from starhull.fitting.learners._scale import MIN_ROWS_FOR_SCALE
from starhull.fitting.learners._sparse_linear import SparseLinear
from starhull.fitting.learners._star_glm import StarGLM
from starhull.fitting.selection._choice import Chooser
from starhull.fitting.selection._runner import Workers, dask_backend
from starhull.graph import NumpyQuota, RowFunction, SymmetricTrees, TextScores, chain
from starhull.losses import REGISTRY, Log, Objective, PoissonDeviance, Squared, Target, objective_of
from starhull.model import Explainer
from starhull.solvers import DenseDesign
from starhull.tables import Dataset, FeatureColumns

# The solver has other kernels for sparse rows, and the star for long columns.
_DENSE_SHAPE, _SPARSE_SHAPE, _ROWS_TO_CHOOSE_ON = (60, 3), (11_000, 100), 2**17
_RANGE = (1e-9, 1.0)  # Of the made-up targets.
_MIN_SPARSE_CELLS = 500_000  # Of one-hot columns. The solver keeps fewer than twice this dense.


class Kind(NamedTuple):
    """All that decides which kernels a fit runs. `n_classes` is 0, 2, or 3 for any more."""

    objective: Objective
    n_classes: int

    @property
    def name(self) -> str:
        clipped = "-clipped" * (self.objective.target_range is not None)
        return f"{type(self.objective.loss).__name__}-{self.n_classes}{clipped}"


class Step(NamedTuple):
    run: Callable[[Kind], None]
    kind: Kind

    @property
    def name(self) -> str:
        return f"{self.run.__name__.strip('_')}-{self.kind.name}"


_RIDGE = Kind(objective_of(Squared(), 0), 0)  # Encodings fit it whatever the target is.


def compile_for(
    data: Dataset,
    objective: Objective,
    learners: Collection[Learner],
    n_workers: int,
    times_records: bool = True,
) -> None:
    """What these learners may run on this table, unless that is already cached."""
    n_classes, loss = min(data.target.n_classes, 3), objective.loss
    if type(loss) not in (entry.kind for entry in REGISTRY):
        # A user's loss is in no kernel, and may refuse the made-up rows.
        loss = Log() if n_classes else Squared()
    kind = Kind(objective_of(loss, n_classes, objective.target_range and _RANGE), n_classes)
    inner = [learner.innermost for learner in learners]
    own = [learner for learner in inner if isinstance(learner, GraphLearner)]
    kinds = [kind] * bool(own)
    if any(learner.log_link for learner in own):
        kinds.append(Kind(objective_of(PoissonDeviance(), 0), 0))
    n_one_hot = np.maximum(data.columns.n_categories, 1).sum()
    may_be_sparse = data.columns.n_categories.any() and len(data) * n_one_hot > _MIN_SPARSE_CELLS
    runs = [_dense_linear, _sparse_linear] if may_be_sparse else [_dense_linear]
    linear = [Step(run, each) for each in kinds for run in runs]
    if any(learner.shared_seconds(TableSize(1, 1, 1)) for learner in learners):  # It has encoders.
        linear += [Step(_sparse_linear, each) for each in (kind, _RIDGE)]
    if data.columns.monotone.any() or any(isinstance(learner, GLM) for learner in inner):
        linear += [Step(_proximal_linear, each) for each in kinds or [kind]]
    # A regression's intervals have trees of their own.
    has_trees = bool(own) or (not n_classes and len(data) >= MIN_ROWS_FOR_SCALE)
    trees = [Step(_trees, kind)] * has_trees + [Step(_one_row, _RIDGE)] * times_records
    trees += [Step(_text, _RIDGE)] * bool(data.columns.is_text.any())
    _compile([linear, trees, [Step(_star, kind)]], n_workers)


def compile_all(n_workers: int) -> None:
    """For every loss that a table can be fitted with by name."""
    kinds = []
    for loss in (entry.kind() for entry in REGISTRY if entry.name and entry.for_tables):
        if loss.takes == "probabilities":
            kinds += [Kind(objective_of(loss, n_classes), n_classes) for n_classes in (2, 3)]
        else:
            kinds += [Kind(objective_of(loss, 0, limits), 0) for limits in (None, _RANGE)]
    groups = ([_dense_linear, _sparse_linear, _proximal_linear], [_trees], [_star])
    with one_thread_per_fit():
        steps = [[Step(run, k) for k in kinds for run in runs] for runs in groups]
        _compile([*steps, [Step(run, _RIDGE) for run in (_one_row, _text, _explain)]], n_workers)


def _compile(groups: list[list[Step]], n_workers: int) -> None:
    """Groups share no kernel, so they can run side by side."""
    missing = ([step for step in steps if not was_compiled(step.name)] for steps in groups)
    if not (calls := [(steps,) for steps in missing if steps]):
        return
    print("Compiling kernels. This is done once, outside any time limit.", file=sys.stderr)
    # What a worker compiles reaches this process only through the cache on this machine.
    is_shared = cache_folder() is not None and dask_backend() is None and len(calls) > 1
    workers = Workers(n_workers if is_shared else 1)
    for names in workers.map(_run, iter(calls), (), one_at_a_time=True):
        for name in names:
            mark_compiled(name)


def _run(steps: list[Step]) -> list[str]:
    with ExitStack() as restore:
        if gc.isenabled():  # The compiler makes millions of objects, and little garbage.
            gc.disable()
            restore.callback(gc.enable)
        for step in steps:
            step.run(step.kind)
    return [step.name for step in steps]


def _dense_linear(kind: Kind) -> None:
    """The additive and kernel models use the same solver."""
    _fit([Linear(), StarGLM()], _rows(kind, *_DENSE_SHAPE), kind)
    # Only a large and slow problem would reach the preconditioner that works in float32.
    DenseDesign(np.eye(2), np.zeros(2), True, Pool(1)).gram(np.ones(2), scales=np.ones(3))


def _sparse_linear(kind: Kind) -> None:
    _fit([Linear(), SparseLinear()], _rows(kind, *_SPARSE_SHAPE), kind)


def _proximal_linear(kind: Kind) -> None:
    """The lasso has a solver of its own, which also keeps a coefficient's sign."""
    _fit([GLM(), GLM(penalties=(1.0,), l1_ratio=1.0)], _rows(kind, *_DENSE_SHAPE), kind)


def _trees(kind: Kind) -> None:
    boosting = Boosting(depth=2, learning_rate=0.2, max_iter=2)
    forest = ExtraTrees(n_estimators=2, min_samples_leaf=1, max_features=1.0)
    NumpyQuota.spend()
    _fit([boosting, forest, Network(hidden=(2,), max_steps=2)], _rows(kind, *_DENSE_SHAPE), kind)


def _one_row(_: Kind) -> None:
    RowFunction(chain(), 1)(np.zeros((1, 1)))


def _text(_: Kind) -> None:
    TextScores("words", 1, np.zeros(1, int), np.ones(1), np.ones((1, 1))).warm_up()


def _explain(_: Kind) -> None:
    sides, leaves = np.ones((1, 1, 2), bool), np.zeros((1, 2, 1))
    trees = SymmetricTrees(np.zeros((2, 0)), np.zeros((1, 1), int), sides, leaves, np.zeros(1))
    Explainer(trees, np.arange(2), np.zeros((1, 2)))(np.zeros((2, 2)), np.zeros(2, int))


def _star(kind: Kind) -> None:
    target = _target(kind, _ROWS_TO_CHOOSE_ON)
    uniform = target.repeat(1 / (kind.n_classes or 2))
    truth = np.eye(3)[target.y] if kind.n_classes > 2 else target.y
    predictions = {share: uniform + share * (truth - uniform) for share in np.arange(33) / 40}
    choose = Chooser(kind.objective, n_jobs=1)
    for weights in (None, np.linspace(1, 2, len(target))):
        choose(predictions, replace(target, sample_weight=weights))


def _fit(learners: Sequence[Learner], data: Dataset, kind: Kind) -> None:
    for learner in learners:
        if learner.can_train(kind.objective):
            for stage in islice(learner.stages(data, data, kind.objective, 1), 12):
                for rows in (data.matrix(), data.matrix()[:1]):  # Few rows have another kernel.
                    stage.build().predict(rows)


def _target(kind: Kind, n_rows: int) -> Target:
    rng = np.random.default_rng(0)
    if kind.n_classes:
        return Target(rng.integers(kind.n_classes, size=n_rows), np.arange(kind.n_classes))
    return Target(rng.random(n_rows))


def _rows(kind: Kind, n_rows: int, n_categories: int) -> Dataset:
    rng = np.random.default_rng(1)
    columns = [(rng.random(n_rows), 0), (rng.integers(n_categories, size=n_rows), n_categories)]
    return Dataset(FeatureColumns.from_columns(columns, n_rows), _target(kind, n_rows))
