import numpy as np
import pytest

from starhull import InputError, losses
from starhull.losses import Constants, Loss, Modulus
from starhull.theory import Counterexample, LossCheck, check_loss


def loss_of(value, gradient):
    methods = {"value": lambda _, p, y: value(p - y), "gradient": lambda _, p, y: gradient(p - y)}
    return type("Custom", (Loss,), methods)()


@pytest.mark.parametrize(
    ("loss", "ranges", "n_classes"),
    [
        (losses.Squared(), [(-1, 1)], 2),
        (losses.Squared(), [(1e6, 1e6 + 1)], 2),
        (losses.Squared(), [(0, 1e-9)], 2),
        *((losses.Power(p), [(-2, 2)], 2) for p in (1.1, 1.5, 3, 4)),
        (losses.Huber(), [(-3, 3)], 2),
        (losses.Huber(9), [(-3, 3)], 2),
        (losses.Absolute(), [(0, 1)], 2),
        (losses.Quantile(0.9), [(0, 1)], 2),
        *((loss, [], k) for loss in (losses.Log(), losses.Brier()) for k in (2, 4)),
        (losses.Logistic(), [(-30, 30)], 2),
        (losses.Softmax(), [(-2, 2)], 2),
        (losses.Softmax(), [(-2, 2)], 5),
        (losses.Hinge(), [(-3, 3)], 2),
        (losses.SquaredHinge(), [(-3, 3)], 2),
        (losses.SquaredHinge(), [(-1, 1)], 2),
        (losses.Poisson(), [(-1, 1), (0, 5)], 2),
        (losses.PoissonDeviance(), [(0.1, 9), (0, 9)], 2),
    ],
    ids=str,
)
def test_true_claims_pass(loss, ranges, n_classes):
    actual = check_loss(loss, *ranges, n_classes=n_classes, n_samples=5000)
    assert actual.passed, str(actual)
    assert {"gradient", "convexity", "lipschitz"} <= set(actual.checked)


@pytest.mark.parametrize(
    "name",
    ["range", "lipschitz", "smoothness", "strong_convexity", "exp_concavity", "self_concordance"],
)
def test_each_constant_is_observed_and_a_better_one_refuted(name):
    loss = losses.Logistic()
    true = getattr(loss.constants((-2, 2)), name)
    assert getattr(check_loss(loss, (-2, 2)).observed, name) == pytest.approx(true, rel=0.03)
    better = true * (1.05 if name in ("strong_convexity", "exp_concavity") else 0.95)
    assert name in check_loss(loss, (-2, 2), constants=Constants(**{name: better})).counterexamples


@pytest.mark.parametrize(
    "gradient", [lambda r: 2.002 * r, lambda r: -2 * r, lambda r: np.where(r > 0.9, 1.8, 2 * r)]
)
def test_a_wrong_gradient_is_caught(gradient):
    assert list(check_loss(loss_of(np.square, gradient), (0, 1)).counterexamples) == ["gradient"]


def test_a_counterexample_can_be_replayed():
    cauchy = loss_of(lambda r: np.log1p(r**2), lambda r: 2 * r / (1 + r**2))
    check = check_loss(cauchy, (-3, 3))
    assert list(check.counterexamples) == ["convexity"]
    actual = check.counterexamples["convexity"]
    a, middle, b = cauchy.value(np.linspace(actual.a, actual.b, 3), actual.y)
    assert (actual.left, actual.right) == pytest.approx((middle, (a + b) / 2))
    assert actual.left > actual.right
    assert str(check).startswith("convexity: f((a + b)/2) <= ")


def test_the_printed_exp_concavity_of_the_p_loss_fails():
    assert not check_loss("squared_error", (-1, 1), constants=Constants(exp_concavity=1)).passed
    assert check_loss("squared_error", (-1, 1)).observed.exp_concavity == pytest.approx(1 / 8, 0.01)


@pytest.mark.parametrize(("coefficient", "passes"), [(1 / 3, True), (0.34, False)])
def test_a_modulus_is_checked(coefficient, passes):
    claim = Constants(uniform_convexity=Modulus(coefficient, 4, "prediction"))
    assert check_loss(losses.Power(4), (-1, 1), constants=claim).passed == passes


def test_the_log_loss_has_the_papers_modulus_and_is_self_concordant():
    claim = Constants(
        self_concordance=1, uniform_convexity=Modulus(1 / (2 * np.log(100)), 2, "loss")
    )
    assert check_loss(losses.Log(0.02), constants=claim).passed
    assert not check_loss(losses.Log(0.02), constants=Constants(self_concordance=0.9)).passed


def test_self_bounding_needs_a_nonnegative_loss():
    claim = Constants(smoothness=2)
    assert "self_bounding" in check_loss("squared_error", (0, 1)).checked
    lowered = loss_of(lambda r: r**2 - 0.01, lambda r: 2 * r)
    assert list(check_loss(lowered, (0, 1), constants=claim).counterexamples) == ["self_bounding"]


def test_a_falling_loss_is_not_lipschitz_for_having_a_negative_slope():
    falling = loss_of(lambda r: np.exp(-r), lambda r: -np.exp(-r))
    assert not check_loss(falling, (0, 3), constants=Constants(lipschitz=1)).passed


def test_nan_is_a_counterexample():
    result = check_loss(loss_of(np.log, np.reciprocal), (0, 1))
    assert isinstance(result, LossCheck)
    assert list(result.counterexamples) == ["finite"]
    assert isinstance(result.counterexamples["finite"], Counterexample)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["squared_error"], "bounded prediction_range"), ([loss_of(np.sum, abs), (0, 1)], "shape")],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        check_loss(*arguments)
