"""Fails if a package reaches into another: for a name that it does not export, or a private one."""

import ast
import sys
from collections import defaultdict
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


def unexported_imports(root: Path) -> Iterator[str]:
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


def private_attributes(root: Path) -> Iterator[str]:
    """Without types, an attribute is another package's if only another package defines it."""
    trees = {path: ast.parse(path.read_text("utf-8")) for path in sorted(root.rglob("*.py"))}
    homes = defaultdict(set)
    for path, tree in trees.items():
        for name in _attributes_defined(tree):
            homes[name].add(path.relative_to(root).parts[0])
    for path, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute | ast.keyword):
                name = node.attr if isinstance(node, ast.Attribute) else node.arg or ""
                is_private = name.startswith("_") and not name.endswith("__")
                if (
                    is_private
                    and homes[name]
                    and path.relative_to(root).parts[0] not in homes[name]
                ):
                    yield f"{path}:{node.lineno}: {name} is private to {min(homes[name])}"


def _attributes_defined(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), ctx=ast.Store()):
                yield node.attr
            case ast.ClassDef():
                for member in node.body:
                    match member:
                        case (
                            ast.FunctionDef(name=name)
                            | ast.AnnAssign(target=ast.Name(id=name))
                            | ast.Assign(targets=[ast.Name(id=name)])
                        ):
                            yield name


if __name__ == "__main__":
    sys.exit("\n".join([*unexported_imports(ROOT), *private_attributes(ROOT)]) or None)
