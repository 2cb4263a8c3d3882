import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from starhull import losses, star
from starhull._runtime._threads import Pool
from starhull.mixing._candidates import read_candidates
from starhull.mixing._pruning import choose_pruner
from starhull.mixing._sample import Sample
from starhull.mixing._targets import match_target
from tests.mixing.twins import (
    CASES,
    brute_force_star,
    case_id,
    convex_oracle,
    lowest_on_segment,
    make_problem,
    risk,
)

every_loss = pytest.mark.parametrize("case", CASES, ids=case_id)


def objective(mix, predictions, y, weights, q_penalty):
    mixed = risk(mix.loss, mix.combine(predictions), y, weights)
    assert mix.risk == pytest.approx(mixed, rel=1e-12)
    assert mix.weights.min() > 0
    assert mix.weights.sum() == pytest.approx(1, abs=1e-14)
    return (1 - q_penalty) * mixed + q_penalty * mix.weights @ mix.risks[mix.members]


@every_loss
@pytest.mark.parametrize(
    ("weighted", "q_penalty", "dtype"),
    [(False, 0, np.float64), (True, 0, np.float32), (False, 0.3, np.float32), (True, 0.2, float)],
)
def test_matches_brute_force(case, weighted, q_penalty, dtype):
    loss, k = case
    predictions, y = make_problem(loss, k, seed=int(10 * q_penalty) + weighted)
    predictions = predictions.astype(dtype)
    weights = np.random.default_rng(1).integers(0, 4, len(y)) if weighted else None
    mix = star(predictions, y, loss, weights, q_penalty=q_penalty)
    risks, (lowest, step, partner) = brute_force_star(loss, predictions, y, weights, q_penalty)
    np.testing.assert_allclose(mix.risks, risks, rtol=1e-12)
    assert mix.best == risks.argmin()
    assert objective(mix, predictions, y, weights, q_penalty) == pytest.approx(lowest, rel=1e-11)
    if lowest < risks.min() * (1 - 1e-9):
        assert mix.members == [mix.best, partner]
        assert mix.weights[1] == pytest.approx(step, abs=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_log_loss_pruning_is_exact_on_extreme_probabilities(seed):
    rng = np.random.default_rng(seed)
    loss = losses.Log(floor=10.0 ** -rng.integers(1, 16))
    predictions, y = make_problem(loss, 1, seed, n=int(rng.integers(5, 80)), m=9)
    hardened = rng.random(predictions.shape) < rng.random(9) ** 4
    predictions = np.where(hardened, predictions.round(), predictions)
    _, (lowest, _, _) = brute_force_star(loss, predictions, y)
    assert star(predictions, y, loss).risk == pytest.approx(lowest, rel=1e-9, abs=1e-14)


@pytest.mark.parametrize("step", [0.5, 0.3, 0.02, 0.001])
@pytest.mark.parametrize("weighted", [False, True])
def test_log_pruner_never_understates_a_gain(step, weighted):
    loss, rng = losses.Log(), np.random.default_rng(0)
    predictions, y = make_problem(loss, 1, seed=4, n=70, m=30)
    hardened = rng.random(predictions.shape) < np.linspace(0, 0.5, 30) ** 3
    predictions = np.where(hardened, predictions.round(), predictions)
    weights, penalties = rng.random(70) if weighted else None, rng.random(30) / 50
    candidates = read_candidates(predictions)
    targets = match_target(y, candidates, loss, weights, None, None)
    pruner = choose_pruner(Sample(candidates, *targets, loss, Pool(1)))
    pruner.compute_risks()
    pruner.step = step
    with np.errstate(all="ignore"):
        bounds = pruner.lower_bounds(pruner.sample.column(0), None, penalties).max_gains

    def gain(k):
        def change(t):
            mixed = (1 - t) * predictions[:, 0] + t * predictions[:, k]
            return risk(loss, mixed, y, weights) + penalties[k] * t

        return change(0) - lowest_on_segment(change)[0]

    gains = np.array([gain(k) for k in range(30)])
    assert (gains > 1e-3).sum() > 10
    assert (bounds >= gains).all()


def test_many_partners_with_small_steps():
    predictions, y = make_problem(losses.Log(), 1, seed=6, n=2000, m=150)
    predictions[:, 0] = predictions.mean(axis=1)
    _, (lowest, step, partner) = brute_force_star(losses.Log(), predictions, y)
    mix = star(predictions, y)
    assert 0 < step < 0.4
    assert (mix.members, mix.risk) == ([0, partner], pytest.approx(lowest, rel=1e-12))


@pytest.mark.parametrize("case", [CASES[0], CASES[2], CASES[5], CASES[9], CASES[13]], ids=case_id)
@pytest.mark.parametrize("max_models", [2, None])
def test_layout_and_threads_do_not_change_the_result(case, max_models, tmp_path, monkeypatch):
    monkeypatch.setattr("starhull.mixing._sample._TASK_CELLS", 2**13)
    loss, k = case
    predictions, y = make_problem(loss, k, seed=3, n=2_501, m=19)
    np.save(tmp_path / "held_out.npy", predictions)
    reference = star(predictions, y, loss, max_models=max_models, n_jobs=1)
    columns = [predictions[:, j].copy() if j % 3 else predictions[:, j] for j in range(19)]
    threaded = star(predictions, y, loss, max_models=max_models, n_jobs=3)
    assert (threaded.members, threaded.risk) == (reference.members, reference.risk)
    np.testing.assert_array_equal(threaded.weights, reference.weights)
    np.testing.assert_array_equal(threaded.risks, reference.risks)
    for form in [
        np.asfortranarray(predictions),
        np.load(tmp_path / "held_out.npy", mmap_mode="r"),
        columns,
        predictions[::-1, ::-1].copy()[::-1, ::-1],
    ]:
        mix = star(form, y, loss, max_models=max_models)
        assert mix.members == reference.members
        np.testing.assert_allclose(mix.weights, reference.weights, atol=1e-5)
        np.testing.assert_allclose(mix.risks, reference.risks, rtol=1e-13)


@pytest.mark.parametrize("loss", [losses.Log(), losses.Squared()])
@pytest.mark.parametrize("late_winner", [False, True])
def test_a_guessed_winner_changes_nothing(loss, late_winner, monkeypatch):
    monkeypatch.setattr("starhull.mixing._sample._TASK_CELLS", 1)
    predictions, y = make_problem(loss, 1, seed=5, n=16 * 256, m=6)
    predictions[:, 0] = 0.7 * predictions[:, 0] + 0.3 * y
    if late_winner:  # The last task is read last, and only there does the leader go wrong.
        predictions[-256:, 0] = 1 - y[-256:] if loss.task == "classification" else 30
    risks, (lowest, _, partner) = brute_force_star(loss, predictions, y)
    mix = star(predictions, y, loss)
    assert (risks.argmin() != 0) == late_winner
    assert mix.risk == pytest.approx(lowest, rel=1e-11)
    assert len(mix.members) == 1 or mix.members[1] == partner


@every_loss
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_unlimited_mixture_is_optimal_within_its_gap(case):
    loss, k = case
    predictions, y = make_problem(loss, k, seed=7, m=25)
    weights = np.random.default_rng(2).uniform(0.2, 2, len(y))
    mix = star(predictions, y, loss, weights, max_models=None)
    oracle = np.tensordot(convex_oracle(loss, predictions, y, weights), predictions, (0, 1))
    optimum = risk(loss, oracle, y, weights)
    assert objective(mix, predictions, y, weights, 0) <= optimum + mix.gap + 1e-14
    assert mix.risk == pytest.approx(optimum, rel=1e-5)
    assert 0 <= mix.gap <= 1e-8 * mix.risks.min()


@pytest.mark.parametrize("loss", [losses.Log(), losses.Absolute()])
def test_a_search_cut_short_warns_and_its_gap_still_holds(loss, monkeypatch):
    predictions, y = make_problem(loss, 1, seed=8, m=25)
    optimum = star(predictions, y, loss, max_models=None).risk
    monkeypatch.setattr("starhull.mixing._hull._MAX_STEPS", 2)
    with pytest.warns(UserWarning, match="from the optimal mean loss"):
        mix = star(predictions, y, loss, max_models=None)
    assert 0 < mix.risk - optimum <= mix.gap


@every_loss
def test_more_models_never_hurt_and_their_weights_are_optimal(case):
    loss, k = case
    predictions, y = make_problem(loss, k, seed=9, n=300)
    mixes = [star(predictions, y, loss, max_models=size) for size in (1, 2, 3, 4, None)]
    assert [len(mix.members) for mix in mixes[:4]] == [1, 2, 3, 4]
    assert (np.diff([mix.risk for mix in mixes]) <= 1e-8).all()
    refitted = star(predictions[:, mixes[3].members], y, loss, max_models=None)
    assert mixes[3].risk == pytest.approx(refitted.risk, rel=1e-7)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    loss=st.sampled_from(
        [losses.Squared(), losses.Power(1.5), losses.Power(4), losses.Log(0.01), losses.Logistic()]
    ),
    seed=st.integers(0, 2**32),
    n=st.integers(1, 6),
    m=st.integers(1, 8),
)
def test_margin_inequality(loss, seed, n, m):
    """Proposition 4: R(f) - R(star) >= mean mu(d(f, star) / 3), for every candidate f."""
    rng = np.random.default_rng(seed)
    predictions, classify = rng.random((n, m)), loss.task == "classification"
    y = rng.integers(0, 2, n) if classify else rng.random(n)
    mix = star(predictions, y, loss)
    mixed, moduli = mix.combine(predictions), loss.constants((0, 1)).moduli
    assert moduli
    for modulus in moduli:
        for column, own_risk in zip(predictions.T, mix.risks, strict=True):
            by_loss = modulus.distance == "loss"
            distance = loss.value(column, y) - loss.value(mixed, y) if by_loss else column - mixed
            assert own_risk - mix.risk >= modulus(abs(distance) / 3).mean() - 1e-9


@pytest.mark.parametrize("loss", [losses.Squared(), losses.Power(4), losses.Logistic()], ids=str)
def test_margin_over_a_convex_set(loss):
    """Lemma 3: at the minimiser over the whole hull, the factor 1/3 is not needed."""
    rng = np.random.default_rng(0)
    predictions, y = rng.random((8, 5)), rng.integers(0, 2, 8)
    mix = star(predictions, y, loss, max_models=None)
    lowest, modulus = mix.combine(predictions), loss.constants((0, 1)).moduli[0]
    for other in rng.dirichlet(np.full(5, 0.3), 200) @ predictions.T:
        assert risk(loss, other, y) - mix.risk >= modulus(abs(other - lowest)).mean() - 1e-7
