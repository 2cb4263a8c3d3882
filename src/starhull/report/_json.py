"""The model for scripts."""

import json
from pathlib import Path

from starhull.model import TableModel


def print_json(model: TableModel, path: Path) -> None:
    """One JSON object in ASCII, so that no name in it can act on a terminal."""
    document = {
        "model": str(path),
        "members": model.summary.members,
        **model.summary.to_json(),
        "schema": model.schema.to_json(),
    }
    print(json.dumps(document, indent=2, allow_nan=False))
