"""`fit_table` on 15 tables of TabArena, beside the published errors of AutoGluon.

    python benchmarks/arena.py TABLES RESULTS [SETTING ...] [--splits=0,3] [--tables=NAME,NAME]

TABLES is a folder with a Parquet file for each table, and an `index.json` that gives its `target`,
its `kind` and the published `errors`. A setting is a number of seconds or "none", and may end in
"+rows" for `keep_rows`. Each fit has one core. Results are kept in RESULTS, and not made again.

Only split 0 has published errors, and it must never be used to choose anything. On other splits,
and on the tables of `--tables=others`, the settings are compared with the first one found.
"""

import json
import sys
import time
import warnings
from pathlib import Path

import pandas as pd
from _cases import arena_index, error, load_case, tables_named
from _tasks import geometric_mean

import starhull


def measure(case, setting):
    seconds, *flags = setting.split("+")
    limit, start = None if seconds == "none" else float(seconds), time.perf_counter()
    model = starhull.fit_table(
        case.train, "target", time_limit=limit, keep_rows="rows" in flags, **case.options
    )
    seconds = time.perf_counter() - start
    found = model.predict(case.test.drop(columns="target"))
    columns = {"regression": 0, "binary": 2, "multiclass": slice(1, None)}[case.kind]
    return {
        "table": case.table,
        "split": case.split,
        "error": error(case.kind, found.iloc[:, columns].to_numpy(), case.test["target"]),
        "seconds": seconds,
        "members": list(model.summary.members),
    }


def report(index, folder):
    results = pd.DataFrame(
        json.loads(path.read_text()) | {"setting": path.parent.name}
        for path in folder.glob("*/*.json")
    )
    is_arena = results["table"].isin(index)
    parts = {
        "Split 0, over AutoGluon's": is_arena & (results["split"] == 0),
        "Other splits": is_arena & (results["split"] > 0),
        "Other tables": ~is_arena,
    }
    for title, rows in ((title, results[chosen]) for title, chosen in parts.items() if any(chosen)):
        errors = rows.pivot(index=["table", "split"], columns="setting", values="error")
        base = errors.iloc[:, 0]
        if title.startswith("Split 0"):
            base = [index[table]["errors"]["autogluon_4h"] for table, _ in errors.index]
        ratios = errors.div(base, axis=0).groupby("table").agg(geometric_mean)
        seconds = rows.groupby(["table", "setting"])["seconds"].mean().unstack()
        ratios.loc["Geometric mean"], ratios.loc["Mean seconds"] = (
            ratios.apply(geometric_mean),
            seconds.mean(),
        )
        print(f"{title}:\n{ratios.round(3).to_string()}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", starhull.StarhullWarning)  # Of categories only in test rows.
    tables, folder, *words = sys.argv[1:]
    options = dict(word.split("=") for word in words if "=" in word)
    for split in map(int, options.get("--splits", "0").split(",")):
        for name in tables_named(tables, options.get("--tables")):
            for setting in (word for word in words if "=" not in word):
                if not (path := Path(folder, setting, f"{name}-{split}.json")).exists():
                    result = measure(load_case(tables, name, split), setting)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(json.dumps(result))
                    print(setting, result, flush=True)
    report(arena_index(tables), Path(folder))
