"""`predict_one` against `predict`, and tables that are lists or dicts."""

import datetime as dt
import json
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor

import starhull
from starhull import InputError
from starhull.graph import TextScores, parts_of
from tests.model.files import TABLE, TABLE_MODEL
from tests.tabular import ALLOW_UNSAVABLE
from tests.worlds import fit, homes, loans

CELLS = [
    *(None, float("nan"), float("inf"), "", " ", "NA", 0, -1, 3, 2.5, True, 10**400, [1], {"a": 1}),
    *("3", " 2.5 ", "1,200", "1,5", "12%", "$4", "\u20ac4", "70 kg", "70 lb", "Rye", " Rye", "rye"),
    *("2021-03-04", "2021-03-04T05:06:07", "2021-03-14T07:30:00Z", "2021-03-04 05:06:07+09:00"),
    *("03/04/2021", "25/04/2021", "04/25/2021 2:30 PM", "15/06/55", "4 March 2021", "2021-02-30"),
    *(dt.date(2021, 3, 4), pd.Timestamp("2021-03-04 12:00"), np.float32(0.1), "30:00:00", "1.0"),
    *("<3", ">3", "nd", "lost", -200, "-200.0", "21-03-04", "-inf"),
]


def kept(name):
    return starhull.load(TABLE.with_name(f"{name}.starhull"))


def outcome(call):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            answer = call()
        except InputError as error:
            return {"error": str(error)}, []
    return answer, [str(warning.message) for warning in caught]


def assert_agree(model, record, **options):
    def in_batch():
        return {
            name: column.tolist()[0] for name, column in model.predict([record], **options).items()
        }

    (answer, warned), expected = (
        outcome(lambda: model.predict_one(record, **options)),
        outcome(in_batch),
    )
    assert (answer, warned) == (pytest.approx(expected[0]), expected[1]), record
    assert [type(value) for value in answer.values()] == [type(v) for v in expected[0].values()]


def written_by_hand():
    rng, days = np.random.default_rng(0), pd.date_range("2021-01-01", periods=60)
    table = {
        "day first": days.strftime("%d/%m/%Y"),
        "month first": days.strftime("%m/%d/%Y %H:%M")[rng.permutation(60)],
        "rate": [f"{share}%" for share in rng.integers(40, size=60)],
        "fee": [f"${fee}" for fee in rng.integers(40, size=60)],
        "assay": np.r_[["<3", "ND", "-200"] * 3, rng.uniform(3, 9, 51).round(1)],
        "year first": days.strftime("%y-%m-%d").str.replace("21-", "98-")[rng.permutation(60)],
        "code": rng.choice([1, 2, 3], 60),
        "y": rng.random(60),
    }
    model = fit(pd.DataFrame(table), estimators=[("ridge", Ridge())], categorical="code")
    return model, {name: np.asarray(cells).tolist()[5] for name, cells in table.items()}


MODELS = {
    "written by hand": written_by_hand,
    "units and zones": lambda: (
        kept("format-2"),
        {"seen": "2024-01-10T15:00Z", "born": "15/06/55", "took": "30:00:00", "mass": "70 kg"},
    ),
    "text and ids": lambda: (kept("text"), {"review": "GREAT, bal", "shop": "S1", "size": 0}),
    "exposure": lambda: (kept("exposure"), {"area": "town", "years": 2}),
}


@pytest.mark.parametrize("name", MODELS)
def test_any_cell_gives_predict_s_answer_warning_or_error(name):
    model, record = MODELS[name]()
    for column in record:
        for cell in CELLS:
            assert_agree(model, record | {column: cell})
        assert_agree(model, {key: cell for key, cell in record.items() if key != column})
    for changed in ({}, {key.upper(): v for key, v in record.items()}):
        assert_agree(model, changed)


def test_a_record_takes_the_options_for_reading():
    model, record = written_by_hand()
    assert_agree(model, record | {"day first": "01/02/2021"}, date_order="mdy")


def test_a_first_release_s_file_from_json():
    model, expected = (
        starhull.load(TABLE_MODEL),
        pd.read_csv(TABLE.with_name("members-expected.csv")),
    )
    records = json.loads(pd.read_csv(TABLE).to_json(orient="records"))
    with ThreadPoolExecutor(4) as pool:
        answer = pd.DataFrame(pool.map(model.predict_one, records))
    pd.testing.assert_frame_equal(answer, expected, rtol=0, atol=1e-9)
    assert pickle.loads(pickle.dumps(model)).predict_one(records[0]) == answer.iloc[0].to_dict()


@pytest.mark.parametrize("options", [{}, {"interval": 0.9}, {"threshold": 0.5}, {"interval": 9}])
def test_thresholds_and_intervals(options):
    for table, given in (
        (loans(400), {"false_positive_cost": 9, "positive": "good"}),
        (homes(200), {"time": "built"}),
    ):
        model = fit(table, family="linear", **given)
        for record in table[:12].to_dict("records"):
            assert_agree(model, record, **options)
        assert_agree(model, record | {"built": "2040-01-01"}, **options)


@ALLOW_UNSAVABLE
def test_a_member_with_no_graph():
    model = fit(homes(60).drop(columns="built"), estimators=[("near", KNeighborsRegressor())])
    assert_agree(model, {"size": 2, "town": "Ely", "junk": 0})
    with pytest.raises(InputError, match="not list"):
        model.predict_one([{"size": 2}])


def test_the_text_kernel_gives_numpy_s_bits():
    rng = np.random.default_rng(0)
    pieces = ["great", "awful", "bal", " ", " ", ", ", "!", "\u5f88", "\u5dee", "\ufb01", "\ud800"]
    texts = ["", "a", "great " * 500, *("".join(rng.choice(pieces, 12)) for _ in range(300))]
    parts = [p for p in parts_of(kept("text").document.from_columns) if isinstance(p, TextScores)]
    assert {part.analyzer for part in parts} == {"words", "characters"}
    for part in parts:
        assert np.array_equal(part.scores_in_kernel(texts), part.scores_in_numpy(texts))


def test_records_and_columns_are_tables():
    model, table = starhull.load(TABLE_MODEL), pd.read_csv(TABLE)[:20]
    expected = model.predict(table)
    sparse = [{k: v for k, v in row.items() if v == v} for row in table.to_dict("records")]
    with pytest.warns(starhull.StarhullWarning, match="Some records have no"):
        pd.testing.assert_frame_equal(pd.DataFrame(model.predict(sparse)), expected)
    for given in (table.to_dict("records"), table.to_dict("list"), dict(table.items())):
        pd.testing.assert_frame_equal(pd.DataFrame(model.predict(given)), expected)
    for wrong, words in (
        ({"a": 1}, "predict_one"),
        ({"a": [1], "b": []}, "from 0 to 1"),
        ([1], "each is a dict"),
    ):
        with pytest.raises(InputError, match=words):
            model.predict(wrong)


def test_after_a_warm_load_nothing_is_loaded_even_in_a_forked_child():
    script = f"""
import csv, os, sys, starhull
from starhull._runtime import seconds_compiling
model = starhull.load({str(TABLE_MODEL)!r}, warm=True)
records = list(csv.DictReader(open({str(TABLE)!r})))
before = seconds_compiling(), set(sys.modules)
if hasattr(os, "fork") and os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
for count in (1, 20, 3000):
    model.predict((records * 100)[:count])
model.predict_one(records[0])
assert seconds_compiling() == before[0]
late = set(sys.modules) - before[1]
assert not [n for n in late if n.startswith(("starhull", "numba", "scipy", "joblib"))], late
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=300)
