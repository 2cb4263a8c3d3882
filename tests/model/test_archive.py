"""Reading and writing the model file, and its limits."""

import json
import subprocess
import sys
import tracemalloc
import zipfile

import numpy as np
import pytest

import starhull
from starhull import ModelFileError
from starhull.model import _archive
from tests.model.files import ESTIMATOR, ROWS, npy, repack, unpack


@pytest.fixture
def entries():
    return unpack(ESTIMATOR)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.starhull"


def edited(entries, **changes):
    return entries | {"model.json": json.dumps(json.loads(entries["model.json"]) | changes)}


def test_equal_models_give_equal_files(path):
    starhull.load(ESTIMATOR).save(path)
    first = path.read_bytes()
    starhull.load(path).save(path)
    assert path.read_bytes() == first


def test_a_small_job_imports_no_heavy_library():
    code = (
        "import sys, starhull; starhull.load(sys.argv[1]).predict([[0, 0, 0]] * 1000);"
        "print(*{'numba', 'scipy', 'sklearn', 'treelite', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, ESTIMATOR], text=True).split() == []


def test_foreign_files(path):
    for entries in ({"a.txt": "b"}, {"model.json": "[]"}, {"model.json": '{"format": "other"}'}):
        with pytest.raises(ModelFileError, match="not a starhull model file"):
            starhull.load(repack(path, entries))
    path.write_text("x,y\n1,2\n")
    with pytest.raises(ModelFileError, match="not a starhull model file"):
        starhull.load(path)


def test_files_of_a_newer_release(entries, path):
    with pytest.raises(ModelFileError, match=r"newer format: starhull 9\.0.*Upgrade"):
        starhull.load(repack(path, edited(entries, version=4, written_by="9.0")))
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


def test_too_much_json_is_refused_before_unpacking(entries, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", entries["model.json"])
        archive.getinfo("model.json").file_size = (64 << 20) + 1
    with pytest.raises(ModelFileError, match="64 MiB of JSON"):
        starhull.load(path)


def test_the_deepest_model_that_loads_also_predicts(entries, path):
    def nested(depth):
        root = json.loads(entries["model.json"])["root"]
        for _ in range(depth):
            root = {"part": "concatenate", "parts": [root]}
        return repack(path, edited(entries, root=root))

    assert len(starhull.load(nested(85)).predict(ROWS)) == len(ROWS)
    with pytest.raises(ModelFileError, match="nest over 100 deep"):
        starhull.load(nested(100))


def swollen(how, entries, path):
    """A small file that asks for 64 MiB or more."""
    predictor = json.loads(entries["model.json"])["predictor"]
    if how == "labels":
        labels = {"classes": ["x" * 5000, *[""] * 5000], "class_type": "U"}
        return repack(path, edited(entries, predictor=predictor | labels))
    if how == "header":
        claim = npy(np.zeros(1)).replace(b"(1,), }" + b" " * 9, b"(9000000000,), }")
        return repack(path, entries | {"arrays/0.npy": claim})
    if how == "width":
        empty = {"arrays/0.npy": npy(np.zeros(0, "i1")), "arrays/1.npy": npy(np.zeros((10**9, 0)))}
        steps = [
            {"part": "select", "columns": {"array": "arrays/0.npy"}},
            {"part": "laplacian", "centers": {"array": "arrays/1.npy"}},
            {"part": "select", "columns": [0, 1, 2]},
        ]
        return repack(path, edited(entries | empty, root={"part": "chain", "steps": steps}))
    repack(path, {name: entries[name] for name in entries if name != "arrays/0.npy"})
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("arrays/0.npy", bytes(64 << 20))
        archive.getinfo("arrays/0.npy").file_size = 1000
    return path


@pytest.mark.parametrize(
    ("how", "message"),
    [("labels", "Shorten"), ("header", "damaged"), ("width", "columns"), ("entry", "damaged")],
)
def test_a_small_file_cannot_claim_much_memory(how, message, entries, path):
    swollen(how, entries, path)
    load = starhull.load
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match=message):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


def test_paths_that_cannot_be_used(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(ModelFileError, match="Cannot read"):
            starhull.load(path)
        with pytest.raises(ModelFileError, match="Cannot write"):
            starhull.load(ESTIMATOR).save(path)


def test_a_file_that_reads_back_differently_replaces_nothing(path, monkeypatch):
    path.write_text("earlier")
    monkeypatch.setattr(_archive, "_narrowest", lambda a: a * 1.5 if a.dtype.kind == "f" else a)
    with pytest.raises(ModelFileError, match="did not read back"):
        starhull.load(ESTIMATOR).save(path, force=True)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "earlier"
