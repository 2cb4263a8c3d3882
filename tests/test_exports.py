from tools.check_exports import private_attributes, unexported_imports


def test_the_check_finds_private_modules_and_unexported_names(tmp_path):
    for package in ("low", "high"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text("from ._one import shown")
    lines = [
        "from starhull.low import shown",
        "from starhull.high._one import anything",
        "from starhull.low import hidden",
        "from starhull.low._one import shown",
        "import starhull.low._one",
    ]
    (tmp_path / "high/_two.py").write_text("\n".join(lines))
    assert [fault.split(":")[-2] for fault in unexported_imports(tmp_path)] == ["3", "4", "5"]


def test_the_check_finds_another_packages_private_attributes(tmp_path):
    sources = {
        "low": "class A:\n  _field: int\n  def _method(self): self._state = 1\nA()._method()",
        "high": "a._field\na._method()\na._state\nreplace(a, _field=1)\na._replace()\na.__doc__",
    }
    for package, source in sources.items():
        (tmp_path / package).mkdir()
        (tmp_path / package / "_one.py").write_text(source)
    faults = sorted(fault.split(":")[-2] for fault in private_attributes(tmp_path))
    assert faults == ["1", "2", "3", "4"]
