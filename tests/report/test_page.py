import pickle
from html.parser import HTMLParser
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics import precision_recall_curve, roc_curve
from sklearn.tree import DecisionTreeRegressor

import starhull
from starhull.cli import main
from starhull.fitting import fit_with_options
from starhull.report import seconds_for_report
from tests.internals import use_clock
from tests.model.files import edit_document
from tests.summaries import save_with_summary
from tests.worlds import fit, loans

MARKUP, MATH, KANJI, LONG = '<script>"&</script>', r"$\oops{$", "価格", "long " * 60 + "name"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(Path(path).read_text("utf-8"))
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)

    def handle_endtag(self, tag):
        if tag == "h1":
            self.heading = self.texts[-1]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(240, 4)), columns=[MARKUP, MATH, KANJI, LONG])
    signal = table[MARKUP] + np.sign(table[MATH]) + random.normal(size=240) / 2
    return table.assign(price=np.exp(signal), w=random.integers(1, 4, 240))


@pytest.fixture(scope="module")
def model(table):
    tree = DecisionTreeRegressor(max_depth=3, random_state=0)
    candidates = [("<b>ridge", Ridge()), ("$tree$", tree)]
    return starhull.fit_table(
        table[:160], target="price", estimators=candidates, weight="w", log_target=True, n_jobs=1
    )


@pytest.fixture(scope="module")
def page(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "fit.html"
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        starhull.write_report(model, path)
        assert dict.__eq__(matplotlib.rcParams, before)
    return Page(path)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing is most of a page's time."""
    monkeypatch.setattr(Figure, "savefig", lambda _, file, **__: file.write("<svg>[plot]</svg>"))


@pytest.fixture
def page_of(tmp_path, undrawn):
    def write(source):
        starhull.write_report(source, tmp_path / "page.html")
        return Page(tmp_path / "page.html")

    return write


def test_the_page_opens_with_the_score_and_keeps_its_order(page):
    parts = [
        "for a constant guess",
        "What drives it",
        "What to watch out for",
        "Predicted log of price",
        "What the model is made of",
        "not a guarantee",
        "Leaderboard",
        "Loss against prediction cost",
        "From the winner to its partner",
        "How the table was read",
        f"UTC by starhull {starhull.__version__} Table Not a file (160 rows",
        "target='price', weight='w', log_target=True",
    ]
    places = [page.text.index(part) for part in parts]
    assert places == sorted(places)
    assert page.tags.count("svg") == 8


def test_the_page_needs_nothing_else(page):
    assert not {"script", "img", "image", "iframe", "a"} & set(page.tags)
    ids = [value for name, value in page.attributes if name == "id"]
    links = {value for name, value in page.attributes if name.endswith(("href", "src"))}
    assert len(ids) == len(set(ids))
    assert links <= {"data:,", *(f"#{name}" for name in ids)}
    assert not [word for word in ("url(", "@import", "http") if word in page.text]


def test_names_stay_text_in_the_tables_and_the_plots(page):
    for name in (MARKUP, MATH, KANJI, "<b>ridge", "$tree$"):
        assert page.texts.count(name) >= 2
    assert LONG in page.texts
    assert any("long" in text and "…" in text for text in page.texts)  # Past three lines.


def test_an_evaluation_is_reported_from_its_own_rows(model, table, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    model.save("m.starhull")
    table[160:].to_csv("new.csv", index=False)
    assert main(["evaluate", "m.starhull", "new.csv", "--report", "new.html"]) == 0
    text, certificate = Page("new.html").text, model.evaluate(table[160:]).certificate
    assert certificate.verdict in text
    assert f"{certificate.risk:#.5g} as shipped. From 80 fresh rows, by their weights" in text
    assert "standard error, on 80 fresh rows" in text


def test_a_model_keeps_no_targets_in_a_file_or_a_pickle(model, tmp_path, undrawn):
    model.save(tmp_path / "m.starhull")
    for copy in (starhull.load(tmp_path / "m.starhull"), pickle.loads(pickle.dumps(model))):
        starhull.write_report(copy, tmp_path / "bare.html")
        assert Page(tmp_path / "bare.html").text.count("A model file keeps no targets") == 1


def test_fit_reports_on_the_rows_that_it_held_out(table, tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    table[[MARKUP, MATH]].assign(dear=table["price"] > 1).to_csv("t.csv", index=False)
    command = "fit t.csv --target dear --holdout 0.25 --max-models 1 --jobs 1 --report r.html"
    limits = []
    use_clock(monkeypatch, lambda: 0.0)
    monkeypatch.setattr(
        "starhull.fitting.fit_with_options",
        lambda table, options, deadline, watch: (
            limits.append(deadline.seconds_allowed)
            or fit_with_options(table, options, deadline, watch)
        ),
    )
    assert main([*command.split(), "--time-limit", "600"]) == 0
    assert limits == [600 - 7 - 0.5]  # Less the page, and starting Python.
    text = Page("r.html").text
    assert "Calibration [plot] From 60 fresh rows" in text
    assert "standard error, on 60 fresh rows" in text
    assert "It has no partner" in text
    assert "Mixture" not in text


def test_blend_reports_what_its_files_can_show(tmp_path, monkeypatch, undrawn):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    y, files = random.normal(size=300), [f"m{index}.npy" for index in range(14)]
    pd.DataFrame({"y": y}).to_csv("truth.csv", index=False)
    for name in files:
        np.save(name, y + random.normal(size=300) / 2)
    options = ["--truth", "truth.csv", "--target", "y", "--report", "b.html"]
    assert main(["blend", *files, *options]) == 0
    text = Page("b.html").text
    assert "Likely, not proven As a heuristic, not a proof" in text
    assert "more candidates" in text
    assert "Residuals [plot]" in text
    assert "Loss against prediction cost" not in text


@pytest.mark.parametrize(
    "command",
    ["fit in.html --target y", "evaluate m in.html", "blend a.npy --truth in.html --target y"],
)
def test_a_bad_path_is_refused_before_any_work(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("in.html").write_text("")
    problems = {
        "no/r.html": "does not exist",
        "in.html": "is an input",
        "r.csv": "End the name with .html",
    }
    for path, problem in problems.items():
        assert main([*command.split(), "--report", path]) == 1
        error = capsys.readouterr().err
        assert problem in error
        assert "--report" in error
    assert [path.name for path in tmp_path.iterdir()] == ["in.html"]


def test_a_failed_page_leaves_the_old_one(model, tmp_path, monkeypatch):
    (path := tmp_path / "r.html").write_text("old")
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        starhull.write_report(model, path, force=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(starhull.InputError, match=r"Cannot write .*r\.html"):
        starhull.write_report(model, tmp_path / "no" / "r.html")


def test_a_time_limit_keeps_time_back_but_never_most_of_it():
    assert [seconds_for_report(limit) for limit in (2, 25, 600)] == pytest.approx([0.7, 3.5, 7])


@pytest.mark.parametrize(
    ("honest_loss", "gain", "sureness"),
    [
        (0.48, "4.00% lower loss", "Likely a real gain"),
        (0.495, "1.00% lower loss", "Could be chance"),
        (0.52, "4.00% higher loss", "Likely a real loss"),
    ],
)
def test_an_estimate_is_judged_against_its_noise(honest_loss, gain, sureness, page_of, tmp_path):
    page = page_of(starhull.load(save_with_summary(tmp_path, honest_loss=honest_loss)))
    assert gain in page.texts
    assert ("Consider max_models=1." in page.text) == (sureness == "Likely a real loss")
    assert "not a guarantee" in page.texts[page.texts.index(sureness) + 1]


def test_only_a_proven_bound_is_called_sure(model, table, page_of, tmp_path):
    held_out = model.evaluate(table[160:]).to_json()
    model.save(path := tmp_path / "m.starhull")

    def texts(**changes):
        certificate = held_out["certificate"] | changes
        edit_document(path, {"held_out": held_out | {"certificate": certificate}})
        return page_of(starhull.load(path)).texts

    assert "95% sure of a gain" in texts(gain=0.1, kind="finite-sample")
    assert "Likely, not proven" in texts(gain=0.1, kind="heuristic")
    assert "Too close to call" in texts(gain=-0.1, kind="finite-sample")


def test_a_model_no_better_than_a_constant_is_not_recommended(page_of, tmp_path):
    page = page_of(starhull.load(save_with_summary(tmp_path, beats_constant=False)))
    assert page.heading.startswith("Not ready")


def test_a_leak_is_named_beside_the_verdict(table, tmp_path, undrawn):
    leaky = table[[MATH, "price"]].assign(copy=table["price"])
    with pytest.warns(starhull.StarhullWarning):
        model = starhull.fit_table(leaky, target="price", estimators=[("ridge", Ridge())], n_jobs=1)
    [doubt] = model.summary.warnings
    assert doubt.startswith("'copy' may have been made")
    starhull.write_report(model, tmp_path / "leak.html")
    assert f"Check this first. {doubt}" in Page(tmp_path / "leak.html").text
    assert "Ship" not in Page(tmp_path / "leak.html").text


def test_fresh_rows_that_the_model_fails_on_change_the_verdict(table, page_of):
    drifted = table[160:].assign(price=lambda rows: 1 / rows["price"])
    options = {"estimators": [("ridge", Ridge())], "log_target": True, "n_jobs": 1}
    model = starhull.fit_table(table[:160], "price", test=drifted, **options)
    assert page_of(model).heading == "Not ready: on fresh rows, a constant guess does as well."


@pytest.fixture
def drawn(monkeypatch, tmp_path):
    """A report's axes, by the label of their x axis."""

    def draw(source):
        axes = {}

        def keep(figure, file, **_):
            axes.setdefault(figure.axes[0].get_xlabel(), figure.axes[0])
            file.write("<svg></svg>")

        monkeypatch.setattr(Figure, "savefig", keep)
        starhull.write_report(source, tmp_path / "page.html")
        return axes

    return draw


def test_the_curves_of_a_class_are_those_of_scikit_learn(drawn):
    model = fit(loans(800), candidates="linear", positive="bad", false_negative_cost=6)
    evaluation = model.evaluate(test := loans(140, 1))
    p, y = model.predict(test)["p_bad"], test["status"] == "bad"
    axes = drawn(evaluation)

    def line(title, label="bad"):
        [points] = (c.get_xydata() for c in axes[title].lines if c.get_label().startswith(label))
        return points

    expected = np.transpose(roc_curve(y, p, drop_intermediate=False)[:2])
    assert line("False positive rate") == pytest.approx(expected)
    precision, recall, _ = precision_recall_curve(y, p)
    assert line("Recall") == pytest.approx(np.transpose([recall, precision])[-2::-1])
    at_threshold = [evaluation.metrics["recall"], evaluation.metrics["precision"]]
    assert line("Recall", "Threshold")[0] == pytest.approx(at_threshold)
    [lift] = (line(title) for title in axes if title.startswith("Share of rows"))
    assert lift[9] == pytest.approx([0.1, y[p.nlargest(14).index].mean() / y.mean()])
    title = "Probability from which the class is predicted"
    for threshold, cost in line(title):
        assert cost == pytest.approx(np.mean(np.where(p >= threshold - 1e-12, ~y, 6 * y)))
    assert line(title, "Threshold")[0, 1] == pytest.approx(evaluation.metrics["cost"])


def test_a_column_of_two_values_has_bars_and_a_long_label_is_whole(drawn):
    name, random = "has_made_a_complaint_in_the_last_twelve_months", np.random.default_rng(0)
    table = pd.DataFrame({name: random.integers(2, size=200), "x": random.normal(size=200)})
    axes = drawn(fit(table.assign(y=3 * table[name] + table["x"]), candidates="linear"))
    assert [text.get_text() for text in axes["Mean prediction"].texts] == ["0", "1"]
    labels = [text.get_text() for text in axes["Added to the prediction"].texts]
    assert labels[0].replace("\n", "").startswith(name)


def test_years_and_dates_read_as_such_on_a_curve(tmp_path):
    random = np.random.default_rng(0)
    year, day = random.integers(1998, 2011, 200), random.integers(0, 900, 200)
    y = year / 3 + day / 300 + random.normal(size=200) / 4
    table = pd.DataFrame({"year": year, "day": np.datetime64("2020-01-01") + day, "y": y})
    model = starhull.fit_table(table, "y", family="additive", independent=True, n_jobs=1)
    model.save(tmp_path / "m.starhull")
    starhull.write_report(starhull.load(tmp_path / "m.starhull"), tmp_path / "r.html")
    ticks = Page(tmp_path / "r.html").text.split("Why one row")[0].split()
    assert "2004" in ticks or "2005" in ticks
    assert "2002.5" not in ticks
    assert any(tick.startswith("2021-") for tick in ticks)
