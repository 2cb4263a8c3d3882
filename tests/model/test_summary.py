import json

import pytest

from starhull import ModelFileError
from starhull.model._summary import Status, Summary
from tests.summaries import make_score, make_summary


def test_survives_json():
    summary = make_summary()
    assert Summary.from_json(json.loads(json.dumps(summary.to_json()))) == summary
    assert summary.members == {"spline": 0.6, "boosting": 0.4}


@pytest.mark.parametrize("key", make_summary().to_json())
@pytest.mark.parametrize("value", [{"a": []}, [[]], float("nan")])
def test_refuses_a_damaged_field(key, value):
    with pytest.raises(ModelFileError, match="damaged"):
        Summary.from_json(make_summary().to_json() | {key: value})


@pytest.mark.parametrize("plain", [None, [], {}, make_summary(leaderboard=()).to_json()])
def test_refuses_what_is_no_summary(plain):
    with pytest.raises(ModelFileError, match="damaged"):
        Summary.from_json(plain)


def test_the_first_releases_sentences_become_statuses_and_warnings():
    late, behind = Status.OUT_OF_TIME.words, Status.FAR_BEHIND.words
    failures = (make_score(f, None, failure=f) for f in (late, behind, "ValueError: no"))
    notes = ("Validated on every row.", "'tax' alone predicts 'price' almost perfectly.")
    plain = make_summary(leaderboard=(make_score("a", 1.0, 1.0), *failures), notes=notes).to_json()
    for added_later in ("warnings", "metrics", "single_metrics"):
        del plain[added_later]
    for line in plain["leaderboard"]:
        del line["status"]
    summary = Summary.from_json(json.loads(json.dumps(plain)))
    assert [line.status for line in summary.leaderboard] == [
        "ok",
        "out_of_time",
        "far_behind",
        "failed",
    ]
    assert (summary.warnings, summary.metrics) == (notes[1:], {})
