import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.special import expit

from starhull._runtime._threads import Pool
from starhull.links import CLogLog, Logit, Probit
from starhull.solvers.glm import _sample
from starhull.solvers.glm._ball import BallStep, Member
from starhull.solvers.glm._bound import bound_boxes, branch_and_bound
from starhull.solvers.glm._kernels import best_mix_weights
from starhull.solvers.glm._lbfgs import minimize
from starhull.solvers.glm._sample import GlmSample, RotatedDesign, distinct_rows


class UncompiledLogit(Logit):
    """Takes the path of a user's link."""


def make_sample(X, y, link, intercept=False, standardise=False):
    weights = np.full(len(y), 1 / len(y))
    columns = RotatedDesign(X, weights, intercept=intercept, standardise=standardise)
    return GlmSample(columns, y.astype(np.intp), weights, link, 1 / len(y), Pool(1))


def hard_problem(seed, width):
    """Curved, noisy or heavy-tailed, so that there are several local minima."""
    rng = np.random.default_rng([seed, width, 1])
    n = rng.choice([30, 100])
    X = rng.standard_t(rng.choice([2, 30]), (n, width))
    scores = X @ rng.normal(0, 2, width) + rng.choice([0, 1]) * (X[:, 0] ** 2 - 1)
    y = (rng.random(n) < expit(scores)) ^ (rng.random(n) < rng.choice([0, 0.1]))
    return X, y, float(rng.choice([3, 10, 30, 100])), rng


def test_each_problem_finds_its_own_minimum():
    shifts = np.random.default_rng(0).normal(size=(6, 4))

    def rosenbrock(runs, points):
        points = (points - shifts[runs]).T
        return optimize.rosen(points), optimize.rosen_der(points).T.copy()

    minima = minimize(rosenbrock, shifts + np.linspace(0, 3, 6)[:, None], np.ones(4), 1e-14, 500)
    assert minima.converged.all()
    np.testing.assert_allclose(minima.points, shifts + 1, atol=1e-5)


def test_a_wrong_gradient_is_not_called_converged():
    def uphill(_, points):
        return (points**2).sum(axis=1), -points

    assert not minimize(uphill, np.ones((1, 2)), np.ones(2), 1e-10, 500).converged[0]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(2500, 3), (6, 30)])
@pytest.mark.parametrize(
    ("link", "k"), [(Logit(), 2), (Logit(), 3), (UncompiledLogit(), 3), (CLogLog(), 2)]
)
def test_losses_match_the_formula_and_its_gradient(link, k, shape, layout):
    rng, n = np.random.default_rng(0), shape[0]
    X, y = rng.normal(2, 3, shape) * (rng.random(shape) < 0.7), np.arange(n) % k
    sample = make_sample(layout(X), y, link, intercept=True, standardise=True)
    weights, partners = rng.dirichlet(np.ones(n), 2), rng.random((2, n))
    points, move = rng.normal(0, 0.3, (2, 1, *sample.shape))

    def twin(points, t):
        coefs, intercepts = sample.columns.to_features(points[0])
        scores = X @ coefs.T + intercepts
        p = link.probability(scores if k > 2 else scores[:, 0])
        p = p[np.arange(n), y] if k > 2 else np.where(y, p, 1 - p)
        return -weights[1] @ np.log((1 - t) * partners[1] + t * (0.9 * p + 0.1 / k))

    loss, gradient, d_mix = sample.losses(
        points, weights, np.array([1]), floor=0.1, partners=partners, mixes=np.array([0.3])
    )
    assert loss[0] == pytest.approx(twin(points, 0.3))
    rise = twin(points + 1e-6 * move, 0.3 + 1e-6) - twin(points - 1e-6 * move, 0.3 - 1e-6)
    assert np.vdot(gradient, move) + d_mix[0] == pytest.approx(rise / 2e-6, abs=1e-7)


def test_best_mix_weights_match_a_fine_grid():
    rng = np.random.default_rng(0)
    q, weights = rng.random(20) ** 8 + 1e-9, rng.dirichlet(np.ones(20))
    runs = np.vstack([rng.random((30, 20)) ** 20 + 1e-9, q / 2, q**0.5])
    grid = np.linspace(0, 1, 2001)[:, None, None]
    mixes, losses, _ = best_mix_weights(runs, q, weights)
    assert mixes[-2:].tolist() == [0, 1]
    np.testing.assert_allclose(losses, -np.log(q + mixes[:, None] * (runs - q)) @ weights)
    assert np.all(losses <= (-np.log(q + grid * (runs - q)) @ weights).min(axis=0) + 1e-9)


def test_only_equal_rows_are_merged(monkeypatch):
    X, y = np.array([[0.0, 1], [1, 0], [-0.0, 1], [0, 1], [1, 0]]), np.array([0, 0, 0, 1, 0])
    for n_kept in (3, 5):
        rows, labels, inverse = distinct_rows(X, y)
        assert len(rows) == n_kept
        assert np.array_equal(rows[inverse], X)
        assert np.array_equal(labels[inverse], y)
        monkeypatch.setattr(_sample, "_HASH_MULTIPLIER", np.uint64(0))  # Now every key collides.


@pytest.mark.parametrize("link", [Logit(), Probit(), CLogLog()])
@pytest.mark.parametrize("is_second", [False, True])
def test_no_point_of_a_box_is_under_its_bound(link, is_second):
    for seed in range(24):
        X, y, radius, rng = hard_problem(seed, width := 1 + seed % 3)
        # With few rows, one row's slack cannot hide another's error.
        X, y = (X, y) if seed % 2 else (X[:2], np.array([0, 1]))
        sample = make_sample(X, y, link)
        partner = sample.likelihoods(rng.normal(size=(1, width)))[0] if is_second else None
        step = BallStep(sample, radius, partner, 1e-10, 100)
        for size in (0.001, 0.03, 0.3):
            halves = radius * size * rng.uniform(0.3, 1, width)
            centres = rng.normal(size=(6, width))
            centres *= (
                radius * rng.choice([0.03, 0.3, 1], (6, 1)) / np.hypot.reduce(centres, 1)[:, None]
            )
            bounds = bound_boxes(step, sample.columns.from_matrix(X), centres, halves)[1]
            for centre, bound in zip(centres, bounds, strict=True):
                points = centre + halves * rng.uniform(-1.5, 1.5, (60, width)).clip(-1, 1)
                points = points[np.linalg.norm(points, axis=1) <= radius]
                assert bound <= step.score(points)[1].min() + 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_branch_and_bound_needs_no_good_start(seed):
    X, y, radius, _ = hard_problem(seed, 1)
    sample, partner = make_sample(X, y, Logit()), None
    for _ in range(2):
        step = BallStep(sample, radius, partner, 1e-10, 500)
        member, gap = branch_and_bound(step, Member(np.zeros(1), 0.0, np.inf))
        on_grid = step.score(radius * np.linspace(-1, 1, 4001)[:, None] ** 3)[1].min()
        assert gap <= 1e-4
        assert member.risk - gap <= on_grid <= member.risk + 1e-4
        partner = sample.likelihoods(member.point[None])[0]


@pytest.mark.parametrize("width", [1, 2])
def test_the_search_reaches_the_certified_optimum(width):
    n_solved = n_mixed = 0
    for seed in range(50):
        X, y, radius, rng = hard_problem(seed, width)
        sample, first, excesses = make_sample(X, y, Logit()), None, []
        for _ in range(2):
            partner = None if first is None else sample.likelihoods(first[None])[0]
            step = BallStep(sample, radius, partner, 1e-10, 2000)
            member = step.search(rng, first)
            best, gap = branch_and_bound(step, member)
            excesses.append(member.risk - (best.risk - gap))
            first = member.point
        n_solved += max(excesses) <= 1e-4
        n_mixed += 0.01 < member.mix_weight < 0.99
    assert n_solved >= 49
    assert n_mixed >= 25
