"""Peak memory and time of `starhull blend`, on files that it writes and then deletes.

Usage: python benchmarks/blend.py FORMAT FILES ROWS, where FORMAT is npy, parquet or csv.

The memory that the command needs is what it allocates, which is sampled from Linux's /proc. Its
resident set also counts the cached pages of its scratch file, which the system may take back.
"""

import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl


def write_files(folder, suffix, n_files, n_rows):
    """Noisy views of one signal, as float32. Tables hold ids, and every other one is shuffled."""
    rng = np.random.default_rng(0)
    signal = 2 * rng.standard_normal(n_rows, dtype=np.float32)
    noise = rng.standard_normal(2 * n_rows, dtype=np.float32)
    ids = np.arange(n_rows)
    y = (signal + rng.logistic(size=n_rows) > 0).astype(int)
    pl.DataFrame({"id": ids, "y": y}).write_csv(folder / "truth.csv")
    for model, start in enumerate(rng.choice(n_rows, n_files, replace=False)):
        p = 1 / (1 + np.exp(-signal - rng.uniform(0.5, 1.5) * noise[start : start + n_rows]))
        path = folder / f"oof_{model}.{suffix}"
        if suffix == "npy":
            np.save(path, p)
        else:
            frame = pl.DataFrame({"id": ids, "pred": p})
            frame = frame[rng.permutation(n_rows)] if model % 2 else frame
            (frame.write_csv if suffix == "csv" else frame.write_parquet)(path)
        yield path.name


def allocated_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"RssAnon:\s*(\d+)", status)))


def main(suffix, n_files, n_rows):
    with TemporaryDirectory() as folder:
        files = list(write_files(Path(folder), suffix, int(n_files), int(n_rows)))
        size = sum(Path(folder, name).stat().st_size for name in files)
        options = ["--truth", "truth.csv", "--target", "y", "--id", "id", "--json"]
        command, printed = [sys.executable, "-m", "starhull", "blend"], Path(folder, "result.json")
        start, peak = time.perf_counter(), 0
        with printed.open("w") as output:
            process = subprocess.Popen([*command, *files, *options], cwd=folder, stdout=output)
            while process.poll() is None:
                peak = max(peak, allocated_bytes(process))
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        members = json.loads(printed.read_text())["members"]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{n_files} {suffix} files of {n_rows} rows, {size / 1e9:.2f} GB: {peak / 1e9:.2f} GB "
        f"allocated, {1024 * usage.ru_maxrss / 1e9:.2f} GB resident, {seconds:.0f} s, "
        f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU; members {members}"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
