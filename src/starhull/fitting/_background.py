"""Making the rows that a model keeps for its explanations."""

import numpy as np

from starhull.fitting._plan import FitPlan
from starhull.graph import Part
from starhull.model import Background, summarise_rows

_MAX_ROWS = 200_000  # To choose from. More would take time from the end of a limit.


def choose_background(plan: FitPlan, predict: Part) -> Background | None:
    """They match the training rows' mean of `predict`, which is in the target's units."""
    if not plan.options.background_rows:
        return None
    data, hashes = plan.table.data, plan.row_hashes
    if len(data) > _MAX_ROWS:
        rows = np.sort(np.random.default_rng(0).choice(len(data), _MAX_ROWS, replace=False))
        data, hashes = data.take(rows), hashes[rows]
    return summarise_rows(
        lambda rows: data.take(rows).matrix(),
        hashes,
        data.target.weights,
        predict,
        plan.table.schema,
        plan.options.background_rows,
        makes_up=not data.columns.keeps_rows,
    )
