from tools.check_exports import violations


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
    assert [found.split(":")[-2] for found in violations(tmp_path)] == ["3", "4", "5"]
