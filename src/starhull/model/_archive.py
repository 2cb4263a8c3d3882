"""The model file: a zip of model.json and the .npy arrays that it names."""

import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from starhull import __version__
from starhull._runtime import Destination, FileKind, ModelFileError
from starhull.graph import InvalidModel, Part, UnknownName, decode_graph, encode_graph

Loaded = TypeVar("Loaded")
Builder = Callable[[dict[str, Any], Part], Loaded]
# A section of the document whose entries may hold arrays and parts.
ATTACHMENTS = "attachments"

# Formats 2 and 3 add readings to the schema, and 2 a threshold. A file has the least that it needs.
FORMAT_VERSION = 3
_MANIFEST = "model.json"
_NOT_A_MODEL = "It is not a starhull model file. Give one that `starhull fit` or `save` wrote."
_MAX_BYTES = 4 << 30
_MAX_MANIFEST_BYTES = 64 << 20  # Parsed, JSON can take 30 times its size.
# Our own compression shrinks even zeros less than this.
_MAX_RATIO = 300
_NPY_HEADER_BYTES = 256  # At most.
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


def model_kind(target: str | None) -> FileKind:
    """A saved estimator has no `target`, and is like any other."""
    extensions = (".starhull", ".model", ".bin", ".zip", "")
    advice = "Give a name with .starhull."
    return FileKind(_name(target), extensions, advice, _identify, ModelFileError)


def _name(target: str | None) -> str:
    return "a saved estimator" if target is None else f"a model of {target!r}"


def _identify(path: Path) -> str | None:
    with path.open("rb") as file:
        try:
            document, *_ = _open(file, path.stat().st_size)
            return _name(document.get("schema", {}).get("target"))
        except _DAMAGE_ERRORS:
            return None


def write_archive(
    path: str | os.PathLike[str],
    document: dict[str, Any],
    root: Part,
    force: bool = False,
    inputs: Iterable[Any] = (),
) -> None:
    """Write the file, read it back, and let it replace `path` only if nothing changed.

    A document that needs a later format than 1 gives its "version".
    """
    kind = model_kind(document.get("schema", {}).get("target"))
    destination = Destination(path, kind, force, inputs)
    arrays: dict[str, np.ndarray] = {}
    header = {"format": "starhull", "version": 1, "written_by": __version__}
    manifest = json.dumps(header | _encode(document, root, arrays)).encode()
    # The limits guard against small files that unpack to much, so what is past them is not packed.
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
        _read(scratch, str(path), partial(_encode, arrays=again))
        if not all(np.array_equal(arrays[k], again[k], equal_nan=True) for k in arrays):
            raise ModelFileError(f"{path} did not read back as written. Check the disk.")


def read_archive(path: str | os.PathLike[str], build: Builder[Loaded]) -> Loaded:
    """`build(document, root)` for the file at `path`. Any fault is a ModelFileError."""
    try:
        return _read(Path(path).expanduser(), str(path), build)
    except OSError as error:
        raise ModelFileError(f"Cannot read {path}: {error.strerror}.") from error


def _encode(document: dict[str, Any], root: Part, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    encode = partial(encode_graph, arrays=arrays)
    encoded = {"root": encode(root)}
    return _with_attachments(document, encode) | encoded


def _with_attachments(document: dict[str, Any], convert: Callable[[Any], Any]) -> dict[str, Any]:
    if ATTACHMENTS not in document:
        return document
    converted = {
        name: {key: convert(value) for key, value in fields.items()}
        for name, fields in document[ATTACHMENTS].items()
    }
    return document | {ATTACHMENTS: converted}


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


def _read(path: Path, shown: str, build: Builder[Loaded]) -> Loaded:
    with path.open("rb") as file:
        try:
            return _interpret(file, path.stat().st_size, build)
        except _DAMAGE_ERRORS as error:
            cause = str(error) if isinstance(error, ModelFileError) else "it cannot be unpacked"
            if isinstance(error, InvalidModel) or not isinstance(error, ModelFileError):
                cause = f"It is damaged or cut short ({cause}). Copy or save it again."
            raise ModelFileError(f"Cannot use {shown}. {cause}") from error


def _open(file: BinaryIO, size: int) -> tuple[dict[str, Any], ZipFile, dict[str, ZipInfo]]:
    """The document, the archive, and its other entries."""
    if not b"PK\x03\x04".startswith(file.read(4)):
        raise ModelFileError(_NOT_A_MODEL)
    archive = ZipFile(file)
    unread = {entry.filename: entry for entry in archive.infolist()}
    if _MANIFEST not in unread:
        if "arrays/0.npy" in unread:
            raise InvalidModel(f"it lacks {_MANIFEST}")
        raise ModelFileError(_NOT_A_MODEL)
    _check_sizes(unread, size)
    document = json.loads(_unpack(archive, unread.pop(_MANIFEST)))
    if not isinstance(document, dict) or document.get("format") != "starhull":
        raise ModelFileError(_NOT_A_MODEL)
    return document, archive, unread


def _interpret(file: BinaryIO, size: int, build: Builder[Loaded]) -> Loaded:
    document, archive, unread = _open(file, size)
    writer = document["written_by"]
    upgrade = f"starhull {writer} wrote it, and this is {__version__}. Upgrade starhull."
    if document["version"] > FORMAT_VERSION:
        raise ModelFileError(f"It is in a newer format: {upgrade}")
    try:
        decode = partial(decode_graph, read_array=partial(_array, archive, unread))
        return build(_with_attachments(document, decode), decode(document["root"]))
    except UnknownName as error:
        if writer == __version__:
            raise
        raise ModelFileError(f"It holds {error}: {upgrade}") from None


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
    # Other methods cannot be told to stop at the declared size.
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise InvalidModel("its compression is not deflate")
    with archive.open(entry) as packed:
        return packed.read(entry.file_size + 1)


def _array(archive: ZipFile, unread: dict[str, ZipInfo], name: str) -> np.ndarray:
    """Each entry is read at most once, so the unpacked size bounds the memory."""
    content = _unpack(archive, unread.pop(name))
    match = _NPY_HEADER.match(content)
    if match is None:
        raise InvalidModel(f"{name} is not an array of numbers")
    shape = [int(length) for length in match["shape"].replace(b",", b" ").split()]
    return np.frombuffer(content, match["dtype"].decode(), offset=match.end()).reshape(shape)
