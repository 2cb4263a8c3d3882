from math import inf, sqrt

import numpy as np
import pytest
from scipy.special import huber, softmax
from sklearn import metrics

from starhull import InputError, losses
from starhull._runtime._jit import kernel
from starhull.losses._compiled import is_compiled

RNG = np.random.default_rng(0)
# (loss, range of predictions, targets)
RESIDUAL, LABELS, COUNTS = np.linspace(-1, 1, 5), np.array([0, 1]), np.arange(6.0)
SCALAR = [
    *[(losses.Power(p), (-1, 1), RESIDUAL) for p in (1.1, 1.5, 2, 3, 4, 9)],
    (losses.Squared(), (-1, 1), RESIDUAL),
    (losses.Huber(0.7), (-1, 1), RESIDUAL),
    (losses.Huber(3), (-1, 1), RESIDUAL),
    (losses.Absolute(), (-1, 1), RESIDUAL),
    (losses.Quantile(0.2), (-1, 1), RESIDUAL),
    (losses.Poisson(), (-1, 2), COUNTS),
    (losses.PoissonDeviance(), (0.5, 4), COUNTS),
    (losses.Gamma(), (-1, 2), COUNTS + 0.5),
    (losses.GammaDeviance(), (0.5, 4), COUNTS + 0.5),
    *[(losses.Tweedie(p), (-1, 2), COUNTS) for p in (1.01, 1.5, 1.99)],
    (losses.TweedieDeviance(1.3), (0.5, 4), COUNTS),
    (losses.SquaredLog(), (0, 4), COUNTS),
    (losses.Logistic(), (-3, 3), LABELS),
    (losses.Hinge(), (-3, 3), LABELS),
    (losses.SquaredHinge(), (-3, 3), LABELS),
    (losses.SquaredHinge(), (-1, 1), LABELS),
    (losses.Log(0.05), (0, 1), LABELS),
    (losses.Brier(), (0, 1), LABELS),
]
every_scalar_loss = pytest.mark.parametrize(("loss", "span", "targets"), SCALAR, ids=str)


def draw(span, targets, size=4000):
    rng = np.random.default_rng(1)
    return rng.uniform(*span, size), rng.uniform(*span, size), rng.choice(targets, size)


def differentiate(function, x, y, step=1e-7):
    return (function(x + step, y) - function(x - step, y)) / (2 * step)


@every_scalar_loss
def test_derivatives_match_differences(loss, span, targets):
    x, _, y = draw(span, targets, 300)
    np.testing.assert_allclose(loss.gradient(x, y), differentiate(loss.value, x, y), 1e-5, 1e-6)
    if loss.smooth:
        expected = differentiate(loss.gradient, x, y)
        np.testing.assert_allclose(loss.hessian(x, y), expected, 1e-5, 1e-6)


@every_scalar_loss
def test_declared_constants_hold(loss, span, targets):
    x, z, y = draw(span, targets)
    bounds = (targets.min(), targets.max()) if loss.task == "regression" else None
    constants, slack = loss.constants(span, bounds), 1e-9
    rise = loss.value(x, y) - loss.value(z, y)
    height = rise - loss.gradient(z, y) * (x - z)
    assert (height.min() >= -slack) == loss.is_convex
    assert constants.range / 6 < abs(rise).max() <= constants.range
    assert constants.lipschitz / 2 < abs(loss.gradient(x, y)).max() <= constants.lipschitz
    assert (height <= constants.smoothness * (x - z) ** 2 / 2 + slack).all()
    for modulus in constants.moduli:
        assert (height >= modulus(abs(rise if modulus.distance == "loss" else x - z)) - slack).all()
    if loss.smooth and loss.is_convex:
        bend = loss.hessian(x, y)
        assert (bend >= constants.exp_concavity * loss.gradient(x, y) ** 2 - slack).all()
        if constants.self_concordance < inf:
            third = abs(differentiate(loss.hessian, x, y))
            assert (third <= 2 * constants.self_concordance * bend**1.5 * 1.0001 + 1e-6).all()


@pytest.mark.parametrize("loss", [losses.Softmax(), losses.Log(0.05), losses.Brier()], ids=str)
def test_multiclass_gradients_and_constants(loss):
    x, z = RNG.uniform(-1, 1, (2, 4000, 3))
    span, y = (-1, 1), RNG.integers(0, 3, 4000)
    if loss.takes == "probabilities":
        x, z, span = softmax(4 * x, axis=1), softmax(4 * z, axis=1), (0, 1)
    slope = (loss.gradient(z, y) * (x - z)).sum(axis=1)
    along = differentiate(lambda t, y: loss.value(z + t * (x - z), y), 0.0, y)
    np.testing.assert_allclose(slope, along, 1e-5, 1e-6)
    constants, distance = loss.constants(span, n_classes=3), np.linalg.norm(x - z, axis=1)
    rise = loss.value(x, y) - loss.value(z, y)
    assert (abs(rise) <= np.minimum(constants.range, constants.lipschitz * distance)).all()
    assert (rise - slope <= constants.smoothness * distance**2 / 2 + 1e-12).all()
    assert constants.moduli
    for modulus in constants.moduli:
        d = abs(rise) if modulus.distance == "loss" else distance
        assert (rise - slope >= modulus(d) - 1e-12).all()


@pytest.mark.parametrize(("p", "exact"), [(3, 2 - sqrt(2)), (4, 1 / 3)])
def test_p_loss_modulus_is_sharp(p, exact):
    assert exact - 1e-9 < losses.Power(p).constants().uniform_convexity.coefficient <= exact


@every_scalar_loss
def test_unbounded_ranges_give_no_nan(loss, span, targets):
    assert not np.isnan([v for v in vars(loss.constants()).values() if isinstance(v, float)]).any()


@pytest.mark.parametrize(
    ("loss", "span", "targets"),
    [case for case in SCALAR if type(case[0]).conjugate is not losses.Loss.conjugate],
    ids=str,
)
def test_conjugate_meets_fenchel_young(loss, span, targets):
    x, z, y = draw(span, targets)
    slope = loss.gradient(x, y)
    np.testing.assert_allclose(loss.value(x, y) + loss.conjugate(slope, y), slope * x, atol=1e-9)
    assert (loss.value(z, y) + loss.conjugate(3 * slope, y) >= 3 * slope * z - 1e-9).all()


@pytest.mark.parametrize("power", [1.001, 1.1, 1.5, 1.9, 1.999])
def test_the_tweedie_conjugate_is_tight_over_many_scales(power):
    rng, loss = np.random.default_rng(0), losses.Tweedie(power)
    y = np.exp(rng.uniform(-12, 12, 5000))
    scores = np.log(y) + rng.choice([1e-9, 1e-4, 0.1, 1, 5], 5000) * rng.normal(size=5000)
    slope, value = loss.gradient(scores, y), loss.value(scores, y)
    scale = abs(slope * scores) + value + y ** (2 - power) / ((2 - power) * (power - 1))
    assert (abs(value + loss.conjugate(slope, y) - slope * scores) < 1e-9 * scale).all()


def test_softmax_conjugate():
    loss, x, y = losses.Softmax(), RNG.normal(size=(50, 4)), RNG.integers(0, 4, 50)
    slope = loss.gradient(x, y)
    np.testing.assert_allclose(loss.value(x, y) + loss.conjugate(slope, y), (slope * x).sum(axis=1))
    assert np.isinf(loss.conjugate(-slope, y)).all()


def test_values_match_outside_definitions():
    x, y, labels = RNG.uniform(0.1, 3, 40), RNG.poisson(1, 40) * 1.0, np.arange(40) % 2
    logits = np.column_stack([0 * x, x])
    for loss, prediction, target, expected in [
        (losses.Squared(), x, y, metrics.mean_squared_error(y, x)),
        (losses.Absolute(), x, y, metrics.mean_absolute_error(y, x)),
        (losses.Quantile(0.9), x, y, metrics.mean_pinball_loss(y, x, alpha=0.9)),
        (losses.Huber(0.5), x, y, huber(0.5, x - y).mean()),
        (losses.PoissonDeviance(), x, y, metrics.mean_poisson_deviance(y, x)),
        (losses.Poisson(), np.log(x), y, metrics.mean_poisson_deviance(y, x) / 2),
        (losses.GammaDeviance(), x, y + 1, metrics.mean_gamma_deviance(y + 1, x)),
        (losses.Gamma(), np.log(x), y + 1, metrics.mean_gamma_deviance(y + 1, x) / 2),
        (losses.TweedieDeviance(1.3), x, y, metrics.mean_tweedie_deviance(y, x, power=1.3)),
        (losses.Tweedie(1.3), np.log(x), y, metrics.mean_tweedie_deviance(y, x, power=1.3) / 2),
        (losses.SquaredLog(), x, y, metrics.mean_squared_log_error(y, x)),
        (losses.Hinge(), x, labels, metrics.hinge_loss(labels, x)),
        (losses.Logistic(), x, labels, metrics.log_loss(labels, softmax(logits, axis=1))),
        (losses.Softmax(), logits, labels, metrics.log_loss(labels, softmax(logits, axis=1))),
    ]:
        assert loss.value(prediction, target).mean() == pytest.approx(expected)


@kernel
def evaluate_compiled(loss, x, y):
    out = np.empty((2, len(x)))
    for i in range(len(x)):
        out[0, i], out[1, i] = loss.value(x[i], y[i]), loss.gradient(x[i], y[i])
    return out


@pytest.mark.parametrize(
    ("loss", "span", "targets"), [case for case in SCALAR if is_compiled(case[0])], ids=str
)
def test_compiled_losses_equal_their_numpy_selves(loss, span, targets):
    x, _, y = draw(span, targets)
    x[:8] = np.nan, 1e-20, 30, 700, 1e4, y[5], 2e-300, 0.5
    x[8:16] = -x[:8]
    with np.errstate(over="ignore"):
        expected = [loss.value(x, y), loss.gradient(x, y)]
    np.testing.assert_allclose(evaluate_compiled(loss, x, y * 1.0), expected, 1e-12, 1e-12)


@pytest.mark.parametrize(
    "build",
    [
        lambda: losses.Power(1),
        lambda: losses.Power(inf),
        lambda: losses.Log(0),
        lambda: losses.Huber(0),
        lambda: losses.Quantile(1),
        lambda: losses.Log().constants((0, 2)),
    ],
)
def test_bad_parameters_are_refused(build):
    with pytest.raises(InputError, match="got"):
        build()


@pytest.mark.parametrize(
    ("loss", "span"), [(losses.Log(0.05), (0, 1)), (losses.Logistic(), (-1.7, 1.7))], ids=str
)
def test_self_concordance_gives_a_modulus(loss, span):
    """Lemma 14: the height above a tangent is at least d - log(1 + d), in the tangent's metric."""
    x, z, y = draw(span, LABELS)
    assert loss.constants(span).self_concordance <= 1
    height = loss.value(x, y) - loss.value(z, y) - loss.gradient(z, y) * (x - z)
    distance = abs(x - z) * np.sqrt(loss.hessian(z, y))
    assert (height >= distance - np.log1p(distance) - 1e-12).all()
