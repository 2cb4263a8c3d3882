"""Fitted predictors as plain arrays, and the model file. Nothing here needs scikit-learn."""

from starhull.model._load import load
from starhull.model._predictor import Predictor
from starhull.model._summary import Summary
from starhull.model._table_model import TableModel

__all__ = ["Predictor", "Summary", "TableModel", "load"]
