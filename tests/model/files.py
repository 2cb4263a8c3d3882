"""The kept model files, and ways to take one apart and put it together."""

import io
import json
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np

# Releases wrote these. They are never written again: a new part gets a new file.
ESTIMATOR = Path(__file__).with_name("format-1.starhull")
TABLE_MODEL = Path(__file__).with_name("members.starhull")
TABLE = Path(__file__).with_name("members.csv")

ROWS = np.array([[0.5, -0.3, 1], [np.nan, 9, 2], [-4, 0.1, 7]])


def unpack(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def repack(path, entries):
    """Write the entries with correct checksums."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return path


def document_of(path):
    return json.loads(unpack(path)["model.json"])


def with_document(source, path, document):
    """A copy of the file at `source`, with other JSON."""
    return repack(path, unpack(source) | {"model.json": json.dumps(document)})


def edit_document(path, changes):
    """Sets fields of the file's JSON in place. A key such as "summary.loss" is in a section."""
    document = document_of(path)
    for route, value in changes.items():
        *sections, key = route.split(".")
        reduce(getitem, sections, document)[key] = value
    return with_document(path, path, document)


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def places(node, route=()):
    """Every value in a JSON document, as its route, its container and its key there."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield (*route, key), node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*route, key))
