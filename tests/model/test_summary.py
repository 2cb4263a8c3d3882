import json

import pytest

from starhull import ModelFileError
from starhull.model._summary import Summary
from tests.summaries import make_summary


def test_survives_json():
    summary = make_summary()
    assert Summary.from_json(json.loads(json.dumps(summary.to_json()))) == summary
    assert summary.members == {"spline": 0.6, "boosting": 0.4}


@pytest.mark.parametrize("key", make_summary().to_json())
@pytest.mark.parametrize("value", [{}, [[]], float("nan")])
def test_refuses_a_damaged_field(key, value):
    with pytest.raises(ModelFileError, match="damaged"):
        Summary.from_json(make_summary().to_json() | {key: value})


@pytest.mark.parametrize("plain", [None, [], {}, make_summary(leaderboard=()).to_json()])
def test_refuses_what_is_no_summary(plain):
    with pytest.raises(ModelFileError, match="damaged"):
        Summary.from_json(plain)
