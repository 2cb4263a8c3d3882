from ._evaluation import Evaluation as Evaluation, evaluate_predictions as evaluate_predictions
from ._findings import Findings as Findings, RowSample as RowSample, Scored as Scored
from ._fresh import certify_fresh as certify_fresh
from ._inputs import (
    as_floats as as_floats,
    as_table as as_table,
    category_codes as category_codes,
    find_text_columns as find_text_columns,
)
from ._load import load as load
from ._predictor import Predictor as Predictor
from ._scoring import Scoring as Scoring
from ._summary import CandidateScore as CandidateScore, Summary as Summary, if_finite as if_finite
from ._table_model import TableModel as TableModel
