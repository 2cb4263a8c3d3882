from ._diagnosis import needs_penalty as needs_penalty
from ._estimate import (
    MAX_COEFFICIENTS as MAX_COEFFICIENTS,
    FittedTerms as FittedTerms,
    tabulate as tabulate,
)
from ._table import (
    Coefficient as Coefficient,
    CoefficientTable as CoefficientTable,
    Curve as Curve,
    aligned as aligned,
)
