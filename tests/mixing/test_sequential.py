"""Simulations of the two tests that are read after every batch, with their claims just true."""

import numpy as np
import pytest

from starhull.losses import Brier, Squared
from starhull.mixing import GainSequence, RiseTest, loss_ceiling

DRAWS = {
    "squared normal": lambda rng, n: rng.chisquare(1, n),
    "heavy": lambda rng, n: rng.lognormal(-2, 2, n),
    "rare": lambda rng, n: 50.0 * (rng.random(n) < 0.02),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_false_alarms_of_a_rise_are_rare(draw):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        test, most = RiseTest(), 0.0
        for _ in range(12):
            test = test.after(draw(rng, 250) - 1)
            most = max(most, test.evidence)
        alarms += most >= 5
    assert alarms <= 20


def test_a_late_rise_is_found_soon_however_it_is_batched():
    rng = np.random.default_rng(0)
    calm, risen = rng.chisquare(1, 20_000) / 1.2 - 1, 2 * rng.chisquare(1, 400) / 1.2 - 1
    before = RiseTest().after(calm)
    assert before.evidence < 1 < 20 < before.after(risen).evidence
    whole = RiseTest().after(np.append(calm, risen[:50]))
    assert whole.evidence == pytest.approx(before.after(risen[:50]).evidence)


@pytest.mark.parametrize("ceiling", [1.0, np.inf])
def test_the_bound_on_a_gain_holds_at_every_reading(ceiling):
    """Most rows gain a little and a few lose much, for a true gain of 0.01."""
    rng, misses, last = np.random.default_rng(0), 0, []
    for _ in range(100):
        sequence, bounds = GainSequence(), []
        for _ in range(12):
            shortfalls = np.where(rng.random(600) < 0.02, 0.97, -0.03)
            sequence = sequence.after(shortfalls, ceiling)
            bounds.append(sequence.lower_bound(ceiling, 0.1))
        misses += max(bounds) > 0.01
        last.append(bounds[-1])
    assert misses <= 10
    assert np.median(last) > 0.003


@pytest.mark.parametrize("share", [0.05, 0.5, 1.0])
def test_the_ceiling_of_a_squared_loss_is_reached_and_never_passed(share):
    winner, partner, y = np.meshgrid(*[np.linspace(0, 1, 201)] * 2, [0, 0.3, 1])
    for loss, target in ((Squared(), y.ravel()), (Brier(), y.ravel().astype(int))):
        mixed = loss.value((winner + share * (partner - winner)).ravel(), target)
        most = np.max(mixed - loss.value(winner.ravel(), target))
        ceiling = loss_ceiling(loss, loss.value(np.ones(1), target[:1])[0], share)
        assert ceiling - 1e-4 < most <= ceiling + 1e-12
