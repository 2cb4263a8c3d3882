import pytest

from starhull.tables._table import open_table
from starhull.tables._training import read_training


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save


@pytest.fixture
def column(saved):
    """Read cells as the feature x of a regression table."""

    def read(cells, **options):
        lines = "".join(f'"{cell}",{100 + row}\n' for row, cell in enumerate(cells))
        table = open_table(saved("x,y\n" + lines), **options)
        return read_training(table, "y", task="regression")

    return read
