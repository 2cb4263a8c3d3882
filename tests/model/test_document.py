"""What the model document holds, what it refuses, and what becomes of earlier formats."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import starhull
from starhull import InputError, ModelFileError
from tests.model.files import TABLE, TABLE_MODEL, document_of, with_document
from tests.worlds import fit, homes, loans

WEIGHTED = TABLE.with_name("released") / "0.1.0-estimators.starhull"
HOMES = homes(120).drop(columns="built").assign(count=[1.0, 2.0] * 60)
HOMES = HOMES[["size", "town", "count", "price"]]
NUMBER = {"name": "size"}
CATEGORY = {"name": "size", "categories": ["a"]}
DATE = {"name": "size", "is_date": True}
TEXT = {"name": "size", "part": "text"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.starhull"


@pytest.fixture(scope="module")
def of_a_logarithm(tmp_path_factory):
    """A model, and its file."""
    options = {"log_target": True, "target_range": (0.05, 40), "weight": "count", "holdout": 0.2}
    model = fit(HOMES, estimators=[("line", LinearRegression())], random_state=7, **options)
    model.save(file := tmp_path_factory.mktemp("document") / "log.starhull")
    return model, file


@pytest.fixture(scope="module")
def with_costs(tmp_path_factory):
    candidates = [("logistic", LogisticRegression(max_iter=1000))]
    model = fit(loans(400), estimators=candidates, positive="bad", false_negative_cost=9)
    model.save(file := tmp_path_factory.mktemp("document") / "costs.starhull")
    return model, file


@pytest.mark.parametrize("name", ["of_a_logarithm", "with_costs"])
def test_a_model_loads_as_it_was_saved(name, request):
    model, file = request.getfixturevalue(name)
    for again in (starhull.load(file), pickle.loads(pickle.dumps(model))):
        assert again.schema == model.schema
        assert again.held_out == model.held_out
        assert again.summary.to_json() == model.summary.to_json()
        assert again.summary.options == model.summary.options


def test_options_read_as_attributes_of_the_summary(of_a_logarithm, with_costs):
    summary = starhull.load(of_a_logarithm[1]).summary
    expected = {"weight": "count", "log_target": True, "seed": 7, "group": None, "keep_rows": False}
    assert {name: getattr(summary, name) for name in expected} == expected
    assert expected.items() <= summary.to_json().items()
    assert (summary.target_range, summary.increasing) == ((0.05, 40.0), ())
    summary = starhull.load(with_costs[1]).summary
    assert (summary.false_positive_cost, summary.false_negative_cost) == (1, 9)
    assert summary.to_json()["leaderboard"][0]["was_stopped"] is False


def test_the_summary_changes_no_prediction(of_a_logarithm, with_costs, path):
    for (model, file), table in ((of_a_logarithm, HOMES[:20]), (with_costs, loans(40))):
        document = document_of(file)
        document["summary"] |= {"stored_options": {"target": "y"}, "positive": None}
        document["summary"]["threshold"] = None
        edited = starhull.load(with_document(file, path, document))
        pd.testing.assert_frame_equal(
            edited.predict(table, interval=0.5), model.predict(table, interval=0.5)
        )


def test_a_file_cannot_set_a_path(of_a_logarithm, path):
    document = document_of(file := of_a_logarithm[1])
    document["summary"]["stored_options"]["cache"] = "elsewhere"
    assert starhull.load(with_document(file, path, document)).summary.options.cache is None


def test_a_bound_that_says_nothing_is_stored(of_a_logarithm, path):
    document = document_of(file := of_a_logarithm[1])
    document["held_out"]["certificate"]["gain"] = None
    starhull.load(with_document(file, path, document)).save(path)
    assert starhull.load(path).held_out.certificate.gain == -np.inf


def assert_refused(file, path, section, change):
    document = document_of(file)
    document[section] |= change
    with pytest.raises(ModelFileError, match="damaged"):
        starhull.load(with_document(file, path, document))


@pytest.mark.parametrize("value", [{"a": []}, [[]], float("nan")])
@pytest.mark.parametrize("section", ["summary", "task"])
def test_any_damaged_field_is_refused(section, value, with_costs, path):
    for key in document_of(with_costs[1])[section]:
        assert_refused(with_costs[1], path, section, {key: value})


@pytest.mark.parametrize(
    ("section", "change"),
    [
        ("summary", {"leaderboard": []}),
        ("summary", {"n_rows": 0}),
        ("summary", {"stored_options": {"target": "y", "max_weight": "x"}}),
        ("summary", {"stored_options": {"target": "y", "metric": []}}),
        ("task", {"positive": 2}),
        ("task", {"positive": None}),
        ("task", {"threshold": 1.5}),
        ("task", {"classes": ["good", "bad"]}),
        ("task", {"kind": "number"}),
        ("task", {"loss": {"name": "Log", "parameters": {"floor": -1}}}),
        ("schema", {"task": "ranking"}),
        ("schema", {"task": "regression"}),
        ("schema", {"task": "multiclass"}),
        ("schema", {"classes": None}),
        ("schema", {"classes": ["a", "a"]}),
        ("schema", {"features": []}),
        ("schema", {"features": [NUMBER]}),
        ("schema", {"columns": None}),
        ("schema", {"decimal": "'"}),
        ("schema", {"extra": 1}),
    ],
)
def test_values_that_make_no_sense_are_refused(section, change, with_costs, path):
    assert_refused(with_costs[1], path, section, change)


@pytest.mark.parametrize(
    "features",
    [
        [NUMBER, NUMBER],
        [NUMBER | {"categories": [[]]}],
        [NUMBER | {"categories": ["a", "a"]}],
        [NUMBER | {"missing_codes": ["lost"]}],
        [NUMBER | {"extra": 1}],
        [NUMBER, NUMBER | {"part": "code for missing", "categories": ["none", "-9"]}],
        [NUMBER, NUMBER | {"part": "qualifier"}],
        [NUMBER, NUMBER | {"part": "frequency", "counts": {"a": 2}}],
        [DATE | {"date_order": "'"}],
        [DATE | {"part": "time of day"}],
        [DATE, DATE | {"part": "season"}],
        [DATE, DATE | {"part": "weekday", "categories": ["Monday"]}],
        [CATEGORY, DATE | {"part": "time of day"}],
        [CATEGORY, NUMBER | {"part": "rarer categories"}],
        [CATEGORY, NUMBER | {"part": "frequency", "counts": {"a": 0}}],
        [CATEGORY, NUMBER | {"part": "frequency", "counts": ["a"]}],
        [TEXT, TEXT],
        [TEXT | {"categories": ["a"]}],
    ],
)
def test_features_that_no_column_gives_are_refused(features, with_costs, path):
    """Other columns make up the number of features, so that only these can be at fault."""
    document = document_of(file := with_costs[1])
    others = [{"name": f"x{number}"} for number in range(3)]
    del document["profile"]
    document["schema"]["features"] = others
    starhull.load(with_document(file, path, document))
    document["schema"]["features"] = [*features, *others][:3]
    with pytest.raises(ModelFileError, match="damaged"):
        starhull.load(with_document(file, path, document))


def test_a_reading_or_a_loss_of_a_newer_release_is_named(with_costs, path):
    document = document_of(file := with_costs[1]) | {"written_by": "9.0"}
    for section, change in (("task", {"loss": {"name": "Focal"}}), ("schema", {"Focal": 1})):
        newer = document | {section: document[section] | change}
        with pytest.raises(ModelFileError, match=r"'Focal'.*starhull 9\.0.*Upgrade"):
            starhull.load(with_document(file, path, newer))


def test_the_first_releases_sentences_become_statuses_and_warnings(path):
    document = document_of(TABLE_MODEL)
    failures = (
        "not cross-validated within the time limit",
        "stopped after one fold: far behind, and no use as a partner",
        "ValueError: no",
    )
    notes = ["Validated on every row.", "'tax' alone predicts 'price' almost perfectly."]
    summary = document["summary"]
    left_out = summary["leaderboard"][0] | {"loss": None, "weight": 0.0}
    summary["leaderboard"] += [left_out | {"name": words, "failure": words} for words in failures]
    summary["notes"] = notes
    summary = starhull.load(with_document(TABLE_MODEL, path, document)).summary
    assert [(line.status, line.was_stopped) for line in summary.leaderboard[-4:]] == [
        ("ok", False),
        ("out_of_time", True),
        ("far_behind", True),
        ("failed", False),
    ]
    assert (summary.warnings, summary.metrics) == ((notes[1],), {})


def test_the_first_releases_weighted_bounds_stay_unproven(path):
    starhull.load(WEIGHTED).save(path)
    before, after = (starhull.load(file).held_out.certificate for file in (WEIGHTED, path))
    assert (before.kind, after) == ("heuristic", before)
    assert ["largest weight" in words for words in after.assumptions].count(True) == 1


def test_the_first_releases_dates_take_any_zone_even_after_saving(path):
    model, table = starhull.load(TABLE_MODEL), pd.read_csv(TABLE).dropna()[:3]
    [name] = {feature.name for feature in model.schema.features if feature.is_date}
    zoned = table.assign(**{name: "2024-03-09T12:00:00+02:00"})
    model.save(path)
    pd.testing.assert_frame_equal(starhull.load(path).predict(zoned), model.predict(zoned))
    document = document_of(path)
    for feature in document["schema"]["features"]:
        feature.pop("takes_any_zone", None)
    with pytest.raises(InputError, match="has a time zone"):
        starhull.load(with_document(path, path, document)).predict(zoned)
