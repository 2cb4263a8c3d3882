from ._categories import IDENTIFIER_NAME as IDENTIFIER_NAME, TOKEN as TOKEN
from ._cells import Cells as Cells
from ._codebook import (
    ANSWERS as ANSWERS,
    UNSEEN as UNSEEN,
    Codebook as Codebook,
    folded as folded,
    meaning as meaning,
    trimmed as trimmed,
)
from ._distinct import DistinctCells as DistinctCells
from ._encoding import (
    ColumnReader as ColumnReader,
    look_up as look_up,
    read_numbers as read_numbers,
)
from ._features import (
    ColumnEncoding as ColumnEncoding,
    Feature as Feature,
    in_both_precisions as in_both_precisions,
    without_numbers as without_numbers,
)
from ._frame import Frame as Frame
from ._grammar import TIME as TIME
from ._inference import (
    describe_code as describe_code,
    feature_values as feature_values,
    read_feature as read_feature,
)
from ._missing import FarCodes as FarCodes, Marks as Marks
from ._open import open_table as open_table
from ._read_options import (
    NOT_STORED as NOT_STORED,
    ReadOptions as ReadOptions,
    as_header as as_header,
    as_headers as as_headers,
)
from ._record import RecordReader as RecordReader
from ._roles import (
    ColumnKinds as ColumnKinds,
    Roles as Roles,
    TableRows as TableRows,
    exposed_rows as exposed_rows,
    read_roles as read_roles,
)
from ._schema import Column as Column, Label as Label, Schema as Schema
from ._table import ParsedTable as ParsedTable, Table as Table
from ._target import (
    CLASSES_IF_FEW as CLASSES_IF_FEW,
    find_filled_targets as find_filled_targets,
    read_amounts as read_amounts,
    read_target_column as read_target_column,
    refuse_missing_codes as refuse_missing_codes,
    typed_target as typed_target,
)
from ._timeline import Timeline as Timeline, read_timeline as read_timeline
from ._training import (
    TrainingTable as TrainingTable,
    find_decimal as find_decimal,
    find_index_names as find_index_names,
    parse_for_training as parse_for_training,
    read_given_target as read_given_target,
    read_training_rows as read_training_rows,
)
from ._values import text_of as text_of
from ._write import warn_of_apostrophes as warn_of_apostrophes, write_table as write_table
from ._written import (
    EXPLANATIONS as EXPLANATIONS,
    PREDICTIONS as PREDICTIONS,
    SUBMISSION as SUBMISSION,
    out_of_fold_candidates as out_of_fold_candidates,
    out_of_fold_file_kind as out_of_fold_file_kind,
    out_of_fold_headers as out_of_fold_headers,
    table_kind as table_kind,
)
from .data._blur import blurred as blurred, blurred_cells as blurred_cells
from .data._columns import (
    BLANK_ROW as BLANK_ROW,
    FeatureColumns as FeatureColumns,
    SplitCache as SplitCache,
    seconds_filling_caches as seconds_filling_caches,
)
from .data._dataset import (
    Dataset as Dataset,
    count_rows as count_rows,
    take_params as take_params,
    take_rows as take_rows,
)
from .data._hashes import (
    RowSketch as RowSketch,
    as_codes as as_codes,
    chance_of_repeat as chance_of_repeat,
    checksum as checksum,
    count_distinct as count_distinct,
    count_equal as count_equal,
    hash_rows as hash_rows,
    share_beyond_chance as share_beyond_chance,
    with_targets as with_targets,
    with_values as with_values,
)
from .data._outliers import describe_outliers as describe_outliers
from .data._sampling import (
    count_unusual as count_unusual,
    fixed_draw as fixed_draw,
    sample_rows as sample_rows,
    sampling_chances as sampling_chances,
)
from .data._structure import (
    N_PERIODS as N_PERIODS,
    Structure as Structure,
    periods_of as periods_of,
    standard_error as standard_error,
    with_periods as with_periods,
)
