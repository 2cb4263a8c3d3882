import pytest

from tests.tables.fitting import enough, read


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        return path

    return save


@pytest.fixture
def column(saved):
    """Read cells as the feature x of a CSV file. `X` has a row for each of them."""

    def read_cells(cells, **options):
        lines = (f'"{cells[index]}",{100 + row}\n' for row, index in enumerate(enough(cells)))
        reading = read(saved("x,y\n" + "".join(lines)), task="regression", **options)
        return reading._replace(X=reading.X[: len(cells)])

    return read_cells
