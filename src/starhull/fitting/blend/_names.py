"""Names each model after its file, and pairs its test file with it by that name."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from starhull._runtime import InputError

MAX_FILES = 100_000
_EXTENSIONS = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|parquet|pq|npy|xls[xmb]?|ods|gz|zst))+$", re.IGNORECASE
)
# Words that say which rows a file holds, and not which model made it.
_ROLE = re.compile(
    r"(?<![^-_. ])(oofs?|out.of.fold|train|val|valid|validation|holdout|test|subs?|submissions?"
    r"|submit|preds?|predictions?|probs?|probas?)([-_. ]+|$)",
    re.IGNORECASE,
)


def expand_patterns(paths: Sequence[Path]) -> list[Path]:
    """Expands `*` and `?`, which some shells leave to the program."""
    expanded = []
    for path in map(Path, paths):
        root = Path(path.expanduser().anchor)
        pattern = str(path.expanduser().relative_to(root)).replace("[", "[[]")
        if not re.search(r"[*?]", pattern) or os.path.lexists(path):
            expanded.append(path)
        elif matches := [match for match in root.glob(pattern) if match.name[0] != "."]:
            expanded += sorted(matches)
        else:
            raise InputError(f"No file matches {path}. Check the pattern.")
    return expanded


def name_files(
    out_of_fold: Sequence[Path], tests: Sequence[Path], saved: Mapping[Path, Iterable[str]]
) -> tuple[dict[str, Path], dict[str, Path]]:
    """Both kinds of file by model. A name takes in as many folders as make it unique.

    `saved` gives the models in each file from `fit --save-predictions`, which has named them.
    """
    parts = [_parts(path) for path in out_of_fold]
    deepest = max(map(len, parts), default=1)
    depths = range(1, deepest)
    depth = next((d for d in depths if len({_key(p[-d:]) for p in parts}) == len(parts)), deepest)
    models, partners = _by_key(out_of_fold, depth), _by_key(tests, depth)
    for path, names in saved.items():
        for name in names:
            other = models.setdefault(_key([name]), (name, path))[1]
            if other != path:
                remedy = "Give only one" if other in saved else f"Rename {other}"
                raise InputError(f"{path} and {other} both hold a model {name!r}. {remedy}.")
    rule = "Name them alike, as oof_x.csv and test_x.csv, oof/x.csv and test/x.csv, or x/oof.csv "
    rule += "and x/test.csv."
    for key, (name, path) in partners.items():
        if key not in models:
            raise InputError(f"{path} is of a model {name!r} that has no out-of-fold file. {rule}")
        if path.resolve() == models[key][1].resolve():
            raise InputError(f"{path} is both an out-of-fold file and a test file. Give it once.")
    for key, (name, path) in models.items():
        if partners and key not in partners:
            raise InputError(f"{path} is of a model {name!r} that has no test file. {rule}")
    return dict(models.values()), {models[key][0]: path for key, (_, path) in partners.items()}


def _by_key(paths: Sequence[Path], depth: int) -> dict[str, tuple[str, Path]]:
    files: dict[str, tuple[str, Path]] = {}
    for path in paths:
        parts = _parts(path)[-depth:]
        if (key := _key(parts)) in files:
            raise InputError(
                f"{files[key][1]} and {path} are both of the model {parts[-1]!r}. Rename one or "
                "leave it out; test predictions go after --test."
            )
        files[key] = "/".join(parts), path
    return files


def _parts(path: Path) -> list[str]:
    *folders, name = Path(os.path.normpath(path.absolute())).parts[1:] or [""]
    parts = (_ROLE.sub("", part).strip("-_. ") for part in (*folders, _EXTENSIONS.sub("", name)))
    return [part for part in parts if part] or ["model"]


def _key(parts: list[str]) -> str:
    return "/".join(parts).casefold()
