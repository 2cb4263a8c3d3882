"""A blend of files is what `star` and `certify` give, in memory or from its scratch file."""

import json
import shutil
import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import starhull
from starhull.cli import main
from tests.internals import spill_to_disk

N, M = 240, 14
CASES = {  # The command's options, and those of `star`.
    "log loss": ("", {}),
    "four members": ("--max-models 4 --fold fold", {"max_models": 4}),
    "any number": ("--max-models any", {"max_models": None}),
    "per fold": ("--bound per-fold --fold fold --group shop", {}),
    "weighted regression": (
        "--task regression --target-range 0 1 --bound holdout --weight w --fold fold",
        {"loss": "squared_error", "target_range": (0, 1)},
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
    files = [str(folder / f"{name}.npy") for name in predictions]
    command = ["blend", *files, "--truth", str(folder / "truth.csv"), "--target", "y", "--json"]
    return command, truth, predictions


@pytest.fixture
def blend(contest, capsys):
    def run(flags):
        assert main([*contest[0], *flags.split()]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def spill_to(folder, monkeypatch):
    spill_to_disk(monkeypatch)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))


@pytest.mark.parametrize("case", CASES)
def test_it_is_the_star_and_its_certificate(case, contest, blend, monkeypatch, tmp_path):
    (flags, options), (_, truth, predictions) = CASES[case], contest
    result = blend(flags)
    spill_to(tmp_path, monkeypatch)
    assert blend(flags) == result
    assert not list(tmp_path.iterdir())

    row_weights = truth.w if "--weight" in flags else None
    expected = starhull.star(predictions, truth.y, sample_weight=row_weights, **options)
    weights = dict(zip(expected.members, expected.weights, strict=True))
    assert result["members"] == pytest.approx(weights)
    risks = {line["name"]: line["loss"] for line in result["leaderboard"]}
    assert risks == pytest.approx(dict(zip(predictions, expected.risks, strict=True)))
    if len(weights) > 2:
        assert result["certificate"] is None
        return
    certificate = starhull.certify(
        expected,
        predictions,
        truth.y,
        "same" if "holdout" in flags else "out-of-fold",
        groups=truth.shop if "--group" in flags else None,
        folds=truth.fold if "--group" in flags else None,
    )
    assert result["certificate"].pop("text").startswith(certificate.verdict)
    no_words = {"assumptions": None}  # They name the command's options.
    assert result["certificate"] | no_words == pytest.approx(asdict(certificate) | no_words)


@pytest.mark.parametrize(("flags", "n_folds"), [("--fold fold", 3), ("", 10)])
def test_the_honest_loss_scores_each_fold_by_the_others_choice(flags, n_folds, contest, blend):
    _, truth, predictions = contest
    frame, losses = pd.DataFrame(predictions), np.empty(N)
    folds = truth.fold.to_numpy() if flags else np.arange(N) % n_folds
    for hidden in (folds == fold for fold in range(n_folds)):
        mixture = starhull.star(frame[~hidden], truth.y[~hidden])
        losses[hidden] = mixture.loss.value(mixture.combine(frame[hidden]), truth.y[hidden].values)
    result = blend(flags)
    assert (result["honest_loss"], result["n_folds"]) == (pytest.approx(losses.mean()), n_folds)


def test_a_full_disk_is_an_error_that_names_the_remedy(contest, monkeypatch, tmp_path, capsys):
    spill_to(tmp_path, monkeypatch)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=8 * N * M - 1))
    assert main(contest[0]) == 1
    assert "set TMPDIR" in " ".join(capsys.readouterr().err.split())


def test_progress_counts_the_files_as_they_are_read(blend, monkeypatch):
    steps = []
    progress = nullcontext(lambda *step: steps.append(step))
    monkeypatch.setattr("starhull.report.file_progress", lambda: progress)
    blend("")
    assert steps[:M] == [("Reading", done + 1, M) for done in range(M)]
