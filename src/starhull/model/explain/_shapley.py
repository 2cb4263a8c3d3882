"""Splits a program into links and terms, and adds up the terms' Shapley values.

A *player* is a column of the table, with all the features that come from it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import Pool, single_threaded_blas, split_range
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
from starhull.model.explain._links import is_curved, is_link, slopes_of_inputs
from starhull.model.explain._sampling import SampledTerm
from starhull.model.explain._trees import TreeTerm

_MAX_BLOCK_ROWS, _MAX_BLOCK_CELLS = 256, 1 << 22


class ShapleyValues(NamedTuple):
    """`baseline` plus a row of `contributions` is the output. `errors` are each row's largest."""

    baseline: np.ndarray
    contributions: np.ndarray
    errors: np.ndarray


class Explainer:
    """Interventional Shapley values of a graph's scores, carried through its links.

    `players` numbers the player of each input from 0. Rows that hold texts must share their list
    with the `background`. Its `weights` sum to 1. If it is a sample, its rows are dealt in turn
    into `n_parts` parts, whose differences give the error that it adds.
    """

    def __init__(
        self,
        graph: Part,
        players: np.ndarray,
        background: np.ndarray,
        weights: np.ndarray | None = None,
        n_parts: int = 1,
    ) -> None:
        self._program = program = lower(graph, len(players))
        self._n_players, self._n_background = int(players.max()) + 1, len(background)
        self._weights = (
            np.full(len(background), 1 / len(background)) if weights is None else weights
        )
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
        # Sums of single columns depend on little but the means that a background matches.
        is_sum = not (sampled or self._trees or any(is_curved(step.part) for step in self._links))
        self._n_parts = 1 if is_sum else n_parts

    @property
    def is_exact(self) -> bool:
        return self._sampled is None and self._n_parts == 1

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
        baseline = (self._weights @ self._background[self._program.outputs])[outputs]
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
        own, background, n_parts = self._program.run(rows), self._background, self._n_parts
        slopes = self._slopes(own, outputs) * self._weights

        def slopes_at(slots: np.ndarray, some: slice = slice(None)) -> np.ndarray:
            return slopes[np.searchsorted(self._scores, slots)][:, :, some].transpose(1, 2, 0)

        by_part = np.zeros((n_parts, *totals.shape))
        alone = self._scores[self._owners[self._scores] >= 0]
        sums = self._sums
        if len(alone):
            sums = [Step(Affine(np.eye(len(alone)), np.zeros(len(alone))), alone, alone), *sums]
        for number, subtotals in enumerate(by_part):
            some = slice(number, None, n_parts)
            for part, inputs, slots in sums:
                assert isinstance(part, Affine)
                gains = _gains_of_sum(
                    own[inputs], background[inputs][some], part.weights, slopes_at(slots, some)
                )
                np.add.at(subtotals.T, self._owners[inputs], gains.T)
            for (_, inputs, slots), term in self._trees:
                term.add_to(
                    subtotals, own[inputs], background[inputs][some], slopes_at(slots, some)
                )
        errors = np.zeros(len(rows))
        if self._sampled is not None:
            inputs, at_terms = self._rest.inputs, slopes_at(self._sampled_slots)
            errors = self._sampled.add_to(by_part, own[inputs], background[inputs], at_terms)
        totals += by_part.sum(axis=0)
        if n_parts == 1:
            return errors
        # The parts have different orders of the players too, so their spread holds both errors.
        shares = np.bincount(np.arange(self._n_background) % n_parts, self._weights)
        squares = np.sum((by_part - shares[:, None, None] * totals) ** 2, axis=0)
        return np.maximum(errors, np.sqrt(squares.max(axis=1) * n_parts / (n_parts - 1)))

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


def _gains_of_sum(
    own: np.ndarray, background: np.ndarray, weights: np.ndarray, slopes: np.ndarray
) -> np.ndarray:
    """In a weighted sum, each input gets its weight times its change."""
    centre = background.mean(axis=0)
    gains = (own - centre) * (slopes.sum(axis=1) @ weights.T)
    for slope, weight in zip(slopes.transpose(2, 0, 1), weights.T, strict=True):
        if len(used := np.flatnonzero(weight)):
            gains[:, used] -= slope @ ((background[:, used] - centre[used]) * weight[used])
    return gains
