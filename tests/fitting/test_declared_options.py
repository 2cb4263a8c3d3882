"""Each option is declared once, and reaches `fit_table`, the command and the estimators."""

import inspect
import re
from zipfile import ZipFile

import polars as pl
import pytest

from starhull import InputError, TableClassifier, TableRegressor, fit_table, load
from starhull.cli import main

KEYWORDS = {name: p.default for name, p in inspect.signature(fit_table).parameters.items()}


def test_every_keyword_has_help():
    assert sorted(re.findall(r"^(\w+) : ", fit_table.__doc__, re.MULTILINE)) == sorted(KEYWORDS)


def test_every_keyword_but_estimators_is_a_flag(capsys):
    assert main(["fit", "--help"]) == 0
    flags = set(re.findall(r"--([\w-]+)", capsys.readouterr().out))
    without_flag = {name for name in KEYWORDS if name.replace("_", "-") not in flags}
    assert without_flag == {"table", "estimators", "extra_estimators", "n_jobs", "random_state"}
    assert {"jobs", "seed"} < flags


@pytest.mark.parametrize("estimator", [TableClassifier(), TableRegressor()], ids=repr)
def test_the_estimators_have_the_same_defaults(estimator):
    assert estimator.get_params().items() < KEYWORDS.items()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("task", "ranking"),
        ("drop", [None]),
        ("max_weight", float("inf")),
        ("family", "trees"),
        ("false_positive_cost", "2"),
        ("holdout", 20),
        ("target_range", (5, 1)),
        ("target_range", 5),
        ("time_limit", float("nan")),
        ("background_rows", 1.5),
        ("decimal", ";"),
        ("header", True),
        ("keep_rows", "False"),
        ("insecure", "no"),
        ("n_jobs", "2"),
    ],
)
def test_a_wrong_value_is_refused_before_the_table_is_opened(name, value):
    with pytest.raises(InputError, match=f"^`{name}` must be .*, not "):
        fit_table("no such file.csv", "y", **{name: value})


@pytest.mark.parametrize(
    ("typed", "meant"), [("time_limt", "time_limit"), ("seed", "random_state")]
)
def test_an_unknown_keyword_is_named_with_the_one_that_was_meant(typed, meant):
    with pytest.raises(TypeError, match=rf"^fit_table\(\) .* '{typed}'. Did you mean '{meant}'"):
        fit_table("no such file.csv", "y", **{typed: 5})


def test_a_model_file_keeps_the_options_but_not_the_name_of_a_sheet(tmp_path):
    table = pl.DataFrame({"x": range(30), "y": [x / 3 + x % 4 for x in range(30)]})
    table.write_excel(tmp_path / "t.xlsx", worksheet="Layoffs")
    options = {"family": "linear", "random_state": 7, "sheet": "Layoffs", "n_jobs": 1.0}
    fit_table(tmp_path / "t.xlsx", "y", **options).save(path := tmp_path / "m.starhull")
    summary = load(path).summary
    assert (summary.family, summary.seed) == ("linear", 7)
    with ZipFile(path) as archive:
        assert b"Layoffs" not in archive.read("model.json")
