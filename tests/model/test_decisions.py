import numpy as np
import pytest
from sklearn import metrics

import starhull
from starhull import InputError
from starhull.cli import main
from tests.estimators.doubles import ColumnClassifier
from tests.model.files import document_of
from tests.tabular import ALLOW_UNSAVABLE
from tests.worlds import fit, homes, loans

NEW = loans(5000, 1)
IS_BAD = NEW.status == "bad"


@pytest.fixture(scope="module")
def costed():
    return fit(loans(3000), positive="bad", false_negative_cost=9)


@pytest.fixture(scope="module")
def plain():
    return fit(loans(1500))


@ALLOW_UNSAVABLE
@pytest.mark.parametrize(("power", "expected"), [(1, 0.2), (2, 0.04), (0.5, 0.447)])
def test_the_threshold_allows_for_probabilities_that_are_off(power, expected):
    rng = np.random.default_rng(0)
    truth = rng.random(20_000)
    table = {"p": truth**power, "y": np.where(rng.random(20_000) < truth, "yes", "no")}
    options = {"positive": "yes", "false_negative_cost": 4, "independent": True, "n_jobs": 1}
    model = starhull.fit_table(table, "y", estimators=[("p", ColumnClassifier())], **options)
    assert model.summary.threshold == pytest.approx(expected, rel=0.3 if power != 1 else 0.1)


def test_each_score_stands_beside_the_constant_that_does_best_on_it(costed):
    share, constant = IS_BAD.mean(), costed.evaluate(NEW).constant_metrics
    expected = {"accuracy": 1 - share, "cost": min(9 * share, 1 - share), "precision": share}
    assert constant == pytest.approx(constant | expected | {"recall": 1, "roc_auc": 0.5})


def test_the_saved_threshold_decides_and_costs_less(costed, tmp_path):
    costed.save(tmp_path / "m")
    model = starhull.load(tmp_path / "m")
    assert document_of(tmp_path / "m")["version"] == 3
    assert model.summary.threshold == pytest.approx(0.1, abs=0.03)
    for given, threshold in (({}, model.summary.threshold), ({"threshold": 0.3}, 0.3)):
        outcome = model.predict(NEW, **given)
        assert (outcome["prediction"] == "bad").equals(outcome["p_bad"] >= threshold)
    costs = [model.evaluate(NEW, threshold=t).metrics["cost"] for t in (None, 0.5)]
    assert costs[0] < 0.75 * costs[1]


def test_the_scores_of_decisions_match_scikit_learn(costed):
    outcome, predicted = costed.evaluate(NEW), costed.predict(NEW)
    flagged = predicted["prediction"] == "bad"
    assert np.array_equal(
        outcome.confusion, metrics.confusion_matrix(NEW.status, predicted.prediction)
    )
    expected = {
        "accuracy": metrics.accuracy_score(IS_BAD, flagged),
        "balanced_accuracy": metrics.balanced_accuracy_score(IS_BAD, flagged),
        "precision": metrics.precision_score(IS_BAD, flagged),
        "recall": metrics.recall_score(IS_BAD, flagged),
        "average_precision": metrics.average_precision_score(IS_BAD, predicted["p_bad"]),
        "cost": np.mean((flagged & ~IS_BAD) + 9 * (IS_BAD & ~flagged)),
    }
    assert {name: outcome.metrics[name] for name in expected} == pytest.approx(expected)
    assert outcome.metrics["calibration_error"] < 0.02


def test_a_rare_class_is_not_scored_as_a_coin(plain, tmp_path, capsys):
    plain.save(tmp_path / "m")
    NEW.to_csv(tmp_path / "t.csv", index=False)
    assert main(f"evaluate {tmp_path}/m {tmp_path}/t.csv".split()) == 0
    printed = capsys.readouterr().out
    assert printed.startswith("ROC AUC 0.8")
    [line] = (line for line in printed.splitlines() if "Balanced" in line)
    assert "base rate" in line
    assert float(line.split()[-5]) > 0.7
    assert "Actual, and predicted as" in printed


def test_evaluate_starts_with_a_risen_loss(plain, tmp_path, capsys):
    assert not plain.evaluate(NEW).loss_has_risen
    scaled = NEW.assign(income=100 * NEW.income)
    with pytest.warns(starhull.StarhullWarning, match="'income'"):
        outcome = plain.evaluate(scaled)
    assert outcome.loss_has_risen
    assert outcome.metrics["calibration_error"] > 0.03
    starhull.write_report(outcome, tmp_path / "r.html")
    assert "<h1>The loss has risen" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("table", "options", "words"),
    [
        (homes(30), {"false_positive_cost": 2}, "predicts numbers.*task="),
        (loans(200), {"false_positive_cost": -1}, "above 0"),
        (homes(30), {"positive": "bad"}, "predicts numbers"),
        (loans(200), {"false_positive_cost": 2, "positive": "ugly"}, "one of 'bad', 'good'"),
        (loans(200).iloc[:, :3], {"false_positive_cost": 2}, "Say which class"),
        (homes(30), {"background_rows": -1}, "from 0 to 1,000"),
    ],
)
def test_wrong_options_are_refused(table, options, words):
    with pytest.raises(InputError, match=words):
        fit(table, **options)


def test_the_fits_metrics_are_at_the_threshold_that_ships():
    model = fit(loans(4000), family="linear", positive="bad", false_negative_cost=8)
    later = model.evaluate(loans(20_000, 1)).metrics
    for name, slack in (("accuracy", 0.02), ("recall", 0.06), ("precision", 0.04)):
        assert model.summary.metrics[name] == pytest.approx(later[name], abs=slack)
