"""Simulations with known risks: the bounds hold, are as narrow as claimed, and have power."""

import numpy as np
import pytest

from starhull import certify, losses
from starhull.mixing.certificates._comparison import bound_mean
from tests.mixing.worlds import coins, rare_disaster, wild_partner

TIED, ORACLE = coins(np.full(100, 0.15)), coins(np.linspace(0, 0.2, 100))


def simulate(world, n, rows, runs, confidence=0.95, **options):
    """Each run's (excess bound - true excess, true gain - gain bound, gain bound)."""
    rng, results = np.random.default_rng(n), []
    for _ in range(runs):
        sample = world.draw(rng, n)
        mix = world.star(*sample, **options)
        cert = certify(mix, *(sample if rows == "same" else world.draw(rng, n)), rows, confidence)
        assert cert.kind == "finite-sample"
        excess, gain = world.truth(mix)
        results.append((cert.excess - excess, gain - cert.gain, cert.gain))
    return np.array(results).T


@pytest.mark.parametrize(
    ("world", "n", "rows", "width"),
    [
        (TIED, 1000, "same", 0.0301),
        (TIED, 1000, "fresh", 0.0276),
        (TIED, 10_000, "same", 0.0112),
        (TIED, 10_000, "fresh", 0.0089),
        (ORACLE, 1000, "same", 1.6e-2),
        (ORACLE, 1000, "fresh", 7.5e-3),
        (ORACLE, 10_000, "same", 1.7e-3),
        (ORACLE, 10_000, "fresh", 7.1e-4),
    ],
)
def test_widths(world, n, rows, width):
    excess_slack, gain_slack, _ = simulate(world, n, rows, runs=25)
    assert min(np.mean(excess_slack >= -1e-15), np.mean(gain_slack >= -1e-15)) >= 0.95
    assert excess_slack.mean() <= width * 1.03 + 2 * excess_slack.std() / 5


@pytest.mark.parametrize("rows", ["same", "fresh"])
@pytest.mark.parametrize("world", [rare_disaster, wild_partner])
@pytest.mark.parametrize("expected_count", [0.7, 2.5])
def test_rare_large_losses(world, expected_count, rows):
    excess_slack, gain_slack, _ = simulate(world(expected_count / 300), 300, rows, 100, 0.9)
    assert np.mean(excess_slack >= -1e-15) >= 0.9
    assert np.mean(gain_slack >= -1e-15) >= 0.9


def test_the_rare_losses_do_break_a_normal_interval():
    rng = np.random.default_rng(0)
    samples = (rng.random((200, 300)) < 0.7 / 300) - 1e-3 * rng.random((200, 300))
    truth = 0.7 / 300 - 5e-4
    assert np.mean([bound_mean(z, np.inf, 0.1)() >= truth for z in samples]) < 0.7
    assert all(bound_mean(z, 1.0, 0.1)() >= truth for z in samples)


def test_more_members_on_fresh_rows():
    excess_slack, gain_slack, _ = simulate(coins(np.full(12, 0.15)), 500, "fresh", 40, max_models=5)
    assert min(np.mean(excess_slack >= 0), np.mean(gain_slack >= 0)) >= 0.95


def test_a_gain_of_a_few_percent_in_log_loss_is_detected():
    world = coins(np.full(10, 0.12), losses.Log())
    _, gain_slack, bounds = simulate(world, 5000, "fresh", 30)
    assert 0.02 < np.mean(gain_slack + bounds) / 0.65 < 0.04
    assert np.mean(bounds > 0) >= 0.95


def test_groups_and_weights_keep_their_coverage():
    world, rng = coins(np.full(2, 0.15)), np.random.default_rng(0)
    mix = world.star(*world.draw(rng, 1000))
    atom_weights = np.where(np.arange(100) % 7 == 0, 5.0, 0.5)
    weighted = coins(np.full(2, 0.15))
    weighted.shares = world.shares * atom_weights / (world.shares @ atom_weights)
    misses = np.zeros(3)
    for _ in range(60):
        atoms, groups = rng.choice(100, 400, p=world.shares), np.arange(4000) // 100
        copies = atoms[:40].repeat(100)
        repeated = mix, world.predictions[copies], world.y[copies], "fresh"
        heavy = {"sample_weight": atom_weights[atoms], "max_weight": 5}
        misses += [
            certify(*repeated).gain > world.truth(mix)[1],
            certify(*repeated, groups=groups).gain > world.truth(mix)[1],
            certify(mix, world.predictions[atoms], world.y[atoms], "fresh", **heavy).gain
            > weighted.truth(mix)[1],
        ]
    assert misses[0] > 10  # Copies taken for independent rows.
    assert misses[1:].max() <= 3
