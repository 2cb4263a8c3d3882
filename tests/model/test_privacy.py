"""A file can be shared without sharing the table. Each search must succeed under `keep_rows`."""

import base64
import io
import json
import pickle
import re
import zipfile
import zlib

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestRegressor

import starhull
from starhull.cli import main
from starhull.fitting.learners._kernel import made_up_landmarks
from starhull.graph import Laplacian, RadialBasis, count_ngrams
from tests.internals import use_candidates
from tests.worlds import fit, panel

NUMBER = re.compile(rb"-?\d+\.\d+(?:e[-+]?\d+)?")
MEMBERS = [
    *("linear", "spline", "boosting", "lightgbm", "network_plain", "boosting_near_formulas"),
    *("kernel", "kernel_smooth", "extra_trees", "star_glm"),
]
WORDS = [f"{a}{b}ly" for a in ("bad", "glad", "sad", "mad", "warm") for b in "bcdfgh"]
pytestmark = pytest.mark.usefixtures("two_folds")


@pytest.fixture
def fit_only(monkeypatch):
    def fit_member(name, table, **options):
        use_candidates(monkeypatch, name)
        return fit(table, independent=True, **options)

    return fit_member


def patients(n_rows=200):
    """A third of the addresses occur once."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=list("abcd"))
    owners = np.minimum(np.arange(n_rows), rng.integers(n_rows // 3, n_rows // 3 + 20, n_rows))
    table["mail"] = [f"k{zlib.crc32(bytes(owner)):x}@x9.io" for owner in owners]
    return table.assign(y=np.sin(table.a * table.b) + table.c * table.d + 0.1 * table.a)


def written(model, folder):
    """By format, all the bytes of the file, and all its numbers."""
    model.save(folder / "m.starhull")
    model.export(folder / "m.onnx")
    model.export(folder / "m.c")
    graph, source = onnx.load(folder / "m.onnx").graph, (folder / "m.c").read_bytes()
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(attribute.t for attribute in attributes)]
    arrays = [onnx.numpy_helper.to_array(t) for t in tensors if t.data_type in (1, 11)]
    return {
        "model": unzipped(folder / "m.starhull"),
        "onnx": (
            (folder / "m.onnx").read_bytes(),
            flat([*arrays, *(a.floats for a in attributes)]),
        ),
        "c": (source, np.array(NUMBER.findall(source), float)),
    }


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    arrays = [np.load(io.BytesIO(data)) for name, data in entries.items() if name.endswith(".npy")]
    numbers = [*arrays, np.array(NUMBER.findall(entries["model.json"]), float)]
    return b"".join(entries.values()), flat(numbers)


def flat(arrays):
    return np.concatenate([np.ravel(array).astype(float) for array in arrays])


def is_among(values, numbers):
    """Also as single precision has them."""
    numbers = np.unique(numbers[np.isfinite(numbers)])
    above = np.searchsorted(numbers, values).clip(1, len(numbers) - 1)
    is_close = np.isclose(numbers[[above - 1, above]], values, rtol=1e-11, atol=0).any(axis=0)
    return is_close | np.isin(np.float32(values), numbers)


def as_kernels_see(model, table, monkeypatch):
    """The rows in the kernel's own coordinates, into which anyone can put a guess."""
    seen = []
    for kind in (Laplacian, RadialBasis):

        def spy(part, rows, whole=kind.__call__):
            seen.append(np.array(rows))
            return whole(part, rows)

        monkeypatch.setattr(kind, "__call__", spy)
    model.predict(table)
    return [np.vstack(seen)[:, :4]] if seen else []


def count_rows_found(model, table, numbers, monkeypatch):
    """Rows whose cells are all there, as they are or as a kernel has them, or whose target is."""
    spaces = [table[list("abcd")].to_numpy(), *as_kernels_see(model, table, monkeypatch)]
    # Exports keep a landmark as the factors of a squared distance.
    matches = [is_among(k * rows, numbers).all(axis=1) for rows in spaces for k in (1, 2, -2)]
    if model.schema.classes is None:
        y = table.y.to_numpy()
        inner = (y > y.min()) & (y < y.max())
        matches += [is_among(target, numbers) & inner for target in (y, (y - y.mean()) / y.std())]
    return int(np.sum(matches, axis=0).astype(bool).sum())


@pytest.mark.parametrize("member", MEMBERS)
def test_no_member_gives_a_row_back(member, fit_only, tmp_path, monkeypatch):
    table = patients()
    table = table.assign(y=table.y > 0) if member == "star_glm" else table
    model = fit_only(member, table)
    counts = table.mail.value_counts()
    for content, numbers in written(model, tmp_path).values():
        assert count_rows_found(model, table, numbers, monkeypatch) == 0
        assert not any(name.encode() in content for name in counts.index[counts == 1])
        assert counts.index[0].encode() in content


@pytest.mark.parametrize("member", ["kernel", "kernel_smooth", "boosting_near"])
def test_keep_rows_gives_them_back(member, fit_only, tmp_path, monkeypatch):
    table = patients()
    model = fit_only(member, table, keep_rows=True, background_rows=0)
    for content, numbers in written(model, tmp_path).values():
        assert count_rows_found(model, table, numbers, monkeypatch) > 190
        assert all(name.encode() in content for name in table.mail)


@pytest.mark.parametrize("keep_rows", [False, True])
def test_the_thresholds_of_a_product_do_not_show_which_cells_share_a_row(
    keep_rows, fit_only, tmp_path
):
    table = patients()
    fit_only("boosting_formulas", table, keep_rows=keep_rows).save(tmp_path / "m.starhull")
    products = np.sort(np.float32(table.c * table.d)).astype(float)
    is_found = is_among(products[1:] / 2 + products[:-1] / 2, unzipped(tmp_path / "m.starhull")[1])
    assert is_found.mean() == keep_rows


@pytest.mark.parametrize(("n_rows", "count"), [(1, 9), (5, 9), (100, 600), (700, 200), (900, 30)])
def test_a_landmark_is_not_a_row_with_a_little_noise(n_rows, count):
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(n_rows, 12)), rng.normal(size=(500, 12))
    landmarks = made_up_landmarks(np.tile(rows, (4, 1)), count, rng)
    assert len(landmarks) <= min(n_rows, count)
    assert cdist(landmarks, rows).min() > 0.5 * cdist(new, rows).min()


@pytest.mark.parametrize("n_rows", [6, 40, 600])
def test_the_background_is_no_nearer_to_the_rows_than_new_ones_are(n_rows):
    rng = np.random.default_rng(0)
    rows, new = rng.normal(size=(n_rows, 30)), rng.normal(size=(1000, 30))
    table = pd.DataFrame(rows).add_prefix("x").assign(y=rows[:, 0] + rows[:, 1])
    background = fit(table, family="linear").document.background.rows
    assert not np.isin(background, rows).any()
    nearest, by_chance = (cdist(some, rows, "cosine").min(axis=1) for some in (background, new))
    assert nearest.min() > (0.1 if n_rows > 6 else 0.02) * by_chance.mean()


@pytest.mark.parametrize("keep_rows", [False, True])
def test_no_text_and_no_lone_word_is_in_the_file_or_the_report(keep_rows, fit_only, tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(WORDS, (300, 6))
    notes = [f"{' '.join(some)} zq{row}x" for row, some in enumerate(words)]
    notes[250:] = notes[:50]  # Sent twice, and still one person's words.
    table = pd.DataFrame({"note": notes, "x": rng.normal(size=300)})
    table["y"] = table.note.str.count("glad") + table.x
    model = fit_only("sparse_linear", table, keep_rows=keep_rows)
    model.save(tmp_path / "m.starhull")
    starhull.write_report(model, tmp_path / "m.html")
    content, numbers = unzipped(tmp_path / "m.starhull")
    page = (tmp_path / "m.html").read_text()
    assert (b"zq" in content) == keep_rows
    assert any(" ".join(some[:2]) in page for some in words) == keep_rows
    shared, lone = (
        count_ngrams(texts, "words and signs", 100).keys
        for texts in (WORDS[:1], [f"zq{row}x" for row in range(250)])
    )
    assert np.isin(shared, numbers).all()
    assert not np.isin(lone, numbers).any()


@pytest.mark.parametrize("keep_rows", [False, True])
def test_an_id_that_is_a_number_is_kept_only_if_it_repeats(keep_rows, tmp_path):
    table = panel(120, first=1_000_003)
    table = table[(table.person % 2 == 0) | ~table.person.duplicated()]
    model = fit(table, keep_rows=keep_rows, background_rows=0)
    assert model.summary.structure.knows_entities
    model.save(tmp_path / "m.starhull")
    sizes = table.person.value_counts()
    is_kept = is_among(sizes.index.to_numpy(float), unzipped(tmp_path / "m.starhull")[1])
    assert is_kept[sizes > 1].all()
    # A few are among the column's quantiles.
    assert is_kept[sizes == 1].all() if keep_rows else is_kept[sizes == 1].mean() < 0.2


def test_show_and_export_say_what_a_file_holds(tmp_path, capsys):
    def said(*arguments):
        main(list(map(str, arguments)))
        return " ".join(capsys.readouterr().out.split())

    fit(patients(), family="linear").save(tmp_path / "m.starhull")
    for text in (
        said("show", tmp_path / "m.starhull"),
        said("export", tmp_path / "m.starhull", "-o", tmp_path / "m.c"),
    ):
        assert "holds no training row" in text
        assert "20 in 'mail'" in text
    fit(patients(), family="linear", keep_rows=True).save(tmp_path / "m.starhull")
    assert "holds 64 training rows" in said("show", tmp_path / "m.starhull")
    forest = [("mine", RandomForestRegressor(3, random_state=0))]
    fit(patients(), estimators=forest).save(tmp_path / "m.starhull")
    assert "holds your 'mine' as fitted" in said("show", tmp_path / "m.starhull")
    assert "Share it as you would the table" in said("show", "tests/model/intervals.starhull")


@pytest.mark.parametrize("key", [(), "mail"])
def test_a_state_alone_cannot_confirm_a_guess(key, tmp_path):
    """Two models mark one batch differently, so a mark cannot be made without its model."""
    table = patients().drop_duplicates("mail")
    batch, states = table.assign(a=table.a + 1e-3), []
    for seed in range(2):
        model = fit(table.drop(columns="mail"), random_state=seed)
        model.monitor(batch, tmp_path / f"{seed}.json", key=key)
        text = (tmp_path / f"{seed}.json").read_text()
        [digest] = json.loads(text)["digests"]
        states.append((digest["checksum"], digest["labels"], base64.b64decode(digest["marks"])))
        assert not any(name in text for name in table.mail)
    assert all(first != second for first, second in zip(*states, strict=True))


@pytest.mark.parametrize("is_ordered", [False, True])
def test_a_pickle_remembers_no_name_that_it_was_asked_about(is_ordered):
    table = patients().astype({"mail": pd.CategoricalDtype(ordered=is_ordered)})
    model, counts = fit(table, family="linear"), table.mail.value_counts()
    expected, content = model.predict(table), pickle.dumps(model)
    assert not any(name.encode() in content for name in counts.index[counts == 1])
    pd.testing.assert_frame_equal(pickle.loads(content).predict(table), expected)


def test_a_printed_curve_has_no_cell_but_the_extremes():
    table = patients()[:25].drop(columns="mail").eval("y = a + b")
    curves = fit(table, family="additive").summary.curves
    assert len(curves) >= 2
    for curve in curves:
        assert not np.isin(curve.values[1:-1], table[curve.column]).any()


def test_made_up_rows_take_no_weekday_for_a_code():
    """A column's only code has no feature of its own, so the weekday comes second."""
    table = patients(600).drop(columns="mail")
    days = pd.date_range("2020-01-01", periods=len(table)).strftime("%Y-%m-%d")
    table.insert(0, "day", days.where(table.index % 50 > 0, "1900-01-01"))
    model = fit(table, independent=True)
    assert [feature.part for feature in model.schema.features[:2]] == [None, "weekday"]
    assert np.isnan(model.document.background.matrix()[:, 0]).mean() < 0.07
