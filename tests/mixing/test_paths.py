"""Every path that can say "finite-sample", simulated where rare rows decide the true risk.

A row is rare with a small chance. Candidate "low" predicts 0.3 and "high" 0.625. Most rows have
y near 0.46, where a mixture gains; rare rows have y near 0, where it loses to "low".
"""

import json
from contextlib import redirect_stdout
from io import StringIO

import numpy as np
import optuna
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedKFold,
    TimeSeriesSplit,
)

import starhull
from starhull import Certificate, InputError, StarhullWarning, StarRegressor, certify
from starhull.cli import main
from starhull.integrations.optuna import mix_trials, record
from starhull.mixing.certificates._comparison import bound_mean
from tests.model.files import edit_document

LEVELS = {"low": 0.3, "high": 0.625}  # The best mixture lies on the grid, which adds no slack.
CANDIDATES = [(n, DummyRegressor(strategy="constant", constant=v)) for n, v in LEVELS.items()]
N, CHANCE, SPREAD, RUNS = 60, 0.015, 0.025, 6
RANGE = {"target_range": (0, 1)}


def draw(rng, n=N):
    y = np.where(rng.random(n) < CHANCE, 0.0, 0.45) + rng.uniform(0, SPREAD, n)
    return pd.DataFrame({"x": rng.random(n), "y": y})


def true_gain(members, baseline="low", rare_share=CHANCE):
    rival = LEVELS.get(baseline) or [*LEVELS.values()][baseline]  # A trial is known by its number.
    mixed = sum(weight * LEVELS[name] for name, weight in members.items())
    y, shares = np.array([0.45, 0.0]) + SPREAD / 2, np.array([1 - rare_share, rare_share])
    return shares @ ((rival - y) ** 2 - (mixed - y) ** 2)


def members_of(mixture):
    return dict(zip(mixture.members, mixture.weights, strict=True))


def fit_star(rows, candidates=CANDIDATES, cv=2, groups=None):
    model = StarRegressor(candidates, cv=cv, keep_predictions=True, **RANGE)
    return model.fit(rows[["x"]].to_numpy(), rows.y, groups=groups)


def fit_rows(rows, **options):
    return starhull.fit_table(rows, "y", estimators=CANDIDATES, n_jobs=1, **RANGE, **options)


def by_certify(rng, _):
    model, fresh = fit_star(draw(rng)), draw(rng)
    return model.certify(fresh[["x"]].to_numpy(), fresh.y), members_of(model.mixture_)


def by_frozen(rng, _):
    frozen = [(name, FrozenEstimator(one.fit([[0]], [0]))) for name, one in CANDIDATES]
    model = fit_star(draw(rng), frozen)
    return model.certify_held_out(), members_of(model.mixture_)


def by_folds(rng, _):
    model = fit_star(draw(rng), cv=KFold(2, shuffle=True, random_state=0))
    return model.certify_held_out(per_fold=True), members_of(model.mixture_)


def by_groups(rng, _):
    """A few groups have 520 rows, and the others one. Only shuffled folds ignore that."""
    rows = draw(rng)
    rows = rows.loc[rows.index.repeat(np.where((rows.y > 0.4) & (rows.x < 0.05), 520, 1))]
    shuffled = GroupKFold(2, shuffle=True, random_state=0)
    model = fit_star(rows, cv=shuffled, groups=rows.index)
    certificate = model.certify_held_out(per_fold=True)
    assert (
        fit_star(rows, cv=GroupKFold(2), groups=rows.index).certify_held_out(per_fold=True).kind
        == "heuristic"
    )
    return certificate, members_of(model.mixture_)


def by_holdout(rng, _):
    model = fit_rows(draw(rng, 2 * N), holdout=0.5)
    return model.held_out.certificate, model.summary.members


def by_test_table(rng, _):
    model = fit_rows(draw(rng), test=draw(rng))
    return model.held_out.certificate, model.summary.members


def run_blend(files, truth, flags):
    """The certificate and the members."""
    with redirect_stdout(StringIO()) as printed:
        command = ["blend", *files, "--truth", truth, "--target", "y", "--fold", "fold", "--json"]
        assert main([*map(str, command), *flags.split()]) == 0
    result = json.loads(printed.getvalue())
    del result["certificate"]["text"]
    return Certificate(**result["certificate"]), result["members"]


def blend(rows, folder, flags):
    rows.to_csv(folder / "truth.csv", index=False)
    for name, level in LEVELS.items():
        np.save(folder / name, np.full(len(rows), level))
    return run_blend([folder / f"{name}.npy" for name in LEVELS], folder / "truth.csv", flags)


def by_blend(rng, folder):
    rows = draw(rng).assign(fold=np.arange(N) % 2)
    bound = "holdout" if rows.x[0] < 0.5 else "per-fold"
    return blend(rows, folder, f"--bound {bound} --target-range 0 1")


def by_optuna(rng, folder):
    study, chosen_on, fresh = optuna.create_study(), draw(rng), draw(rng)
    for level in LEVELS.values():
        trial = study.ask()
        record(trial, np.full(N, level), folder=folder)
        study.tell(trial, 0.0)
    mix = mix_trials(study, chosen_on.y, "squared_error", **RANGE)
    assert certify(mix, mix.held_out(), chosen_on.y, "same").kind == "heuristic"
    members = {[*LEVELS][trial]: weight for trial, weight in members_of(mix).items()}
    return certify(mix, mix.held_out(), fresh.y, "fresh"), members


@pytest.mark.parametrize(
    "path",
    [by_certify, by_frozen, by_folds, by_groups, by_holdout, by_test_table, by_blend, by_optuna],
)
def test_coverage(path, tmp_path):
    rng, misses, overstated = np.random.default_rng(0), 0, 0
    for _ in range(RUNS):
        certificate, members = path(rng, tmp_path)
        assert certificate.kind == "finite-sample"
        # One sample in 20 lacks rows this rare, and such a row can cost the mixture over 0.1.
        assert certificate.measured_gain - certificate.gain > 0.1 * (
            1 - 0.05 ** (1 / certificate.n)
        )
        misses += certificate.gain > true_gain(members, certificate.baseline)
        overstated += certificate.measured_gain > true_gain(members, certificate.baseline)
    # With no rare row, the gain is overstated, and a bound that trusts the sample's spread misses.
    assert (misses, overstated > 0) == (0, True)


@pytest.fixture(scope="module")
def weighted():
    rows = draw(np.random.default_rng(1)).assign(w=1.0)
    return fit_rows(rows, weight="w")


def test_rare_heavy_rows(weighted):
    """A row weighs 2,000 with probability 0.002, and has y = 0."""
    rng, members = np.random.default_rng(0), weighted.summary.members
    heavy_share = 0.002 * 2000 / (0.002 * 2000 + 0.998)
    proven = 0
    for _ in range(5):
        is_heavy = rng.random(500) < 0.002
        rows = pd.DataFrame(
            {"x": 0.5, "y": 0.45 * ~is_heavy + SPREAD / 2, "w": np.where(is_heavy, 2000, 1)}
        )
        stated = weighted.evaluate(rows, max_weight=2000).certificate
        capped = weighted.evaluate(rows).certificate
        assert stated.kind == capped.kind == "finite-sample"
        assert stated.gain <= true_gain(members, rare_share=heavy_share) < 0
        assert capped.gain <= true_gain(members, rare_share=0.002)
        assert f"capped at 1, the largest that was fitted; {is_heavy.sum()} of" in str(capped)
        proven += capped.gain > 0
    assert proven == 5  # So the cap must not follow the certified rows.


def test_a_stated_max_weight_is_kept_and_checked(weighted, tmp_path):
    rows = draw(np.random.default_rng(2)).assign(w=2.0)
    fit_rows(rows, weight="w", max_weight=5).save(tmp_path / "model.starhull")
    model = starhull.load(tmp_path / "model.starhull")
    fresh = draw(np.random.default_rng(3)).assign(w=2.0)
    assert "no weight may ever exceed 5" in str(model.evaluate(fresh))
    with pytest.raises(InputError, match="'w' is 6 in row 1, above `max_weight` 5"):
        model.evaluate(rows.assign(w=6))
    with pytest.raises(InputError, match="is for a fit with `weight`"):
        fit_rows(rows, max_weight=5)
    with pytest.raises(InputError, match="above 0"):
        weighted.evaluate(rows, max_weight=0)


def test_a_file_without_the_largest_weight_gives_a_heuristic(tmp_path):
    rows = draw(np.random.default_rng(2)).assign(w=2.0)
    model = fit_rows(rows, weight="w", holdout=0.5)
    assert model.held_out.certificate.kind == "finite-sample"
    model.save(tmp_path / "m")
    model = starhull.load(edit_document(tmp_path / "m", {"summary.largest_weight": None}))
    assert model.evaluate(rows).certificate.kind == "heuristic"
    assert model.evaluate(rows, max_weight=2).certificate.kind == "finite-sample"


def test_weights_on_the_same_rows_spend_a_third_each():
    y = draw(np.random.default_rng(0), 400).y.to_numpy()
    predictions, weights = np.tile([0.3, 0.7], (400, 1)), np.full(400, 0.5)
    mix = starhull.star(predictions, y, "squared_error", **RANGE)
    certificate = certify(mix, predictions, y, "same", 0.91, sample_weight=weights, max_weight=1)
    step, n_steps = 5 * mix.weights[1], 5
    total = 0.0
    for index in (int(step), int(step) + 1):
        differences = (0.3 + 0.4 * index / n_steps - y) ** 2 - (0.3 - y) ** 2
        ceiling = index / (2 * n_steps - index)
        bound = bound_mean(weights * differences, ceiling, 0.03 / (2 * n_steps))
        total += (1 - abs(step - index)) * bound()
    mean_weight = bound_mean(weights, 1.0, 0.03)()
    assert certificate.gain == pytest.approx(
        -total / (mean_weight if total < 0 else 1 - mean_weight)
    )


def test_only_splitters_that_ignore_the_data_give_a_proof():
    rows, groups = draw(np.random.default_rng(0)), np.maximum(np.arange(N), 20)
    stratified = list(StratifiedKFold(2).split(rows, np.arange(N) % 2))
    for cv, cv_groups in ((GroupKFold(2), groups), (stratified, None), (TimeSeriesSplit(2), None)):
        model = fit_star(rows, cv=cv, groups=cv_groups)
        assert model.certify_held_out(per_fold=True).kind == "heuristic"
        assert "per_fold=True" not in str(model.certify_held_out())
    assert fit_star(rows, cv=stratified[:1]).mixture_.chosen_on == "out-of-fold"
    model = fit_star(rows, cv=GroupKFold(2, shuffle=True, random_state=0), groups=groups)
    certificate = model.certify_held_out(per_fold=True)
    assert (certificate.kind, certificate.of_fold_models) == ("finite-sample", True)


def test_blend_gives_no_proof_from_folds_that_followed_the_data(tmp_path):
    rows = draw(np.random.default_rng(0)).assign(shop=np.maximum(np.arange(N), 20))
    _, second = next(GroupKFold(2).split(rows, groups=rows.shop))
    rows["fold"] = np.isin(np.arange(N), second) * 1
    per_fold = "--bound per-fold --target-range 0 1"
    assert blend(rows, tmp_path, f"{per_fold} --group shop")[0].kind == "heuristic"
    assert "give --bound per-fold" in str(blend(rows, tmp_path, "--target-range 0 1")[0])
    rows = rows.assign(y=np.arange(N) % 3 // 2, fold=np.arange(N) % 2)
    assert "look stratified" in str(blend(rows, tmp_path, "--bound per-fold")[0])
    saved = tmp_path / "saved.csv"
    fit_rows(draw(np.random.default_rng(0)), save_predictions=saved)
    assert run_blend([saved], saved, per_fold)[0].kind == "heuristic"


def test_a_test_table_that_shares_groups_gives_a_heuristic():
    rng = np.random.default_rng(0)
    rows, test = (draw(rng).assign(shop=np.arange(N) // 3) for _ in range(2))
    with pytest.warns(StarhullWarning, match="shares 20"):
        assert fit_rows(rows, test=test, group="shop").held_out.certificate.kind == "heuristic"


def test_the_asymptotic_bound_allows_for_skew():
    samples = np.random.default_rng(0).normal(size=(1000, 100)) ** 4  # The mean is 3.
    student = samples.mean(axis=1) + 1.66 * samples.std(axis=1, ddof=1) / 10
    corrected = np.array([bound_mean(z, np.inf, 0.05)() for z in samples])
    assert np.mean(student < 3) > 0.15
    assert np.mean(corrected < 3) < 0.09
    assert (corrected >= student).all()


def test_the_truly_best_is_never_beaten_by_more_than_the_winner():
    predictions, y = np.tile([0.3, 0.7], (4000, 1)), np.full(4000, 0.45)
    certificate = certify(
        starhull.star(predictions, y, "squared_error", **RANGE), predictions, y, "same"
    )
    assert -certificate.excess > certificate.gain > 0
    assert "The same holds against the truly best candidate" in str(certificate)
