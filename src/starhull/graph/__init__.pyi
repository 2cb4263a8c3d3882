from ._building import chain as chain, probabilities as probabilities, relu_network as relu_network
from ._codec import decode as decode, encode as encode
from ._combinators import (
    Chain as Chain,
    Concatenate as Concatenate,
    Mix as Mix,
    PerColumn as PerColumn,
    Select as Select,
)
from ._encodings import Lookup as Lookup, OneHot as OneHot, Rank as Rank, Spline as Spline
from ._numeric import (
    Affine as Affine,
    Clip as Clip,
    Impute as Impute,
    Laplacian as Laplacian,
    Link as Link,
    RadialBasis as RadialBasis,
    Rescale as Rescale,
    Standardize as Standardize,
)
from ._part import Part as Part, UnknownName as UnknownName
from ._symmetric_trees import SymmetricTrees as SymmetricTrees, find_bins as find_bins
from ._trees import Trees as Trees
