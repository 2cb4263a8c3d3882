"""Compiling the kernels of a fit before its clock starts, by running them on made-up rows."""

import gc
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from starhull._runtime import Pool, cache_folder, mark_compiled, was_compiled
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
from starhull.fitting.selection._runner import Workers, dask_backend, one_thread_per_fit
from starhull.graph import NumpyQuota, RowFunction, SymmetricTrees, TextScores, identity
from starhull.losses import (
    REGISTRY,
    Log,
    Loss,
    Objective,
    PoissonDeviance,
    Squared,
    Target,
    objective_of,
)
from starhull.model import Explainer
from starhull.solvers import DenseDesign, minimize
from starhull.tables import Dataset, FeatureColumns

COMPILING = "Compiling kernels. This is done once for each kind of fit, outside any time limit."
_DENSE_SHAPE = (60, 3)  # Rows and categories.
_SPARSE_SHAPE = (11_000, 100)  # Enough for the solver to use its kernels for sparse rows.
_ROWS_TO_CHOOSE_ON = 2**17  # Enough for the star to use its kernels for long columns.
_RANGE = (1e-9, 1.0)  # Of the made-up targets.
_MIN_SPARSE_CELLS = 500_000  # Of one-hot columns. The solver keeps fewer than twice this dense.


class KernelSignature(NamedTuple):
    """All that decides which kernels a fit runs. `n_classes` is 0, 2, or 3 for any more."""

    objective: Objective
    n_classes: int

    @classmethod
    def of(cls, loss: Loss, n_classes: int = 0, *, is_clipped: bool = False) -> Self:
        return cls(objective_of(loss, n_classes, _RANGE if is_clipped else None), n_classes)

    @property
    def name(self) -> str:
        clipped = "-clipped" * (self.objective.target_range is not None)
        return f"{type(self.objective.loss).__name__}-{self.n_classes}{clipped}"


class Step(NamedTuple):
    run: Callable[[KernelSignature], None]
    signature: KernelSignature

    @property
    def name(self) -> str:
        return f"{self.run.__name__.strip('_')}-{self.signature.name}"


_RIDGE = KernelSignature.of(Squared())  # Encodings fit it whatever the target is.


def compile_for(
    data: Dataset,
    objective: Objective,
    learners: Collection[Learner],
    n_workers: int,
    measures_latency: bool = True,
) -> None:
    """Compiles what these learners may run on this table, unless that is already cached."""
    n_classes, loss = min(data.target.n_classes, 3), objective.loss
    if type(loss) not in (entry.kind for entry in REGISTRY):
        # A user's loss is in no kernel, and may refuse the made-up rows.
        loss = Log() if n_classes else Squared()
    signature = KernelSignature.of(loss, n_classes, is_clipped=objective.target_range is not None)
    inner = [learner.innermost for learner in learners]
    graph_learners = [learner for learner in inner if isinstance(learner, GraphLearner)]
    signatures = [signature] if graph_learners else []
    if any(learner.log_link for learner in graph_learners):
        signatures.append(KernelSignature.of(PoissonDeviance()))
    n_one_hot = np.maximum(data.columns.n_categories, 1).sum()
    may_be_sparse = data.columns.n_categories.any() and len(data) * n_one_hot > _MIN_SPARSE_CELLS
    runs = [_dense_linear, _sparse_linear] if may_be_sparse else [_dense_linear]
    linear = [Step(run, each) for each in signatures for run in runs]
    if any(
        learner.estimate_shared_work(TableSize(1, 1, 1)) for learner in learners
    ):  # It has encoders.
        linear += [Step(_sparse_linear, each) for each in (signature, _RIDGE)]
    if data.columns.monotone.any() or any(isinstance(learner, GLM) for learner in inner):
        linear += [Step(_proximal_linear, each) for each in signatures or [signature]]
    # A regression's intervals have trees of their own.
    has_trees = bool(graph_learners) or (not n_classes and len(data) >= MIN_ROWS_FOR_SCALE)
    trees = [Step(_trees, signature)] * has_trees + [Step(_one_row, _RIDGE)] * measures_latency
    trees += [Step(_text, _RIDGE)] * bool(data.columns.is_text.any())
    _compile([linear, trees, [Step(_star, signature)]], n_workers)


def compile_all(n_workers: int) -> None:
    """Compiles the kernels of every loss that a table can be fitted with by name."""
    signatures = []
    for loss in (entry.kind() for entry in REGISTRY if entry.name and entry.for_tables):
        if loss.takes == "probabilities":
            signatures += [KernelSignature.of(loss, n_classes) for n_classes in (2, 3)]
        else:
            signatures += [KernelSignature.of(loss), KernelSignature.of(loss, is_clipped=True)]
    groups = ([_dense_linear, _sparse_linear, _proximal_linear], [_trees], [_star])
    with one_thread_per_fit():
        steps = [[Step(run, each) for each in signatures for run in runs] for runs in groups]
        _compile([*steps, [Step(run, _RIDGE) for run in (_one_row, _text, _explain)]], n_workers)


def _compile(groups: list[list[Step]], n_workers: int) -> None:
    """Runs the steps not yet compiled. Groups share no kernel, so they run side by side."""
    missing = ([step for step in steps if not was_compiled(step.name)] for steps in groups)
    if not (calls := [(steps,) for steps in missing if steps]):
        return
    print(COMPILING, file=sys.stderr)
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
            step.run(step.signature)
    return [step.name for step in steps]


def _dense_linear(signature: KernelSignature) -> None:
    """Runs the dense linear solver, which the additive and kernel models use too."""
    _fit([Linear(), StarGLM()], _rows(signature, *_DENSE_SHAPE), signature)
    # Only a large and slow problem would reach the preconditioner that works in float32.
    DenseDesign(np.eye(2), np.zeros(2), True, Pool(1)).gram(np.ones(2), scales=np.ones(3))
    minimize(np.sign, [1.0], step=1.0, n_steps=1, optimizer="adam")  # It tunes the kernel model.


def _sparse_linear(signature: KernelSignature) -> None:
    _fit([Linear(), SparseLinear()], _rows(signature, *_SPARSE_SHAPE), signature)


def _proximal_linear(signature: KernelSignature) -> None:
    """Runs the solver of the lasso, which also keeps a coefficient's sign."""
    _fit([GLM(), GLM(penalties=(1.0,), l1_ratio=1.0)], _rows(signature, *_DENSE_SHAPE), signature)


def _trees(signature: KernelSignature) -> None:
    boosting = Boosting(depth=2, learning_rate=0.2, max_iter=2)
    forest = ExtraTrees(n_estimators=2, min_samples_leaf=1, max_features=1.0)
    NumpyQuota.spend()
    _fit(
        [boosting, forest, Network(hidden=(2,), max_steps=2)],
        _rows(signature, *_DENSE_SHAPE),
        signature,
    )


def _one_row(_: KernelSignature) -> None:
    RowFunction(identity(), 1)(np.zeros((1, 1)))


def _text(_: KernelSignature) -> None:
    TextScores("words", 1, np.zeros(1, int), np.ones(1), np.ones((1, 1))).warm_up()


def _explain(_: KernelSignature) -> None:
    sides, leaves = np.ones((1, 1, 2), bool), np.zeros((1, 2, 1))
    trees = SymmetricTrees(np.zeros((2, 0)), np.zeros((1, 1), int), sides, leaves, np.zeros(1))
    Explainer(trees, np.arange(2), np.zeros((1, 2)))(np.zeros((2, 2)), np.zeros(2, int))


def _star(signature: KernelSignature) -> None:
    target = _target(signature, _ROWS_TO_CHOOSE_ON)
    uniform = target.repeat(1 / (signature.n_classes or 2))
    truth = np.eye(3)[target.y] if signature.n_classes > 2 else target.y
    predictions = {share: uniform + share * (truth - uniform) for share in np.arange(33) / 40}
    chooser = Chooser(signature.objective, n_jobs=1)
    for weights in (None, np.linspace(1, 2, len(target))):
        chooser(predictions, replace(target, sample_weight=weights))


def _fit(learners: Sequence[Learner], data: Dataset, signature: KernelSignature) -> None:
    for learner in learners:
        if learner.can_train(signature.objective):
            for stage in islice(learner.stages(data, data, signature.objective, 1), 12):
                for rows in (data.matrix(), data.matrix()[:1]):  # Few rows have another kernel.
                    stage.build().predict(rows)


def _target(signature: KernelSignature, n_rows: int) -> Target:
    rng = np.random.default_rng(0)
    if signature.n_classes:
        return Target(
            rng.integers(signature.n_classes, size=n_rows), np.arange(signature.n_classes)
        )
    return Target(rng.random(n_rows))


def _rows(signature: KernelSignature, n_rows: int, n_categories: int) -> Dataset:
    rng = np.random.default_rng(1)
    columns = [(rng.random(n_rows), 0), (rng.integers(n_categories, size=n_rows), n_categories)]
    return Dataset(FeatureColumns.from_columns(columns, n_rows), _target(signature, n_rows))
