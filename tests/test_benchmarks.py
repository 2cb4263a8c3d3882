"""The benchmarks take too long to run here, so this only checks that they can be imported."""

import ast
import runpy
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "benchmarks"
SCRIPTS = sorted(FOLDER.glob("*.py"))
LOCAL_MODULES = {"starhull", "tests", *(script.stem for script in SCRIPTS)}


@pytest.fixture
def scripts_on_path(monkeypatch):
    """The scripts import each other by short names, which must not outlive the test."""
    monkeypatch.syspath_prepend(FOLDER)
    yield
    for script in SCRIPTS:
        if FOLDER in Path(getattr(sys.modules.get(script.stem), "__file__", "")).parents:
            del sys.modules[script.stem]


@pytest.mark.filterwarnings("ignore")  # The peers' deprecations are not ours to mend.
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_benchmark_can_be_imported(script, scripts_on_path):
    # These come first, as a missing peer would hide them, and some are inside functions.
    for node in ast.walk(ast.parse(script.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("starhull", "tests.")):
            exec(ast.unparse(node), {})
    try:
        runpy.run_path(str(script))
    except ModuleNotFoundError as error:
        if error.name.partition(".")[0] in LOCAL_MODULES:
            raise
        pytest.skip(f"{error.name} is not installed")
