from dataclasses import replace
from math import ceil, log, sqrt

import numpy as np
import pytest

from starhull import InputError, StarhullWarning, certify, losses, star
from starhull.mixing import word_worst_case
from starhull.mixing.certificates._comparison import bound_mean
from tests.mixing.twins import make_problem

P, Y = make_problem(losses.Log(), 1, seed=0, n=900, m=20)
MIX = star(P, Y)


def slow_bound(z, ceiling, miss):
    """The largest bound over every plausible spread, and not only the interval's two ends."""
    total, evidence = np.minimum((2 * z / ceiling) ** 2, 1).sum(), log(1 / (0.95 * miss))
    ends = []
    for outside in (0.0, 10 * total + 100):
        inside = total
        for _ in range(80):
            middle = (inside + outside) / 2
            surprise = middle - total + (total and total * log(total / middle))
            inside, outside = (middle, outside) if surprise < log(40 / miss) else (inside, middle)
        ends.append(max(inside, 1e-9))
    bounds = []
    for expected in np.linspace(*ends, 7):
        stake = min(sqrt(2 * evidence / (1.7 * expected / 4)), 0.98) / ceiling
        bounds.append((1 - np.exp((np.log(1 - stake * z).sum() - evidence) / len(z))) / stake)
    return min(ceiling, max(bounds))


def test_bound_on_a_mean():
    rng = np.random.default_rng(0)
    for _ in range(30):
        z = 1 - rng.exponential(rng.uniform(0.01, 3), rng.integers(2, 500))
        bound = bound_mean(z, 1.0, 0.05)
        assert bound() == pytest.approx(slow_bound(z, 1.0, 0.05))
        assert z.mean() <= bound(1e9) <= bound(10 * len(z))


def test_a_bound_on_a_mean_holds_even_for_sorted_values():
    samples = np.random.default_rng(0).beta(0.5, 2, (1000, 300))
    for sample in (samples, np.sort(samples), -np.sort(-samples)):
        assert np.mean([bound_mean(z, 1.0, 0.1)() < 0.2 for z in sample]) < 0.1


def test_rows_sorted_by_label_prove_no_gain_that_is_not_there():
    rng, n_proofs = np.random.default_rng(0), 0
    for n in range(190, 290):
        y = np.sort(rng.random(n) < 0.5)
        for labels in (y, y[::-1]):
            certificate = certify(
                np.full(n, 0.9), {"low": np.full(n, 0.1)}, labels, "fresh", n_jobs=1
            )
            n_proofs += certificate.gain > 0
    assert n_proofs <= 10


@pytest.mark.parametrize("rows", ["fresh", "same", "out-of-fold"])
@pytest.mark.parametrize("is_grouped", [False, True])
def test_a_bound_is_the_same_in_any_order_of_rows_and_names(rows, is_grouped):
    rng = np.random.default_rng(0)
    groups, weights, bounds = np.arange(900) // 3, rng.uniform(0.5, 2, 900), []
    for order in (np.arange(900), np.argsort(Y), rng.permutation(900)):
        certificate = certify(
            *(MIX, P[order], Y[order], rows),
            groups=rng.permutation(300).astype(str)[groups][order] if is_grouped else None,
            folds=rng.permutation(3)[groups % 3][order] if rows == "out-of-fold" else None,
            sample_weight=weights[order],
            max_weight=2,
        )
        bounds.append((certificate.gain, certificate.excess, certificate.rows_needed or 0))
    np.testing.assert_allclose(bounds[1:], bounds[:1] * 2, rtol=1e-9)


def test_the_rows_needed_are_only_for_a_real_gain():
    y = np.arange(200) % 50 < 27
    certificate = certify(np.full(200, 0.54), {"half": np.full(200, 0.5)}, y, "fresh")
    for words in (certificate.verdict, word_worst_case(certificate)):
        assert f"about {certificate.rows_needed:,} rows would" in words
        assert words.endswith(", if the gain is real.")


@pytest.mark.parametrize(("loss", "k"), [(losses.Log(), 1), (losses.Log(), 3), (losses.Brier(), 3)])
@pytest.mark.parametrize("rows", ["same", "fresh"])
def test_the_bounds_match_every_candidate_in_turn(loss, k, rows):
    predictions, y = make_problem(loss, k, seed=1, n=900, m=20)
    mix, size = star(predictions, y, loss), loss.constants(n_classes=max(2, k)).range
    (j, partner), step, grid = mix.members, mix.weights[1], ceil(sqrt(900) / 4)
    below = int(step * grid)
    stops = [(below / grid, below + 1 - step * grid), ((below + 1) / grid, step * grid - below)]

    def bound(c, miss):
        total = 0
        for t, share in stops if rows == "same" else [(step, 1)]:
            mixed = (1 - t) * predictions[:, j] + t * predictions[:, partner]
            others = {j: t, partner: 1 - t}.get(c, 1)
            ceiling = size * others / (2 - others)
            if type(loss) is losses.Log:
                ceiling = min(others * size, -log(1 - others)) if others < 1 else size
            z = loss.value(mixed, y) - loss.value(predictions[:, c], y)
            total += share * slow_bound(z, ceiling, miss)
        return total

    points, ordered = (20 + 190 * (grid - 1), 380 * grid) if rows == "same" else (1, 1)
    cert = certify(mix, predictions, y, rows)
    assert cert.excess == pytest.approx(max(bound(c, 0.05 / points) for c in range(20)))
    assert cert.gain == pytest.approx(-bound(j, 0.05 / ordered))
    assert (cert.risk, cert.measured_gain) == pytest.approx((mix.risk, mix.risks[j] - mix.risk))


def test_members_alone_bound_only_the_gain():
    cert = certify(MIX, {member: P[:, member] for member in MIX.members}, Y, "fresh")
    assert (cert.excess, cert.gain) == (None, certify(MIX, P, Y, "fresh").gain)


def test_any_predictor_against_any_candidates():
    average = P.mean(axis=1)
    cert = certify(average, P, Y, "fresh")
    assert cert.gain == -cert.excess
    assert "every candidate" in cert.verdict
    z = losses.Log().value(average, Y) - losses.Log().value(P[:, 3], Y)
    expected = -slow_bound(z, losses.Log().constants().range, 0.05)
    assert certify(average, P, Y, "fresh", baseline=3).gain == pytest.approx(expected)


def test_a_lone_candidate_has_no_excess_and_no_gain():
    for rows in ("same", "fresh"):
        cert = certify(star(P[:, :1], Y), P[:, :1], Y, rows)
        assert (cert.excess, cert.gain, cert.vacuous) == (0, 0, False)
        assert "no gain to prove" in cert.verdict


@pytest.mark.parametrize(
    ("mix", "options", "kind", "words"),
    [
        (MIX, {"rows": "same"}, "finite-sample", "fixed before"),
        (MIX, {"rows": "out-of-fold"}, "heuristic", "give folds="),
        (MIX, {"rows": "adapted"}, "heuristic", "adapted"),
        (MIX, {"rows": "adapted", "folds": np.arange(900) % 3}, "heuristic", "adapted"),
        (MIX, {"rows": "same", "folds": np.arange(900) % 3}, "finite-sample", "fold models"),
        (replace(MIX, chosen_on="out-of-fold"), {"rows": "same"}, "heuristic", "Pooled"),
        (replace(MIX, chosen_on="adapted"), {"rows": "same"}, "heuristic", "adapted"),
        (
            replace(MIX, chosen_on="adapted"),
            {"rows": "fresh"},
            "finite-sample",
            "nothing was fitted",
        ),
        (star(P, Y, "squared_error"), {"rows": "fresh"}, "asymptotic", "a target range"),
        (star(P, Y, "hinge"), {"rows": "same"}, "asymptotic", "unbounded"),
        (star(P, Y, "huber", target_range=(0, 1)), {"rows": "same"}, "finite-sample", "clipped"),
        (MIX, {"rows": "fresh", "groups": np.arange(900) // 3}, "finite-sample", "groups as"),
    ],
)
def test_kinds(mix, options, kind, words):
    cert = certify(mix, P, Y, **options)
    assert cert.kind == kind
    assert words in str(cert)
    assert kind in str(cert)
    assert cert.gain <= cert.measured_gain < np.inf


def test_folds_average_their_own_bounds():
    folds = np.arange(900) % 3
    parts = [certify(MIX, P[folds == f], Y[folds == f], "same", 1 - 0.05 / 3) for f in range(3)]
    cert = certify(MIX, P, Y, "out-of-fold", folds=folds)
    assert cert.excess == pytest.approx(np.mean([part.excess for part in parts]))
    assert cert.gain == pytest.approx(np.mean([part.gain for part in parts]))


def test_repeats_of_a_row_add_nothing_when_grouped():
    once = certify(MIX, P, Y, "fresh")
    thrice = certify(MIX, np.tile(P, (3, 1)), np.tile(Y, 3), "fresh", groups=np.tile(range(900), 3))
    assert (thrice.n, thrice.excess) == (900, pytest.approx(once.excess))


@pytest.mark.parametrize("n", [1, 30])
def test_a_vacuous_bound_says_so_and_how_many_rows_would_do(n):
    cert = certify(MIX, P[:n], Y[:n], "fresh")
    assert cert.vacuous
    assert "too few to compare the mixture" in str(cert)
    assert f"about {cert.rows_needed:,} rows" in str(cert)
    enough = np.arange(cert.rows_needed) % n
    assert not certify(MIX, P[enough], Y[enough], "fresh").vacuous


def test_a_failed_candidate_is_left_out():
    spoilt = np.column_stack([P, np.full(900, np.nan)])
    with pytest.warns(StarhullWarning, match="Left out 1"):
        cert = certify(MIX, dict(enumerate(spoilt.T)), Y, "fresh")
    assert cert.excess == pytest.approx(certify(MIX, P, Y, "fresh").excess)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "test"}, "`rows` must be .fresh.*not .test."),
        ({"confidence": 95}, "such as 0.95"),
        ({"mix": star(P, Y, max_models=3), "rows": "same"}, "use rows='fresh'"),
        ({"mix": P[:, 0], "rows": "same"}, "use rows='fresh'"),
        ({"mix": P[1:, 0]}, "same shape"),
        ({"mix": 3 * P[:, 0]}, "does not give probabilities"),
        ({"predictions": P[:, :5]}, "give them all"),
        ({"predictions": {MIX.members[1]: P[:, 0]}}, "The predictions lack"),
        ({"predictions": {m: P[:, m] for m in MIX.members}, "rows": "same"}, "every candidate"),
        ({"sample_weight": 1 + Y}, "max_weight"),
        ({"sample_weight": 1 + Y, "max_weight": 1}, "max_weight"),
        ({"folds": Y}, "not for fresh rows"),
        ({"target_range": (0, 1)}, "brings its own"),
        ({"mix": star(P, Y, "huber", target_range=(0, 1)), "y": 2 * Y}, "outside target_range"),
    ],
)
def test_what_cannot_be_certified_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        certify(**{"mix": MIX, "predictions": P, "y": Y, "rows": "fresh", **options})


def test_under_a_budget_the_rival_is_only_the_best_that_fits():
    y, noise, other = np.random.default_rng(0).random((3, 500))
    predictions = {"dear": y, "a": (y + noise) / 2, "b": (y + other) / 2}
    costs = {"dear": 9, "a": 1, "b": 1}
    mix = star(predictions, y, "squared_error", costs=costs, latency_budget=2)
    assert "best single model within the budget" in certify(mix, predictions, y, "fresh").verdict
