"""Tables in, float matrices out: reading, the schema, encoding and CSV output."""

from starhull.tables._features import Feature
from starhull.tables._schema import Column, Schema
from starhull.tables._table import Table, open_table
from starhull.tables._training import TrainingData, read_training
from starhull.tables._write import write_csv

__all__ = [
    "Column",
    "Feature",
    "Schema",
    "Table",
    "TrainingData",
    "open_table",
    "read_training",
    "write_csv",
]
