from ._blur import blurred as blurred, blurred_cells as blurred_cells
from ._columns import (
    BLANK_ROW as BLANK_ROW,
    FeatureColumns as FeatureColumns,
    SplitCache as SplitCache,
    seconds_filling_caches as seconds_filling_caches,
)
from ._dataset import (
    Dataset as Dataset,
    count_rows as count_rows,
    stratified_folds as stratified_folds,
    take_params as take_params,
    take_rows as take_rows,
)
from ._hashes import (
    RowSketch as RowSketch,
    chance_of_repeat as chance_of_repeat,
    count_distinct as count_distinct,
    hash_rows as hash_rows,
    rounded as rounded,
    share_beyond_chance as share_beyond_chance,
    with_targets as with_targets,
    with_values as with_values,
)
from ._outliers import describe_outliers as describe_outliers
from ._reading import (
    check_weights as check_weights,
    class_indices as class_indices,
    distinct_labels as distinct_labels,
    finite_numbers as finite_numbers,
    per_row as per_row,
    read_target as read_target,
    read_values as read_values,
    read_weights as read_weights,
)
from ._sampling import (
    count_unusual as count_unusual,
    sample_rows as sample_rows,
    sampling_chances as sampling_chances,
)
from ._structure import (
    Structure as Structure,
    join_groups as join_groups,
    standard_error as standard_error,
)
from ._target import Target as Target
