import pytest

from starhull import InputError, losses
from starhull.losses import SCORE_LOSSES, loss_label, loss_name, resolve_loss


@pytest.mark.parametrize(
    ("name", "of_means", "of_scores"),
    [
        ("gamma", losses.GammaDeviance(), losses.Gamma()),
        ("tweedie", losses.TweedieDeviance(1.5), losses.Tweedie(1.5)),
        ("tweedie:1.2", losses.TweedieDeviance(1.2), losses.Tweedie(1.2)),
        ("tweedie:1", losses.PoissonDeviance(), losses.Poisson()),
        ("tweedie:2", losses.GammaDeviance(), losses.Gamma()),
        ("quantile:.9", losses.Quantile(0.9), losses.Quantile(0.9)),
    ],
)
def test_a_name_gives_the_loss_of_means_or_of_scores(name, of_means, of_scores):
    assert resolve_loss(name) == of_means == resolve_loss(loss_name(of_means))
    assert resolve_loss(name, SCORE_LOSSES) == of_scores


def test_a_label_gives_the_parameter():
    assert loss_label("tweedie:1.2") == "Tweedie deviance (power 1.2)"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tweedie:3", "between 1 and 2"),
        ("tweedie:nan", "between 1 and 2"),
        ("tweedie:1,5", "needs a number after the colon, its power, as in tweedie:1.5"),
        ("quantile:90", "0 < level < 1"),
        ("gamma:2", "Unknown loss"),
    ],
)
def test_a_wrong_parameter_is_named(name, message):
    with pytest.raises(InputError, match=message):
        resolve_loss(name)
