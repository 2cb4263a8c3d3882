import numpy as np
import pytest
from scipy.optimize import minimize as scipy_minimize

from starhull import InputError
from starhull.optimize import LipschitzStep, SmoothStep, StronglyConvexStep, minimize

CURVATURES, CENTRE = np.array([1.0, 10.0]), np.array([3.0, -1.0])


def bowl(x):
    return CURVATURES * (x - CENTRE)


@pytest.mark.parametrize("name", ["sgd", "momentum", "adagrad", "rmsprop", "adam"])
def test_updates_are_the_textbook_ones(name):
    x, first, second = np.zeros((3, 2))
    for t in range(1, 8):
        g = bowl(x)
        if name == "momentum":
            move = first = 0.9 * first + 0.05 * g
        elif name == "adam":
            first, second = 0.9 * first + 0.1 * g, 0.999 * second + 0.001 * g**2
            move = 0.05 * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
        else:
            second = second + g**2 if name == "adagrad" else 0.9 * second + 0.1 * g**2
            move = 0.05 * g / (1 if name == "sgd" else np.sqrt(second) + 1e-8)
        x = x - move
    assert minimize(bowl, [0, 0], step=0.05, n_steps=7, optimizer=name) == pytest.approx(x)


@pytest.mark.parametrize("name", ["sgd", "momentum", "adagrad", "rmsprop", "adam"])
def test_every_optimizer_finds_the_best_point_of_the_ball(name):
    ball = {"type": "ineq", "fun": lambda x: 1 - x @ x}
    best = scipy_minimize(lambda x: bowl(x) @ (x - CENTRE), [0, 0], constraints=ball, tol=1e-10).x
    point = minimize(bowl, [5, 5], step=0.05, n_steps=2000, optimizer=name, radius=1)
    assert point == pytest.approx(best, abs=1e-3)


def test_momentum_converges_where_the_old_velocity_would_not():
    assert abs(minimize(lambda x: x, 1.0, step=0.2, n_steps=400, optimizer="momentum")) < 1e-8


def test_averages():
    path = [np.zeros(2)]
    last = minimize(bowl, [0, 0], step=0.01, n_steps=5, callback=path.append)
    plain, recent = (
        minimize(bowl, [0, 0], step=0.01, n_steps=5, average=a) for a in (True, "recent")
    )
    assert last == pytest.approx(path[-1])
    assert plain == pytest.approx(np.mean(path[:-1], axis=0))
    assert recent == pytest.approx(np.average(path, axis=0, weights=np.arange(1, 7) ** 2))


def test_each_pass_deals_every_row_once():
    batches = []
    minimize(
        lambda x, rows: batches.append(rows) or x, 1, step=1, n_steps=6, n_rows=7, batch_size=3
    )
    first, second = np.concatenate(batches).reshape(2, 7).tolist()
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second


@pytest.mark.parametrize("n_steps", [10, 100, 1000])
def test_bounds_for_exact_gradients(n_steps):
    radius = np.linalg.norm(CENTRE)
    rule = LipschitzStep(np.sqrt(2), radius, n_steps)
    x = minimize(lambda x: np.sign(x - CENTRE), [0, 0], step=rule, n_steps=n_steps, average=True)
    assert 0.1 < abs(x - CENTRE).sum() / (radius * np.sqrt(2 / n_steps)) <= 1
    x = minimize(bowl, [0, 0], step=SmoothStep(10), n_steps=n_steps)
    assert bowl(x) @ (x - CENTRE) / 2 <= 10 * radius**2 / (2 * n_steps)


def test_divergence_is_not_silent():
    with pytest.raises(InputError, match="lower step"):
        minimize(bowl, [0, 0], step=1, n_steps=20)
    with pytest.raises(InputError, match="not finite at step 1"):
        minimize(lambda x: x * np.nan, [0, 0], step=1, n_steps=20)


@pytest.mark.parametrize(
    "bad", [{"step": 0}, {"n_steps": 0}, {"radius": -1}, {"optimizer": "x"}, {"average": "x"}]
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        minimize(bowl, [0, 0], **{"step": 0.1, "n_steps": 3, **bad})


def test_a_rule_needs_positive_constants():
    with pytest.raises(InputError, match="strong_convexity"):
        StronglyConvexStep(0)
