"""Runs an exported model: ONNX in ONNX Runtime, and C through the machine's compiler."""

import ctypes
import subprocess
from itertools import takewhile

import numpy as np
import onnxruntime

STRICT = ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]


def run_onnx(path, cells):
    session = onnxruntime.InferenceSession(path)
    inputs = {
        tensor.name: np.asarray(cells[tensor.name])[:, None] for tensor in session.get_inputs()
    }
    names = [tensor.name for tensor in session.get_outputs()]
    return {
        name: values[:, 0] for name, values in zip(names, session.run(names, inputs), strict=True)
    }


def run_c(path, cells):
    """Where the function refuses a row, its `prediction` is None or NaN."""
    shared = path.with_suffix(".so")
    subprocess.run([*STRICT, "-shared", "-fPIC", path, "-o", shared, "-lm"], check=True)
    library = ctypes.CDLL(shared)

    def names(kind):
        listed = (ctypes.c_char_p * 10**6).in_dll(library, f"{path.stem}_{kind}")
        return [name.decode() for name in takewhile(lambda name: name is not None, listed)]

    numbers, categories, labels = names("number_names"), names("category_names"), names("labels")
    outputs, chosen = np.empty((len(next(iter(cells.values()))), len(names("output_names")))), []
    for row, out in enumerate(outputs):
        arguments = (
            (ctypes.c_double * len(numbers))(*(cells[name][row] for name in numbers)),
            (ctypes.c_char_p * len(categories))(*(cells[n][row].encode() for n in categories)),
        )
        chosen.append(library[f"{path.stem}_predict"](*arguments, ctypes.c_void_p(out.ctypes.data)))
    values = dict(zip(names("output_names"), outputs.T, strict=True))
    return {"prediction": np.array([*labels, None])[chosen]} | values if labels else values


def run(path, cells):
    return (run_c if path.suffix == ".c" else run_onnx)(path, cells)
