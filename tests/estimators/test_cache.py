import os
import subprocess
import sys
import textwrap
import threading
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from starhull import InputError, StarhullWarning, StarRegressor
from starhull.fitting import fingerprint
from tests.estimators.doubles import Column, noisy_copies
from tests.internals import spill_to_disk

FITS = []


class Counted(Column):
    def fit(self, X, y, sample_weight=None):
        FITS.append(self.index)
        return super().fit(X, y, sample_weight)


def fits_made(model, *data, **options):
    FITS.clear()
    model.fit(*data, **options)
    return len(FITS)


@pytest.fixture
def model(tmp_path):
    candidates = [(f"c{index}", Counted(index)) for index in range(3)]
    return StarRegressor(candidates, cache=tmp_path / "new" / "folder")


def test_a_rerun_repeats_no_fit(model):
    X, y = noisy_copies()
    again = clone(model)
    assert (fits_made(model, X, y), fits_made(again, np.asfortranarray(X), y.copy())) == (17, 0)
    assert again.leaderboard_ == model.leaderboard_
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


def test_a_run_resumes_after_ctrl_c(model):
    def interrupt(progress):
        if progress.done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(*noisy_copies(), on_progress=interrupt)
    assert fits_made(model, *noisy_copies()) == 17 - 6


def test_whatever_changes_is_fitted_again(model):
    X, y = noisy_copies()
    model.fit(X, y)
    other_X, other_y = X.copy(), y.copy()
    other_X[-1, -1] += 1e-12
    other_y[-1] += 1e-12
    assert fits_made(model, other_X, y) == 17
    assert fits_made(model, X, other_y) == 17
    assert fits_made(model, X, y, sample_weight=np.arange(60.0)) == 17
    assert fits_made(model.set_params(c2__most_rows=1000), X, y) == 5
    assert fits_made(model.set_params(cv=KFold(5, shuffle=True, random_state=0)), X, y) == 15


def test_damaged_entries_are_fitted_again(model):
    model.fit(*noisy_copies())
    first, second, *_ = sorted(model.cache.iterdir())
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-20] + bytes(20))
    assert fits_made(model, *noisy_copies()) == 2


def test_a_failure_is_tried_again(model):
    model.set_params(c2__most_rows=1)
    for expected in (17, 5):
        with pytest.warns(StarhullWarning, match="too many rows"):
            assert fits_made(model, *noisy_copies()) == expected


def test_what_cannot_be_cached_is_still_fitted(tmp_path):
    X, y = noisy_copies()
    lock = threading.Lock()
    step = FunctionTransformer(lambda X: X if lock else None)
    model = StarRegressor([("locked", make_pipeline(step, Ridge()))], cache=tmp_path)
    with pytest.warns(StarhullWarning, match="cannot be cached"):
        assert model.fit(X, y).score(X, y) > 0.5
    assert not list(tmp_path.iterdir())


def test_a_file_is_no_cache_folder(model, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="as the cache folder"):
        model.set_params(cache=tmp_path / "file").fit(*noisy_copies())


def defined(source):
    namespace = {"__name__": "__main__", "np": np}
    exec(source, namespace)
    return namespace["thing"]


@pytest.mark.parametrize(
    "source",
    [
        "thing = lambda X: X * {}",
        "def thing(X, power={}): return X**power",
        "SCALE = {}\ndef thing(X): return [SCALE * x for x in X]",
        "def helper(X): return X + {}\ndef thing(X): return helper(X) or thing(X)",
        "thing = (lambda scale: lambda X: X * scale)({})",
        "import functools\nthing = functools.partial(np.power, {})",
        "class Own:\n  def fit(self): return {}\nthing = Own()",
        "class Own:\n  def fit(self, n={}): return n\nthing = Own()",
        "class Own:\n  DEPTH = {}\nthing = Own()",
        "class Base:\n  def fit(self): return {}\nclass Own(Base): pass\nthing = Own()",
        "def helper(): return {}\nclass Own:\n  def fit(self): return helper()\nthing = Own()",
        "scale = {}\nclass Own:\n  def fit(self): return scale\nthing = Own()",
        "N = {}\nf = lambda: N\ng = lambda: f()\nclass thing:\n  fit = staticmethod(lambda: g())",
        "settings = dict(depth={})\ndef thing(): settings['calls'] = settings['depth']",
        "class Own:\n  depth = {}\nthing = Own()",
        "class Settings:\n  depth = {}\ndef thing(): return Settings.depth",
        "import enum\nclass Depth(enum.Enum):\n  LOW = {}\ndef thing(): return Depth.LOW",
        "import functools\nN = {}\nf = functools.cache(lambda: N)\ndef thing(): return f()",
        "N = {}\ndef thing(): return globals()['N']",
        "import pandas\nSHIFT = pandas.Series([{}])\ndef thing(x): return SHIFT.add(x)",
        "import dataclasses\n@dataclasses.dataclass\nclass Own:\n  n: int = {}\nthing = Own()",
    ],
)
def test_the_users_own_code_counts_by_what_it_does(source):
    first, same, edited = (fingerprint(defined(source.format(value))) for value in (2, 2, 3))
    assert first == same != edited


@pytest.mark.parametrize(
    "count", ["log.append(1)", "counts['fit'] += 1", "global total; total += 1", "Own.calls += 1"]
)
def test_a_counter_is_no_setting(count):
    source = "log, counts, total = [], dict(fit=0), 0\nclass Own:\n  calls = 0\n  def fit(self): "
    thing = defined(f"{source}{count}\nthing = Own()")
    before = fingerprint(thing)
    thing.fit()
    assert fingerprint(thing) == before


def test_an_attribute_is_not_the_global_of_its_name():
    source = "model = {}\nclass thing:\n  def fit(self): return self.model, 'model'"
    assert fingerprint(defined(source.format(1))) == fingerprint(defined(source.format(2)))


SHIFT = 0.0


class Shifted(Ridge):
    def fit(self, X, y):
        import settings_of_test

        return super().fit(X, y + SHIFT + settings_of_test.shift)


def test_a_changed_constant_is_fitted_again(tmp_path, monkeypatch):
    settings = ModuleType("settings_of_test")
    settings.shift = 0.0
    monkeypatch.setitem(sys.modules, settings.__name__, settings)
    X, y = noisy_copies()
    model = StarRegressor([("shifted", Shifted())], cache=tmp_path)
    first = model.fit(X, y).predict(X)
    monkeypatch.setitem(globals(), "SHIFT", 10.0)
    np.testing.assert_allclose(model.fit(X, y).predict(X), first + 10)
    settings.shift = 5.0
    np.testing.assert_allclose(model.fit(X, y).predict(X), first + 15)

    def read():
        from settings_of_test import shift

        return shift

    before, settings.shift = fingerprint(read), 6.0
    assert fingerprint(read) != before


@pytest.mark.skipif(os.name != "posix", reason="It checks owners and modes.")
def test_the_cache_is_private_to_its_user(model, monkeypatch):
    model.fit(*noisy_copies())
    assert not any(path.stat().st_mode & 0o077 for path in (model.cache, *model.cache.iterdir()))
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.warns(StarhullWarning, match="another user"):
        assert fits_made(model, *noisy_copies()) == 17


def test_data_counts_by_its_values_types_and_names():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"]})
    distinct = [
        frame,
        frame.rename(columns={"a": "c"}),
        frame.assign(b=["x", "z"]),
        frame.astype({"b": "category"}),
        np.zeros((2, 2)),
        np.zeros(4),
        np.zeros(4, dtype=np.int64),
        np.ma.masked_array(np.zeros(4), mask=[1, 0, 0, 0]),
        np.ma.masked_array(np.zeros(4), mask=[0, 1, 0, 0]),
        csr_array(np.eye(2)),
        csr_array(np.eye(2)[::-1]),
    ]
    assert len(set(map(fingerprint, distinct))) == len(distinct)
    assert fingerprint(frame.copy()) == fingerprint(frame)


def test_a_run_resumes_in_a_new_process_after_a_kill(tmp_path):
    script = """
        import os, sys
        from sklearn.datasets import load_diabetes
        from sklearn.linear_model import Ridge
        from starhull import StarRegressor

        class Logged(Ridge):
            def fit(self, X, y):
                if self.alpha in {0.1, 9.0} and "die" in sys.argv:
                    os._exit(9)
                print("fit", flush=True)
                return super().fit(X, y)

        model = StarRegressor([("a", Logged(1.0)), ("b", Logged(0.1))], cv=2, cache="cache")
        print(model.fit(*load_diabetes(return_X_y=True)).mixture_.best)
    """
    (tmp_path / "run.py").write_text(textwrap.dedent(script))

    def run(*words):
        command = [sys.executable, "run.py", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split()

    assert run("die") == ["fit"]
    assert run() == ["fit"] * 4 + ["b"]


def test_predictions_that_spill_to_disk_give_the_same_mixture(model, monkeypatch):
    model.set_params(cache=None, keep_predictions=True)
    in_memory = clone(model).fit(*noisy_copies())
    spill_to_disk(monkeypatch)
    model.fit(*noisy_copies())
    assert isinstance(model.held_out_.predictions["c0"].base.base, np.memmap)
    np.testing.assert_array_equal(model.mixture_.weights, in_memory.mixture_.weights)
