"""`certify`: its time against `star`'s, and its width and coverage where the risks are known.

Usage, from the repository's root: python benchmarks/certificates.py [speed] [widths]
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from _timing import THREAD_COUNTS, median_seconds, threads
from star import candidates

import starhull

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.mixing.test_coverage import ORACLE, TIED, simulate


def speed():
    for loss, limits in (("log_loss", None), ("squared_error", (-10, 10))):
        matrix, y = candidates(100_000, 100, loss)
        jobs = {"star": partial(starhull.star, matrix, y, loss, target_range=limits)}
        for rows in ("same", "fresh"):
            jobs[rows] = partial(starhull.certify, jobs["star"](), matrix, y, rows)
        for count in THREAD_COUNTS:
            with threads(count):
                seconds = median_seconds(jobs, repeats=5)
            ratios = [
                f"{rows} {seconds[rows] / seconds['star']:.1f}x" for rows in ("same", "fresh")
            ]
            print(f"{loss}, {count} thread(s): {', '.join(ratios)} of {seconds['star']:.3f} s")


def widths():
    for name, world in (("tied", TIED), ("oracle", ORACLE)):
        for n, runs in ((1_000, 200), (10_000, 100), (100_000, 20)):
            for rows in ("same", "fresh"):
                excess_slack, gain_slack, _ = simulate(world, n, rows, runs)
                held = np.sum((excess_slack >= -1e-15) & (gain_slack >= -1e-15))
                print(
                    f"{name}, n = {n}, {rows}: width {excess_slack.mean():.2e}, held {held}/{runs}"
                )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, widths)}
    for name in sys.argv[1:] or parts:
        parts[name]()
