"""Shapley values of any program, from random orders of the players."""

import numpy as np

from starhull.graph import Program

_CELLS_AT_ONCE = 1 << 18
_MIN_REPEATED = 16  # Second orders, from which the error is estimated.
_MIN_ORDERS = 32  # For a background of few rows.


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
        step = max(1, self._block_rows // n_blends)
        for from_row, payoffs in zip((has_joined, ~has_joined), values, strict=True):
            for block in (slice(start, start + step) for start in range(0, len(rows), step)):
                blends = np.where(from_row, rows[block, None], other)
                outputs = self._program(blends.reshape(-1, len(other)))
                outputs = outputs.reshape(len(blends), n_blends, -1)
                payoffs[block] = np.einsum("rbk,rk->rb", outputs, gradients[block])
        return np.diff(values[0] - values[1], axis=1)[:, ranks] / 2
