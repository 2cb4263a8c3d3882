"""Trees from a model file, against each library's own predictor and ONNX Runtime, in batches.

ONNX Runtime gets onnxmltools' conversion of the LightGBM model, in float32. tl2cgen, if it is
installed, compiles that model with the machine's C compiler.
"""

import os
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxmltools
from _timing import THREAD_COUNTS, median_seconds, threads
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

import starhull


def compiled_peers(model, new, folder):
    """Each peer as a function from a number of threads to a job."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    types, single = [("X", FloatTensorType([None, new.shape[1]]))], new.astype(np.float32)
    content = onnxmltools.convert_lightgbm(model, initial_types=types, zipmap=False)

    def in_onnx(count):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = count, 3
        session = onnxruntime.InferenceSession(content.SerializeToString(), options)
        return partial(session.run, ["probabilities"], {"X": single})

    yield "ONNX Runtime", in_onnx
    if find_spec("tl2cgen"):
        import tl2cgen
        import treelite

        trees, path = treelite.frontend.from_lightgbm(model.booster_), folder / "trees.so"
        tl2cgen.export_lib(trees, "gcc", path, {"quantize": 1}, options=["-march=native"])
        rows = tl2cgen.DMatrix(new)
        yield "tl2cgen", lambda count: partial(tl2cgen.Predictor(path, nthread=count).predict, rows)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(5_000, 20)), rng.normal(size=(100_000, 20))
    score = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * rng.normal(size=len(X))
    y = (score > 0).astype(int)
    models = {
        "LightGBM, 31 leaves": LGBMClassifier(verbose=-1),
        "LightGBM, 127 leaves": LGBMClassifier(num_leaves=127, verbose=-1),
        "Histogram boosting": HistGradientBoostingClassifier(),
        "Extra trees": ExtraTreesClassifier(),
    }
    for label, model in models.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            starhull.save(model.fit(X, y), folder / "model.starhull", X)
            loaded = starhull.load(folder / "model.starhull", warm=True)
            peers = dict(compiled_peers(model, new, folder)) if "LightGBM" in label else {}
            for count in THREAD_COUNTS:
                if "n_jobs" in model.get_params():
                    model.set_params(n_jobs=count)
                jobs = {"its own": partial(model.predict_proba, new)}
                jobs |= {peer: make(count) for peer, make in peers.items()}
                with threads(count):
                    seconds = median_seconds(jobs | {"": partial(loaded.predict_proba, new)}, 3)
                ours = seconds.pop("")
                ratios = ", ".join(f"{time / ours:.1f}x {peer}" for peer, time in seconds.items())
                print(f"{label}, {count} thread(s): {1e6 * ours / len(new):.2f} µs a row; {ratios}")
