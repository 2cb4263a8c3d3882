"""The average of a few small networks. Its stages are growing numbers of training steps."""

from dataclasses import dataclass
from functools import partial
from math import sqrt

import numpy as np

from starhull._runtime import raise_if_late
from starhull.fitting.learners._base import (
    GraphLearner,
    Graphs,
    TableSize,
    TrainingSet,
    stage_counts,
)
from starhull.fitting.learners._column_stats import column_stats, encoder
from starhull.graph import COLUMN_OF_ONES, Concatenate, Mix, Part, apply_part, chain
from starhull.solvers import NetworkObjective, NetworkSettings, NetworkTrainer
from starhull.tables import FeatureColumns

_MAX_CELLS = 60_000_000  # Of the encoded training rows, which are held as one matrix.
_ROWS_FOR_CENTRING = 50_000
_MAX_COLUMNS = 500
_MAX_PIECES = 400  # Of all columns together.
_LEARNING_RATES = {"adam": 0.07, "muon": 0.021}  # Divided by the root of the widest layer's width.


@dataclass(frozen=True, kw_only=True)
class Network(GraphLearner):
    """With `n_pieces`, each number also gets a piecewise-linear encoding, which lets a network
    learn sharp changes (Gorishniy et al., "On embeddings for numerical features", 2022).
    """

    hidden: tuple[int, ...]
    max_steps: int
    n_networks: int = 4
    n_pieces: int = 0
    penalty: float = 1.0
    optimizer: str = "adam"

    def first_stage_seconds(self, size: TableSize) -> float:
        width = size.n_one_hot + min(self.n_pieces * size.n_columns, _MAX_PIECES)
        return 0.05 + 2e-4 * width + 5e-8 * min(size.n_rows * width, _MAX_CELLS)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        encode = self._encoder(train)
        train = train.subsample(_MAX_CELLS // encode.output_width(train.X.shape[1]))
        settings = NetworkSettings(
            hidden=self.hidden,
            optimizer=self.optimizer,
            learning_rate=_LEARNING_RATES[self.optimizer] / sqrt(max(self.hidden)),
            batch_size=16 * int(np.clip(sqrt(len(train)) / 6, 1, 32)),  # BLAS works 16 at a time.
            n_restarts=self.n_networks,
            penalty=self.penalty,
        )
        loss, offset = train.objective.score_loss, train.initial_scores()
        objective = NetworkObjective(loss, train.y, train.weights, train.inverse_link, offset)
        with_ones = Concatenate((encode, COLUMN_OF_ONES))
        inputs, held_out = (apply_part(with_ones, X, np.float32) for X in (train.X, validation))
        trainer = NetworkTrainer(inputs, np.arange(len(train)), objective, settings, train.rng)

        def build(parameters: np.ndarray) -> Part:
            networks = tuple(map(trainer.graph, parameters))
            return chain(encode, Mix(networks, np.full(len(networks), 1 / len(networks))))

        for n_steps in stage_counts(30, self.max_steps, 1.3):
            while trainer.n_steps < n_steps:
                raise_if_late()
                trainer.step()
            outputs = trainer.outputs(held_out).mT
            total = sum(objective.head(output.astype(np.float64)) for output in outputs)
            yield np.divide(total, len(outputs)), partial(build, trainer.average.copy())

    def _encoder(self, train: TrainingSet) -> Part:
        columns = column_stats(train, _MAX_COLUMNS)
        n_numeric = sum(len(stats.ranks) > 4 for stats in columns)
        n_pieces = min(self.n_pieces, _MAX_PIECES // max(1, n_numeric))
        sample = train.X.fixed_sample(_ROWS_FOR_CENTRING)
        return encoder([stats.robust_basis(0.5, n_pieces).centred(sample) for stats in columns])
