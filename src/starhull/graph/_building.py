"""Common arrangements of parts."""

from collections.abc import Sequence

import numpy as np

from starhull.graph._combinators import Chain, Concatenate, Mix, Select
from starhull.graph._numeric import Affine, Clip, Function, Rescale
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
        return Function("softmax")
    return chain(Concatenate((Rescale(-np.ones(1), np.zeros(1)), chain())), Function("logistic"))


def relu_network(layers: list[np.ndarray]) -> Part:
    """Each layer has a row of weights for each of its outputs, and the bias in its last column."""
    steps: list[Part] = []
    for layer in layers:
        relu = Clip(np.zeros(len(layer)), np.full(len(layer), np.inf))
        steps += [Affine(layer[:, :-1].T, layer[:, -1]), relu]
    return chain(*steps[:-1])


def mixture_graph(
    members: Sequence[Part], weights: np.ndarray, width: int, limits: tuple[float, float] | None
) -> Chain:
    """The weighted mean of the clipped members. Against rounding, the mean is clipped too."""
    clip = chain() if limits is None else Clip(*(np.full(width, limit) for limit in limits))
    return chain(Mix(tuple(chain(member, clip) for member in members), weights), clip)


def members_of(mixture: Part) -> tuple[Part, ...]:
    """The inverse of `mixture_graph`. Empty for any other graph."""
    steps = mixture.steps if isinstance(mixture, Chain) else ()
    return steps[0].members if steps and isinstance(steps[0], Mix) else ()


def floored_glm_mixture(
    coefs: np.ndarray, intercepts: np.ndarray, weights: np.ndarray, floor: float, link: Part
) -> Part:
    """Each class's probability under a mixture of GLMs, which have one score for two classes."""
    members = (chain(Affine(w.T, b), link) for w, b in zip(coefs, intercepts, strict=True))
    mixed, share, k = Mix(tuple(members), weights), 1 - floor, max(2, intercepts.shape[1])
    lift = np.full(k, floor / k)
    if k > 2:
        return chain(mixed, Rescale(np.full(k, share), lift))
    return chain(mixed, Affine(np.array([[-share, share]]), lift + np.array([share, 0])))


# What a network appends to its input, so that a bias is one more weight.
COLUMN_OF_ONES = Chain((Select(np.arange(0)), Affine(np.empty((0, 1)), np.ones(1))))
COLUMN_OF_ZEROS = Chain((Select(np.arange(0)), Affine(np.empty((0, 1)), np.zeros(1))))
