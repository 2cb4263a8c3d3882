from ._compile import compile_all as compile_all
from ._estimators import TableClassifier as TableClassifier, TableRegressor as TableRegressor
from ._fit_table import fit_table as fit_table
