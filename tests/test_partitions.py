"""Passes over partitions: their order, what they move, and their results when a worker dies."""

import os

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
from scipy.special import expit

from starhull import LinearClassifier, LinearRegressor, star
from starhull._runtime._dask_arrays import partition
from starhull._runtime._partitions import in_first_part, over_parts


def make_data(n_rows):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=n_rows)
    return truth[:, None] + rng.normal(size=(n_rows, 4)), truth + rng.logistic(size=n_rows) > 0


@pytest.mark.usefixtures("synchronous_dask")
def test_results_merge_in_the_order_of_the_rows():
    rows = da.arange(70, chunks=1)  # Three levels of merging.
    values = 2 * partition(rows, "rows", rows) + 1
    assert over_parts(list, values) == list(range(1, 140, 2))
    assert in_first_part(list, values) == [1]
    assert (values.sum(), values.min(), values.max(), len(values)) == (4900, 1, 139, 70)
    with pytest.raises(TypeError, match="never gathered"):
        np.asarray(values)


JOBS = {
    "classifier": lambda X, y: LinearClassifier().fit(X, y, y + 1.0).score(X, y),
    "regressor": lambda X, y: LinearRegressor().fit(X, y).score(X, y),
    "star": lambda X, y: star(X, y, "squared_error", y + 1.0, max_models=None),
}


@pytest.mark.parametrize("job", JOBS)
def test_nothing_as_long_as_a_partition_leaves_or_reaches_the_client(job):
    sizes = []

    def measuring_scheduler(graph, keys, **_):
        tasks = graph.__dask_graph__() if hasattr(graph, "__dask_graph__") else graph
        result = dask.get(graph, keys)
        (steps,) = (task for key, task in dict(tasks).items() if str(key).startswith("job-"))
        # A block that is a task of its own could be moved from one worker to another.
        assert all("starhull" in str(key) for key in tasks)
        sizes.extend(len(cloudpickle.dumps(message)) for message in (steps, result))
        return result

    X, y = (da.from_array(array, chunks=2000)[1:] + 0 for array in make_data(4000))
    with dask.config.set(scheduler=measuring_scheduler):
        JOBS[job](X, y)
    assert 0 < max(sizes) < 5000


def dying_once(X, folder, n_reads):
    """X, whose first block ends the process of the worker that reads it the nth time."""
    client_process = os.getpid()

    def read(block, block_id=None):
        if block_id[0] == 0 and os.getpid() != client_process:
            count = len(list(folder.iterdir())) + 1
            (folder / str(count)).touch()
            if count == n_reads:
                os._exit(1)
        return block

    return X.map_blocks(read, meta=X._meta)


def test_a_cluster_gives_the_same_bits_although_a_worker_dies(cluster_client, tmp_path):
    X, y = make_data(400)

    def fit_and_mix(X):
        model = LinearClassifier(alpha=0.01).fit(X, y, sample_weight=np.arange(400.0))
        mixture = star(expit(X), y)
        return [*model.coef_[0], model.objective_, model.gap_, *mixture.members, *mixture.weights]

    blocks = da.from_array(X, chunks=(100, -1))
    with dask.config.set(scheduler="synchronous"):
        expected = fit_and_mix(blocks)
    np.testing.assert_allclose(expected, fit_and_mix(X), rtol=1e-6, atol=1e-9)
    with cluster_client.as_current():
        processes = set(cluster_client.run(os.getpid).values())
        # By the fourth read, the workers hold y and the weights, and lose some with the worker.
        assert fit_and_mix(dying_once(blocks, tmp_path, n_reads=4)) == expected
        cluster_client.wait_for_workers(2, timeout=120)
        assert len(processes - set(cluster_client.run(os.getpid).values())) == 1
