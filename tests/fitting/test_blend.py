"""Searching the files a batch at a time gives what `star` and `certify` give with all of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.fitting.blend import _store
from starhull.fitting.blend._blend import blend_files
from starhull.fitting.blend._names import name_files
from starhull.fitting.blend._truth import TruthColumns

N, M = 240, 14
CASES = {
    "log loss": ({}, {}),
    "four members": ({"max_models": 4}, {"fold": "fold"}),
    "any number": ({"max_models": None}, {}),
    "per fold": ({"bound": "per-fold"}, {"fold": "fold", "group": "shop"}),
    "weighted regression": (
        {"task": "regression", "target_range": (0, 1), "bound": "holdout"},
        {"weight": "w", "fold": "fold"},
    ),
}


@pytest.fixture(scope="module")
def contest(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("contest"), np.random.default_rng(3)
    signal = 2 * rng.normal(size=N)
    shop = np.arange(N) // 2
    truth = pd.DataFrame({"shop": shop, "fold": shop % 3, "w": rng.integers(0, 4, N)})
    truth["y"] = (signal + rng.logistic(size=N) > 0).astype(int)
    truth.to_csv(folder / "truth.csv", index=False)
    predictions = {f"m{m}": 1 / (1 + np.exp(-signal - 1.5 * rng.normal(size=N))) for m in range(M)}
    for name, values in predictions.items():
        np.save(folder / name, values)
    return folder, truth, predictions


def run(contest, roles, **options):
    folder, _, predictions = contest
    files = [folder / f"{name}.npy" for name in predictions]
    return blend_files(files, folder / "truth.csv", TruthColumns(target="y", **roles), **options)


@pytest.mark.parametrize("case", CASES)
def test_batches_change_nothing(case, contest, monkeypatch):
    (options, roles), (_, truth, predictions) = CASES[case], contest
    whole = run(contest, roles, **options)
    monkeypatch.setattr(_store, "BATCH_BYTES", 4 * 8 * N)
    monkeypatch.setattr("gc.collect", lambda *_: 0)  # Slow beside batches this small.
    batched = run(contest, roles, **options)

    expected = starhull.star(
        predictions,
        truth.y,
        "squared_error" if "task" in options else "log_loss",
        truth.w if "weight" in roles else None,
        options.get("max_models", 2),
        target_range=options.get("target_range"),
    )
    weights = dict(zip(expected.members, expected.weights, strict=True))
    assert batched.summary.members == pytest.approx(weights, abs=1e-4)
    assert batched.scored.mixture.risks == pytest.approx(expected.risks)
    assert batched.summary.honest_loss == pytest.approx(whole.summary.honest_loss, rel=1e-5)
    assert batched.summary.honest_single_loss == whole.summary.honest_single_loss
    if len(weights) > 2:
        assert batched.certificate is None
        return
    certificate = starhull.certify(
        expected,
        predictions,
        truth.y,
        "same" if options.get("bound") == "holdout" else "out-of-fold",
        groups=truth.shop if "group" in roles else None,
        folds=truth.fold if "group" in roles else None,
    )
    found = replace(batched.certificate, assumptions=certificate.assumptions)
    assert (found.excess, found.gain) == pytest.approx((certificate.excess, certificate.gain))
    assert str(found) == str(certificate)


def test_the_honest_loss_scores_each_fold_by_the_others_choice(contest):
    _, truth, predictions = contest
    frame, losses = pd.DataFrame(predictions), np.empty(N)
    for fold in range(3):
        hidden = (truth.fold == fold).to_numpy()
        mixture = starhull.star(frame[~hidden], truth.y[~hidden])
        losses[hidden] = mixture.loss.value(mixture.combine(frame[hidden]), truth.y[hidden].values)
    assert run(contest, {"fold": "fold"}).summary.honest_loss == pytest.approx(losses.mean())


@pytest.mark.parametrize(
    ("held_out", "tests", "names"),
    [
        ("lgbm_v2_oof.npy xgb.oof.csv.gz", "sub_LGBM_v2.csv xgb-test-preds.npy", "lgbm_v2 xgb"),
        ("a/oof/x.csv b/oof/x.csv", "a/test/x.csv b/test/x.csv", "a/x b/x"),
        ("cv/latest.csv cv/lr_0.1.csv", "final/latest.csv final/lr_0.1.csv", "latest lr_0.1"),
    ],
)
def test_test_files_pair_by_name(held_out, tests, names):
    held_out, tests = (list(map(Path, text.split())) for text in (held_out, tests))
    expected = tuple(dict(zip(names.split(), paths, strict=True)) for paths in (held_out, tests))
    assert name_files(held_out, tests[::-1]) == expected


def test_the_target_shows_the_decimal_mark_of_the_weights(tmp_path):
    lines = [f"{row},5;1,{250 + row}\n" for row in range(30)]
    (tmp_path / "truth.csv").write_text("y;w\n" + "".join(lines))
    np.save(tmp_path / "a.npy", np.arange(30.0))
    columns = TruthColumns(target="y", weight="w")
    weights = blend_files(
        [tmp_path / "a.npy"], tmp_path / "truth.csv", columns
    ).scored.target.weights
    assert weights[1] / weights[0] == pytest.approx(1.251 / 1.25)


def test_progress_starts_with_reading(contest):
    stages = []
    run(contest, {}, on_progress=lambda stage, *_: stages.append(stage))
    assert stages[0] == "Reading"
