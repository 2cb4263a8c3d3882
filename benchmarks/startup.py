"""Start-up costs: a whole `predict` run, and the kernels' one-off compilation for the demo.

Run with `python benchmarks/startup.py`. Exits with status 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TABLE = Path(__file__).resolve().parents[1] / "examples" / "ames.csv"
SMALL_ROWS = 100
REPEATS = 9
COMPILE_TARGET_SECONDS = 15

# Runs the command, then prints how long numba held its compiler lock. That lock also covers
# loading from the cache, so the second run shows what is paid in every process.
TIME_COMPILER = """
import sys
from numba.core import event
from starhull.cli import main
timer, compiled = event.TimingListener(), event.RecordingListener()
with event.install_listener("numba:compiler_lock", timer):
    with event.install_listener("numba:compile", compiled):
        status = main(sys.argv[1:])
print(timer.duration if timer.done else 0.0, len(compiled.buffer) // 2)
sys.exit(status)
"""


def run(arguments, environment):
    """Seconds that a fresh Python process takes, and what it printed."""
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=environment,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    return time.perf_counter() - start, done.stdout


def measure_compiling(model, environment):
    """Fit the demo twice, starting from an empty cache. True if the targets are met."""
    fit = ["-c", TIME_COMPILER, "fit", TABLE, "--target", "Sale_Price", "-o", model]
    fit.append("--log-target")
    runs = []
    for label in ("empty cache", "second run"):
        seconds, printed = run(fit, environment)
        in_numba, functions = map(float, printed.splitlines()[-1].split())
        runs.append((seconds, functions))
        print(
            f"fit, {label:<12}{seconds:6.1f} s, of which {in_numba:.1f} s in numba; "
            f"{functions:.0f} functions compiled"
        )
    # Worker processes compile too, so the cost is the difference between the whole runs.
    return runs[0][0] - runs[1][0] < COMPILE_TARGET_SECONDS and runs[1][1] == 0


def measure_predicting(model, folder, environment):
    """Time whole processes, interleaved. True if `predict` beats importing scikit-learn."""
    small = folder / "small.csv"
    small.write_text("".join(TABLE.read_text().splitlines(keepends=True)[: SMALL_ROWS + 1]))
    predict = f"predict, {SMALL_ROWS} rows"
    baseline = "import sklearn.ensemble"
    commands = {
        baseline: ["-c", baseline],
        predict: ["-m", "starhull", "predict", model, small, "-o", folder / "out.csv"],
        "--help": ["-m", "starhull", "--help"],
    }
    times = {label: [] for label in commands}
    for _ in range(REPEATS):
        for label, arguments in commands.items():
            times[label].append(run(arguments, environment)[0])
    medians = {label: statistics.median(seconds) for label, seconds in times.items()}
    for label, median in medians.items():
        print(f"{label:<25}{median:6.2f} s  {median / medians[baseline]:.2f}x")
    return medians[predict] < medians[baseline]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = folder / "ames.starhull"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        met = [
            measure_compiling(model, environment),
            measure_predicting(model, folder, environment),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
