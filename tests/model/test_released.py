"""Table models that a release wrote open whole, and give what that release gave."""

import json
from pathlib import Path

import pandas as pd
import pytest

import starhull
from starhull.cli import main

RELEASED = Path(__file__).with_name("released")
ROWS = pd.read_csv(RELEASED / "rows.csv")
NAMES = sorted(path.stem for path in RELEASED.glob("*.starhull"))
# Sentences may be reworded, and 0.1.0 called weighted bounds proven when they were not.
FREE_TO_CHANGE = {"verdict", "assumptions", "kind"}
# A certificate on new rows has today's bounds, and today's words for its loss.
TODAYS = ("excess", "gain", "rows_needed", "loss")


def assert_holds(given, recorded, route=()):
    """Whatever was recorded is still given. More may be."""
    if isinstance(recorded, dict):
        for key in recorded.keys() - FREE_TO_CHANGE:
            assert key in given, (*route, key)
            assert_holds(given[key], recorded[key], (*route, key))
    elif isinstance(recorded, list):
        assert len(given) == len(recorded), route
        for index, item in enumerate(recorded):
            assert_holds(given[index], item, (*route, index))
    elif isinstance(recorded, float):
        assert given == pytest.approx(recorded, rel=1e-8, abs=1e-10), route
    else:
        assert given == recorded, route


def with_predicted_class(row):
    """0.2.0 could leave the predicted class out of its own set."""
    return row | {name: True for name in row if name == f"in_set_{row['prediction']}"}


def recorded_for(name):
    return json.loads((RELEASED / f"{name}.json").read_text("utf-8"))


@pytest.fixture(scope="module", params=NAMES)
def released(request):
    return starhull.load(RELEASED / f"{request.param}.starhull"), recorded_for(request.param)


def test_the_summary_and_the_holdout(released):
    model, recorded = released
    assert_holds(model.summary.to_json(), recorded["summary"])
    assert_holds(model.held_out.to_json(), recorded["held_out"])


def test_predictions(released):
    model, recorded = released
    assert_holds(model.predict(ROWS[:16]).to_dict("list"), recorded["predict"])
    for index, record in enumerate(json.loads(ROWS[:4].to_json(orient="records"))):
        expected = {name: values[index] for name, values in recorded["predict"].items()}
        assert_holds(model.predict_one(record), expected)


def test_evaluation(released):
    model, recorded = released
    expected = recorded["evaluate"]
    measured = {key: value for key, value in expected["certificate"].items() if key not in TODAYS}
    assert_holds(model.evaluate(ROWS).to_json(), expected | {"certificate": measured})


def test_saving_again_loses_nothing(released, tmp_path):
    model, recorded = released
    model.save(tmp_path / "again.starhull")
    test_the_summary_and_the_holdout((starhull.load(tmp_path / "again.starhull"), recorded))
    test_predictions((starhull.load(tmp_path / "again.starhull"), recorded))


@pytest.mark.parametrize("name", [name for name in NAMES if not name.startswith("0.1.0")])
def test_intervals_and_reasons(name):
    model, recorded = starhull.load(RELEASED / f"{name}.starhull"), recorded_for(name)
    given = model.predict(ROWS[:16], interval=0.8).to_dict("records")
    expected = pd.DataFrame(recorded["intervals"]).to_dict("records")
    assert_holds(given, list(map(with_predicted_class, expected)))
    records = json.loads(ROWS[:4].to_json(orient="records"))
    given = [model.predict_one(record, interval=0.8) for record in records]
    assert_holds(given, list(map(with_predicted_class, recorded["predict_one"])))
    assert_holds(model.explain(ROWS[:4]).to_dict("list"), recorded["explain"])


@pytest.mark.parametrize("name", NAMES)
def test_show(name, capsys):
    assert main(["show", str(RELEASED / f"{name}.starhull")]) == 0
    assert recorded_for(name)["summary"]["leaderboard"][0]["name"] in capsys.readouterr().out
