"""Splits a program into links and terms, and adds up the terms' Shapley values.

A *player* is a column of the table, with all the features that come from it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from starhull._runtime import Pool, single_threaded_blas, slices, split_range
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
from starhull.model.explain._links import gradients_of_inputs, is_curved, is_link
from starhull.model.explain._trees import TreeTerm

_MAX_BLOCK_ROWS = 256  # Rows that one thread explains together.
_MAX_BLOCK_CELLS = 1 << 22  # Bounds the memory that they take.
_CELLS_AT_ONCE = 1 << 18
_MIN_REPEATED = 16  # Second orders, from which the error is estimated.
_MIN_ORDERS = 32  # For a background of few rows.


class ShapleyValues(NamedTuple):
    """`baseline` plus a row of `contributions` is the output. `errors` are each row's largest."""

    baseline: np.ndarray
    contributions: np.ndarray
    errors: np.ndarray


class SumTerm(NamedTuple):
    """A weighted sum of inputs that each belong to one player. Each gains its weighted change."""

    weights: np.ndarray
    players: np.ndarray

    def add_to(
        self, totals: np.ndarray, rows: np.ndarray, background: np.ndarray, gradients: np.ndarray
    ) -> None:
        centre = background.mean(axis=0)
        gains = (rows - centre) * (gradients.sum(axis=1) @ self.weights.T)
        for gradient, weight in zip(gradients.transpose(2, 0, 1), self.weights.T, strict=True):
            if len(used := np.flatnonzero(weight)):
                gains[:, used] -= gradient @ ((background[:, used] - centre[used]) * weight[used])
        np.add.at(totals.T, self.players, gains.T)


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
        equal = np.full(len(background), 1 / len(background))
        self._weights = equal if weights is None else weights
        self._owners = program.owners(players)
        with reading_texts(texts_of(background)):
            self._background = program.run(np.asarray(background))
        self._links: list[Step] = []
        self._exact: list[tuple[np.ndarray, np.ndarray, SumTerm | TreeTerm]] = []  # With its slots.
        sampled = self._sort_steps()
        self._sampled = None
        if sampled:
            self._sampled_slots = np.concatenate([step.outputs for step in sampled])
            self._rest = self._program_for(sampled)
            owners = self._owners[self._rest.inputs]
            self._sampled = SampledTerm(self._rest, owners, len(background))
        # Sums of single columns depend on little but the means that a background matches.
        has_trees = any(isinstance(term, TreeTerm) for *_, term in self._exact)
        is_sum = not (sampled or has_trees or any(is_curved(step.part) for step in self._links))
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
            block = slice(*span)
            errors[block] = self._add_to(totals[block], np.asarray(rows[block]), outputs[block])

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
                sums = SumTerm(part.weights[alone], owners[inputs[alone]])
                self._exact.append((inputs[alone], outputs, sums))
                if joint.any():
                    rest = Affine(part.weights[joint], part.bias)
                    sampled.append(Step(rest, inputs[joint], outputs))
            elif (term := self._exact_trees(step)) is not None:
                self._exact.append((inputs, outputs, term))
            else:
                sampled.append(step)
        self._scores = np.flatnonzero(is_score)
        if len(owned := np.flatnonzero(is_score & (owners >= 0))):
            self._exact.append((owned, owned, SumTerm(np.eye(len(owned)), owners[owned])))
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
        values, background, n_parts = self._program.run(rows), self._background, self._n_parts
        gradients = self._gradients(values, outputs) * self._weights

        def gradients_at(slots: np.ndarray) -> np.ndarray:
            return gradients[np.searchsorted(self._scores, slots)].transpose(1, 2, 0)

        by_part = np.zeros((n_parts, *totals.shape))
        for inputs, slots, term in self._exact:
            ends, starts, at_term = values[inputs], background[inputs], gradients_at(slots)
            for part, subtotals in enumerate(by_part):
                term.add_to(subtotals, ends, starts[part::n_parts], at_term[:, part::n_parts])
        errors = np.zeros(len(rows))
        if self._sampled is not None:
            inputs, at_terms = self._rest.inputs, gradients_at(self._sampled_slots)
            errors = self._sampled.add_to(by_part, values[inputs], background[inputs], at_terms)
        totals += by_part.sum(axis=0)
        if n_parts == 1:
            return errors
        # The parts have different orders of the players too, so their spread holds both errors.
        shares = np.bincount(np.arange(self._n_background) % n_parts, self._weights)
        squares = np.sum((by_part - shares[:, None, None] * totals) ** 2, axis=0)
        return np.maximum(errors, np.sqrt(squares.max(axis=1) * n_parts / (n_parts - 1)))

    def _gradients(self, values: SlotValues, outputs: np.ndarray) -> np.ndarray:
        """Of shape (score, row, background row)."""
        gradients = np.zeros((len(self._scores), len(outputs), self._n_background))
        chosen = np.searchsorted(self._scores, self._program.outputs[outputs])
        gradients[chosen, np.arange(len(outputs))] = 1.0
        for part, inputs, slots in self._links:
            # A column that one player owns is credited where it stands, and goes no further back.
            is_joint = self._owners[slots] == MANY
            passed = gradients[np.searchsorted(self._scores, slots)].transpose(1, 2, 0) * is_joint
            ends, starts = values[inputs][:, None], self._background[inputs]
            of_inputs = gradients_of_inputs(part, passed, ends, starts)
            for column, score in enumerate(np.searchsorted(self._scores, inputs)):
                gradients[score] += of_inputs[..., column]
        return gradients


class SampledTerm:
    """Each background row gets its own random order of the players, and the reverse of it.

    The reverse cancels the error from interactions of two players. A second order, for some of the
    background rows, measures what is left. All rows get the same orders, so that a row's values do
    not depend on its table.
    """

    def __init__(self, program: Program, players: np.ndarray, n_background: int) -> None:
        """`players` has one for each of the program's inputs, or a negative number for none."""
        self._program, self._players = program, np.unique(players[players >= 0])
        self._player_of_input = np.searchsorted(self._players, players)
        n_orders = max(_MIN_ORDERS, n_background + max(_MIN_REPEATED, n_background // 4))
        self._backgrounds = np.arange(n_orders) % n_background
        rng = np.random.default_rng(0)
        self._ranks = [rng.permutation(len(self._players)) for _ in range(n_orders)]
        widest = max(max(len(step.inputs), len(step.outputs)) for step in program.steps)
        self._block_rows = max(16, _CELLS_AT_ONCE // widest)

    def add_to(
        self, totals: np.ndarray, rows: np.ndarray, background: np.ndarray, gradients: np.ndarray
    ) -> np.ndarray:
        """Returns each row's largest standard error.

        `totals` has the shape (part, row, player), and background rows go to the parts in turn.
        The gradients include their weights.
        """
        counts = np.bincount(self._backgrounds)
        squares = np.zeros((len(rows), len(self._players)))
        for other, count in enumerate(counts):
            orders = (self._ranks[i] for i in np.flatnonzero(self._backgrounds == other))
            gains = [self._gains(rows, background[other], gradients[:, other], r) for r in orders]
            totals[other % len(totals)][:, self._players] += np.mean(gains, axis=0)
            squares += count * np.var(gains, axis=0)
        return np.sqrt(squares.max(axis=1) / (counts - 1).sum() * (1 / counts).sum())

    def _gains(
        self, rows: np.ndarray, other: np.ndarray, gradients: np.ndarray, ranks: np.ndarray
    ) -> np.ndarray:
        """What each player adds as it joins, on average over an order and its reverse."""
        n_blends = len(ranks) + 1
        has_joined = ranks[self._player_of_input] < np.arange(n_blends)[:, None]
        values = np.empty((2, len(rows), n_blends))
        for from_row, payoffs in zip((has_joined, ~has_joined), values, strict=True):
            for block in slices(len(rows), self._block_rows // n_blends):
                blends = np.where(from_row, rows[block, None], other)
                outputs = self._program(blends.reshape(-1, len(other)))
                outputs = outputs.reshape(len(blends), n_blends, -1)
                payoffs[block] = np.einsum("rbk,rk->rb", outputs, gradients[block])
        return np.diff(values[0] - values[1], axis=1)[:, ranks] / 2
