"""The converter for CatBoost, which treelite cannot read. It uses CatBoost's JSON export."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from starhull.convert._registry import Request, Unsupported, converts
from starhull.graph import Function, Part, Trees, chain, probabilities


@converts("CatBoostClassifier", "CatBoostRegressor", package="catboost")
def _catboost(model: Any, request: Request) -> Part:
    for kind in ("cat", "text", "embedding"):
        if getattr(model, f"get_{kind}_feature_indices")():
            raise Unsupported(f"it has {kind}_features; encode them as numbers in an earlier step")
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        trees = _flatten(json.loads(path.read_bytes()), request.width)
    loss = model.get_all_params()["loss_function"]
    if len(trees.bias) > 1 and loss != "MultiClass":
        raise Unsupported(f"{loss} has several outputs; use MultiClass, or one model per output")
    if request.method == "predict":
        link: Part = Function("exp") if loss.startswith(("Poisson", "Tweedie")) else chain()
    elif model.get_probability_threshold() == 0.5:
        link = probabilities(len(trees.bias))
    else:
        raise Unsupported("its probability threshold is not 0.5; apply yours to predict_proba")
    return chain(Function("float32"), trees, link)


def _flatten(document: dict[str, Any], width: int) -> Trees:
    """Use `Trees` for all grow policies: unlike `SymmetricTrees`, it has no limit on borders."""
    splits, children, leaves = [], [], []

    def add(node: dict[str, Any]) -> int:
        if "value" in node:
            leaves.append(node["value"])
            return -len(leaves)
        children.append((add(node["left"]), add(node["right"])))
        splits.append(node["split"])
        return len(splits) - 1

    scale, bias = document["scale_and_bias"]
    roots = [add(tree) for tree in document.get("trees") or map(_nest, document["oblivious_trees"])]
    features = np.array([split["float_feature_index"] for split in splits], dtype=int)
    columns = document["features_info"]["float_features"]
    nan_goes_right = np.array([column["nan_value_treatment"] == "AsTrue" for column in columns])
    return Trees(
        n_categories=np.zeros(width, dtype=int),
        roots=np.array(roots),
        outputs=np.zeros(len(roots), dtype=int),
        features=features,
        thresholds=np.array([split["border"] for split in splits], dtype=np.float32),
        offsets=nan_goes_right[features],
        children=np.reshape(children, (-1, 2)),
        goes_right=np.array([False, True]),
        leaves=scale * np.reshape(leaves, (len(leaves), -1)),
        bias=bias,
    )


def _nest(tree: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a symmetric tree as nested nodes. Its splits are listed from the leaves upward."""
    splits = tree["splits"] or []
    nodes = [{"value": value} for value in np.reshape(tree["leaf_values"], (2 ** len(splits), -1))]
    for split in splits:
        pairs = zip(nodes[::2], nodes[1::2], strict=True)
        nodes = [{"split": split, "left": left, "right": right} for left, right in pairs]
    return nodes[0]
