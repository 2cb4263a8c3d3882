"""A damaged model file is refused, or it works. It never ends in another exception, or a crash."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import starhull
from starhull import InputError, ModelFileError, StarhullWarning
from starhull.cli import main
from starhull.graph import apply_part
from starhull.model import TableModel
from starhull.report import describe_evaluation, print_blocks
from tests.internals import walk_trees
from tests.model.files import (
    ESTIMATOR,
    ROWS,
    TABLE,
    TABLE_MODEL,
    document_of,
    npy,
    places,
    repack,
    unpack,
)

FRAME = pd.read_csv(TABLE)
BOTH_FILES = pytest.mark.parametrize("kept", [ESTIMATOR, TABLE_MODEL], ids=lambda path: path.stem)
# By the type of what they replace: a value of the right type gets past the first checks.
STRAYS = {
    bool: [True, False],
    int: [-1, 0, 2**31, 10**400],
    float: [-1.0, 0.0, 1e-320, 1e308, float("nan")],
    str: ["", "softmax", "trees", "[/bold]\x1b[2J\ud800"],
}
ANYWHERE = [None, True, 7, 0.5, "x", [], [[]], {}, {"array": "arrays/0.npy"}]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.starhull"


def predictions(model):
    """Skips reading a table, which takes far longer than the parts do."""
    is_table = isinstance(model, TableModel)
    n_features = len(model.schema.features) if is_table else model.n_features_in_
    rows = np.resize(ROWS.T, (n_features, len(ROWS))).T
    return apply_part(model.document.root, rows) if is_table else model.predict_proba(rows)


def predict_by_both_walks(path, monkeypatch):
    model = starhull.load(path)
    collected = []
    for way in ("numpy", "kernel"):
        walk_trees(monkeypatch, way)
        collected.append(predictions(model))
    np.testing.assert_array_equal(*collected)
    if isinstance(model, TableModel):
        model.predict_one(FRAME.iloc[0].to_dict())


def use_in_every_way(path):
    model = starhull.load(path)
    assert main(["show", str(path)]) == main(["show", str(path), "--json"]) == 0
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        assert len(model.predict(FRAME)) == len(FRAME)
        print_blocks(describe_evaluation(model.evaluate(FRAME), model))
        model.predict([FRAME.iloc[0].to_dict()] * 50, interval=0.5)
        model.explain(FRAME[:1])


def is_refused(use, *arguments):
    try:
        use(*arguments)
    except InputError:
        return True
    return False


def changed_documents(document, chosen, random, n_changes):
    """The JSON with one value replaced, or taken out, `n_changes` times for each chosen place."""
    for route, node, key in chosen:
        value, intact = node[key], node.copy()
        strays = [*STRAYS.get(type(value), ()), *ANYWHERE, ...]
        if isinstance(value, list):
            strays += [value[1:], value * 2, value[::-1]]
        for pick in random.permutation(len(strays))[:n_changes]:
            node[key] = strays[pick]
            if strays[pick] is ...:
                del node[key]
            print(route, repr(strays[pick]))  # Shown if the test fails.
            yield json.dumps(document)
            node.clear()
            (node.update if isinstance(node, dict) else node.extend)(intact)


def one_of_each_kind(collected, kind_of):
    return list({kind_of(*place): place for place in collected}.values())


def kinds_of_part(document):
    return {node[key] for _, node, key in places(document["root"]) if key == "part"}


def fields_of_parts(document, kept):
    """Each field of each kind of part, once: in the estimator if it has one, as it loads faster."""
    kinds = kinds_of_part(document)
    if kept != ESTIMATOR:
        kinds -= kinds_of_part(document_of(ESTIMATOR))
    in_dicts = (place for place in places(document["root"]) if isinstance(place[1], dict))
    in_parts = (place for place in in_dicts if place[1].get("part") in kinds)
    return one_of_each_kind(in_parts, lambda _, node, key: (node["part"], key))


def described_values(document):
    """What stands beside the parts, with one entry of each list."""
    collected = (place for place in places(document) if place[0][0] != "root")
    return one_of_each_kind(
        collected, lambda route, *_: tuple(k for k in route if isinstance(k, str))
    )


def damaged_arrays(content, random):
    array = np.load(io.BytesIO(content))
    for low, high in ((0, 80), (len(content) - max(1, array.nbytes), len(content))):
        flipped = bytearray(content)
        flipped[random.integers(low, high)] ^= random.integers(1, 256)
        yield bytes(flipped)
    extremes = [-(2**31), -1, 2**31 - 1] if array.dtype.kind == "i" else [np.nan, np.inf, -1e308]
    extreme = np.where(random.random(array.shape) < 0.5, random.choice(extremes), array)
    yield npy(extreme.astype(np.int32) if array.dtype.kind == "i" else extreme)
    yield npy(random.permutation(array.ravel()).reshape(array.shape))
    reshaped = [array[:0], array[1:], array[..., :0], array.T, array[None], array.astype("f8")]
    yield npy(reshaped[random.integers(len(reshaped))].copy())


@BOTH_FILES
def test_every_cut_is_reported(kept, path):
    whole = kept.read_bytes()
    for length in [0, 2, *range(4, len(whole), len(whole) // 100), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="cut short"):
            starhull.load(path)


@BOTH_FILES
def test_an_accident_is_reported_or_changes_nothing(kept, path):
    """Only the zip's own notes, such as its dates, can change unnoticed."""
    random, whole, messages = np.random.default_rng(0), kept.read_bytes(), []
    intact = unpack(kept)
    for trial in range(60):
        start, length = random.integers(4, len(whole)), random.choice([1, 1, 8, 512])
        accidents = [random.bytes(length), bytes(length), b"", random.bytes(length + 1)]
        path.write_bytes(whole[:start] + accidents[trial % 4] + whole[start + length :])
        try:
            starhull.load(path)
        except ModelFileError as error:
            messages.append(str(error))
        else:
            assert unpack(path) == intact
    assert len(messages) > 45
    assert [message for message in messages if "damaged" not in message] == []


@BOTH_FILES
def test_damaged_arrays_with_correct_checksums(kept, path, monkeypatch):
    random, entries, outcomes = np.random.default_rng(1), unpack(kept), []
    for _, node, key in fields_of_parts(json.loads(entries["model.json"]), kept):
        if isinstance(node[key], dict):
            name = node[key]["array"]
            for content in damaged_arrays(entries[name], random):
                repack(path, entries | {name: content})
                outcomes.append(is_refused(predict_by_both_walks, path, monkeypatch))
    assert 0.3 < np.mean(outcomes) < 0.9


@BOTH_FILES
def test_damaged_parts_with_correct_checksums(kept, path, monkeypatch):
    entries, outcomes = unpack(kept), []
    document = json.loads(entries["model.json"])
    chosen = fields_of_parts(document, kept)
    for text in changed_documents(document, chosen, np.random.default_rng(2), 1):
        repack(path, entries | {"model.json": text})
        outcomes.append(is_refused(predict_by_both_walks, path, monkeypatch))
    assert np.mean(outcomes) > 0.8


@pytest.mark.parametrize("is_saved_again", [False, True])
def test_an_estimators_damaged_description_with_correct_checksums(is_saved_again, path):
    starhull.load(ESTIMATOR).save(path)
    entries, outcomes = unpack(path if is_saved_again else ESTIMATOR), []
    document = json.loads(entries["model.json"])
    chosen = described_values(document)
    for text in changed_documents(document, chosen, np.random.default_rng(3), 3):
        repack(path, entries | {"model.json": text})
        outcomes.append(is_refused(lambda: starhull.load(path).predict(ROWS)))
    assert 0.5 < np.mean(outcomes) < 1


def save_new_fit(target, path):
    """Unlike a kept file, it has every field that is written today."""
    table = pd.concat([FRAME.dropna()] * 4, ignore_index=True)
    tree = DecisionTreeClassifier if target == "price" else DecisionTreeRegressor
    options = {} if target == "price" else {"target_range": (-9, 9), "loss": "huber"}
    estimators = [("tree", tree(max_depth=1, random_state=0))]
    with warnings.catch_warnings(action="ignore", category=StarhullWarning):
        model = starhull.fit_table(table, target, estimators=estimators, holdout=0.5, **options)
    model.save(path)
    return path


@pytest.mark.parametrize(("target", "half"), [("price", 0), ("size", 1)])
def test_a_table_models_damaged_description_with_correct_checksums(target, half, path):
    entries, outcomes = unpack(save_new_fit(target, path)), []
    assert not is_refused(use_in_every_way, path)
    document = json.loads(entries["model.json"])
    chosen = described_values(document)[half::2]
    for text in changed_documents(document, chosen, np.random.default_rng(4), 1):
        outcomes.append(is_refused(use_in_every_way, repack(path, entries | {"model.json": text})))
    assert 0.3 < np.mean(outcomes) < 1


@pytest.mark.parametrize("name", ["0.1.0-estimators", "0.2.0-costs"])
def test_an_earlier_formats_damaged_description_with_correct_checksums(name, path):
    entries, outcomes = unpack(TABLE.with_name("released") / f"{name}.starhull"), []
    document = json.loads(entries["model.json"])
    for text in changed_documents(
        document, described_values(document), np.random.default_rng(5), 1
    ):
        outcomes.append(is_refused(starhull.load, repack(path, entries | {"model.json": text})))
    assert 0.3 < np.mean(outcomes) < 1
