import builtins
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest

import starhull
from starhull import InputError
from starhull.cli import main
from starhull.model.export import _onnx_primitives
from tests.model.files import TABLE, TABLE_MODEL
from tests.model.runtimes import STRICT, run
from tests.worlds import fit, homes, loans

pytestmark = pytest.mark.filterwarnings("ignore:Categories unseen", "ignore:These rows are far")
FORMS = pytest.mark.parametrize("form", ["onnx", "c"])
HOSTILE = ['*/ #error "x" /*', "a\\", "??/", "%s\n%n", "na\u00efve \u5f88"]


def as_inputs(model, table):
    cells = {}
    for feature in (feature for feature in model.schema.features if feature.part is None):
        column = table[feature.name]
        if feature.is_date:
            column = (pd.to_datetime(column) - pd.Timestamp(0)) / pd.Timedelta(days=1)
        is_number = feature.is_date or feature.categories is None
        cells[feature.name] = (
            column.to_numpy(float) if is_number else column.fillna("").to_numpy(object)
        )
    return cells


def assert_same(model, table, path, **options):
    model.export(path, **options)
    outputs, expected = run(path, as_inputs(model, table)), model.predict(table, **options)
    assert list(outputs) == list(expected)
    for name, values in expected.items():
        if name == "prediction" and model.schema.classes:
            is_integer = values.dtype == bool and path.suffix == ".onnx"
            values = values.astype(int) if is_integer else values
            assert outputs[name].astype(str).tolist() == values.astype(str).tolist()
        else:
            np.testing.assert_allclose(outputs[name].astype(float), values, rtol=1e-9, atol=1e-12)


def with_gaps(table, category):
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    return table.assign(**{category: table[category].mask(table.index % 9 == 0, "new")})


@pytest.fixture(scope="module")
def prices():
    table = homes(1500)
    table.insert(0, "street", [f"s{row % 400}" for row in range(1500)])
    return fit(table, log_target=True, target_range=(0.1, 60), max_models=None)


@pytest.fixture(scope="module")
def defaults():
    return fit(loans(1500), positive="bad", false_negative_cost=5)


@FORMS
def test_a_regression_with_ids_dates_a_log_target_and_intervals(prices, form, tmp_path):
    table = with_gaps(homes(45, 1).assign(street=[f"s{9 * row}" for row in range(45)]), "town")
    assert_same(prices, table, tmp_path / f"m.{form}", interval=0.8)


@FORMS
@pytest.mark.parametrize("options", [{}, {"threshold": 0.02, "interval": 0.9}])
def test_classes_with_a_threshold_and_sets(defaults, form, options, tmp_path):
    assert_same(defaults, with_gaps(loans(300, 1), "job"), tmp_path / f"m.{form}", **options)


@FORMS
def test_a_first_release_s_file_with_every_kind_of_member(form, tmp_path):
    assert_same(starhull.load(TABLE_MODEL), pd.read_csv(TABLE)[:40], tmp_path / f"m.{form}")


@FORMS
def test_an_exposure_multiplies_and_is_checked(form, tmp_path):
    starhull.load(TABLE.with_name("exposure.starhull")).export(path := tmp_path / f"m.{form}")
    outputs = run(
        path, {"area": np.array(["town"] * 4, object), "years": np.array([10, 0, -1, np.nan])}
    )
    np.testing.assert_allclose(outputs["prediction"], [30, 0, np.nan, np.nan], rtol=1e-4)


@FORMS
@pytest.mark.filterwarnings("ignore:.* may have been made from")
def test_names_and_labels_stay_text(form, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.random(150) for name in ["_0", *HOSTILE[:2]]})
    table[HOSTILE[2]] = rng.choice(HOSTILE, 150)
    table[HOSTILE[3]] = table[HOSTILE[2]].mask(table["_0"] > 0.8, HOSTILE[0])
    assert_same(fit(table, family="linear"), table[:30], tmp_path / f"m.{form}")


@pytest.mark.parametrize(
    "compiler",
    [[*STRICT, "-O2"], ["c++", "-std=c++11", *STRICT[2:], "-x", "c++"]],
    ids=["C", "C++"],
)
def test_the_call_in_the_head_comment_compiles_and_predicts(defaults, compiler, tmp_path):
    defaults.save(tmp_path / "m")
    assert main(["export", f"{tmp_path}/m", "-o", f"{tmp_path}/2 loans.c"]) == 0
    comment = (tmp_path / "2 loans.c").read_text("ascii").split("*/")[0]
    (tmp_path / "main.c").write_text("\n".join(re.findall(r"^ \*     (.*)", comment, re.M)))
    subprocess.run([*compiler, "main.c", "2 loans.c", "-lm"], cwd=tmp_path, check=True)
    label, _, p_bad, *_ = subprocess.check_output([tmp_path / "a.out"], text=True).split()
    expected = defaults.predict_one({"income": None, "debt": None, "job": "fixed"})
    assert (label, float(p_bad)) == (expected["prediction"], pytest.approx(expected["p_bad"]))


@pytest.mark.parametrize("flag", ["-ffast-math", "-ffinite-math-only", "-Ofast"])
def test_c_does_not_build_without_nan(defaults, flag, tmp_path):
    defaults.export(tmp_path / "m.c")
    build = subprocess.run(["cc", flag, "-E", tmp_path / "m.c"], capture_output=True, check=False)
    assert (build.returncode > 0, flag.encode() in build.stderr) == (True, True)


@pytest.mark.parametrize(("setting", "expected"), [(None, "1"), ("0", "0")])
def test_telemetry_is_off_unless_the_user_says_otherwise(setting, expected, monkeypatch):
    calls = []
    runtime = SimpleNamespace(disable_telemetry_events=lambda: calls.append("disabled"))

    def importing(name, *arguments, whole=builtins.__import__, **options):
        if name != "onnxruntime":
            return whole(name, *arguments, **options)
        calls.append(os.environ["ORT_DISABLE_TELEMETRY"])
        return runtime

    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    if setting:
        monkeypatch.setenv("ORT_DISABLE_TELEMETRY", setting)
    monkeypatch.setattr(builtins, "__import__", importing)
    runpy.run_path(Path(_onnx_primitives.__file__).with_name("_onnx.py"))
    assert calls == [expected] + ["disabled"] * (setting is None)


def test_onnx_has_an_input_for_each_column_and_only_standard_operators(prices, tmp_path):
    prices.export(tmp_path / "m.onnx")
    graph = onnx.load(tmp_path / "m.onnx").graph
    assert [tensor.name for tensor in graph.input] == ["street", "size", "town", "built", "junk"]
    assert "days since 1970" in graph.input[3].doc_string
    assert {node.domain for node in graph.node} == {"", "ai.onnx.ml"}


def test_a_wrong_onnx_model_is_not_written(defaults, tmp_path, monkeypatch):
    (tmp_path / "m.onnx").write_bytes(b"old")
    monkeypatch.setitem(_onnx_primitives._SAME, "add", "Sub")
    with pytest.raises(InputError, match="differs from predict"):
        defaults.export(tmp_path / "m.onnx", force=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    ("model", "name", "words"),
    [
        ("text", "m.c", "--drop review"),
        ("text", "m.onnx", "'review'"),
        ("members", "m.h", ".onnx or .c"),
    ],
)
def test_a_refusal_names_the_remedy(model, name, words, tmp_path, capsys):
    assert (
        main(["export", str(TABLE.with_name(f"{model}.starhull")), "-o", f"{tmp_path}/{name}"]) == 1
    )
    assert words in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(defaults, tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "starhull.model.export._onnx", raising=False)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"starhull\[onnx\]"):
        defaults.export(tmp_path / "m.onnx")
