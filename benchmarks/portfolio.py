"""Stores every candidate's predictions once, and learns the portfolio's orders from them.

    python benchmarks/portfolio.py store FOLDER TABLES [--splits=3,4] [--tables=NAME,NAME|others]
    python benchmarks/portfolio.py rules FOLDER
    python benchmarks/portfolio.py learn FOLDER

`store` fits the candidates of the library and of `_trials.py` that FOLDER lacks, on one core. It
takes from half a minute to ten minutes a table. TABLES is the folder that `arena.py` describes, and
its split 0 is refused. `rules` compares ways to choose what ships, and `learn` prints an order for
each kind of table. Those two take seconds. All losses are in percent over a reference, and lower is
better. A regression's loss is the RMSE.
"""

import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from _cases import load_case, tables_named
from _replay import Replay
from _store import store_case

from starhull import StarhullWarning
from starhull.fitting._portfolio import kind_of_table

# These go first whatever is learnt. On tables unlike the stored ones, nothing may come near them.
FIRST = {
    "short": ["linear", "spline", "kernel"],
    "medium": ["linear", "spline"],
    "large": ["linear", "lightgbm", "sparse_linear", "network_plain"],
}
OTHER_KINDS_SHARE = 0.3  # Tables of other kinds count this much in all, which steadies an order.


def table_weights(cases):
    """Each table counts once, however many of its splits are stored."""
    counts = Counter(case.table for case in cases)
    return np.array([1 / counts[case.table] for case in cases]) / len(counts)


def losses(case, shipped):
    """The logarithms of the out-of-fold and test losses, in percent."""
    return 100 * np.log([case.risk(shipped), case.test_loss(shipped)])


def measure(cases, names):
    """The means of those two, and of the seconds."""
    figures = [[*losses(c, s := c.star(names)), c.seconds(names, s)] for c in cases]
    return table_weights(cases) @ figures


def learn_order(first, own, others):
    """Removes the candidate that gains least for its time, again and again, and reverses that.

    Out-of-fold losses favour any further candidate, and test losses are noisy, so both count.
    """
    names, removed = sorted({name for case in own for name in case.fits}), []
    shares = [[case.seconds([name]) / case.seconds(names) for name in names] for case in own]
    costs = dict(zip(names, table_weights(own) @ shares, strict=True))
    weights = [*table_weights(own), *(OTHER_KINDS_SHARE * table_weights(others))]
    while gains := {name: 0.0 for name in names if name not in first}:
        for case, weight in zip(own + others, weights, strict=True):
            for name in gains.keys() & dict(shipped := case.star(names)):
                without = case.star([other for other in names if other != name])
                gains[name] += weight * np.mean(losses(case, without) - losses(case, shipped))
        removed.append(min(gains, key=lambda name: (gains[name] / costs[name], -costs[name])))
        names.remove(removed[-1])
    return first + removed[::-1]


def learn(cases):
    """The column "held out" scores each third of the tables with an order learnt on the rest."""
    kinds = {case: kind_of_table(case.n_rows, case.is_encoded) for case in cases}
    for kind in sorted(set(kinds.values())):
        own, others = ([c for c in cases if (kinds[c] == kind) == is_own] for is_own in (1, 0))
        tables, order = sorted({case.table for case in own}), learn_order(FIRST[kind], own, others)
        reference, lengths = measure(own, order), range(1, len(order) + 1)
        lines = pd.DataFrame(
            [measure(own, order[:n]) - [*reference[:2], 0] for n in lengths],
            index=order,
            columns=["out of fold", "test", "seconds"],
        ).assign(**{"held out": -reference[1]})
        for third in (tables[start::3] for start in range(3)):
            learnt = learn_order(FIRST[kind], [c for c in own if c.table not in third], others)
            scored, share = [case for case in own if case.table in third], len(third) / len(tables)
            lines["held out"] += [share * measure(scored, learnt[:n])[1] for n in lengths]
        print(f"{kind}, {len(tables)} tables, over all the candidates together:")
        print(lines.round(2).to_string(), end="\n\n", flush=True)


def rules(cases):
    """TabArena's errors, over those of the star without a bag."""
    errors = pd.DataFrame(
        {
            "star": case.test_error(case.star(case.fits, bag_size=1)),
            "winner": case.test_error(case.average(case.fits, 1)),
            **{f"bag of {n}": case.test_error(case.star(case.fits, n)) for n in (2, 3, 5)},
            "folds, not refits": case.test_error(case.star(case.fits, 1), "test_by_fold"),
            "greedy, of any size": case.test_error(case.average(case.fits, 25, repeats=True)),
        }
        for case in cases
    )
    excess = 100 * np.log(errors.div(errors["star"], axis=0))
    by_table = excess.groupby([case.table for case in cases]).mean()
    print(by_table.agg(["mean", "sem", "median"]).T.round(2).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore", StarhullWarning)  # Of categories that only test rows have.
    command, folder, *words = sys.argv[1:]
    if command == "store":
        options = dict(word.split("=") for word in words[1:])
        if 0 in (splits := list(map(int, options.get("--splits", "3").split(",")))):
            sys.exit("Split 0 is kept for scoring. Choose from 1 to 8.")
        for split in splits:
            for table in tables_named(words[0], options.get("--tables")):
                store_case(load_case(words[0], table, split), folder)
    else:
        {"learn": learn, "rules": rules}[command](list(map(Replay, sorted(Path(folder).iterdir()))))
