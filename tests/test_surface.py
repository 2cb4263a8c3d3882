"""Public names and signatures are frozen. docs/contributing.md says how to add one."""

import ast
from pathlib import Path

from tests.test_docs import EXAMPLE, PAGES
from tools import surface


def test_names_signatures_and_flags_are_as_pinned():
    pinned = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()
    assert list(surface.lines()) == pinned


def test_the_manual_imports_only_public_names():
    examples = (code for page in PAGES for code in EXAMPLE.findall(page.read_text("utf-8")))
    imports = {
        (node.module, alias.name)
        for code in examples
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("starhull")
        for alias in node.names
    }
    public = {(module, name) for module in surface.MODULES for name in surface.names_in(module)}
    public |= {tuple(module.rsplit(".", 1)) for module in surface.MODULES}
    assert imports
    assert imports - public == set()
