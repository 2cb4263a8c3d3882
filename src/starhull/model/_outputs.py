"""The columns that one call of `predict` asks for, and the graph that computes them."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from starhull._runtime import InputError
from starhull.graph import Evaluator, chain
from starhull.model._decision import ThresholdRule, predicted_classes
from starhull.model._interval_graph import interval_graph, numbers_graph
from starhull.model._predictor import finite_predictions
from starhull.tables import as_headers

if TYPE_CHECKING:
    from starhull.model._table_function import TableFunction


class Outputs:
    """`graph` takes the rows of the schema's reader, and has an output for each of `names`.

    The first `n_predicted` are the prediction or the probabilities. Classes have no output for
    their `prediction`, which follows from the probabilities by the `rule`.
    """

    def __init__(self, model: "TableFunction", rule: ThresholdRule | None, interval: Any) -> None:
        self.classes = classes = model.schema.classes
        self.rule = rule
        self.names = ["prediction"] if classes is None else [f"p_{label}" for label in classes]
        self.n_predicted = len(self.names)
        self.graph, self.evaluate = model._whole._part, model._whole._evaluate
        has_mean = model._attachments.smearing is not None
        if interval is not None:
            self.names += (
                [f"in_set_{label}" for label in classes] if classes else ["lower", "upper"]
            )
        self.names += ["mean"] * has_mean
        if interval is not None or has_mean:
            part = (
                numbers_graph(model) if interval is None else interval_graph(model, interval, rule)
            )
            self.graph = chain(model.schema._reader.graph, part)
            self.evaluate = Evaluator(self.graph, model._whole.n_features_in_, in_threads=True)

    def check_kept(self, keep: Sequence[str]) -> list[str]:
        refuse_clashes(names := as_headers(keep), ["prediction", *self.names])
        return names

    def columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        found = self.evaluate(rows)
        predicted = finite_predictions(found[:, : self.n_predicted])
        if self.classes is None:
            return dict(zip(self.names, found.T, strict=True))
        labels = np.array(self.classes)[predicted_classes(predicted, self.rule)]
        values = [*predicted.T, *(found[:, self.n_predicted :].T > 0)]
        return {"prediction": labels} | dict(zip(self.names, values, strict=True))


def refuse_clashes(keep: Sequence[str], taken: Collection[str]) -> None:
    if clashes := [name for name in keep if name in taken]:
        raise InputError(
            f"Cannot keep {clashes}: the result uses those names. Keep a copy under another name."
        )
