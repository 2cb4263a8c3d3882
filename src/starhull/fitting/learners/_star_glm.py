"""A mixture of two logistic models, which is robust to a few wrong labels."""

from dataclasses import dataclass

from starhull.fitting.learners._base import GraphLearner, Graphs, TableSize, TrainingSet
from starhull.fitting.learners._column_stats import column_stats, encoder
from starhull.graph import Function, apply_part, chain, floored_glm_mixture
from starhull.losses import Logit, Objective
from starhull.solvers import fit_star_glm
from starhull.tables import FeatureColumns

_MAX_ROWS = 20_000  # Every start and fold reads them all, so longer tables are sampled.
_MAX_CELLS = 2_000_000  # Rows times coefficients.


@dataclass(frozen=True, kw_only=True)
class StarGLM(GraphLearner):
    def can_train(self, objective: Objective) -> bool:
        return objective.link == "logit"

    def first_stage_seconds(self, size: TableSize) -> float:
        cells = min(size.n_rows, _MAX_ROWS) * size.n_one_hot * size.n_scores
        return 0.1 + 3e-6 * min(cells, _MAX_CELLS)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        encode = encoder([stats.robust_basis(0.0) for stats in column_stats(train, 100)])
        width = encode.output_width(train.X.shape[1])
        train = train.subsample(min(_MAX_ROWS, _MAX_CELLS // (width * train.n_scores)))
        features = apply_part(encode, train.X)
        fit = fit_star_glm(
            features, train.y, train.weights, Logit(), train.rng, n_jobs=train.n_threads
        )
        link = Function("softmax" if train.n_scores > 1 else "logistic")
        mixed = floored_glm_mixture(fit.coefs, fit.intercepts, fit.weights, fit.floor, link)
        yield None, lambda: chain(encode, mixed)
