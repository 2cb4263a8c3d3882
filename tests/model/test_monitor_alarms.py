"""The monitor is quiet while nothing has changed, and loud when something breaks."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import starhull
from starhull import InputError
from starhull.cli import main
from tests.model.files import TABLE
from tests.worlds import fit, loans

pytestmark = pytest.mark.filterwarnings("ignore:Categories unseen")


@pytest.fixture
def check(tmp_path):
    """Monitors each table with a state of its own."""
    paths = (tmp_path / f"{number}.json" for number in range(10**6))
    return lambda model, table, **options: model.monitor(table, next(paths), **options)


def days(first, count, seed):
    """Sixty shops a day. The weather and a promotion are the same for all of them."""
    rng, dates = np.random.default_rng(seed), pd.date_range(first, periods=count)
    heat = 12 - 10 * np.cos(dates.day_of_year / 58) + 3 * rng.normal(size=count)
    daily = {"date": dates, "month": dates.month, "weekday": dates.day_name(), "heat": heat}
    daily |= {"rain": rng.exponential(4, count) * (rng.random(count) < 0.3)}
    table = pd.DataFrame(daily | {"promotion": rng.random(count) < 0.2})
    table = table.loc[table.index.repeat(60)].reset_index(drop=True)
    table["price"] = rng.uniform(5, 9, len(table))
    noise = 3 * rng.normal(size=len(table))
    return table.assign(sold=50 + table.heat + 5 * table.promotion - table.price + noise)


@pytest.mark.parametrize("clue", ["time", "date", "order", "calendar"])
def test_the_calendar_is_no_drift_and_a_break_in_it_is(clue, tmp_path, check):
    table, later = days("2021-01-01", 365, 0), days("2022-01-01", 365, 1)
    table = table if clue == "order" else table.sample(frac=1, random_state=0)
    table = table if clue in ("time", "date") else table.drop(columns="date")
    model = fit(table, family="linear", time="date" if clue == "time" else None)
    periods = [later[60 * day : 60 * (day + n)] for n in (1, 7, 30) for day in range(0, 330, 41)]
    assert not any(check(model, batch).alarm for batch in periods)
    assert len(model.predict(later[:60]))
    week = later[10_000:10_420]
    is_broken = np.arange(420) % 10 == 0
    for name, value in (("heat", 120), ("month", 99), ("weekday", "?"), ("rain", None)):
        batch = week.assign(**{name: week[name].mask(is_broken, value)})
        assert check(model, batch).batch.far_columns == (name,)
    assert check(model, week.assign(price=week.price + 3)).batch.far_columns == ("price",)


def test_a_loss_that_swings_with_the_seasons_is_no_rise(tmp_path, check):
    def year(first, seed, noise=6.0):
        table = days(first, 365, seed).drop(columns="date")
        errors = noise * np.random.default_rng(seed).normal(size=len(table))
        return table.assign(sold=table.sold + errors * table.month.isin([7, 8]))

    model = fit(year("2021-01-01", 0), family="linear", independent=True)
    later = year("2022-01-01", 1)
    assert not any(model.monitor(rows, tmp_path / "s").alarm for _, rows in later.groupby("month"))
    assert check(model, year("2022-01-01", 1, noise=10.0).sample(4000, random_state=0)).alarm


def test_months_and_campaigns_that_are_still_to_come_are_no_drift(check):
    table = days("2021-01-01", 365, 0).drop(columns="date")
    table.insert(0, "campaign", [f"c{row // 900}" for row in table.index])
    model = fit(table[table.month < 10], family="linear", independent=True)
    assert not check(model, table[-420:]).alarm


def schools(count, seed, size=50):
    rng = np.random.default_rng(seed)
    school = np.arange(count).repeat(size)
    funds, level = rng.lognormal(0, 0.7, count)[school], rng.normal(size=count)[school]
    kind, mark = rng.choice(list("abcd"), count)[school], level + rng.normal(size=len(school)) / 2
    table = {"school": [f"s{seed}-{s}" for s in school], "funds": funds, "kind": kind, "mark": mark}
    noise = rng.normal(size=count)[school] + rng.normal(size=len(school))
    return pd.DataFrame(table | {"y": funds + mark + noise})


def test_a_few_large_groups_are_no_drift(check):
    model = fit(schools(100, 0), family="linear", group="school")
    for seed in range(1, 31):
        batch = schools(5, seed)
        assert not check(model, batch if seed % 2 else batch.drop(columns="school")).alarm
        assert len(model.predict(batch))
    broken = batch.assign(mark=batch.mark.mask(batch.index % 10 == 0, 99))
    assert check(model, broken).batch.far_columns == ("mark",)
    many = schools(100, 40, size=5)
    assert check(model, many.assign(mark=many.mark + 2)).batch.far_columns == ("mark",)


def test_new_ids_are_no_drift_where_known_ones_are_a_feature(check):
    def ratings(first, seed):
        rng, user = np.random.default_rng(seed), np.arange(150).repeat(20)
        x = rng.normal(size=3000)
        y = x + 1.5 * rng.normal(size=150)[user] + rng.normal(size=3000)
        return pd.DataFrame({"user": [f"u{first + number}" for number in user], "x": x, "y": y})

    model, batch = fit(ratings(0, 0), family="linear"), ratings(1000, 1)
    assert model.summary.shuffled_loss is not None
    assert not check(model, batch).alarm
    assert len(model.predict(batch))


def customers(count, seed, noise=1.0):
    """Those who come once are noisier than the regulars."""
    rng = np.random.default_rng(seed)
    visits = np.where(rng.random(count) < 0.8, 1, 20)
    customer = np.arange(count).repeat(visits)
    x, error = rng.normal(size=(2, len(customer)))
    y = x + noise * np.where(visits == 1, 3, 1)[customer] * error
    return pd.DataFrame({"customer": customer + 10_000 * seed, "x": x, "y": y})


def test_groups_whose_size_goes_with_their_noise_raise_no_alarm(tmp_path):
    model, state = fit(customers(600, 0), family="linear", group="customer"), tmp_path / "s"
    assert not any(model.monitor(customers(200, seed), state).alarm for seed in range(1, 15))
    assert model.monitor(customers(400, 20, noise=1.6), state).loss_has_risen


def payments(count, seed):
    rng = np.random.default_rng(seed)
    is_fraud = rng.random(count) < 0.01
    amount = rng.normal(size=count) + 3 * is_fraud
    return pd.DataFrame({"amount": amount, "y": np.where(is_fraud, "fraud", "fine")})


def test_a_weighted_sample_stands_for_its_population(check):
    table = payments(100_000, 0)
    table = table[(table.y == "fraud") | (table.index % 100 == 0)]
    table.insert(0, "w", np.where(table.y == "fraud", 1, 100))
    model, batch = fit(table, family="linear", weight="w"), payments(5000, 1)
    for population in (batch, batch.assign(w=1)):
        result = check(model, population)
        assert (result.alarm, result.expected_loss) == (False, model.summary.honest_loss)
        assert len(model.predict(population))
    assert len(model.predict(table))


def pairs(count, seed, largest=30):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, count))
    w = np.where(rng.random(count) < 0.05, largest, 1.0)
    return pd.DataFrame({"a": a, "b": b, "w": w, "y": a + b})


@pytest.mark.parametrize("limits", [None, (-2, 2)])
def test_a_weighted_gain_is_that_of_evaluate(limits, tmp_path):
    halves = [
        (f"x{j}", make_pipeline(make_column_transformer(("passthrough", [j])), Ridge()))
        for j in range(2)
    ]
    model = fit(pairs(600, 0), estimators=halves, weight="w", target_range=limits)
    batches = [pairs(1000, 1, largest=3), pairs(20_000, 2)]
    result = [model.monitor(batch, tmp_path / "s") for batch in batches][-1].batch
    gain = model.evaluate(pd.concat(batches)).certificate.measured_gain
    assert result.measured_gain == pytest.approx(gain)
    assert 0 < result.gain < model.evaluate(pairs(100_000, 3)).certificate.measured_gain


def test_an_estimator_with_weights_is_compared_without_them(check):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "y": rng.normal(size=4000)})
    target = X.x + np.where(X.y > 0, 3, 1) * rng.normal(size=4000)
    estimator = starhull.TableRegressor(family="linear", n_jobs=1)
    model = estimator.fit(X[:1000], target[:1000], np.where(X.y > 0, 0.1, 1)[:1000]).model_
    assert check(model, X[1000:]).batch.n_labelled == 0
    assert not check(model, X.assign(**{model.schema.target: target})[1000:]).alarm


def spending(count, seed, spread=1.2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=count)
    return pd.DataFrame({"x": x, "y": np.exp(0.3 * x + spread * rng.normal(size=count))})


def test_a_noisy_baseline_raises_few_alarms(check):
    models = (fit(spending(500, seed), estimators=[("line", Ridge())]) for seed in range(30))
    later = spending(20_000, 99)
    assert sum(check(model, later).loss_has_risen for model in models) <= 2


def claims(count, seed, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 6))
    table = pd.DataFrame(x, columns=list("abcdef"))
    table["earlier"] = rng.exponential(10, count) * (rng.random(count) < 0.12)
    table["plan"] = np.where(rng.random(count) < 0.56, "basic", "full")
    return table.assign(y=x.sum(axis=1) + table.earlier / 10 + noise * rng.normal(size=count))


@pytest.fixture(scope="module")
def model():
    return fit(claims(3000, 0), family="linear")


@pytest.mark.parametrize(("rise", "n_rows"), [(1.25, 1500), (1.1, 8000)])
def test_a_small_rise_is_found_with_a_tolerance_and_a_baseline(model, check, rise, n_rows):
    options = {"tolerance": 0.02, "baseline": 1.0}
    result = check(model, claims(n_rows, 1, rise**0.5), **options)
    assert (result.loss_has_risen, result.batch.far_columns) == (True, ())
    assert (result.expected_loss, result.tolerated_loss) == (1.0, 1.02)
    assert not check(model, claims(20_000, 2), **options).alarm


def test_the_state_keeps_its_tolerance(model, tmp_path):
    first = model.monitor(claims(60, 1), tmp_path / "s", tolerance=0.05)
    assert model.monitor(claims(60, 2), tmp_path / "s").tolerated_loss == first.tolerated_loss
    with pytest.raises(InputError, match=r"was started with tolerance=0\.05"):
        model.monitor(claims(60, 3), tmp_path / "s", tolerance=0.1)


@pytest.mark.parametrize(("name", "value"), [("a", 12), ("a", -999), ("b", None), ("plan", "new")])
def test_a_break_in_a_tenth_of_the_rows_is_an_alarm(model, check, name, value):
    batch = claims(200, 1).drop(columns="y")
    batch[name] = batch[name].mask(batch.index % 10 == 0, value)
    result = check(model, batch)
    assert (result.batch.far_columns, result.loss_has_risen) == ((name,), False)
    assert not check(model, batch, ignore=name).alarm


@pytest.mark.parametrize("factor", [100, 0])
def test_a_break_in_a_column_of_mostly_zeros_is_an_alarm(model, check, factor):
    batch = claims(2000, 1).drop(columns="y")
    result = check(model, batch.assign(earlier=factor * batch.earlier))
    assert result.batch.far_columns == ("earlier",)


def test_the_command_says_what_moved(model, tmp_path, capsys):
    model.save(tmp_path / "m")

    def run(batch, *options):
        batch.to_csv(tmp_path / "t.csv", index=False)
        files = [f"{tmp_path}/m", f"{tmp_path}/t.csv", f"--state={tmp_path}/s"]
        return main(["monitor", *files, *options]), " ".join(capsys.readouterr().out.split())

    batch = claims(2000, 1).drop(columns="y")
    status, printed = run(batch.assign(plan=np.where(batch.index < 1620, "basic", "full")))
    assert (status, "81% of 'plan' is 'basic', against 5" in printed) == (0, True)
    batch[list("abcdef")] += 0.35
    status, printed = run(batch)
    assert (status, printed.startswith("Alarm: the predictions have shifted.")) == (4, True)
    result = json.loads(run(batch, "--json")[1])
    assert (result["batch"]["far_columns"], result["loss_has_risen"]) == (["prediction"], False)
    assert run(batch, "--ignore", "prediction")[0] == 0


def test_wrong_options_are_refused(tmp_path):
    model = starhull.load(TABLE.with_name("threshold.starhull"))
    for options in ({"ignore": "incme"}, {"key": "id"}, {"tolerance": -1}, {"baseline": 0}):
        with pytest.raises(InputError, match=r"incme|'id'|tolerance|baseline"):
            model.monitor(loans(60), tmp_path / "s", **options)
    assert not (tmp_path / "s").exists()
