"""Rows that took part in a fit neither certify nor calibrate it."""

import numpy as np
import pandas as pd
import pytest

from starhull import InputError, StarhullWarning
from starhull.cli import main
from starhull.tables import RowSketch
from starhull.tables.data._hashes import _buckets
from tests.fitting.test_holdout import reloaded
from tests.worlds import fit, homes as homes_with_formulas


def homes(count, seed=0):
    return homes_with_formulas(count, seed).replace("=Hay", "Hay")


TABLE = homes(1500)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return reloaded(fit(TABLE, family="linear"), tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize(
    "rows",
    [TABLE[::-1], TABLE[:300], pd.concat([TABLE[:600], homes(1200, 1)])],
    ids=["all", "some", "mixed"],
)
def test_training_rows_are_told_from_a_saved_file(model, rows):
    with pytest.raises(InputError, match="took part in the fit"):
        model.calibrate(rows)
    with pytest.warns(StarhullWarning, match="took part in the fit"):
        evaluation = model.evaluate(rows)
    assert (evaluation.certificate.kind, evaluation.certificate.gain) == ("heuristic", -np.inf)
    assert evaluation.to_json()["verdict"].startswith("There is no certificate")


@pytest.mark.filterwarnings("default:These rows took part")
@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_command_refuses_them_in_any_format(model, suffix, tmp_path, capsys):
    path = tmp_path / f"t.{suffix}"
    rows = TABLE[:500].astype({"junk": np.float32} if suffix == "parquet" else {})
    getattr(rows, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
    model.save(tmp_path / "m")
    assert main(["evaluate", f"{tmp_path}/m", str(path), "--calibrate", f"{tmp_path}/new"]) == 1
    assert "Give rows that the fit has not seen" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_fresh_rows_are_never_refused(model):
    for seed in range(1, 40):
        assert model.calibrate(homes(20 * seed, seed)).intervals.kind == "exact"


@pytest.mark.parametrize("rows", [TABLE[::-1], pd.concat([TABLE[:100], homes(400, 1)])])
def test_a_test_table_with_training_rows_is_refused(rows):
    with pytest.raises(InputError, match="also in the table to fit"):
        fit(TABLE, test=rows)


def test_rows_that_equal_training_rows_by_chance_are_fresh():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({name: rng.choice(list("wxyz"), count) for name in "abcd"})
        return table.assign(y=rng.random(count) < 0.2 + 0.5 * (table.a == "x"))

    model = fit(rows(800, 0), family="linear", test=rows(2000, 1))
    assert model.held_out.certificate.kind == "finite-sample"
    assert model.calibrate(rows(3000, 2)).intervals.kind == "exact"
    with pytest.raises(InputError, match="took part in the fit"):
        model.calibrate(rows(800, 0)[::-1])


def test_the_sketch_cannot_test_one_row():
    fitted, others = np.random.default_rng(0).integers(2**64, size=(2, 4000), dtype=np.uint64)
    sketch = RowSketch.of(fitted, None)
    # The best guess for one row is the sign of its bucket, and it is often wrong.
    size = len(sketch.buckets)
    guesses = [
        np.mean([sketch.buckets @ _buckets(row[None], size) > 0 for row in rows[:1000]])
        for rows in (fitted, others)
    ]
    assert guesses[0] - guesses[1] < 0.3
    assert not any(sketch.overlap(row[None]) for row in fitted[:200])
    assert sketch.overlap(np.append(fitted[:1000], others[:1000])) == pytest.approx(0.5, abs=0.15)
