import json

import numpy as np
import pytest

import starhull
from starhull import InputError, StarhullWarning
from starhull.cli import main
from tests.model.files import TABLE, TABLE_MODEL
from tests.worlds import fit, homes, loans


@pytest.fixture(scope="module")
def model():
    return fit(loans(2000))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(income=100 * t.income), r"100% of 'income' is above .*against 1%"),
        (lambda t: t.assign(debt=t.debt / 100), "of 'debt' is at most"),
        (
            lambda t: t.assign(debt=t.debt.mask(t.index % 5 < 2)),
            "40% of 'debt' is blank, against 0",
        ),
        (lambda t: t.assign(job="none"), "100% of 'job' is 'none'"),
        (lambda t: t.assign(job=t.job + "s"), "'job' is blank or an unseen category"),
    ],
)
def test_predict_names_a_column_that_is_far(model, change, words):
    with pytest.warns(StarhullWarning) as caught:
        model.predict(change(loans(300, 1)))
    assert caught[-1].message.args[0].count(" of '") == 1
    with pytest.raises(StarhullWarning, match=words):
        raise caught[-1].message


def test_a_blank_column_is_not_taken_for_its_median(model, state):
    batch = loans(300, 1).assign(debt=None).drop(columns="status")
    assert str(model.monitor(batch, state).drift[0]).startswith("100% of 'debt' is blank")


def test_a_word_that_is_read_as_the_median_is_no_blank():
    table = loans(300).assign(debt=lambda t: t.debt.round(2).mask(t.index % 5 < 2, "ND"))
    model = fit(table, family="linear")
    assert len(model.predict(table))
    with pytest.warns(StarhullWarning, match="100% of 'debt' is blank"):
        model.predict(table.assign(debt=None))


def test_a_monotone_column_with_limits_is_not_taken_for_blank():
    """It has no second reading, for its qualifiers. A warning would fail this."""
    table = loans(300)
    table.insert(0, "lead", table.pop("debt").round(2).mask(table.index % 5 == 0, "<0.01"))
    model = fit(table, family="linear", increasing="lead", positive=table.status[0])
    assert len(model.predict(table))
    with pytest.warns(StarhullWarning, match="100% of 'lead' is blank"):
        model.predict(table.assign(lead=None))


def test_predict_is_quiet_on_ordinary_rows_small_batches_and_later_dates(model):
    """A warning would fail this."""
    for seed in range(60):
        assert len(model.predict(loans(50 + 30 * seed, seed + 1)))
    assert len(model.predict(loans(49).assign(income=1e6)))
    table = homes(300)
    assert len(fit(table, family="linear").predict(table.assign(built="2030-01-01")))


def test_a_sorted_table_is_judged_whole(model, monkeypatch):
    monkeypatch.setattr("starhull.tables._table._BATCH_CELLS", 1)
    batches = model.predict_batches(loans(13_000, 1).sort_values("income"))
    assert len(list(batches)) == 4


def test_a_batch_counts_once_in_any_order_or_format(model, state, tmp_path):
    batch = loans(400, 1)
    first, saved = model.monitor(batch, state), state.read_bytes()
    (tmp_path / "again.csv").write_text(batch[::-1].to_csv() + ",,,,\n")
    for again in (batch, tmp_path / "again.csv", batch.drop(columns="status")):
        monitored = model.monitor(again, state)
        assert (monitored.is_repeat, monitored.batch, state.read_bytes()) == (
            True,
            first.batch,
            saved,
        )
    assert not model.monitor(loans(400, 2), state).is_repeat


def test_a_corrected_label_or_an_old_batch_changes_nothing(model, state):
    batch = loans(400, 1)
    model.monitor(batch, state)
    assert model.monitor(loans(200, 2).assign(status="bad"), state).alarm
    with pytest.warns(StarhullWarning, match="counted before with other labels"):
        monitored = model.monitor(
            batch.assign(status=batch.status.mask(batch.index < 9, "bad")), state
        )
    assert (monitored.is_repeat, monitored.alarm) == (True, True)
    for label in ("good", "bad"):  # One row can come again by chance.
        assert not model.monitor(batch[:1].assign(status=label), state).is_repeat


def test_labels_that_come_in_separate_parts_count_once_each(model, state):
    batch = loans(300, 1)
    for is_known in (batch.index < 100, batch.index >= 100, batch.index >= 0):
        monitored = model.monitor(batch.assign(status=batch.status.where(is_known)), state)
    assert [line.n_labelled for line in monitored.batches] == [100, 200]


def test_labels_that_come_late_count_once_each(model, state, tmp_path):
    batch = loans(400, 1)
    known = [batch.assign(status=batch.status.where(batch.index < n)) for n in (0, 150, 150, 400)]
    monitored = [model.monitor(table, state) for table in (*known, known[1])]
    assert [each.is_repeat for each in monitored] == [False, False, True, False, True]
    assert [line.n_labelled for line in monitored[-1].batches] == [0, 150, 250]
    at_once = model.monitor(batch, tmp_path / "other.json").batch
    assert monitored[3].batch.measured_gain == pytest.approx(at_once.measured_gain)


def test_the_command_raises_an_alarm_and_then_recovers(model, state, tmp_path, capsys):
    model.save(tmp_path / "m")

    def run(batch, *options):
        batch.to_csv(tmp_path / "t.csv", index=False)
        status = main(
            ["monitor", f"{tmp_path}/m", f"{tmp_path}/t.csv", f"--state={state}", *options]
        )
        return status, capsys.readouterr().out

    status, printed = run(loans(500, 1))
    assert (status, printed.splitlines()[0]) == (0, "No alarm.")
    flipped = loans(500, 4).replace({"status": {"good": "bad", "bad": "good"}})
    status, printed = run(flipped, "--json", f"--report={tmp_path}/r.html")
    assert (status, json.loads(printed)["loss_has_risen"]) == (4, True)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Alarm: the loss has risen." in page
    assert page.count("<svg") >= 3
    assert run(loans(20_000, 5))[0] == 0
    status, printed = run(loans(100, 6).drop(columns="status").assign(debt=7))
    assert (status, printed.splitlines()[0]) == (4, "Alarm: 1 column has drifted.")


@pytest.mark.parametrize(("limits", "kind"), [(None, "asymptotic"), ((-3, 3), "finite-sample")])
def test_a_real_gain_is_shown_in_the_end(limits, kind, state):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    def rows(count, seed):
        table = homes(count, seed)[["size", "junk"]].assign(junk=homes(count, seed + 99)["size"])
        return table.assign(y=(table["size"] + table["junk"] - 6) * 0.7)

    halves = [
        (f"x{j}", make_pipeline(make_column_transformer(("passthrough", [j])), Ridge()))
        for j in range(2)
    ]
    model = fit(rows(400, 0), estimators=halves, target_range=limits)
    assert not model.monitor(rows(20, 1), state).beats_winner
    monitored = model.monitor(rows(6000, 2), state)
    assert (monitored.beats_winner, monitored.kind) == (True, kind)
    assert monitored.batch.gain < model.evaluate(rows(50_000, 3)).certificate.measured_gain


def test_an_old_file_has_the_tests_and_no_drift(state):
    monitored = starhull.load(TABLE_MODEL).monitor(TABLE, state)
    assert (monitored.drift, monitored.alarm) == ((), False)
    assert np.isfinite(monitored.batch.gain)


def test_a_wrong_state_is_refused_and_left_alone(model, state):
    starhull.load(TABLE_MODEL).monitor(TABLE, state)
    with pytest.raises(InputError, match=r"was started with confidence=0.95"):
        starhull.load(TABLE_MODEL).monitor(TABLE, state, 0.5)
    whole = state.read_bytes()
    for content, words in ((whole, "another model"), (whole[:90], "damaged"), (b"[1]", "damaged")):
        state.write_bytes(content)
        with pytest.raises(InputError, match=words):
            model.monitor(loans(60), state)
        assert state.read_bytes() == content
