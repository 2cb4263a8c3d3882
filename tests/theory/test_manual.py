import re
from operator import attrgetter
from pathlib import Path

import starhull
from starhull.theory import TITLES

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/theory.md").read_text("utf-8")


def test_the_table_names_only_what_exists():
    sources = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    defined = set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
    lines = PAGE.partition("## Results, functions and tests")[2].splitlines()
    rows = [line.split("|")[2:5] for line in lines if line.startswith("| ")][1:]
    assert rows
    for row in rows:
        functions, tests, notes = (re.findall(r"`(.+?)`", cell) for cell in row)
        assert functions
        assert tests
        assert all(attrgetter(name)(starhull) for name in functions)
        assert set(tests) <= defined
        assert {note.split()[-1] for note in notes if "reproduce" in note} <= set(TITLES)


def test_every_experiment_is_described():
    assert set(re.findall(r"^\| `([\w-]+)` \|", PAGE, re.MULTILINE)) == set(TITLES)
