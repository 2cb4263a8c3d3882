"""The width of the bound on a real mixture's gain, against that of fixed stakes and t m.

The reference is the simplest valid bound: a union over a grid of fixed stakes, with the ceiling
that convexity gives. Samples are drawn from each default fit's test rows, whose mean is then the
truth. A regression's range is taken from all its targets.
"""

import warnings
from math import ceil, log, log2

import numpy as np
from _real import CLASSIFICATIONS, REGRESSIONS, as_matrix, fitted, split

from starhull.mixing import loss_ceiling, range_of_loss
from starhull.mixing.certificates._comparison import bound_mean

ALPHA, RUNS, SIZES = 0.05, 200, (200, 1000, 10_000)


def fixed_stakes(z, ceiling):
    stakes = np.array([0.9, *0.5 ** np.arange(1, ceil(log2(len(z)) / 2) + 1)]) / ceiling
    union = log(len(stakes) / ALPHA) / len(z)
    return min(-np.expm1(np.log1p(-w * z).mean() - union) / w for w in stakes)


def compare(name):
    (_, test, target), model, rng = split(name), fitted(name), np.random.default_rng(0)
    mixture, classes, y = model.document.mixture(), model.schema.classes, test[target]
    y, limits = (y.map(classes.index), None) if classes else (y, (y.min(), y.max()))
    members = model.document.predict_members(as_matrix(model, test))
    members = {key: values if classes else values.clip(*limits) for key, values in members.items()}
    share, loss, y = 1 - model.summary.members[mixture.best], mixture.loss, y.to_numpy()
    if not share:
        return
    z = loss.value(mixture.combine(members), y) - loss.value(members[mixture.best], y)
    size = range_of_loss(loss, limits, len(classes or ()))
    ceiling, cells = loss_ceiling(loss, size, share), []
    for n in SIZES:
        samples = rng.choice(z, (RUNS, n))
        own = np.array([bound_mean(each, ceiling, ALPHA)() for each in samples])
        plain = [fixed_stakes(each, ceiling if classes else share * size) for each in samples]
        ratio = (own.mean() - z.mean()) / (np.mean(plain) - z.mean())
        cells.append(f"{ratio:.2f}, {np.mean(own < z.mean()):.1%} missed")
    print(f"| {name} | {share:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"| Table | Partner's weight | {' | '.join(f'{n:,} rows' for n in SIZES)} |")
    for table in [*REGRESSIONS, *CLASSIFICATIONS]:
        compare(table)
