"""The model for scripts."""

import json
from pathlib import Path
from typing import Any

from starhull.model import TableModel


def print_json(model: TableModel, path: Path) -> None:
    """Everything that the model file says of its fit."""
    document = {
        "model": str(path),
        "held_out": None if model.held_out is None else model.held_out.to_json(),
        "members": model.summary.members,
        **model.summary.to_json(),
        "schema": model.schema.to_json(),
    }
    print_object(document)


def print_object(document: dict[str, Any]) -> None:
    """One JSON object in ASCII, so that no name in it can act on a terminal."""
    print(json.dumps(document, indent=2, allow_nan=False))
