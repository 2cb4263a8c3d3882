"""Each row counts once in a monitor, and no fresh row is lost."""

import base64
import json
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

import starhull
from starhull import InputError, StarhullWarning
from tests.model.files import TABLE
from tests.worlds import fit, loans


def sales(count, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, count))
    return pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + rng.normal(size=count)})


def answers(count, seed):
    """Every row equals many others."""
    rng = np.random.default_rng(seed)
    plan, town = rng.choice(["a", "b"], count), rng.choice(["Ely", "Rye"], count)
    is_yes = rng.random(count) < np.where(plan == "a", 0.3, 0.6)
    return pd.DataFrame({"plan": plan, "town": town, "y": np.where(is_yes, "yes", "no")})


def wages(count, seed):
    """Many rows share their features, but not their target."""
    rng = np.random.default_rng(seed)
    school, years = rng.integers(30, size=count), rng.integers(40, size=count)
    return pd.DataFrame({"school": school, "years": years, "y": school + rng.normal(size=count)})


def claims(count, seed):
    """A few rows of a small batch are equal, label and all."""
    rng = np.random.default_rng(seed)
    age, town = rng.integers(80, size=count), rng.integers(60, size=count)
    is_yes = rng.random(count) < age / 80
    return pd.DataFrame({"age": age, "town": town, "y": np.where(is_yes, "yes", "no")})


WORLDS = {"sales": sales, "loans": loans, "answers": answers, "wages": wages, "claims": claims}


@pytest.fixture(scope="module")
def models():
    return {name: fit(world(1000, 0), family="linear") for name, world in WORLDS.items()}


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


def counted(model, state, tables, **options):
    results = [model.monitor(table, state, **options) for table in tables]
    return [0 if result.is_repeat else result.batch.n_labelled for result in results]


def shuffled(table, seed=0):
    return table.sample(frac=1, random_state=seed)


def labelled(table, is_known):
    return table.assign(**{table.columns[-1]: table.iloc[:, -1].where(is_known)})


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("step", [1, -1])
def test_a_file_that_grows_at_either_end_counts_once(models, state, world, step):
    table = WORLDS[world](400, 1)
    files = [table[:size][::step] for size in (60, 65, 70, 70, 400, 65)]
    assert counted(models[world], state, files) == [60, 5, 5, 0, 330, 0]


@pytest.mark.parametrize("world", ["sales", "loans"])
def test_a_grown_file_counts_once_in_any_order_as_its_labels_come(models, state, world):
    table, delay = WORLDS[world](900, 1), np.random.default_rng(0).integers(3, size=900)
    known = [table.index // 300 + delay <= day for day in range(5)]
    files = [shuffled(labelled(table, known[day])[: 300 * day + 300], day) for day in range(5)]
    expected = np.diff([0, *(each.sum() for each in known)])
    assert counted(models[world], state, files) == expected.tolist()


def test_a_batch_is_the_same_through_xlsx_and_single_precision(models, state, tmp_path):
    table = sales(300, 1)
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([table.columns, *table.to_numpy()]):
            sheet.write_row(row, 0, cells)
    files = [table, tmp_path / "t.xlsx", shuffled(table).astype("float32")]
    assert counted(models["sales"], state, files) == [300, 0, 0]


def test_overlapping_and_joined_batches_count_once(models, state):
    table = sales(900, 1)
    files = [table[:300], table[200:500], table[600:], shuffled(table), table[350:450]]
    assert counted(models["sales"], state, files) == [300, 200, 300, 100, 0]


@pytest.mark.parametrize("world", ["answers", "wages", "claims"])
@pytest.mark.parametrize(("size", "step"), [(500, 250), (500, 470), (100, 1), (2000, 100)])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sliding_window_counts_its_new_rows(models, state, world, size, step, direction):
    table = WORLDS[world](size + 7 * step, 1)
    files = [table[start : start + size][::direction] for start in range(0, 8 * step, step)]
    files += [files[-1], files[-1][20:80]]
    assert counted(models[world], state, files) == [size] + [step] * 7 + [0, 0]


@pytest.mark.parametrize("world", ["answers", "wages"])
def test_a_window_counts_late_labels_and_tells_changed_ones(models, state, world):
    table, model = WORLDS[world](1000, 1), models[world]
    files = [labelled(table, table.index < 400)[:500], table[250:750]]
    assert counted(model, state, files) == [400, 350]
    other = table.y + 1 if world == "wages" else table.y.map({"yes": "no", "no": "yes"})
    with pytest.raises(InputError, match="many have other labels"):
        model.monitor(table.assign(y=table.y.mask(table.index < 540, other))[500:], state)
    window = table.assign(y=table.y.mask(table.index < 502, other))[500:]
    with pytest.warns(StarhullWarning, match="counted before with other labels"):
        assert counted(model, state, [window]) == [250]


def test_shared_features_in_a_shuffled_window_are_no_changed_labels(models, state):
    table = wages(750, 1)
    assert counted(models["wages"], state, [table[:500], shuffled(table[250:])]) == [500, 250]


def test_a_rotated_batch_is_a_repeat(models, state):
    table = answers(300, 1)
    files = [table, pd.concat([table[100:], table[:100]])]
    assert counted(models["answers"], state, files) == [300, 0]


def test_features_that_come_in_a_cycle_are_told_by_their_labels(models, state):
    table = answers(2000, 1).assign(plan=["a", "b"] * 1000, town=["Ely", "Ely", "Rye", "Rye"] * 500)
    files = [table[:402], table[402:800], table[800:1200], table[1000:1380]]
    assert counted(models["answers"], state, files) == [402, 398, 400, 180]


def test_sorted_batches_that_meet_in_equal_rows_are_fresh(models, state):
    table = answers(800, 1).sort_values(["plan", "town", "y"])
    assert counted(models["answers"], state, [table[:350], table[350:]]) == [350, 450]


@pytest.mark.parametrize("world", ["wages", "claims"])
def test_batches_that_share_no_rows_count_whole(models, state, world):
    files = [WORLDS[world](100, seed) for seed in range(1, 41)]
    assert counted(models[world], state, files) == [100] * 40


def test_rows_that_are_equal_by_chance_are_fresh(models, state):
    sizes = [200, 1, 1, 1, 1, 1, 1, 3, 20, 200, 200, 1000, 200, 3000]
    files = [answers(size, seed + 1) for seed, size in enumerate(sizes)]
    assert counted(models["answers"], state, files) == sizes


def test_late_labels_among_equal_rows_count_once(models, state):
    table = answers(400, 1)
    files = [labelled(table, table.index % 4 == 0), shuffled(labelled(table, table.index % 2 == 0))]
    assert counted(models["answers"], state, [*files, table, shuffled(table)]) == [100, 100, 200, 0]


def test_the_same_customers_with_new_outcomes_are_counted(models, state):
    table, noise = sales(500, 1), np.random.default_rng(0).normal(size=500)
    later = table.assign(y=table.y + 10 * noise)
    assert not models["sales"].monitor(labelled(table, table.index > 0), state).alarm
    result = models["sales"].monitor(labelled(later, table.index > 0), state)
    assert (result.is_repeat, result.loss_has_risen) == (False, True)
    with pytest.raises(InputError, match="many have other labels"):
        models["sales"].monitor(later.assign(y=later.y + (table.index < 150)), state)


def test_new_outcomes_of_a_rare_class_are_counted(models, state):
    table, rng = loans(500, 1), np.random.default_rng(0)
    p = models["loans"].predict(table)["p_bad"]
    months = [table.assign(status=np.where(rng.random(500) < p, "bad", "good")) for _ in range(6)]
    files = [*months, months[2], pd.concat(months), shuffled(months[0])]
    assert counted(models["loans"], state, files) == [500] * 6 + [0, 0, 0]


def test_a_key_tells_overlapping_rows_that_nothing_else_can(models, state, tmp_path):
    table = answers(600, 1).assign(id=np.arange(600) % 300, day=pd.Timestamp("2024-01-01"))
    table.loc[300:, "day"] += pd.Timedelta(days=1)
    table.astype({"id": float})[100:400].to_csv(tmp_path / "t.csv", index=False)
    files = [table[:200], tmp_path / "t.csv", shuffled(table[399:]), table[5:9]]
    files.append(pd.concat([table, table[:7]]))
    model = models["answers"]
    assert counted(model, state, files, key=["id", "day"]) == [200, 200, 200, 0, 0]
    assert model.monitor(table[50:500], state).is_repeat
    with pytest.raises(InputError, match="differ, but have the same 'id'"):
        model.monitor(table, state, key="id")
    with pytest.raises(InputError, match="have the 'day', 'id' of rows in batch"):
        model.monitor(table.assign(y="yes"), state)


def test_a_large_overlap_is_refused_until_a_key_is_given(models, state):
    table, model = sales(18_000, 1).reset_index(), models["sales"]
    model.monitor(table[:12_000], state)
    with pytest.raises(InputError, match=r"cannot be told from the new ones.*`key`"):
        model.monitor(table[3000:15_000], state)
    with pytest.warns(StarhullWarning, match="no label of this batch counts"):
        assert counted(model, state, [table[3000:15_000]], key="index") == [0]
    assert counted(model, state, [table[6000:]]) == [3000]


@pytest.mark.parametrize("n_rows", [10_000, 12_000])
def test_a_batch_that_lost_some_labels_has_no_corrections(models, state, n_rows):
    """Among so many rows, some share their short hashes. A warning would fail this."""
    for seed in range(1, 4):
        table = sales(n_rows, seed)
        fewer = labelled(table, table.index > 9)
        assert counted(models["sales"], state, [table, fewer, shuffled(fewer)]) == [n_rows, 0, 0]


@pytest.mark.parametrize("field", ["marks", "labelled"])
def test_a_state_whose_rows_are_damaged_is_refused(models, state, field):
    models["sales"].monitor(sales(100, 1), state)
    document = json.loads(state.read_text())
    document["digests"][0][field] = base64.b64encode(zlib.compress(b"abc")).decode()
    state.write_text(json.dumps(document))
    with pytest.raises(InputError, match="damaged"):
        models["sales"].monitor(sales(100, 2), state)


def test_the_state_stays_small(models, state):
    for seed in range(1, 21):
        table = sales(100_000 if seed > 18 else 11_000, seed)
        models["sales"].monitor(labelled(table, table.index > 0), state)
    assert state.stat().st_size < 30_000
    assert counted(models["sales"], state, [shuffled(sales(11_000, 3))]) == [1]


def test_training_rows_do_not_count(models, state, tmp_path):
    model, table = models["sales"], pd.concat([sales(1000, 0), sales(300, 1)])
    assert counted(model, state, [table[:1100], table]) == [100, 200]
    with pytest.warns(StarhullWarning, match="were fitted"):
        assert counted(model, tmp_path / "s", [shuffled(table[:1100]), table]) == [0, 200]


def test_a_break_in_a_grown_file_is_not_diluted(models, state):
    table = sales(5100, 1).drop(columns="y")
    table.loc[5000:, "x"] += 3
    results = [models["sales"].monitor(file, state) for file in (table[:5000], table, table)]
    assert [result.batch.far_columns for result in results] == [(), ("x",), ("x",)]


def test_monitors_at_once_lose_no_batch(models, state):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda seed: models["sales"].monitor(sales(100, seed), state), range(1, 9)))
    assert len(json.loads(state.read_text())["batches"]) == 8


def test_a_state_of_format_1_knows_its_batches(tmp_path):
    """It has 60 rows of the first table, and the second with 40 labels."""
    model = starhull.load(TABLE.with_name("threshold.starhull"))
    state = shutil.copy(TABLE.with_name("monitor-state-late-labels.json"), tmp_path)
    first, second = loans(90, 1), loans(60, 2)
    files = [shuffled(first[:60]), second, first, second, shuffled(first)]
    assert counted(model, state, files) == [0, 20, 30, 0, 0]
