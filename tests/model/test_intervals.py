import numpy as np
import pandas as pd
import pytest

import starhull
from starhull import InputError
from starhull.cli import main
from starhull.mixing import conformal_quantile
from tests.model.files import TABLE, TABLE_MODEL
from tests.worlds import coverage, fit, homes, loans, series

NEW_HOMES = homes(6000, 1)


@pytest.fixture(scope="module")
def prices():
    return fit(homes(2000))


def is_covered(model, table, level):
    with_ends = model.predict(table, interval=level)
    return table.iloc[:, -1].between(with_ends["lower"], with_ends["upper"]), with_ends


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_one_fit_covers_at_any_level(prices, level):
    covered, with_ends = is_covered(prices, NEW_HOMES, level)
    assert covered.mean() == pytest.approx(level, abs=0.06 * np.sqrt(level * (1 - level)) + 0.003)
    assert with_ends["prediction"].equals(prices.predict(NEW_HOMES)["prediction"])
    assert prices.intervals.kind == "approximate"


def test_the_width_follows_the_noise(prices):
    covered, with_ends = is_covered(prices, NEW_HOMES, 0.9)
    fifths = pd.qcut(NEW_HOMES["size"], 5)
    assert covered.groupby(fifths, observed=True).mean().between(0.84, 0.97).all()
    widths = (with_ends["upper"] - with_ends["lower"]).groupby(fifths, observed=True).mean()
    assert widths.iloc[-1] > 4 * widths.iloc[0]


def test_the_quantile_covers_exchangeable_scores_exactly():
    """Each of 20 scores is the new one in turn: 18 must be at most the others' 90% quantile."""
    scores = np.random.default_rng(0).normal(size=20)
    assert sum(scores[i] <= conformal_quantile(np.delete(scores, i), 0.9) for i in range(20)) == 18
    assert conformal_quantile(scores[:8], 0.9) == np.inf


def test_test_rows_make_them_exact_and_repair_a_shift(prices, tmp_path):
    def noisier(seed):
        table = homes(2000, seed)
        return table.assign(price=table.price + np.random.default_rng(seed).normal(0, 3, 2000))

    prices.save(tmp_path / "m")
    noisier(2).to_csv(tmp_path / "t.csv", index=False)
    assert main(f"evaluate {tmp_path}/m {tmp_path}/t.csv --calibrate {tmp_path}/m".split()) == 0
    model = starhull.load(tmp_path / "m")
    assert (model.intervals.kind, model.intervals.n_rows) == ("exact", 2000)
    assert is_covered(prices, noisier(3), 0.9)[0].mean() < 0.7
    assert is_covered(model, noisier(3), 0.9)[0].mean() == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize(
    ("options", "kind", "n_rows"),
    [
        ({"holdout": 0.4}, "exact", 240),
        ({"holdout": 0.1}, "approximate", 540),
        ({"holdout": 0.4, "group": "street"}, "exact", 120),
        ({"holdout": 0.4, "time": "built"}, "approximate", pytest.approx(240, abs=3)),
    ],
)
def test_a_holdout_calibrates_if_it_can(options, kind, n_rows):
    table = homes(600)
    if "group" in options:
        table.insert(0, "street", np.arange(600) // 2)
    intervals = fit(table, family="linear", **options).intervals
    assert (intervals.kind, intervals.n_rows) == (kind, n_rows)


@pytest.mark.parametrize("log_target", [False, True])
def test_the_ends_stay_in_the_target_s_range(log_target):
    table, new = (t.assign(price=t.price.clip(14, 25)) for t in (homes(500), NEW_HOMES))
    covered, with_ends = is_covered(
        fit(table, target_range=(14, 25), log_target=log_target), new, 0.9
    )
    assert (with_ends["lower"].min(), with_ends["upper"].max()) == pytest.approx((14, 25))
    assert with_ends["prediction"].between(with_ends["lower"], with_ends["upper"]).all()
    assert 0.86 < covered.mean() < 0.96


def test_claims_start_at_zero_and_need_an_exposure():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.random(4000), "years": rng.uniform(0.1, 2, 4000)})
    table["claims"] = rng.poisson(table.years * table.age)
    model = fit(table[:2000], exposure="years")
    assert is_covered(model, table[2000:], 0.9)[0].mean() > 0.88
    with_ends = model.predict(pd.DataFrame({"age": 0.8, "years": [0, 0.2, 2]}), interval=0.9)
    assert with_ends["lower"].tolist() == [0, 0, 0]
    assert with_ends["upper"][0] == 0 < with_ends["upper"][1] < with_ends["upper"][2]
    with pytest.warns(starhull.StarhullWarning, match="too few"):
        with_ends = model.predict(pd.DataFrame({"age": 0.8, "years": [0, 1]}), interval=0.99999)
    assert with_ends["upper"].tolist() == [0, np.inf]


def test_sets_cover_the_rare_class_too():
    new = loans(20_000, 1)
    with_ends = fit(loans(4000)).predict(new, interval=0.9)
    assert [*with_ends] == ["prediction", "p_bad", "p_good", "in_set_bad", "in_set_good"]
    assert with_ends["in_set_bad"][new.status == "bad"].mean() == pytest.approx(0.9, abs=0.04)
    # The common class is nearly always predicted, and a set holds its prediction.
    assert with_ends["in_set_good"][with_ends.prediction == "good"].all()
    assert with_ends["in_set_good"][new.status == "good"].mean() > 0.9


def test_too_high_a_level_has_no_ends(prices):
    with pytest.warns(starhull.StarhullWarning, match=r"too few for a level of 0.9999"):
        with_ends = prices.predict(NEW_HOMES[:1], interval=0.9999)
    assert with_ends.loc[0, ["lower", "upper"]].tolist() == [0, np.inf]
    with pytest.raises(InputError, match=r"between 0 and 1, such as 0.9, not 90"):
        prices.predict(NEW_HOMES[:1], interval=90)


def test_an_old_file_can_be_calibrated():
    model, table = starhull.load(TABLE_MODEL), pd.read_csv(TABLE)
    with pytest.raises(InputError, match="calibrate"):
        model.predict(table, interval=0.8)
    with pytest.warns(starhull.StarhullWarning, match="in every 90% set"):
        calibrated = model.calibrate(table)
    with_ends = calibrated.predict(table, interval=0.8)
    assert (
        np.mean([with_ends[f"in_set_{label}"][row] for row, label in enumerate(table.price)]) >= 0.8
    )


@pytest.mark.parametrize("target", ["class", "number"])
def test_tied_scores_cover_their_own_calibration_rows(target):
    def rows(seed):
        rng = np.random.default_rng(seed)
        sex = rng.choice(["f", "m"], 600)
        y = rng.random(600) < np.where(sex == "f", 0.73, 0.2)
        return pd.DataFrame({"sex": sex, "y": y if target == "class" else 1e3 + y / 3})

    for seed in range(8):
        model = fit(rows(seed), task=None if target == "class" else "regression")
        assert coverage(model.calibrate(rows(seed + 99)), rows(seed + 99)) >= 0.9


def test_uneven_groups_cover_the_rows_and_are_not_called_exact():
    def rows(seed):
        rng = np.random.default_rng(seed)
        sizes = np.where(np.arange(600) % 10, 1, 30)
        group, x = np.repeat(np.arange(600), sizes), rng.normal(size=sizes.sum())
        noise = np.where(sizes[group] > 1, 2, 1) * rng.normal(size=len(x))
        return pd.DataFrame({"shop": group + 1000 * seed, "x": x, "y": x + noise})

    model = fit(rows(0), group="shop", family="linear").calibrate(rows(1))
    assert model.intervals.kind == "approximate"
    assert coverage(model, rows(2)) == pytest.approx(0.9, abs=0.025)


@pytest.mark.parametrize("spread", [0, 0.3], ids=["poisson", "uneven rates"])
def test_the_width_follows_an_exposure_that_was_never_fitted(spread):
    def rows(days, seed):
        rng = np.random.default_rng(seed)
        x, days = rng.random(3000), rng.choice(days, 3000)
        rate = (1 + x) * np.exp(spread * rng.normal(size=3000))
        return pd.DataFrame({"x": x, "days": days, "calls": rng.poisson(rate * days)})

    model = fit(rows([28, 30, 31], 0), exposure="days")
    for days in ([7], [30], [365]):
        assert 0.86 < coverage(model, rows(days, 1)) < 0.97


def test_a_target_that_is_mostly_zero_has_no_negative_prediction_until_it_is_negative():
    def rows(seed, share_negative=0.0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=2000)
        y = 100 * (x + 0.5 * rng.normal(size=2000) - 0.65).clip(0)
        return pd.DataFrame(
            {"x": x, "y": np.where(rng.random(2000) < share_negative, -50 * rng.random(2000), y)}
        )

    model = fit(rows(0), family="linear")
    predicted = model.predict(rows(1), interval=0.9)
    assert predicted["lower"].min() == 0
    assert predicted["prediction"].between(predicted["lower"], predicted["upper"]).all()
    assert coverage(model, rows(1)) > 0.88
    assert coverage(model.calibrate(rows(2, 0.15)), rows(3, 0.15)) == pytest.approx(0.9, abs=0.03)


def test_sets_keep_their_level_on_weak_signal():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(count, 8)), columns=list("abcdefgh"))
        return table.assign(y=0.2 * table.a + rng.logistic(size=count) > 0)

    shares = [coverage(fit(rows(1000, seed)), rows(5000, 99)) for seed in range(8)]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize(
    "rule", [{}, {"positive": "bad", "threshold": 0.01}, {"positive": "good", "threshold": 0.999}]
)
def test_a_set_holds_the_predicted_class(rule):
    model, new = fit(loans(1500), family="linear"), loans(300, 1)
    predicted = model.predict(new, interval=0.5, **rule)
    assert all(row[f"in_set_{row.prediction}"] for _, row in predicted.iterrows())
    for row in (predicted.p_bad.idxmin(), predicted.p_bad.idxmax()):
        one = model.predict_one(new.loc[row].to_dict(), interval=0.5, **rule)
        assert one == pytest.approx(predicted.loc[row].to_dict())


def test_a_holdout_with_few_of_a_class_keeps_the_approximate_sets():
    table = loans(2000)
    table["status"] = table.status.mask((table.status == "bad") & (table.index % 4 > 0), "good")
    model = fit(table, family="linear", holdout=0.1)
    assert model.intervals.kind == "approximate"
    assert not model.predict(table, interval=0.9)["in_set_bad"].all()


def test_intervals_cover_as_far_ahead_as_was_validated_and_widen_beyond():
    shares = []
    for seed in range(10):
        table = series(720, seed)
        model = fit(table[:600], time="day")
        shares.append(coverage(model, table[600:718]))
    assert np.mean(shares) > 0.87
    later = table.iloc[[0] * 3].assign(day=table.day[599] + pd.to_timedelta([7, 98, 700], "D"))
    with pytest.warns(starhull.StarhullWarning, match="outside the fitted range"):
        predicted = model.predict(later, interval=0.9)
    near, validated, far = predicted["upper"] - predicted["lower"]
    assert near <= validated < far / 2
