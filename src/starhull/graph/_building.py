"""Common arrangements of parts."""

import numpy as np

from starhull.graph._combinators import Chain, Concatenate
from starhull.graph._numeric import Affine, Clip, Link, Rescale
from starhull.graph._part import Part


def chain(*parts: Part) -> Chain:
    """One flat chain, in which neighbouring affine maps are merged where that makes less work."""
    steps: list[Part] = []
    for part in parts:
        for step in part.steps if isinstance(part, Chain) else [part]:
            last = steps[-1] if steps else None
            if isinstance(last, Affine) and isinstance(step, Affine) and _narrows(step):
                steps[-1] = Affine(last.weights @ step.weights, step(last.bias))
            else:
                steps.append(step)
    return Chain(tuple(steps))


def _narrows(affine: Affine) -> bool:
    return affine.weights.shape[1] <= affine.weights.shape[0]


def probabilities(n_scores: int) -> Part:
    """The softmax of the scores, or both classes' probabilities from a single log-odds."""
    if n_scores > 1:
        return Link("softmax")
    return chain(Concatenate((Rescale(-np.ones(1), np.zeros(1)), chain())), Link("logistic"))


def relu_network(layers: list[np.ndarray]) -> Part:
    """Each layer has a row of weights for each of its outputs, and the bias in its last column."""
    steps: list[Part] = []
    for layer in layers:
        relu = Clip(np.zeros(len(layer)), np.full(len(layer), np.inf))
        steps += [Affine(layer[:, :-1].T, layer[:, -1]), relu]
    return chain(*steps[:-1])
