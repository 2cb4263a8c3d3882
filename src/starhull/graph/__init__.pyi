from ._codec import decode_graph as decode_graph, encode_graph as encode_graph
from ._combinators import (
    COLUMN_OF_ONES as COLUMN_OF_ONES,
    COLUMN_OF_ZEROS as COLUMN_OF_ZEROS,
    ByPrecision as ByPrecision,
    Chain as Chain,
    Concatenate as Concatenate,
    Mix as Mix,
    PerColumn as PerColumn,
    Product as Product,
    Select as Select,
    WithOffset as WithOffset,
    chain as chain,
    floored_glm_mixture as floored_glm_mixture,
    identity as identity,
    members_of as members_of,
    mixture_graph as mixture_graph,
    probabilities as probabilities,
    relu_network as relu_network,
)
from ._encodings import (
    DATE_PARTS as DATE_PARTS,
    DatePart as DatePart,
    Lookup as Lookup,
    OneHot as OneHot,
    Rank as Rank,
    Spline as Spline,
)
from ._evaluators import (
    Evaluator as Evaluator,
    RowFunction as RowFunction,
    apply_part as apply_part,
    as_prediction as as_prediction,
)
from ._ngrams import count_ngrams as count_ngrams
from ._numeric import (
    LARGEST as LARGEST,
    NA_BITS as NA_BITS,
    NONE_BITS as NONE_BITS,
    Affine as Affine,
    Clip as Clip,
    FillBlanks as FillBlanks,
    Function as Function,
    Impute as Impute,
    Laplacian as Laplacian,
    RadialBasis as RadialBasis,
    Rescale as Rescale,
    Standardize as Standardize,
    Within as Within,
    sum_of_columns as sum_of_columns,
)
from ._packing import OPERATIONS as OPERATIONS, pack as pack
from ._part import (
    BINARY as BINARY,
    UNARY as UNARY,
    Elementwise as Elementwise,
    Gather as Gather,
    InvalidModel as InvalidModel,
    Opaque as Opaque,
    Operations as Operations,
    Part as Part,
    UnknownName as UnknownName,
    parts_of as parts_of,
)
from ._program import (
    MANY as MANY,
    Program as Program,
    SlotValues as SlotValues,
    Step as Step,
    lower as lower,
    probe_rows as probe_rows,
)
from ._text import (
    TextScores as TextScores,
    reading_texts as reading_texts,
    texts_of as texts_of,
    with_texts as with_texts,
)
from ._trees import (
    MAX_BIN_EDGES as MAX_BIN_EDGES,
    NumpyQuota as NumpyQuota,
    SymmetricTrees as SymmetricTrees,
    Trees as Trees,
    find_bins as find_bins,
)
