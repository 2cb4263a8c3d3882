"""A kernel's name in numba's cache changes with what it inlines, and with nothing else."""

import ast
import sys
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.extending import is_jitted

import starhull
from starhull._runtime import _jit, source_digest
from starhull.losses import CompiledLoss, PoissonDeviance, Squared  # noqa: F401

PACKAGE = Path(starhull.__file__).parent
WITH_KERNELS = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if "\n@kernel" in path.read_text("utf-8") or "\n@inlined" in path.read_text("utf-8")
]


@pytest.fixture
def edit(monkeypatch):
    """Pretends that a file of the package has another line."""

    def edit(path):
        def source(name):
            return Path(name).read_bytes() + b"# edited" * (Path(name) == path)

        monkeypatch.setattr(_jit, "_source", source)

    return edit


def names_in_kernels(module):
    """The names that the module's compiled functions read, with the attributes of modules."""
    for node in ast.walk(ast.parse(Path(module.__file__).read_text("utf-8"))):
        decorators = [ast.unparse(each) for each in getattr(node, "decorator_list", ())]
        if any(each.startswith(("kernel", "inlined", "overload")) for each in decorators):
            for statement in node.body:
                yield from (each.id for each in ast.walk(statement) if isinstance(each, ast.Name))


@pytest.mark.parametrize("module_name", WITH_KERNELS)
def test_the_digest_sees_every_global_that_a_kernel_reads(module_name, edit, monkeypatch):
    module = import_module(module_name)
    before = source_digest(module_name)
    for name in sorted(set(names_in_kernels(module)) & set(vars(module))):
        value = getattr(module, name)
        home = getattr(value, "__module__", None) or getattr(value, "__name__", "")
        if isinstance(value, int | float | str | tuple | np.ndarray | np.generic):
            with monkeypatch.context() as patch:
                patch.setattr(module, name, "another value")
                assert source_digest(module_name) != before, name
        elif home.startswith("starhull.") and home != "starhull._runtime._elementary":
            edit(Path(sys.modules[home].__file__))
            assert source_digest(module_name) != before, name
            edit(None)


def test_an_edit_elsewhere_keeps_the_digest(edit):
    for module_name in WITH_KERNELS:
        import_module(module_name)
    before = [source_digest(module_name) for module_name in WITH_KERNELS]
    edit(Path(sys.modules[Squared.__module__].__file__))
    assert [source_digest(module_name) for module_name in WITH_KERNELS] == before


def test_a_kernel_is_named_after_its_digest():
    kernels = [
        value
        for module_name in WITH_KERNELS
        for value in vars(import_module(module_name)).values()
        if is_jitted(value) and value.stats.cache_path
    ]
    assert len({kernel.__qualname__.split("_")[-2] for kernel in kernels}) > 10


def test_a_loss_is_compiled_again_after_an_edit_to_its_own_file_only(edit):
    kinds, type_of = (Squared, PoissonDeviance), type(numba.typeof(Squared()))
    before = {kind: type_of(kind) for kind in kinds}
    edit(Path(sys.modules[Squared.__module__].__file__))
    assert [type_of(kind) == before[kind] for kind in kinds] == [False, True]
