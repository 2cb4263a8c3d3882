import csv
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import starhull
from starhull.cli import main

N = 120
RNG = np.random.default_rng(0)
SIGNAL = RNG.normal(size=(2, N))
Y = (2 * SIGNAL.sum(axis=0) + RNG.logistic(size=N) > 0).astype(int)
A, B = 1 / (1 + np.exp(-2 * SIGNAL))
IDS = [f"{row:03}" for row in range(N)]
LABELS = np.array(["no", "yes"])[Y]
SHUFFLED = RNG.permutation(N)
EXPECTED = starhull.star({"a": A, "b": B}, Y)
WEIGHTS = dict(zip(EXPECTED.members, EXPECTED.weights, strict=True))
TRUTH = ["--truth", "truth.csv", "--target", "y"]


def save(path, columns, order=slice(None), index=False):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame = pd.DataFrame(columns).iloc[order]
    (frame.to_parquet if path.endswith("parquet") else frame.to_csv)(path, index=index)
    return path


def array(path, values):
    np.save(path, values)
    return path


def rows(path):
    with Path(path).open(newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("truth.csv", {"id": IDS, "y": LABELS})
    array("a.npy", A)


@pytest.fixture
def blend(capsys):
    def run(*arguments):
        status = main(["blend", *arguments, *TRUTH, "--json"])
        out, err = capsys.readouterr()
        assert status == 0, err
        return json.loads(out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*arguments, status=1):
        assert main(["blend", *arguments, *TRUTH]) == status
        return capsys.readouterr().err

    return run


FORMS = {
    "shuffled": lambda: save("b.csv", {"id": IDS, "pred": B}, SHUFFLED),
    "parquet": lambda: save("b.parquet", {"pred": B, "id": IDS}, SHUFFLED, index=True),
    "one column": lambda: save("b.csv", {"pred": B}),
    "nameless": lambda: save("b.csv", {0: B}, index=True),
    "submission": lambda: save("b.csv", {"id": IDS, "y": B}, SHUFFLED),
    "with truth": lambda: save("b.csv", {"id": IDS, "y": Y, "fold": 1, "b": B}),
    "truth renamed": lambda: save("b.csv", {"id": IDS, "obs": Y, "y_hat": B}),
    "classes swapped": lambda: save("b.csv", {"yes": B, "no": 1 - B, "id": IDS}),
    "capitals": lambda: save("b.csv", {"P Yes": B, "P No": 1 - B}),
    "first class": lambda: save("b.csv", {"id": IDS, "p_no": 1 - B}),
    "predict": lambda: save("b.csv", {"prediction": LABELS, "p_no": 1 - B, "p_yes": B}),
    "two columns": lambda: array("b.npy", np.column_stack([1 - B, B])),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_star(form, blend):
    result = blend("a.npy", FORMS[form](), "--id", "id")
    assert result["members"] == pytest.approx(WEIGHTS)
    assert result["selection_loss"] == pytest.approx(EXPECTED.risk)
    assert result["certificate"]["kind"] == "heuristic"


FAULTS = {
    "repeats the ids '001'": lambda: save("b.csv", {"id": ["001", *IDS[1:]], "p": B}),
    "lacks the ids '000'": lambda: save("b.csv", {"id": IDS, "p": B}, slice(1, None)),
    "extra ids 'x'": lambda: save("b.csv", {"id": [*IDS, "x"], "p": [*B, 0.5]}),
    "has no id": lambda: save("b.csv", {"id": ["", *IDS[1:]], "p": B}),
    "Is it 'ID'": lambda: save("b.csv", {"ID": IDS, "p": B}),
    "no column 'id'": lambda: save("b.csv", {"image": IDS, "pred": B}, SHUFFLED),
    "has 119 rows": lambda: save("b.csv", {"p": B[1:]}),
    "out of order": lambda: save("b.csv", {"p": B}, SHUFFLED, index=True),
    "the truth itself": lambda: save("b.csv", {"id": IDS, "y": Y}, SHUFFLED),
    "--column": lambda: save("b.csv", {"id": IDS, "one": A, "two": B}),
    "Row 1 has no finite": lambda: save("b.csv", {"id": IDS, "p": [np.nan, *B[1:]]}),
    "is not a number": lambda: save("b.csv", {"id": IDS, "p": LABELS}),
    "sum to": lambda: save("b.csv", {"no": B, "yes": B}),
    "does not hold probabilities": lambda: array("b.npy", SIGNAL[0]),
    "shape (120, 3)": lambda: array("b.npy", np.zeros((N, 3))),
    "NaN": lambda: array("b.npy", np.where(Y, B, np.nan)),
    "Check the path": lambda: "b.npy",
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_mismatch_names_the_file(words, refusal):
    path = FAULTS[words]()
    message = refusal("a.npy", path, "--id", "id")
    assert words in message
    assert path in message


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_is_unpickled(refusal):
    assert "never loaded" in refusal(array("b.npy", np.array([MakesAFolder()] * N)))
    assert not Path("ran").exists()


def test_position_never_overrules_ids(refusal):
    assert "--id" in refusal(save("b.csv", {"id": IDS, "p": B}))


def test_ids_match_across_types(blend):
    save("truth.csv", {"id": range(N), "y": Y})
    floats = save("b.parquet", {"id": np.arange(N, dtype=float), "model_0": B}, SHUFFLED)
    assert blend("a.npy", floats, "--id", "id")["members"] == pytest.approx(WEIGHTS)


def test_the_other_class_is_noticed_and_can_be_named(blend, refusal):
    files = array("a.npy", 1 - A), array("b.npy", 1 - B)
    assert "--positive" in refusal(*files)
    result = blend(*files, "--positive", "no")
    assert (result["members"], result["positive"]) == (pytest.approx(WEIGHTS), "no")


@pytest.mark.parametrize("other", ["paid", "active"])
def test_a_lone_probability_never_follows_the_alphabet(other, blend, refusal):
    save("truth.csv", {"id": IDS, "y": np.array([other, "default"])[Y]})
    files = "a.npy", array("b.npy", B)
    assert "--positive" in refusal(*files, status=2)
    assert blend(*files, "--positive", "default")["members"] == pytest.approx(WEIGHTS)
    wide = save("a.csv", {"id": IDS, "p_default": A, f"p_{other}": 1 - A})
    sample = save("sample.csv", {"id": IDS, "y": 0.5})
    submit = [wide, "--id", "id", "--test", save("test_a.csv", pd.read_csv(wide, dtype=str))]
    submit += ["--sample", sample, "-o", "out.csv"]
    assert "--positive" in refusal(*submit, status=2)
    blend(*submit, "--positive", "default")
    np.testing.assert_allclose(pd.read_csv("out.csv")["y"], A)


def test_patterns_are_expanded_and_workbooks_named(blend, refusal):
    array("oof_a.npy", A)
    pd.DataFrame({"pred": B}).to_excel("oof_b.xlsx", index=False)
    array("test_a.npy", A), array("test_b.npy", B)
    result = blend("oof_*", "--test", str(Path.cwd() / "test_?.npy"), "-o", "out.csv")
    assert result["members"] == pytest.approx(WEIGHTS)
    assert "No file matches" in refusal("none_*.csv")


def test_the_options_of_reading_reach_every_table(blend, refusal):
    for path, columns in {"truth.csv": {"y": Y}, "a.csv": {"pred": A}}.items():
        Path(path).write_text("exported\n" + pd.DataFrame(columns).to_csv(index=False))
    assert blend("a.csv", "--header", "2")["members"] == {"a": 1}
    save("truth.csv", {"id": IDS, "y": [-200, *SIGNAL[0, 1:]]})
    assert "Row 1 has no 'y'" in refusal("a.npy", "--id", "id", "--missing", "-200")


def test_the_notes_and_the_page_say_what_was_read(blend):
    result = blend("a.npy", array("b.npy", B), "--report", "page.html")
    assert "a.npy and 1 more: took them as the probability of 'yes'." in result["notes"]
    assert "<svg" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("held_out", "tests", "names"),
    [
        ("lgbm_v2_oof.npy xgb.oof.csv.gz", "sub_LGBM_v2.csv xgb-test-preds.npy", "lgbm_v2 xgb"),
        ("a/oof/x.csv b/oof/x.csv", "a/test/x.csv b/test/x.csv", "a/x b/x"),
        ("cv/latest.csv cv/lr_0.1.csv", "final/latest.csv final/lr_0.1.csv", "latest lr_0.1"),
    ],
)
def test_test_files_pair_by_name(held_out, tests, names, blend):
    held_out, tests = held_out.split(), tests.split()
    for path, values in zip(held_out + tests, (A, B, A, B), strict=True):
        array(path, values) if path.endswith("npy") else save(path, {"pred": values})
    board = blend(*held_out, "--test", *tests[::-1], "-o", "out.csv")["leaderboard"]
    paired = {(line["name"], line["file"], line["test_file"]) for line in board}
    assert paired == set(zip(names.split(), held_out, tests, strict=True))


def test_the_target_shows_the_decimal_mark_of_the_weights(blend):
    y, weights = np.arange(30) + 0.5, np.append(2, 1.25 + np.arange(1, 30) / 1000)
    lines = [f"{row},5;1,{250 + row}\n" for row in range(1, 30)]
    Path("truth.csv").write_text("y;w\n0,5;2\n" + "".join(lines))
    result = blend(array("zero.npy", np.zeros(30)), "--weight", "w")
    assert result["selection_loss"] == pytest.approx(np.average(y**2, weights=weights))


def test_an_honest_gain_needs_two_folds_and_two_groups(refusal):
    save("truth.csv", {"y": LABELS, "same": 1})
    for role in "--fold", "--group":
        assert "at least two folds" in refusal("a.npy", role, "same")


@pytest.mark.parametrize(
    "pattern", ["{role}_{model}.csv", "{role}/{model}.csv", "{model}/{role}.csv"]
)
def test_a_submission_follows_names_and_ids(pattern, blend):
    def files(role, **models):
        return [save(pattern.format(role=role, model=name), c) for name, c in models.items()]

    oof = files("oof", a={"id": IDS, "y": A}, b={"id": IDS, "y": B})
    tests = files(
        "test",
        b={"id": ["010", "1e3", "NA"], "y": [0.0, 0.0, 1.0]},
        a={"id": ["NA", "010", "1e3"], "y": [1.0, 1.0, 0.0]},
    )
    blend(*oof, "--id", "id", "--test", *tests, "-o", "out.csv")
    header, *body = rows("out.csv")
    assert [header, [row[0] for row in body]] == [["id", "y"], ["010", "1e3", "NA"]]
    assert [float(row[1]) for row in body] == pytest.approx([WEIGHTS["a"], 0, 1])


def test_a_faulty_test_file_leaves_the_old_output(refusal):
    Path("out.csv").write_text("id,y\n1,0.5\n")
    oof = ["a.npy", array("b.npy", B), "-o", "out.csv", "--test"]
    first = save("test_a.csv", {"id": [1, 2], "y": 0.5})
    assert "b.npy is of a model 'b' that has no test file" in refusal(*oof, first)
    assert "test_c.npy is of a model 'c'" in refusal(*oof, first, "test_c.npy")
    second = save("test_b.csv", {"id": [1, 3], "y": 0.5})
    assert "test_b.csv lacks the ids '2'" in refusal(*oof, first, second)
    assert "--test" in refusal("a.npy", first)
    assert Path("out.csv").read_text() == "id,y\n1,0.5\n"


@pytest.mark.filterwarnings("default::starhull.StarhullWarning")
def test_a_sample_gives_arrays_their_ids_which_stay_text(blend):
    sample = save("sample.csv", {"id": ["=1+1", "b"], "p_no": 0})
    arguments = ["a.npy", "--test", array("test_a.npy", [0.25, 1]), "-o", "out.csv"]
    blend(*arguments)
    assert rows("out.csv") == [["y"], ["0.25"], ["1.0"]]
    blend(*arguments, "--sample", sample)
    assert rows("out.csv") == [["id", "p_no"], ["'=1+1", "0.75"], ["b", "0.0"]]
    blend(*arguments, "--sample", sample, "--verbatim")
    assert rows("out.csv")[1] == ["=1+1", "0.75"]


def test_many_classes_go_by_header(blend, refusal):
    y = np.arange(N) % 3
    save("truth.csv", {"y": np.array([2, 10, 30])[y]})
    p = 0.4 * np.eye(3)[y] + 0.6 * np.random.default_rng(1).dirichlet([1, 1, 1], N)
    columns = {"prediction": 2, "p_30": p[:, 2], "p_2": p[:, 0], "p_10": p[:, 1]}
    test = save("test_c.csv", columns, slice(1))
    result = blend(save("c.csv", columns), "--test", test, "-o", "out.csv")
    assert result["selection_loss"] == pytest.approx(starhull.star([p], y).risk)
    header, first = rows("out.csv")
    assert header == list(columns)
    assert list(map(float, first)) == pytest.approx([[2, 10, 30][p[0].argmax()], *p[0, [2, 0, 1]]])
    assert "d.csv needs one column" in refusal(save("d.csv", {"p_2": A, "p_10": 1 - A}))


def test_the_metric_can_turn_a_mixture_down(blend):
    timid = 0.5 + (Y - 0.5) * (0.3 + np.arange(N) / 1e4)
    bold = np.where(np.arange(N) % 8, 0.5 + 0.998 * (Y - 0.5), 0.5 - 0.998 * (Y - 0.5))
    files = array("timid.npy", timid), array("bold.npy", bold)
    plain = blend(*files)["members"]
    assert roc_auc_score(Y, plain["timid"] * timid + plain["bold"] * bold) < 1
    guarded = blend(*files, "--metric", "roc_auc")
    assert guarded["members"] == {"timid": 1}
    assert (guarded["metric"], guarded["lost_on_metric"]) == ("roc_auc", True)
    assert guarded["metric_scores"] == {"mixture": 1, "best": 1}


def test_the_terminal_says_what_kind_of_bound_it_is(capsys, refusal):
    folds = np.random.default_rng(0).integers(0, 3, N)
    save("truth.csv", {"y": LABELS, "fold": folds, "shop": np.arange(N) // 2})
    files = ["a.npy", array("[bold]b.npy", B)]
    assert main(["blend", *files, *TRUTH, "--fold", "fold", "--bound", "per-fold"]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for words in ("Ship two models", "[bold]b", "3 folds", "finite-sample", "the fold models"):
        assert words in text
    assert "The estimate is the gain to expect" in text
    assert "The bound is the worst case" in text
    assert "do not show" not in text
    assert "--fold" in refusal(*files, "--bound", "per-fold")
    assert "two folds" in refusal(*files, "--bound=per-fold", "--fold=fold", "--group=shop")


def test_log_target_mixes_logarithms_and_submits_in_the_targets_units(blend, refusal):
    y, a, b = np.exp(SIGNAL.sum(axis=0)), *np.exp(2 * SIGNAL)
    save("truth.csv", {"id": IDS, "y": y})
    for name, values in {"a": a, "b": b}.items():
        array(f"oof_{name}.npy", values)
        array(f"test_{name}.npy", values[:5])
    files = ["oof_a.npy", "oof_b.npy", "--test", "test_a.npy", "test_b.npy"]
    result = blend(*files, "-o", "out.csv", "--log-target")
    assert result["log_target"]
    assert result["members"] == pytest.approx({"a": 0.5, "b": 0.5})
    np.testing.assert_allclose(pd.read_csv("out.csv").y, y[:5])
    array("oof_b.npy", b * (np.arange(N) != 2))
    assert "oof_b.npy has 0 in row 3" in refusal("oof_b.npy", "--log-target")
