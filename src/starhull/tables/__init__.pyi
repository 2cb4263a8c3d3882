from ._cells import Cells as Cells
from ._features import meaning as meaning
from ._inference import _IDENTIFIER_NAME as _IDENTIFIER_NAME
from ._labelled import Labelled as Labelled, read_labelled as read_labelled
from ._roles import Roles as Roles, RoleValues as RoleValues, read_roles as read_roles
from ._schema import Column as Column, Label as Label, Schema as Schema
from ._split import (
    data_rows as data_rows,
    draw_rows as draw_rows,
    filled_rows as filled_rows,
    only_rows as only_rows,
)
from ._table import Table as Table, listing as listing, open_table as open_table
from ._target import logarithms as logarithms, read_target as read_target
from ._training import TrainingData as TrainingData, read_training as read_training
from ._write import is_formula as is_formula, write_csv as write_csv
