"""The model file: a zip of model.json and the .npy arrays that it names."""

import io
import math
import os
import re
import zlib
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from starhull import __version__
from starhull._runtime import Destination, FileKind, ModelFileError
from starhull.graph import InvalidModel, UnknownName
from starhull.model._document import EstimatorDocument, TableDocument
from starhull.model._json import decode, encode, parse
from starhull.model._migrate import migrate_model
from starhull.tables import Feature, Schema

Document = EstimatorDocument | TableDocument

_VERSION = 3
_HEADER = {"format": "starhull", "version": _VERSION, "written_by": __version__}
_MANIFEST = "model.json"
_NOT_A_MODEL = "It is not a starhull model file. Give one that `starhull fit` or `save` wrote."
_MAX_BYTES = 4 << 30
_MAX_MANIFEST_BYTES = 64 << 20  # Parsed, JSON can take 30 times its size.
# Our own compression shrinks even zeros less than this.
_MAX_RATIO = 300
_NPY_HEADER_BYTES = 256  # No header that we write is longer.
# The only .npy headers that we write. np.load would evaluate a header and allocate what it claims.
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '(?P<dtype>[<>|](b1|i[124]|f[48]))', "
    rb"'fortran_order': False, 'shape': \((?P<shape>[0-9, ]{1,60})\), \} *\n",
    re.DOTALL,
)
# What zipfile, json, NumPy and the parts' constructors raise on bytes that we did not write.
_DAMAGE_ERRORS = (
    ArithmeticError,
    AttributeError,
    BadZipFile,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zlib.error,
)


def model_file_kind(target: str | None) -> FileKind:
    """The kind of file for a model of `target`. All saved estimators, with None, are one kind."""
    extensions = (".starhull", ".model", ".bin", ".zip", "")
    advice = "Give a name with .starhull."
    return FileKind(_name(target), extensions, advice, _identify, ModelFileError)


def _name(target: str | None) -> str:
    return "a saved estimator" if target is None else f"a model of {target!r}"


def _identify(path: Path) -> str | None:
    with path.open("rb") as file:
        try:
            plain, *_ = _open(file, path.stat().st_size)
            return _name(plain.get("schema", {}).get("target"))
        except _DAMAGE_ERRORS:
            return None


def write_document(
    path: str | os.PathLike[str], document: Document, force: bool, inputs: Iterable[Any] = ()
) -> None:
    """Write the file, read it back, and let it replace `path` only if nothing changed."""
    target = document.schema.target if isinstance(document, TableDocument) else None
    destination = Destination(path, model_file_kind(target), force, inputs)
    arrays: dict[str, np.ndarray] = {}
    manifest = encode(_HEADER, document, arrays)
    # The reader refuses a compressed file that unpacks past its limits, as it could be a zip bomb.
    # So a model that large is stored without compression.
    size = len(manifest) + sum(array.nbytes + _NPY_HEADER_BYTES for array in arrays.values())
    method = ZIP_DEFLATED if size <= _MAX_BYTES else ZIP_STORED
    with destination.writing() as scratch:
        with ZipFile(scratch, "w") as archive:
            is_long = len(manifest) > _MAX_MANIFEST_BYTES
            _add(archive, _MANIFEST, manifest, ZIP_STORED if is_long else method)
            for name, array in arrays.items():
                buffer = io.BytesIO()
                np.save(buffer, _narrowest(array), allow_pickle=False)
                _add(archive, name, buffer.getvalue(), method)
        again: dict[str, np.ndarray] = {}
        encode(_HEADER, _read(scratch, str(path)), again)
        if not all(np.array_equal(arrays[k], again[k], equal_nan=True) for k in arrays):
            raise ModelFileError(f"{path} did not read back as written. Check the disk.")


def read_document(path: str | os.PathLike[str]) -> Document:
    """Reads and checks a model file. Any fault is a ModelFileError."""
    try:
        return _read(Path(path).expanduser(), str(path))
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error


def _add(archive: ZipFile, name: str, content: bytes, method: int) -> None:
    # A ZipInfo's date is fixed, so equal models give equal files.
    archive.writestr(ZipInfo(name), content, method, compresslevel=1)


def _narrowest(array: np.ndarray) -> np.ndarray:
    """The same values in the smallest type that holds them. Parts widen them again."""
    for dtype in {"i": ("int8", "int16"), "f": ("float32",)}.get(array.dtype.kind, ()):
        with np.errstate(over="ignore", under="ignore"):
            narrow = array.astype(dtype)
        if np.array_equal(narrow, array, equal_nan=True):
            return narrow
    return array


def _read(path: Path, shown: str) -> Document:
    with path.open("rb") as file:
        try:
            return _interpret(file, path.stat().st_size)
        except _DAMAGE_ERRORS as error:
            cause = str(error) if isinstance(error, ModelFileError) else "it cannot be unpacked"
            if isinstance(error, InvalidModel) or not isinstance(error, ModelFileError):
                cause = f"It is damaged or cut short ({cause}). Copy or save it again."
            raise ModelFileError(f"Cannot use {shown}. {cause}") from error


def _open(file: BinaryIO, size: int) -> tuple[dict[str, Any], ZipFile, dict[str, ZipInfo]]:
    """Returns the parsed JSON, the archive, and its other entries."""
    if not b"PK\x03\x04".startswith(file.read(4)):
        raise ModelFileError(_NOT_A_MODEL)
    archive = ZipFile(file)
    unread = {entry.filename: entry for entry in archive.infolist()}
    if _MANIFEST not in unread:
        if "arrays/0.npy" in unread:
            raise InvalidModel(f"it lacks {_MANIFEST}")
        raise ModelFileError(_NOT_A_MODEL)
    _check_sizes(unread, size)
    plain = parse(_unpack(archive, unread.pop(_MANIFEST)))
    if not isinstance(plain, dict) or plain.get("format") != "starhull":
        raise ModelFileError(_NOT_A_MODEL)
    return plain, archive, unread


def _interpret(file: BinaryIO, size: int) -> Document:
    plain, archive, unread = _open(file, size)
    writer, read_array = plain["written_by"], partial(_array, archive, unread)
    upgrade = f"starhull {writer} wrote it, and this is {__version__}. Upgrade starhull."
    if plain["version"] > _VERSION:
        raise ModelFileError(f"It is in a newer format: {upgrade}")
    try:
        document = _decode(migrate_model(plain, read_array), read_array)
        document.check()
    except UnknownName as error:
        if writer == __version__:
            raise
        raise ModelFileError(f"It holds {error}: {upgrade}") from None
    return document


def _decode(plain: dict[str, Any], read_array: Any) -> Document:
    if (schema := plain.get("schema")) is None:
        return decode(plain, EstimatorDocument, read_array)
    # Elsewhere an unknown field is ignored, but here it could change how a cell is read.
    known = {field.name for field in (*fields(Schema), *fields(Feature))}
    if unknown := set(schema).union(*schema["features"]) - known:
        raise UnknownName(f"the unknown reading {min(unknown)!r}")
    # JSON has no infinity, so a bound that says nothing is stored as null.
    if (held_out := plain.get("held_out")) and held_out["certificate"]["gain"] is None:
        held_out["certificate"]["gain"] = -math.inf
    return decode(plain, TableDocument, read_array)


def _check_sizes(entries: dict[str, ZipInfo], file_size: int) -> None:
    total = sum(entry.file_size for entry in entries.values())
    json_size = entries[_MANIFEST].file_size
    if total > max(_MAX_BYTES, file_size) or json_size > max(_MAX_MANIFEST_BYTES, file_size):
        raise ModelFileError(
            f"It unpacks to {total:,} bytes; a compressed model file holds at most "
            f"{_MAX_BYTES >> 30} GiB, of which {_MAX_MANIFEST_BYTES >> 20} MiB of JSON. Copy or "
            "save it again."
        )
    if total > _MAX_RATIO * file_size + (1 << 24):
        raise InvalidModel(f"its {file_size:,} bytes would unpack to {total:,}")


def _unpack(archive: ZipFile, entry: ZipInfo) -> bytes:
    """Reads an entry, but no more of it than its declared size and one byte."""
    # Other methods cannot be told to stop at the declared size.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InvalidModel("its compression is not deflate")
    with archive.open(entry) as packed:
        return packed.read(entry.file_size + 1)


def _array(archive: ZipFile, unread: dict[str, ZipInfo], name: str) -> np.ndarray:
    """Reads an array. Each entry is read at most once, so the unpacked size bounds the memory."""
    content = _unpack(archive, unread.pop(name))
    match = _NPY_HEADER.match(content)
    if match is None:
        raise InvalidModel(f"{name} is not an array of numbers")
    shape = [int(length) for length in match["shape"].replace(b",", b" ").split()]
    return np.frombuffer(content, match["dtype"].decode(), offset=match.end()).reshape(shape)
