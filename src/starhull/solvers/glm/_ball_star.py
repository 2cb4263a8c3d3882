"""The two steps of the star in a ball."""

import numpy as np
from numpy.random import Generator

from starhull.solvers.glm._ball import BallStep, Member
from starhull.solvers.glm._bound import branch_and_bound
from starhull.solvers.glm._sample import GlmSample, StarFit


def fit_ball_star(
    sample: GlmSample, radius: float, random: Generator, *, certify: bool, tol: float, max_iter: int
) -> StarFit:
    """The best model in the ball, then its best partner in the ball."""

    def solve(first: np.ndarray | None) -> tuple[Member, float]:
        partner = None if first is None else sample.likelihoods(first[None])[0]
        step = BallStep(sample, radius, partner, tol, max_iter)
        found = step.search(random, first)
        return branch_and_bound(step, found) if certify else (found, np.inf)

    first, first_gap = solve(None)
    second, second_gap = solve(first.point)
    # A smaller gain is only the first member again, solved a little further.
    is_pair = first.risk - second.risk > 10 * tol
    members = [first.point, second.point] if is_pair else [first.point]
    return StarFit(
        members=np.reshape(members, (-1, *sample.shape)),
        mix_weight=float(second.mix_weight) if is_pair else 0.0,
        converged=bool(first.converged and second.converged),
        n_iter=max(first.n_iter, second.n_iter),
        gaps=(first_gap, second_gap if is_pair else second_gap + max(0, first.risk - second.risk)),
    )
