"""`star` on Dask arrays equals `star` in memory."""

import dask
import dask.array as da
import numpy as np
import pytest
from scipy.special import expit, softmax

from starhull import InputError, StarhullWarning, star
from starhull._runtime._threads import Pool
from starhull.losses import Log
from starhull.mixing._candidates import PartitionedCandidates, read_candidates
from starhull.mixing._pruning import choose_pruner
from starhull.mixing._sample import Blend, PartitionedSample, Sample
from starhull.mixing._targets import match_target

pytestmark = pytest.mark.usefixtures("synchronous_dask")
N_ROWS = 120


def make_case(kind, n_candidates=9):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(N_ROWS, 1, 3))
    scores = truth + rng.normal(size=(N_ROWS, n_candidates, 3))
    noisy = (truth + rng.gumbel(size=truth.shape))[:, 0]
    if kind == "classes":
        return softmax(scores, axis=2), np.array(list("abc"))[noisy.argmax(axis=1)]
    if kind == "binary":
        return expit(scores[:, :, 1] - scores[:, :, 0]), noisy[:, 1] > noisy[:, 0]
    return scores[:, :, 0], noisy[:, 0]


def cut(array):
    return da.from_array(array, chunks=((1, 0, 69, 50), *[2] * (array.ndim - 1)))


def assert_same(spread, local):
    assert (spread.members, spread.best) == (local.members, local.best)
    np.testing.assert_allclose(spread.weights, local.weights, atol=1e-5)
    np.testing.assert_allclose(spread.risks, local.risks, rtol=1e-12)
    assert spread.risk == pytest.approx(local.risk, rel=1e-8)
    np.testing.assert_array_equal(spread.classes, local.classes)


@pytest.mark.parametrize(
    ("kind", "loss", "max_models"),
    [
        ("binary", "log_loss", 2),
        ("binary", "log_loss", None),
        ("classes", "log_loss", 3),
        ("classes", "brier", None),
        ("values", "squared_error", 3),
        ("values", "huber:1", 2),
    ],
)
def test_every_pruner_and_size(kind, loss, max_models):
    predictions, y = make_case(kind)
    weights = np.r_[0, np.arange(N_ROWS - 1) % 4] if max_models == 3 else None
    spread = star(cut(predictions), y, loss, weights, max_models)
    assert_same(spread, star(predictions, y, loss, weights, max_models))
    assert max_models or spread.gap <= 1e-8 * spread.risks.min()


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "absolute_error"},
        {"loss": "squared_error", "target_range": (-9, 9), "q_penalty": 0.2},
        {"loss": "squared_error", "costs": np.arange(9), "latency_budget": 4},
    ],
    ids=["kink", "range", "budget"],
)
def test_named_columns_cut_differently_or_in_memory(options):
    predictions, y = make_case("values")
    named = {f"m{k}": 5 * column for k, column in enumerate(predictions.T)}
    spread = {name: da.from_array(c, chunks=40 + int(name[1])) for name, c in named.items()}
    spread["m0"] = named["m0"]
    mixture = star(spread, da.from_array(y[:, None], chunks=17), **options)
    assert_same(mixture, star(named, y, **options))
    np.testing.assert_array_equal(mixture.combine(spread), mixture.combine(named))


def test_a_closer_look_uses_its_own_step_in_every_partition():
    (predictions, y), looks = make_case("binary"), []
    for kind, candidates in [
        (Sample, read_candidates(predictions)),
        (PartitionedSample, PartitionedCandidates(cut(predictions))),
    ]:
        sample = kind(candidates, *match_target(y, candidates, Log(), *[None] * 3), Log(), Pool(1))
        anchor = sample.predict(Blend.single(0))
        looks.append(
            np.array(choose_pruner(sample).tighter_bounds(anchor, 0.1, np.zeros(9)))[:, 1:]
        )
    np.testing.assert_allclose(*looks, rtol=1e-9)


@pytest.mark.parametrize("kind", ["binary", "classes"])
def test_combine_is_lazy(kind):
    predictions, y = make_case(kind)
    mixture = star(predictions, y)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = mixture.combine(cut(predictions.astype(np.float32)))
    expected = mixture.combine(predictions.astype(np.float32))
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(lazy.compute(), expected)


def test_a_fault_in_one_partition_is_found():
    predictions, y = make_case("binary")
    predictions[100, 2] = np.nan
    with pytest.warns(StarhullWarning, match="Left out 1 of 9"):
        assert star(cut(predictions), y).risks[2] == np.inf
    predictions[30, 4] = 1.5
    with pytest.raises(InputError, match="Candidate 4 does not give probabilities"):
        star(cut(predictions), y)


P, Y = make_case("binary")
REFUSALS = {
    "leave it out": lambda: star(cut(P), Y, metric=lambda y, p: 0.0),
    "each of 120 rows": lambda: star(cut(P), Y[1:]),
    "all 120 rows": lambda: star([cut(P)[:, 0], P[1:, 1]], Y),
    "the same shape": lambda: star([cut(P)[:, 0], P], Y),
    "rows, candidates": lambda: star(cut(P)[:, 0], Y),
    "regression loss": lambda: star(da.zeros((20_000, 2), chunks=9000), np.arange(20_000.0)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_remedy(message):
    with pytest.raises(InputError, match=message):
        REFUSALS[message]()
