import numpy as np
import pytest

from starhull import InputError, certify, star

NAMES = ["gamma", "tweedie:1.5", "tweedie:1.9", "rmsle"]


def wild_candidates(seed, n_rows, loss):
    rng = np.random.default_rng(seed)
    y = rng.lognormal(0, 1.5, n_rows) * ((rng.random(n_rows) < 0.7) | (loss == "gamma"))
    return rng.lognormal(0, 2, (n_rows, 6)), y


@pytest.mark.parametrize("loss", NAMES)
def test_the_star_is_as_low_as_a_fine_grid_of_every_segment(loss):
    steps = np.linspace(0, 1, 2001)[:, None, None]
    for seed in range(40):
        predictions, y = wild_candidates(seed, 2 + seed % 5, loss)
        mix = star(predictions, y, loss)
        mixed = (1 - steps) * predictions[:, [mix.best]] + steps * predictions
        assert mix.risk <= mix.loss.value(mixed, y[:, None]).mean(axis=1).min() + 1e-9


@pytest.mark.parametrize("loss", NAMES)
def test_only_what_needs_convexity_is_withheld(loss):
    predictions, y = wild_candidates(0, 500, loss)
    pair, hull = (star(predictions, y, loss, max_models=size) for size in (2, None))
    assert hull.gap is None
    assert hull.risk < pair.risk
    same = certify(pair, predictions, y, "same")
    assert same.kind == "heuristic"
    assert "needs a convex loss" in str(same)
    assert certify(pair, *wild_candidates(1, 500, loss), "fresh").kind == "asymptotic"


def test_a_positive_range_makes_the_gamma_certificate_finite_sample():
    predictions, y = wild_candidates(0, 500, "gamma")
    mix = star(predictions[:250], y[:250].clip(1, 9), "gamma", target_range=(1, 9))
    assert certify(mix, predictions[250:], y[250:].clip(1, 9), "fresh").kind == "finite-sample"


def test_gamma_refuses_a_target_of_zero():
    with pytest.raises(InputError, match=r"0.0 in row 1, .* gamma, which is above 0"):
        star(np.ones((3, 2)), [1.0, 0.0, 2.0], "gamma")
