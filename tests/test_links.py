import numpy as np
import pytest
from scipy import stats

from starhull.links import CLogLog, Logit, Probit

SCORES = np.linspace(-6, 2.5, 35)


@pytest.mark.parametrize(
    ("link", "law"),
    [(Logit(), stats.logistic), (Probit(), stats.norm), (CLogLog(), stats.gumbel_l)],
)
def test_links_are_distribution_functions(link, law):
    np.testing.assert_allclose(link.probability(SCORES), law.cdf(SCORES))
    np.testing.assert_allclose(link.derivative(SCORES), law.pdf(SCORES))
    np.testing.assert_allclose(link.score(law.cdf(SCORES)), SCORES, atol=1e-9)
    assert SCORES[law.pdf(SCORES).argmax()] == link.inflection
    extremes = np.array([-1e100, 1e100])
    assert link.probability(extremes).tolist() == [0, 1]
    assert link.derivative(extremes).tolist() == [0, 0]
