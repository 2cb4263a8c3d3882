import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest

import starhull
from starhull import InputError, StarhullWarning
from starhull.integrations.optuna import mix_trials, record
from tests.internals import spill_to_disk

Y = np.random.default_rng(0).random(200)
LOSS = "squared_error"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predict(number, y=Y):
    return y + np.random.default_rng(number + 1).normal(0, 0.2, len(y))


def objective(trial):
    trial.suggest_float("x", 0, 1)
    record(trial, predict(trial.number), Y, cost=trial.number + 1)
    return np.mean((predict(trial.number) - Y) ** 2)


def add(study, predictions, y=None, **options):
    trial = study.ask()
    record(trial, predictions, y, **options)
    study.tell(trial, 0.0)


def searched(n_trials=4, **options):
    study = optuna.create_study(**options)
    study.optimize(objective, n_trials=n_trials)
    return study


def file_of(trial):
    file = trial.user_attrs["starhull"]["file"]
    return Path(file["folder"], file["digest"] + ".npy")


def assert_is_star_of(mix, numbers, **options):
    expected = starhull.star({n: predict(n) for n in numbers}, Y, LOSS, **options)
    assert (mix.names, mix.members) == (list(numbers), expected.members)
    np.testing.assert_array_equal(mix.weights, expected.weights)


@pytest.mark.parametrize(
    "options", [{}, {"max_models": None}, {"q_penalty": 0.2, "sample_weight": Y}], ids=list("abc")
)
def test_equals_star_on_the_same_predictions(options):
    study = searched()
    mix = mix_trials(study, Y, LOSS, **options)
    assert_is_star_of(mix, range(4), **options)
    assert "sample_weight" in options or mix.best == study.best_trial.number


def test_skips_pruned_failed_running_and_waiting_trials():
    def eventful(trial):
        if trial.number not in (0, 2):
            return objective(trial)
        record(trial, Y[: 200 - trial.number])  # One would win, and one does not fit.
        raise optuna.TrialPruned if trial.number else ZeroDivisionError

    study = optuna.create_study()
    study.optimize(eventful, n_trials=5, catch=ZeroDivisionError)
    record(study.ask(), Y)
    study.enqueue_trial({"x": 0.5})
    assert_is_star_of(mix_trials(study, Y, LOSS), [1, 3, 4])


@pytest.mark.usefixtures("closing_sqlite")
def test_resumes_from_sqlite_in_another_folder_with_parallel_trials(tmp_path, monkeypatch):
    def reopen(folder):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        return optuna.load_study(study_name="s", storage=url)

    url = f"sqlite:///{tmp_path / 'study.db'}"
    searched(2, study_name="s", storage=url)
    reopen("second").optimize(objective, n_trials=4, n_jobs=2)
    assert_is_star_of(mix_trials(reopen("third"), Y, LOSS), range(6))


def test_studies_of_one_name_share_a_folder_without_mixing():
    first, second = searched(study_name="s"), optuna.create_study(study_name="s")
    for _ in range(4):
        add(second, Y)
    assert_is_star_of(mix_trials(first, Y, LOSS), range(4))
    assert mix_trials(second, Y, LOSS).risk == 0


def test_large_predictions_bloat_neither_the_study_nor_the_mixture(monkeypatch):
    spill_to_disk(monkeypatch, above_bytes=1000)
    y, study = np.tile(Y, 500), optuna.create_study()
    held_out = {number: predict(number, y).astype(np.float32) for number in range(2)}
    for predictions in held_out.values():
        add(study, predictions, y)
    assert len(json.dumps(study.trials[0].user_attrs)) < 500
    assert len(study.trials_dataframe().to_csv()) < 2000
    mix = mix_trials(study, y, LOSS)
    assert len(pickle.dumps(mix)) < 5000
    assert mix.risk == starhull.star(held_out, y, LOSS).risk
    assert isinstance(mix.held_out()[1].base.base, np.memmap)
    np.testing.assert_array_equal(mix.held_out()[1], held_out[1], strict=False)
    assert mix.held_out()[1].dtype == np.float32


def test_takes_frames_and_text_labels_and_keeps_the_last_record():
    rng, study = np.random.default_rng(0), optuna.create_study()
    labels = rng.choice(["ant", "bee", "beetle"], 50)
    held_out = rng.dirichlet(np.ones(3), (3, 50))
    for probabilities in held_out:
        trial = study.ask()
        record(trial, probabilities[:10])
        record(trial, pd.DataFrame(probabilities), pd.Series(labels))
        study.tell(trial, 0.0)
    assert mix_trials(study, labels).risk == starhull.star(list(held_out), labels).risk


def test_certifies_as_a_heuristic_on_the_search_rows_and_fully_on_fresh_ones():
    mix = mix_trials(searched(), Y, LOSS, target_range=(0, 1))
    assert starhull.certify(mix, mix.held_out(), Y, rows="same").kind == "heuristic"
    y = np.random.default_rng(99).random(2000)
    fresh = starhull.certify(mix, {n: predict(n, y) for n in mix.members}, y, rows="fresh")
    assert fresh.kind == "finite-sample"
    assert fresh.gain > 0


def test_costs_are_recorded_or_indexed_by_trial_number():
    study = searched(5)
    mix = mix_trials(study, Y, LOSS, latency_budget=3)
    assert (sorted(mix.members), mix.cost) == ([0, 1], 3)
    for costs in [9, 9, 9, 1, 1], dict(enumerate([9, 9, 9, 1, 1])):
        mix = mix_trials(study, Y, LOSS, trials=[2, 3, 4], costs=costs, latency_budget=2)
        assert sorted(mix.members) == [3, 4]
    with pytest.raises(InputError, match="no cost for trials 3, 4"):
        mix_trials(study, Y, LOSS, costs=[1, 1, 1])
    add(study, predict(5))
    assert mix_trials(study, Y, LOSS).cost is None
    with pytest.raises(InputError, match="no cost for trial 5"):
        mix_trials(study, Y, LOSS, latency_budget=3)


def test_mismatched_rows_name_the_trial():
    study = searched(2)
    with pytest.raises(InputError, match=r"y has shape \(199,\), but the trials predicted 200"):
        mix_trials(study, Y[1:], LOSS)
    add(study, Y[::-1], Y[::-1])
    with pytest.raises(InputError, match="y differs from the targets recorded by trial 2"):
        mix_trials(study, Y, LOSS)
    add(study, Y[1:])
    with pytest.raises(InputError, match=r"trial 3 differ .* \(199,\), not \(200,\)"):
        mix_trials(study, Y, LOSS)
    assert_is_star_of(mix_trials(study, Y, LOSS, trials=[0, 1]), [0, 1])
    with pytest.raises(InputError, match="holds 7, which is not a trial number"):
        mix_trials(study, Y, LOSS, trials=[0, 7])


def test_missing_records():
    study = optuna.create_study()
    with pytest.raises(InputError, match="None of the 0 trials has completed"):
        mix_trials(study, Y, LOSS)
    study.optimize(lambda trial: 0.0, n_trials=1)
    with pytest.raises(InputError, match=r"call record\(trial, predictions\)"):
        mix_trials(study, Y, LOSS)
    study.optimize(objective, n_trials=2)
    with pytest.warns(StarhullWarning, match="Left out trial 0,"):
        assert_is_star_of(mix_trials(study, Y, LOSS), [1, 2])


def test_moved_files_are_found_again():
    study = searched()
    shutil.move("starhull-trials", "moved")
    with pytest.raises(InputError, match=r"trial 0 .* give their folder="):
        mix_trials(study, Y, LOSS)
    assert_is_star_of(mix_trials(study, Y, LOSS, folder="moved"), range(4))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: np.save(path, Y),
        lambda path: np.save(path, np.array([Trap()]), allow_pickle=True),
        lambda path: path.write_bytes(pickle.dumps(Trap())),
        lambda path: path.write_bytes(path.read_bytes()[:500]),
        lambda path: path.write_bytes(b""),
    ],
    ids=["swapped", "objects", "pickle", "cut", "empty"],
)
def test_a_changed_file_is_refused_and_never_unpickled(spoil):
    study = searched(2)
    spoil(file_of(study.trials[1]))
    with pytest.raises(InputError, match="no longer holds the predictions that trial 1"):
        mix_trials(study, Y, LOSS)
    assert not Path("unpickled").exists()


def test_record_refuses_bad_arguments_at_once():
    trial = optuna.create_study().ask()
    Path("file").touch()
    for arguments, options, message in [
        ((Y, trial), {}, "trial first"),
        ((trial, ["yes", "no"]), {}, "real numbers"),
        ((trial, 0.5), {}, "shape"),
        ((trial, Y, Y[1:]), {}, "one value per row"),
        ((trial, Y), {"cost": np.nan}, "`cost` must be a finite number"),
        ((trial, Y), {"folder": "file"}, "give another folder="),
    ]:
        with pytest.raises(InputError, match=message):
            record(*arguments, **options)
    assert not trial.user_attrs


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['optuna'] = None; import starhull.integrations.optuna"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'starhull[optuna]'" in done.stderr.splitlines()[-1]
