"""Splits a program into links and terms, and adds up the terms' Shapley values.

A *player* is a column of the table, with all the features that come from it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import Pool, single_threaded_blas, split_range
from starhull.explain._links import is_link, slopes_of_inputs
from starhull.explain._sampling import SampledTerm
from starhull.explain._trees import TreeTerm
from starhull.graph import (
    MANY,
    Affine,
    Part,
    Program,
    SlotValues,
    Step,
    SymmetricTrees,
    Trees,
    lower,
    reading_texts,
    texts_of,
)

_MAX_BLOCK_ROWS, _MAX_BLOCK_CELLS = 256, 1 << 22


class ShapleyValues(NamedTuple):
    """`baseline` plus a row of `contributions` is the output. `errors` are each row's largest."""

    baseline: np.ndarray
    contributions: np.ndarray
    errors: np.ndarray


class Explainer:
    """Interventional Shapley values of a graph's scores, carried through its links.

    `players` numbers the player of each input from 0. Rows that hold texts must share their list
    with the `background`.
    """

    def __init__(self, graph: Part, players: np.ndarray, background: np.ndarray) -> None:
        self._program = program = lower(graph, len(players))
        self._n_players, self._n_background = int(players.max()) + 1, len(background)
        self._owners = program.owners(players)
        with reading_texts(texts_of(background)):
            self._background = program.run(np.asarray(background))
        self._links: list[Step] = []
        self._sums: list[Step] = []
        self._trees: list[tuple[Step, TreeTerm]] = []
        sampled = self._sort_steps()
        self._sampled = None
        if sampled:
            self._sampled_slots = np.concatenate([step.outputs for step in sampled])
            self._rest = self._program_for(sampled)
            owners = self._owners[self._rest.inputs]
            self._sampled = SampledTerm(self._rest, owners, len(background))

    @property
    def is_exact(self) -> bool:
        return self._sampled is None

    def __call__(self, rows: np.ndarray, outputs: np.ndarray) -> ShapleyValues:
        """Explains, for each row, the one of the graph's `outputs` that is given."""
        per_row = self._program.n_slots + self._n_background * len(self._scores)
        size = max(1, min(_MAX_BLOCK_ROWS, _MAX_BLOCK_CELLS // per_row))
        spans = split_range(0, len(rows), 1 + len(rows) // size)
        totals, errors = np.zeros((len(rows), self._n_players)), np.zeros(len(rows))

        def explain(span: tuple[int, int]) -> None:
            own = slice(*span)
            errors[own] = self._add_to(totals[own], np.asarray(rows[own]), outputs[own])

        quiet = np.errstate(all="ignore")
        with reading_texts(texts_of(rows)), quiet, single_threaded_blas(), Pool() as pool:
            pool.map(explain, spans)
        baseline = self._background[self._program.outputs].mean(axis=0)[outputs]
        return ShapleyValues(baseline, totals, errors)

    def _sort_steps(self) -> list[Step]:
        """Goes back from the outputs through the links. Returns the terms that need sampling."""
        owners, sampled = self._owners, []
        is_score = np.zeros(self._program.n_slots, bool)
        is_score[self._program.outputs] = True
        for step in reversed(self._program.steps):
            part, inputs, outputs = step
            if not (is_score[outputs] & (owners[outputs] == MANY)).any():
                continue
            is_score[outputs] = True
            if is_link(part):
                self._links.append(step)
                is_score[inputs] = True
            elif isinstance(part, Affine):
                alone, joint = owners[inputs] >= 0, owners[inputs] == MANY
                self._sums.append(
                    Step(Affine(part.weights[alone], part.bias), inputs[alone], outputs)
                )
                if joint.any():
                    sampled.append(
                        Step(Affine(part.weights[joint], part.bias), inputs[joint], outputs)
                    )
            elif (term := self._exact_trees(step)) is not None:
                self._trees.append((step, term))
            else:
                sampled.append(step)
        self._scores = np.flatnonzero(is_score)
        return sampled

    def _exact_trees(self, step: Step) -> TreeTerm | None:
        owners = self._owners[step.inputs]
        if not isinstance(step.part, Trees | SymmetricTrees):
            return None
        if (owners[step.part.features] == MANY).any():
            return None
        # A constant turns a row and a background row alike, so it may count as any player's.
        term = TreeTerm(step.part, owners.clip(0))
        return term if term.fits_in_masks else None

    def _program_for(self, sampled: list[Step]) -> Program:
        """From the slots that one player owns to the terms, which get slots of their own."""
        added, n_slots = [], self._program.n_slots
        for step in sampled:
            added.append(step._replace(outputs=n_slots + np.arange(len(step.outputs))))
            n_slots += len(step.outputs)
        extended = replace(self._program, steps=(*self._program.steps, *added), n_slots=n_slots)
        outputs = np.arange(self._program.n_slots, n_slots)
        return extended.between(np.pad(self._owners != MANY, (0, len(outputs))), outputs)

    def _add_to(self, totals: np.ndarray, rows: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Returns the standard errors."""
        own, background = self._program.run(rows), self._background
        slopes = self._slopes(own, outputs)

        def slopes_at(slots: np.ndarray) -> np.ndarray:
            return slopes[np.searchsorted(self._scores, slots)].transpose(1, 2, 0)

        if len(alone := self._scores[self._owners[self._scores] >= 0]):
            self._add_sum(totals, own, alone, np.eye(len(alone)), slopes_at(alone))
        for part, inputs, slots in self._sums:
            assert isinstance(part, Affine)
            self._add_sum(totals, own, inputs, part.weights, slopes_at(slots))
        for (_, inputs, slots), term in self._trees:
            term.add_to(totals, own[inputs], background[inputs], slopes_at(slots))
        if self._sampled is None:
            return np.zeros(len(rows))
        inputs, at_terms = self._rest.inputs, slopes_at(self._sampled_slots)
        return self._sampled.add_to(totals, own[inputs], background[inputs], at_terms)

    def _slopes(self, own: SlotValues, outputs: np.ndarray) -> np.ndarray:
        """Of shape (score, row, background row)."""
        slopes = np.zeros((len(self._scores), len(outputs), self._n_background))
        chosen = np.searchsorted(self._scores, self._program.outputs[outputs])
        slopes[chosen, np.arange(len(outputs))] = 1.0
        for part, inputs, slots in self._links:
            # A column that one player owns is credited where it stands, and goes no further back.
            is_joint = self._owners[slots] == MANY
            passed = slopes[np.searchsorted(self._scores, slots)].transpose(1, 2, 0) * is_joint
            found = slopes_of_inputs(part, passed, own[inputs][:, None], self._background[inputs])
            for column, score in enumerate(np.searchsorted(self._scores, inputs)):
                slopes[score] += found[..., column]
        return slopes

    def _add_sum(
        self,
        totals: np.ndarray,
        own: SlotValues,
        slots: np.ndarray,
        weights: np.ndarray,
        slopes: np.ndarray,
    ) -> None:
        """In a weighted sum, each slot's owner gets its weight times its change."""
        background = self._background[slots]
        centre = background.mean(axis=0)
        gains = (own[slots] - centre) * (slopes.mean(axis=1) @ weights.T)
        for slope, weight in zip(slopes.transpose(2, 0, 1), weights.T, strict=True):
            if len(used := np.flatnonzero(weight)):
                scaled = (background[:, used] - centre[used]) * weight[used]
                gains[:, used] -= slope @ scaled / len(background)
        np.add.at(totals.T, self._owners[slots], gains.T)
