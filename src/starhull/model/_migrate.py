"""All that is known of earlier formats: their JSON becomes that of the present one.

Where an old file behaves otherwise than a new one would, its migration sets a field that says so.
It therefore keeps that behaviour when it is saved again.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from starhull.model._evaluation import describe_unknown_weight_limit
from starhull.model._summary import ECHOED_OPTIONS, Status
from starhull.model.task._decision import find_positive

Json = dict[str, Any]
ArrayReader = Callable[[str], np.ndarray]

# Release 0.1 stored statuses and warnings only as these sentences.
_STATUS_OF_FAILURE = {
    None: Status.OK,
    "stopped after one fold: far behind, and no use as a partner": Status.FAR_BEHIND,
    "not cross-validated within the time limit": Status.OUT_OF_TIME,
}
_PHRASES_OF_WARNINGS = ("almost perfectly", "the bound does not hold", "cut short the refit")


def migrate_model(document: Json, read_array: ArrayReader) -> Json:
    """Release 0.1 wrote format 1. Release 0.2 wrote format 2, but called it 1 if 0.1 could read it.

    Arrays that must change are read, and put into the JSON in the place of their names.
    """
    if document["version"] > 2:
        return document
    if document["written_by"].startswith("0.1.") and "schema" in document:
        document = _from_format_1(document)
    return _from_format_2(document, read_array)


def _from_format_1(document: Json) -> Json:
    schema, summary, held_out = document["schema"], document["summary"], document["held_out"]
    # It recorded neither units of time nor zones, so its models take any.
    for feature in schema["features"]:
        if feature["part"] is None and feature["categories"] is None:
            feature["takes_any_zone" if feature["is_date"] else "takes_ticks"] = True
    for line in summary["leaderboard"]:
        line["status"] = _STATUS_OF_FAILURE.get(line["failure"], Status.FAILED).value
    summary["warnings"] = [
        note for note in summary["notes"] if any(words in note for words in _PHRASES_OF_WARNINGS)
    ]
    summary |= {"metrics": {}, "single_metrics": {}}
    if held_out is not None:
        held_out |= dict.fromkeys(("loss", "expected_loss", "confusion", "positive", "threshold"))
        held_out["loss_has_risen"] = False
        # It took the limit on weights from the certified rows, so its bounds proved nothing.
        if summary["weight"] is not None:
            held_out["certificate"]["kind"] = "heuristic"
            held_out["certificate"]["assumptions"].insert(0, describe_unknown_weight_limit())
    return document


def _from_format_2(document: Json, read_array: ArrayReader) -> Json:
    if "schema" not in document:
        return _with_labels(document["predictor"]) | {"root": document["root"]}
    schema, summary, scoring = document["schema"], document["summary"], document["scoring"]
    options = {name: summary[name] for name in ECHOED_OPTIONS if name in summary}
    options |= {"target": schema["target"], "random_state": summary["seed"], "keep_rows": True}
    if options["group"] == options["target"]:  # A table estimator called any groups "groups".
        options["group"] = "_groups"
    summary["stored_options"] = options | {"positive": summary.get("positive")}
    summary["structure"] = {"group": summary["group"], "time": summary["time"]}
    document |= document.get("attachments", {})
    if document.get("profile"):
        document["profile"] = _profile(document["profile"], read_array)
    if document.get("intervals"):
        document["intervals"] = _intervals(document["intervals"], read_array)
    if "estimator" in document:
        document["estimator"] = _with_labels(document["estimator"])
    task = _task(schema["classes"], summary, scoring)
    return document | {"task": task, "members": scoring["members"], "winner": scoring["winner"]}


def _with_labels(estimator: Json) -> Json:
    labels = {"values": estimator["classes"], "dtype": estimator["class_type"]}
    return estimator | {"labels": None if estimator["classes"] is None else labels}


def _task(classes: list[Any] | None, summary: Json, scoring: Json) -> Json:
    loss = scoring["loss"] and {"name": scoring["loss"], "parameters": scoring["parameters"]}
    if classes is None:
        kind = "logarithm" if summary["log_target"] else "number"
        return {"kind": kind, "loss": loss, "target_range": summary["target_range"]}
    label, threshold = summary.get("positive"), summary.get("threshold")
    costs = summary.get("false_positive_cost"), summary.get("false_negative_cost")
    positive = find_positive(classes, label)
    return {
        "kind": "classes",
        "loss": loss,
        "classes": classes,
        "positive": None if label is None and threshold is None else positive,
        "threshold": threshold,
        "costs": [cost or 1.0 for cost in costs] if any(costs) else None,
        "metrics_class": positive,
    }


def _intervals(intervals: Json, read_array: ArrayReader) -> Json:
    """It had no strata, and labels only for classes."""
    scores = read_array(intervals["scores"]["array"])
    zeros = np.zeros(scores.shape)
    return intervals | {"scores": scores, "labels": intervals["labels"] or zeros, "strata": zeros}


def _profile(profile: Json, read_array: ArrayReader) -> Json:
    """It had no fences, and nothing about groups, periods or predictions.

    Its shares were of the cells up to each point, of blanks, and of categories to expect anew.
    """
    points, shares = (read_array(profile[name]["array"]) for name in ("points", "shares"))
    n_columns, shares = len(points), shares.astype(np.float64)
    weighted = np.column_stack([shares[:, :-2], np.zeros((n_columns, 2)), shares[:, -2]])
    widened = np.column_stack([weighted[:, :-1], shares[:, -2:].sum(axis=1).clip(0, 1)])
    return {
        "n_rows": profile["n_rows"],
        "n_units": profile["n_rows"],
        "n_columns": n_columns,
        "rows_per_unit": 1.0,
        "loss_swing": 1.0,
        "limits": np.column_stack([points, np.full((n_columns, 2), np.nan)]),
        "references": np.array([weighted, weighted, widened]),
        "within_unit": np.zeros_like(weighted),
        "within_period": np.zeros_like(weighted),
        "varying": np.ones(n_columns),
    }


def migrate_state(state: Json, is_weighted: bool) -> Json:
    """A monitor's state of format 1 knew each batch by its checksums alone.

    It summed a weighted gain without the weights, so that test starts again.
    """
    if state["version"] != 1:
        return state
    batches = zip(state["seen"], state["batches"], strict=True)
    return state | {
        "version": 2,
        "checksums": [checksums | {"n_rows": batch["n_rows"]} for checksums, batch in batches],
        "gain": {} if is_weighted else state["gain"] | {"weight": state["gain"]["n"]},
        "largest_unit": 0.0 if is_weighted else 1.0,
    }
