"""`star` and a linear model on files larger than the workers' memory: passes, traffic and time.

Run from the repository root: python benchmarks/dask_arrays.py [PARTITIONS [ROWS_IN_EACH]]
"""

import pickle
import resource
import sys
import tempfile
import time

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP

from starhull import LinearClassifier, star
from starhull._runtime._partitions import _Program

WIDTH, WORKER_MEMORY = 50, 700e6
JOBS = {
    "star": lambda X, y: star(X, y, "squared_error"),
    "alpha=1e-6": lambda X, y: LinearClassifier(alpha=1e-6).fit(X, y > 0),
    'alpha="auto"': lambda X, y: LinearClassifier().fit(X, y > 0),
}


def write_data(folder, n_partitions, height):
    """Noisy copies of one signal, which serve both as candidates and as features."""
    rng, shape = da.random.default_rng(0), (n_partitions * height, WIDTH)
    signal = rng.standard_normal(shape[0], chunks=height, dtype="float32")
    noise = rng.standard_normal(shape, chunks=(height, -1), dtype="float32")
    X = signal[:, None] + noise * np.linspace(1, 3, WIDTH, dtype="float32")
    for name, array in {"X": X, "y": signal + rng.logistic(size=shape[0], chunks=height)}.items():
        da.to_npy_stack(f"{folder}/{name}", array)
    return (da.from_npy_stack(f"{folder}/{name}", mmap_mode=None) for name in "Xy")


def count_sent_bytes():
    """Add up every message that this process writes to a socket, heartbeats included."""
    write, TCP.sent = TCP.write, 0

    async def counting(*arguments, **options):
        size = await write(*arguments, **options)
        TCP.sent += size
        return size

    TCP.write = counting


def sent_bytes():
    from distributed.comm.tcp import TCP

    return TCP.sent


def record_passes():
    """A list that gains, for each pass, whether it read X and the bytes of its result."""
    run, passes = _Program.run, []

    def recording(program, merge, parts):
        result = run(program, merge, parts)
        reads_all = parts == slice(None) and any(array.ndim == 2 for array in program.arrays)
        passes.append((reads_all, len(pickle.dumps(result))))
        return result

    _Program.run = recording
    return passes


def numbers(result):
    return result.weights if hasattr(result, "members") else result.coef_


def main(n_partitions=60, height=200_000):
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, tempfile.TemporaryDirectory() as folder:
        X, y = write_data(folder, n_partitions, height)
        print(f"{len(X):,} rows, {X.nbytes / 1e9:.1f} GB, {n_partitions} partitions")
        for job in JOBS.values():  # Compiles the kernels in both workers.
            job(X[:4000].rechunk((1000, -1)), y[:4000])
        count_sent_bytes()  # The client and the scheduler share this process.
        client.run(count_sent_bytes)
        passes, results = record_passes(), {}
        for name, job in JOBS.items():
            passes.clear()
            before, start = sent_bytes() + sum(client.run(sent_bytes).values()), time.perf_counter()
            results[name] = job(X, y)
            seconds = time.perf_counter() - start
            traffic = sent_bytes() + sum(client.run(sent_bytes).values()) - before
            reads, sizes = np.array(passes).T
            print(
                f"{name}: {seconds:.1f} s, {getattr(results[name], 'n_iter_', '-')} iterations, "
                f"{len(passes)} passes, {reads.sum()} over X; {traffic / 1e6:.2f} MB on the wire, "
                f"{traffic / len(passes) / 1e3:.0f} kB a pass; the client got "
                f"{sizes.sum() / 1e3:.1f} kB, at most {sizes.max() / 1e3:.1f} kB at once",
                flush=True,
            )
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
        print(f"Peak memory of a worker: {max(peaks.values()) * 1024 / 1e6:.0f} MB")
        client.close()
        X, y = da.compute(X, y, scheduler="synchronous")
    for name, job in JOBS.items():
        start = time.perf_counter()
        local = numbers(job(X, y))
        difference = abs(numbers(results[name]) - local).max() / abs(local).max()
        print(f"{name} in memory: {time.perf_counter() - start:.1f} s, differs by {difference:.0e}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
