"""A model as ONNX, with an input for each column and an output for each of `predict`'s."""

import os
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from starhull import __version__
from starhull._runtime import InputError, listing
from starhull.model.export._exported import Exported
from starhull.model.export._inputs import BLANK, Input
from starhull.model.export._onnx_primitives import DOUBLE, ML, Nodes, add_program
from starhull.tables import UNSEEN

_OPSETS = {"": 20, ML: 3}  # 20 is the first with StringSplit.
_IR_VERSION = 9  # That of those operator sets.
_TOLERANCE = 1e-8  # Relative. Both sides work in doubles, so only rounding may differ.
_MAX_BYTES = 2**31 - 1  # Of a protocol buffer.


def _import_runtime() -> Any:
    """ONNX Runtime reports its use over the network, unless the variable is set when it loads."""
    setting = os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if setting == "1":  # It may have been loaded before, and Windows' own tracing ignores that.
        onnxruntime.disable_telemetry_events()
    return onnxruntime


onnxruntime = _import_runtime()


def to_checked_onnx(model: Exported) -> bytes:
    built = _build(model)
    if built.ByteSize() > _MAX_BYTES:
        raise InputError("An ONNX file holds at most 2 GB. Fit a smaller model, or export it as C.")
    content = built.SerializeToString()
    onnx.checker.check_model(content)
    _check(model, content)
    return content


def _build(model: Exported) -> Any:
    classes, names = model.schema.classes, [column.name for column in model.inputs]
    outputs = ["prediction"] * bool(classes) + model.names
    if clashes := [name for name in names if name in outputs]:
        raise InputError(
            f"ONNX cannot have {listing(clashes)} both as an input and as an output. Rename the "
            "column, and fit again."
        )
    prefix = "_"
    while any(name.startswith(prefix) for name in names):
        prefix += "_"
    add = Nodes(prefix)
    tensors = {column.position: _read(column, add) for column in model.inputs}
    # Text that no member reads has no input, so any other column can stand in its place.
    columns = [
        tensors.get(j) or next(iter(tensors.values())) for j in range(len(model.program.inputs))
    ]
    values, types = add_program(model.program, columns, add), {}
    if classes:
        labels = _with_refusal(np.array(classes))
        add("Gather", labels, _choose_class(model, values, add), output="prediction")
        types["prediction"] = helper.np_dtype_to_tensor_dtype(labels.dtype)
    for position, name in enumerate(model.names):
        column, is_set = add.columns(values, [position]), bool(classes and position >= len(classes))
        types[name] = TensorProto.BOOL if is_set else DOUBLE
        # A cast would make NaN true, so that a refused row's set held every class.
        add("Cast", add("Greater", column, 0.0) if is_set else column, output=name, to=types[name])
    graph = helper.make_graph(
        add.nodes,
        "starhull",
        [
            helper.make_tensor_value_info(
                c.name, DOUBLE if c.codes is None else TensorProto.STRING, ["N", 1], c.meaning
            )
            for c in model.inputs
        ],
        [helper.make_tensor_value_info(name, kind, ["N", 1]) for name, kind in types.items()],
        add.constants,
    )
    return helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="starhull",
        producer_version=__version__,
        doc_string=f'Predicts {model.schema.target}. A blank is NaN, or "" for a category.',
    )


def _read(column: Input, add: Nodes) -> str:
    """A category's code is looked up as an integer, since a float could not hold every one."""
    if column.codes is None:
        return column.name
    codes = column.codes | {"": BLANK}
    code = add(
        "LabelEncoder",
        _trimmed(column.name, add),
        domain=ML,
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=UNSEEN,
    )
    return add("Where", add("Equal", code, BLANK), np.nan, add("Cast", code, to=DOUBLE))


def _trimmed(texts: str, add: Nodes) -> str:
    """A split into one piece drops the spaces around it. It has no piece if every text is blank."""
    pieces = add("StringSplit", texts, maxsplit=0)
    add.nodes[-1].output.append(f"{pieces}_counts")
    blanks = add("Expand", np.array([""], object), add("Shape", add("Unsqueeze", texts, [2])))
    return add("Gather", add("Concat", pieces, blanks, axis=2), 0, axis=2)


def _with_refusal(labels: np.ndarray) -> np.ndarray:
    """The labels, and then a value that no label has. Booleans become integers to make room."""
    if labels.dtype.kind == "U":
        return np.array([*labels.tolist(), ""], object)
    return np.append(labels, np.nan if labels.dtype.kind == "f" else np.iinfo(np.int64).min)


def _choose_class(model: Exported, values: str, add: Nodes) -> str:
    positions = np.arange(len(model.schema.classes or ()))
    ranks = add.columns(values, positions)
    if model.rule is not None:
        column, threshold = model.rule
        decided = add("Where", add("GreaterOrEqual", ranks, threshold), 2.0, -1.0)
        ranks = add("Where", positions == column, decided, ranks)
    is_refused = add("IsNaN", add.columns(values, [0]))
    return add("Where", is_refused, len(positions), add("ArgMax", ranks, axis=1))


def _check(model: Exported, content: bytes) -> None:
    """In ONNX Runtime, on rows with blanks, unseen categories, and values exactly on a split."""
    rows, cells = model.probes()
    n_predicted = len(model.schema.classes or [0])
    is_valid = np.isfinite(model.program(rows)[:, :n_predicted]).all(axis=1)
    if not is_valid.any():
        raise InputError("The export could not be checked: the model refuses every made-up row.")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    outputs = session.run(model.names, {name: cells[name][is_valid, None] for name in cells})
    expected = model.predict(rows[is_valid])
    for name, values in zip(model.names, outputs, strict=True):
        exported, wanted = values[:, 0].astype(float), expected[name].astype(float)
        size = np.median(np.nan_to_num(np.abs(wanted), posinf=0))
        is_close = np.isclose(exported, wanted, _TOLERANCE, _TOLERANCE * size)
        # A probability that ties with a set's threshold may round to either side of it.
        if np.mean(~is_close) > (0.05 if values.dtype == bool else 0):
            raise InputError(
                f"The ONNX model's {name!r} differs from predict's, so it was not written. This is "
                "a fault in starhull or in ONNX Runtime. Export as C, and report it."
            )
