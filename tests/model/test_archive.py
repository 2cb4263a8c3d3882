"""The model file. format-1.starhull holds every kind of part: it must open for ever, unchanged."""

import io
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import starhull
from starhull import InputError, ModelFileError
from starhull.model import _archive, _trees

KEPT = Path(__file__).with_name("format-1.starhull")
ROWS = np.array([[0.5, -0.3, 1], [np.nan, 9, 2], [-4, 0.1, 7]])
# From the scikit-learn 1.9.1 estimators that the file was exported from.
PROBABILITIES = [
    [0.2468857354, 0.5249773902, 0.2281368744],
    [0.2585152866, 0.6084089469, 0.1330757664],
    [0.7071657435, 0.2158055812, 0.0770286752],
]


@pytest.fixture
def entries():
    with zipfile.ZipFile(KEPT) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.starhull"


def repack(path, entries, method=zipfile.ZIP_STORED):
    """Write the entries with correct checksums."""
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def edited(entries, **changes):
    return entries | {"model.json": json.dumps(json.loads(entries["model.json"]) | changes)}


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def is_refused(path):
    """A file that opens must then predict, or say why not. Any other exception fails the test."""
    try:
        model = starhull.load(path)
    except ModelFileError:
        return True
    try:
        return len(model.predict(ROWS)) != len(ROWS)
    except InputError:
        return False


def test_the_first_format_still_opens():
    model = starhull.load(KEPT)
    assert model.classes_.tolist() == ["high", "low", "mid"]
    np.testing.assert_allclose(model.predict_proba(ROWS), PROBABILITIES, atol=1e-9)


def test_equal_models_give_equal_files(path):
    starhull.load(KEPT).save(path)
    first = path.read_bytes()
    starhull.load(path).save(path)
    assert path.read_bytes() == first


def test_a_small_job_imports_no_heavy_library():
    code = (
        "import sys, starhull; starhull.load(sys.argv[1]).predict([[0, 0, 0]] * 1000);"
        "print(*{'numba', 'scipy', 'sklearn', 'treelite', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, KEPT], text=True).split() == []


def test_every_cut_is_reported(path):
    whole = KEPT.read_bytes()
    for length in [0, 2, *range(4, len(whole), 97), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ModelFileError, match="cut short"):
            starhull.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    random, refused = np.random.default_rng(0), 0
    for _ in range(300):
        content = bytearray(KEPT.read_bytes())
        content[random.integers(len(content))] ^= random.integers(1, 256)
        path.write_bytes(content)
        if is_refused(path):
            refused += 1
        else:
            found = starhull.load(path).predict_proba(ROWS)
            np.testing.assert_allclose(found, PROBABILITIES, atol=1e-9)
    assert refused > 150


@pytest.mark.parametrize("allowance", [np.inf, 0], ids=["numpy", "kernel"])
def test_damaged_arrays_with_correct_checksums(allowance, entries, path, monkeypatch):
    monkeypatch.setattr(_trees.Allowance, "steps", allowance)
    random, outcomes = np.random.default_rng(1), []
    for name in [name for name in entries if name.endswith(".npy")] * 2:
        array = np.load(io.BytesIO(entries[name]))
        flipped = bytearray(entries[name])
        flipped[-1 - random.integers(max(1, array.nbytes))] ^= random.integers(1, 256)
        reshaped = [array[:0], array[1:], array.T.copy(), array[None], array.astype(np.float64)]
        header = bytearray(entries[name])
        header[random.integers(70)] ^= random.integers(1, 256)
        for content in (flipped, header, npy(reshaped[random.integers(len(reshaped))])):
            outcomes.append(is_refused(repack(path, entries | {name: bytes(content)})))
    assert 0.3 < np.mean(outcomes) < 1


def test_damaged_json_with_correct_checksums(entries, path):
    def places(node):
        keys = list(node) if isinstance(node, dict) else range(len(node))
        for key in keys:
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    strays = [None, True, -1, 10**30, 1e308, "", "softmax", "trees", [], [[]], {}, {"array": "x"}]
    random, document = np.random.default_rng(2), json.loads(entries["model.json"])
    outcomes = []
    for node, key in list(places(document)):
        original, node[key] = node[key], strays[random.integers(len(strays))]
        outcomes.append(is_refused(repack(path, entries | {"model.json": json.dumps(document)})))
        node[key] = original
    assert np.mean(outcomes) > 0.8


def test_foreign_files(path):
    for entries in ({"a.txt": "b"}, {"model.json": "[]"}, {"model.json": '{"format": "other"}'}):
        with pytest.raises(ModelFileError, match="not a starhull model file"):
            starhull.load(repack(path, entries))
    path.write_text("x,y\n1,2\n")
    with pytest.raises(ModelFileError, match="not a starhull model file"):
        starhull.load(path)


def test_files_of_a_newer_release(entries, path):
    with pytest.raises(ModelFileError, match=r"newer format: starhull 9\.0.*Upgrade"):
        starhull.load(repack(path, edited(entries, version=2, written_by="9.0")))
    with pytest.raises(ModelFileError, match=r"'attention'.*starhull 9\.0.*Upgrade"):
        starhull.load(repack(path, edited(entries, root={"part": "attention"}, written_by="9.0")))


def test_pickled_arrays_and_endless_nesting_are_refused(entries, path):
    with pytest.raises(ModelFileError, match="not an array of numbers"):
        starhull.load(repack(path, entries | {"arrays/0.npy": npy(np.array([{}]))}))
    with pytest.raises(ModelFileError, match="damaged"):
        starhull.load(repack(path, entries | {"model.json": "[" * 100_000}))


@pytest.mark.parametrize(
    ("size", "message"), [(1 << 40, "at most 4 GiB"), (1 << 30, "would unpack")]
)
def test_absurd_sizes_are_refused_before_unpacking(size, message, entries, path):
    with zipfile.ZipFile(repack(path, entries), "a") as archive:
        archive.writestr("padding", "")
        archive.getinfo("padding").file_size = size
    with pytest.raises(ModelFileError, match=message):
        starhull.load(path)


def test_paths_that_cannot_be_used(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(ModelFileError, match="Cannot read"):
            starhull.load(path)
        with pytest.raises(ModelFileError, match="Cannot write"):
            starhull.load(KEPT).save(path)


def test_a_file_that_reads_back_differently_replaces_nothing(path, monkeypatch):
    path.write_text("earlier")
    monkeypatch.setattr(_archive, "_narrowest", lambda a: a * 1.5 if a.dtype.kind == "f" else a)
    with pytest.raises(ModelFileError, match="did not read back"):
        starhull.load(KEPT).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"
