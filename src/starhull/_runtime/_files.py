"""Which files may be written, and atomic writes."""

import errno
import os
import re
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple, NoReturn

from starhull._runtime._errors import InputError, option

# Endings that name no format: versions, dates and the marks of temporary copies.
_NO_FORMAT = re.compile(r"(?!7z)v?\d.*|tmp|temp|bak|new|old|")
_BYTES_TO_FIND_A_MARK = 1 << 16
_STANDARD_STREAM = "-"


class FileKind(NamedTuple):
    """What is written. `extensions` are the endings that are true of it, and "" is none.

    `advice` names them. `identify` says what an existing file is, if it can tell. A file of this
    kind gets this `name`, such as "a starhull report".
    """

    name: str
    extensions: tuple[str, ...]
    advice: str
    identify: Callable[[Path], str | None]
    error: type[InputError] = InputError


class Destination:
    """A path that may be written. Making one checks that, so make it before any work is spent.

    An existing file must be empty or of the same `kind`, unless `force`. It is never one of the
    `inputs`, of which only the paths count. `keyword` is the option that gave the path.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        kind: FileKind,
        force: bool = False,
        inputs: Iterable[Any] = (),
        keyword: str | None = None,
    ) -> None:
        self.path, self._kind = Path(path).expanduser(), kind
        self._remedy = f"Give another path{f' with {option(keyword)}' if keyword else ''}"
        with self._naming_errors():
            if problem := _find_problem(self.path, paths_among(inputs)):
                self._refuse(problem)
            # A link's name and its file's must both be true.
            extensions = {_extension(self.path), _extension(_real(self.path))} - {""}
            if len(extensions) > 1:
                self._refuse(f"it is a link to {_real(self.path).name}")
            self.extension = "".join(extensions)
            if self.extension not in kind.extensions:
                promised = f", not {self.extension}" if self.extension else ""
                problem = f"{option(keyword) if keyword else 'this'} writes {kind.name}{promised}"
                raise kind.error(f"Cannot write {self.path}: {problem}. {kind.advice}")
            holds_data = self.path.exists() and self.path.stat().st_size > 0
            if holds_data and not force and (held := kind.identify(self.path)) != kind.name:
                self._remedy += f", or pass {option('force', True)} to replace it"
                self._refuse(f"it is {held or 'another file'}, not {kind.name}")

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a scratch path, which takes this one's place only if the block succeeds."""
        with self._naming_errors(), replacing(self.path) as scratch:
            yield scratch

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._refuse((os.strerror(error.errno) if error.errno else str(error)).lower())

    def _refuse(self, problem: str) -> NoReturn:
        raise self._kind.error(f"Cannot write {self.path}: {problem}. {self._remedy}.") from None


def check_outputs(inputs: Iterable[Any], force: bool, **outputs: tuple[Any, FileKind]) -> None:
    """Check all the outputs of one job. Each keyword gives a path, or None, and its kind."""
    sources = paths_among(inputs)
    keywords: dict[Path, str] = {}
    for keyword, (path, kind) in outputs.items():
        if path is not None:
            if (earlier := keywords.setdefault(_real(path), keyword)) != keyword:
                raise InputError(
                    f"{option(keyword)} and {option(earlier)} both name {path}. Give each its own "
                    "path."
                )
            Destination(path, kind, force, sources, keyword)


def paths_among(sources: Iterable[Any]) -> tuple[str, ...]:
    """Those that are not frames or None, in a form that outlasts a change of folder."""
    paths = (os.fspath(source) for source in sources if isinstance(source, str | os.PathLike))
    return tuple(path if path == _STANDARD_STREAM else str(_real(path)) for path in paths)


def _extension(path: Path) -> str:
    """The ending that names a format, such as ".csv.gz" for `P.CSV.gz` and "" for `model.v2`."""
    _, *endings = path.name.lower().split(".")
    endings = [ending for ending in endings if not _NO_FORMAT.fullmatch(ending)]
    return "".join(f".{ending}" for ending in endings[-2 if endings[-1:] == ["gz"] else -1 :])


def marked_kind(name: str, extensions: tuple[str, ...], mark: bytes) -> FileKind:
    """Files whose first bytes match the pattern `mark`."""

    def identify(path: Path) -> str | None:
        with path.open("rb") as file:
            return name if re.match(mark, file.read(_BYTES_TO_FIND_A_MARK), re.DOTALL) else None

    advice = f"End the name with {' or '.join(filter(None, extensions))}."
    return FileKind(name, extensions, advice, identify)


def _real(path: str | os.PathLike[str]) -> Path:
    """Unlike `resolve`, this raises nothing for a loop of links."""
    return Path(os.path.realpath(Path(path).expanduser()))


def _find_problem(path: Path, inputs: tuple[str, ...]) -> str | None:
    if str(path) == _STANDARD_STREAM:
        return "only predict, explain and forecast write to standard output"
    folder = _real(path).parent
    if not folder.exists():
        return "its folder does not exist"
    with suppress(FileNotFoundError):
        status = path.stat()
        if not path.is_file():
            return "it is a folder" if path.is_dir() else "it is not an ordinary file"
        if any(os.path.samestat(status, other) for other in _statuses(inputs)):
            return "it is an input, and inputs are never replaced"
        if not os.access(path, os.W_OK):
            return "it is read-only"
    for source in filter(os.path.isdir, inputs):
        if any(parent.samefile(source) for parent in (folder, *folder.parents)):
            return "it is inside a folder that is read as a table"
    TemporaryFile(dir=folder).close()  # The scratch copy goes there.
    return None


def _statuses(inputs: tuple[str, ...]) -> Iterator[os.stat_result]:
    """Of every file that is read, by which a link or another spelling of its path is known."""
    for source in inputs:
        for file in Path(source).rglob("*") if Path(source).is_dir() else [Path(source)]:
            # Standard input may be closed, or no file at all.
            with suppress(OSError, ValueError, AttributeError):
                yield os.fstat(sys.stdin.fileno()) if source == _STANDARD_STREAM else file.stat()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty scratch file that takes the place of `path` only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "It is not an ordinary file", str(path))
    scratch = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        # The file that is replaced may be private, so its copy is until it is whole.
        scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
