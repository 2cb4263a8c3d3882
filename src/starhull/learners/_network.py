"""The average of a few small networks, whose training steps are its stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import sqrt

import numpy as np

from starhull.graph import Affine, Concatenate, Mix, Part, Rescale, Select, chain, relu_network
from starhull.learners._codes import profile_columns, side_by_side
from starhull.learners._lesson import Learner, Lesson, Size, Stage, apply, milestones
from starhull.optimize import resolve_optimizer
from starhull.solvers import (
    Architecture,
    NetworkObjective,
    NetworkTrainer,
    Passes,
    Schedule,
    draw_batches,
)

_MOST_CELLS = 60_000_000
_ROWS_FOR_PROFILES = 50_000
_MOST_COLUMNS = 500
_MOST_RAMPS = 400
_ROWS_AT_ONCE = 2000
_UNIT = Affine(np.empty((0, 1)), np.ones(1))


@dataclass(frozen=True, kw_only=True)
class Network(Learner):
    """With `n_ramps`, each number also enters as a piecewise-linear code, which lets a network
    learn sharp changes (Gorishniy et al., "On embeddings for numerical features", 2022).
    """

    hidden: tuple[int, ...]
    most_steps: int
    n_networks: int = 4
    n_ramps: int = 0
    penalty: float = 1.0
    rate: float = 0.07
    log_link: bool = False

    def start_seconds(self, size: Size) -> float:
        width = size.n_features + min(self.n_ramps * size.n_columns, _MOST_RAMPS)
        return 0.05 + 2e-4 * width + 5e-8 * min(size.n_rows * width, _MOST_CELLS)

    def stages(
        self, lesson: Lesson, watched: np.ndarray, rng: np.random.Generator
    ) -> Iterator[Stage]:
        sample = lesson.at_most(_ROWS_FOR_PROFILES, rng)
        encode = self._encoder(sample)
        width = encode.output_width(lesson.X.shape[1])
        lesson = lesson.at_most(_MOST_CELLS // width, rng)
        n_rows, offset = len(lesson.y), lesson.constant_scores()
        architecture = Architecture([width, *self.hidden, lesson.n_scores])
        schedule = Schedule(
            optimizer=resolve_optimizer("adam"),
            step=self.rate / sqrt(max(self.hidden)),
            batch_size=min(n_rows, int(np.clip(2.5 * sqrt(n_rows), 16, 512))),
            n_restarts=self.n_networks,
            penalty=self.penalty,
            patience=self.patience,
            max_epochs=self.most_steps,
        )
        objective = NetworkObjective(lesson.loss, lesson.y, lesson.weights, offset, 1.0)
        with_unit = Concatenate((encode, chain(Select(np.arange(0)), _UNIT)))
        inputs, watched_inputs = (apply(with_unit, X, np.float32) for X in (lesson.X, watched))
        descent = NetworkTrainer(architecture, inputs, objective, n_rows, schedule, rng)
        respond = chain(Rescale(np.ones(len(offset)), offset), lesson.link)

        def answer(rows: np.ndarray) -> np.ndarray:
            outputs = Passes(architecture, descent.average, len(rows)).forward(rows)
            return np.mean([respond(own.T.astype(np.float64)) for own in outputs], axis=0)

        def build(parameters: np.ndarray) -> Part:
            members = [relu_network(architecture.layers(own)) for own in parameters]
            shares = np.full(len(members), 1 / len(members))
            return chain(encode, Mix(tuple(chain(m, respond) for m in members), shares))

        batches = draw_batches(np.arange(n_rows), schedule, rng.permutation)
        blocks = np.array_split(watched_inputs, 1 + len(watched) // _ROWS_AT_ONCE)
        for count in milestones(30, self.most_steps, 1.3):
            for rows in islice(batches, count - descent.count):
                descent.step(rows)
            answers = np.vstack([answer(block) for block in blocks])
            yield Stage(answers, partial(build, descent.average.copy()))

    def _encoder(self, lesson: Lesson) -> Part:
        profiles = profile_columns(lesson, _MOST_COLUMNS)
        n_numbers = sum(len(profile.ranks) > 4 for profile in profiles)
        n_ramps = min(self.n_ramps, _MOST_RAMPS // max(1, n_numbers))
        codes = [profile.place(0.5, n_ramps) for profile in profiles]
        return side_by_side([code.centred(lesson.X) for code in codes])
