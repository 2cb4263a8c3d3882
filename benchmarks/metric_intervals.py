"""How often the 95% interval of each metric holds the true value, in simulated test sets.

    python benchmarks/metric_intervals.py [--runs 1000]

The true value is the metric on two million rows. tests/model/test_metric_intervals.py runs a few of
the same cases.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.model.test_metric_intervals import DESIGNS, WORLDS, coverages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    n_runs = parser.parse_args().runs
    for world in WORLDS:
        for design in DESIGNS:
            for n_rows in (200, 2000):
                shares = coverages(world, design, n_rows, n_runs, n_for_truth=2_000_000)
                ordered = sorted(shares, key=shares.__getitem__)
                lowest = ", ".join(f"{name} {shares[name]:.1%}" for name in ordered[:3])
                median = shares[ordered[len(ordered) // 2]]
                print(f"{world:12}{design:10}{n_rows:5}  median {median:.1%}; lowest: {lowest}")


if __name__ == "__main__":
    main()
