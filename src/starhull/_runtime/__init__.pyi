from ._checks import (
    CONFIDENCE as CONFIDENCE,
    NONNEGATIVE as NONNEGATIVE,
    ONE_OR_MORE as ONE_OR_MORE,
    POSITIVE as POSITIVE,
    POSITIVE_OR_INFINITE as POSITIVE_OR_INFINITE,
    SECONDS as SECONDS,
    TWO_OR_MORE as TWO_OR_MORE,
    Check as Check,
    Checked as Checked,
    fraction as fraction,
    number as number,
    one_of as one_of,
    refuse_unknown_keywords as refuse_unknown_keywords,
    whole_number as whole_number,
)
from ._clock import (
    Deadline as Deadline,
    OutOfTime as OutOfTime,
    interrupted_at as interrupted_at,
    now as now,
    raise_if_late as raise_if_late,
)
from ._dask_arrays import (
    align as align,
    as_column as as_column,
    by_rows as by_rows,
    is_dask as is_dask,
    map_rows as map_rows,
    partition as partition,
    partition_column as partition_column,
)
from ._elementary import (
    clip as clip,
    exp as exp,
    log as log,
    log1p as log1p,
    power as power,
    where as where,
)
from ._errors import (
    FLAGS as FLAGS,
    InputError as InputError,
    ModelFileError as ModelFileError,
    StarhullWarning as StarhullWarning,
    UsageError as UsageError,
    counted as counted,
    first_few as first_few,
    in_command as in_command,
    listing as listing,
    option as option,
    warn as warn,
)
from ._files import (
    Destination as Destination,
    FileKind as FileKind,
    check_outputs as check_outputs,
    marked_kind as marked_kind,
    paths_among as paths_among,
    replacing as replacing,
)
from ._jit import (
    inlined as inlined,
    kernel as kernel,
    seconds_compiling as seconds_compiling,
    source_digest as source_digest,
)
from ._json import as_json as as_json, if_finite as if_finite
from ._kernel_cache import (
    cache_folder as cache_folder,
    mark_compiled as mark_compiled,
    was_compiled as was_compiled,
)
from ._partitions import (
    ArrayStats as ArrayStats,
    Deferred as Deferred,
    Partitioned as Partitioned,
    RecordedCall as RecordedCall,
    check_parts as check_parts,
    count_nonzero as count_nonzero,
    in_first_part as in_first_part,
    over_parts as over_parts,
    per_part as per_part,
)
from ._processes import end_with_parent as end_with_parent, exit_on_signals as exit_on_signals
from ._scratch import empty_predictions as empty_predictions
from ._simd import (
    FLOAT64 as FLOAT64,
    WIDTH as WIDTH,
    address_of as address_of,
    difference as difference,
    exponent as exponent,
    gather as gather,
    lane_sum as lane_sum,
    larger as larger,
    load as load,
    load_one as load_one,
    log_argument as log_argument,
    log_exponent as log_exponent,
    log_series as log_series,
    magnitude as magnitude,
    mantissa as mantissa,
    prefetch as prefetch,
    smaller as smaller,
    splat as splat,
    store as store,
)
from ._threads import (
    Pool as Pool,
    SharedChange as SharedChange,
    count_threads as count_threads,
    single_threaded_blas as single_threaded_blas,
    slices as slices,
    split_range as split_range,
)
