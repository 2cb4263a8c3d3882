"""What a blank means in a column that had none in training."""

from dataclasses import replace

import numpy as np

from starhull.tables import TrainingTable

_ROWS_FOR_MEDIAN = 100_000


def with_medians(table: TrainingTable) -> TrainingTable:
    """Gives each full column of numbers or dates its median, as which a blank is then read.

    No learner has seen a blank there, so each would do its own thing: LightGBM would read 0.
    """
    X, features = table.data.columns, list(table.schema.features)
    sample = X.fixed_sample(_ROWS_FOR_MEDIAN)
    for index, feature in enumerate(features):
        is_quantity = feature.categories is None and feature.part is None
        if not is_quantity or feature.is_entity or feature.is_exposure:
            continue
        if feature.median is None and not np.isnan(X.column(index)).any():
            # The halves are added, since the sum of two huge values could overflow.
            median = 2 * float(np.median(sample.column(index) / 2))
            features[index] = replace(feature, median=median)
    return table._replace(schema=replace(table.schema, features=features))
