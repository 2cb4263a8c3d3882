"""The average of a few small networks. Its stages are growing numbers of training steps."""

from dataclasses import dataclass
from functools import partial
from itertools import islice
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
from starhull.graph import (
    COLUMN_OF_ONES,
    Concatenate,
    Mix,
    Part,
    Rescale,
    apply_part,
    chain,
    relu_network,
)
from starhull.solvers import (
    Architecture,
    NetworkObjective,
    NetworkTrainer,
    Passes,
    Schedule,
    draw_batches,
    resolve_optimizer,
)
from starhull.tables import FeatureColumns

_MAX_CELLS = 60_000_000
_ROWS_FOR_CENTRING = 50_000
_MAX_COLUMNS = 500
_MAX_PIECES = 400  # Of all columns together.
_ROWS_PER_BLOCK = 2000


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
    learning_rate: float = 0.07  # It is divided by the root of the widest layer's width.

    def first_stage_seconds(self, size: TableSize) -> float:
        width = size.n_one_hot + min(self.n_pieces * size.n_columns, _MAX_PIECES)
        return 0.05 + 2e-4 * width + 5e-8 * min(size.n_rows * width, _MAX_CELLS)

    def graphs(self, train: TrainingSet, validation: FeatureColumns) -> Graphs:
        encode = self._encoder(train)
        width = encode.output_width(train.X.shape[1])
        train = train.subsample(_MAX_CELLS // width)
        n_rows, offset = len(train), train.initial_scores()
        architecture = Architecture([width, *self.hidden, train.n_scores])
        schedule = Schedule(
            optimizer=resolve_optimizer("adam"),
            step=self.learning_rate / sqrt(max(self.hidden)),
            batch_size=min(n_rows, int(np.clip(2.5 * sqrt(n_rows), 16, 512))),
            n_restarts=self.n_networks,
            penalty=self.penalty,
            patience=self.patience,
            max_epochs=self.max_steps,
        )
        loss = train.objective.score_loss
        objective = NetworkObjective(loss, train.y, train.weights, offset, 1.0)
        with_ones = Concatenate((encode, COLUMN_OF_ONES))
        inputs, validation_inputs = (
            apply_part(with_ones, X, dtype=np.float32) for X in (train.X, validation)
        )
        trainer = NetworkTrainer(architecture, inputs, objective, n_rows, schedule, train.rng)
        head = chain(Rescale(np.ones(len(offset)), offset), train.inverse_link)

        def predict(rows: np.ndarray) -> np.ndarray:
            outputs = Passes(architecture, trainer.average, len(rows)).forward(rows)
            return np.mean([head(own.T.astype(np.float64)) for own in outputs], axis=0)

        def build(parameters: np.ndarray) -> Part:
            members = [chain(relu_network(architecture.layers(own)), head) for own in parameters]
            return chain(encode, Mix(tuple(members), np.full(len(members), 1 / len(members))))

        batches = draw_batches(np.arange(n_rows), schedule, train.rng.permutation)
        blocks = np.array_split(validation_inputs, 1 + len(validation_inputs) // _ROWS_PER_BLOCK)
        for n_steps in stage_counts(30, self.max_steps, 1.3):
            for rows in islice(batches, n_steps - trainer.count):
                raise_if_late()
                trainer.step(rows)
            yield np.vstack(list(map(predict, blocks))), partial(build, trainer.average.copy())

    def _encoder(self, train: TrainingSet) -> Part:
        columns = column_stats(train, _MAX_COLUMNS)
        n_numeric = sum(len(stats.ranks) > 4 for stats in columns)
        n_pieces = min(self.n_pieces, _MAX_PIECES // max(1, n_numeric))
        sample = train.X.fixed_sample(_ROWS_FOR_CENTRING)
        return encoder([stats.robust_basis(0.5, n_pieces).centred(sample) for stats in columns])
