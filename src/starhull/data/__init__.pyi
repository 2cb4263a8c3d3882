from ._folds import deal_folds as deal_folds
from ._rows import count_rows as count_rows, take as take, take_params as take_params
from ._target import Target as Target
