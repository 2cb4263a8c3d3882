import os
import subprocess
import sys

import numpy as np
import pytest
from joblib import parallel_config
from joblib.parallel import ThreadingBackend
from sklearn.linear_model import Ridge

from starhull import StarSearchCV

# One worker holds an array in shared memory, and the other never gets a call.
PARENT = """
import os, time
import numpy as np
from starhull.fitting import Workers

def work(array):
    print(os.path.exists(array.filename), flush=True)
    time.sleep(200)

list(Workers(2).map(work, iter([[np.zeros(10**6)]]), [], one_at_a_time=True))
"""


@pytest.mark.skipif(os.name != "posix", reason="Workers watch their parent only on POSIX.")
def test_workers_and_their_memory_go_when_the_parent_is_killed(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT],
        env=os.environ | {"JOBLIB_TEMP_FOLDER": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as parent:
        assert parent.stdout.readline().strip() == b"True"
        parent.kill()
        parent.communicate(timeout=100)  # The pipe closes when the last descendant has gone.
    assert list(tmp_path.iterdir()) == []


class ListsOnly(ThreadingBackend):
    """Like joblib's multiprocessing backend, it cannot yield results as they finish."""

    supports_return_generator = False


@pytest.mark.parametrize("time_limit", [None, 1000])
def test_a_backend_that_returns_only_lists(time_limit):
    X = np.random.default_rng(0).normal(size=(40, 2))
    search = StarSearchCV(Ridge(), {"alpha": [0.1, 10, 100]}, cv=3, time_limit=time_limit)
    expected = search.fit(X, X[:, 0]).cv_results_["mean_test_score"]
    with parallel_config(ListsOnly(), n_jobs=2):
        scores = search.fit(X, X[:, 0]).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(scores, expected)
