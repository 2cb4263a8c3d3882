"""Fails if a package imports from another anything but a name that its `__init__` exports."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1] / "src/starhull"


def exports(package: Path) -> set[str]:
    """A lazy package lists them in its stub."""
    listing = next(filter(Path.exists, (package / "__init__.pyi", package / "__init__.py")))
    imports = (
        n for n in ast.parse(listing.read_text("utf-8")).body if isinstance(n, ast.ImportFrom)
    )
    return {alias.name for node in imports for alias in node.names}


def violations(root: Path) -> Iterator[str]:
    for path in sorted(root.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, package, *inside = [*(prefix + alias.name).split("."), ""]
                is_other = top == "starhull" and package != path.relative_to(root).parts[0]
                if not (is_other and (root / package).is_dir() and any(inside)):
                    continue
                if len(inside) > 2 or inside[0] not in exports(root / package):
                    yield f"{path}:{node.lineno}: {package} does not export {prefix}{alias.name}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(ROOT)) or None)
