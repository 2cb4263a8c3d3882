"""`TextScores` for one text after another. It gives the same bits as `_ngrams` does in NumPy."""

import numpy as np

from starhull._runtime import inlined, kernel
from starhull.graph._ngrams import BASE, LETTER, SINGLE, SPACE, UNKNOWN

word = np.uint64
_BASE, _FEW = word(BASE), 48


@inlined
def _mix(value: np.uint64) -> np.uint64:
    value *= _BASE
    return (value ^ (value >> word(32))) * _BASE


@inlined
def _product(a: float, b: float) -> float:
    """Rounded on its own, as in NumPy, and not fused with the sum that it joins."""
    return a * b


@kernel(internal=True)
def _hash_words(codes: np.ndarray, kinds: np.ndarray, hashes: np.ndarray) -> int:
    count, previous, current, power = 0, word(0), word(0), word(1)
    for at in range(len(codes) - 1):
        kind = kinds[codes[at]]
        if kind == SPACE:
            continue
        current, power = current + word(codes[at]) * power, power * _BASE
        if kind == SINGLE or kinds[codes[at + 1]] != LETTER:
            hashes[count], hashes[count + 1] = current, _mix(previous) + current
            count += 2 if count else 1
            previous, current, power = current, word(0), word(1)
    return count


@kernel(internal=True)
def _hash_characters(codes: np.ndarray, kinds: np.ndarray, hashes: np.ndarray) -> int:
    """`one` to `four` are the hashes of the runs of those lengths that ended just before."""
    count, n_seen, was_space = 0, 0, False
    one = two = three = four = word(0)
    for at in range(len(codes)):
        is_space = kinds[codes[at]] == SPACE
        if is_space and was_space:
            continue
        code, was_space = word(32) if is_space else word(codes[at]), is_space
        five, four, three = four * _BASE + code, three * _BASE + code, two * _BASE + code
        two, one, n_seen = one * _BASE + code, code, n_seen + 1
        hashes[count], hashes[count + 1], hashes[count + 2] = three, four, five
        count += min(max(n_seen - 2, 0), 3)
    return count


@kernel(internal=True)
def _sort(values: np.ndarray, spare: np.ndarray, count: int, counts: np.ndarray) -> None:
    """By insertion, or else by radix, whose even number of passes ends in `values`."""
    for at in range(1, count if count <= _FEW else 0):
        value, place = values[at], at
        while place and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        values[place] = value
    for shift in range(0, 32 * (count > _FEW), 8):
        for digit in range(257):
            counts[digit] = 0
        for at in range(count):
            counts[(values[at] >> shift & 255) + 1] += 1
        for digit in range(256):
            counts[digit + 1] += counts[digit]
        for at in range(count):
            digit = values[at] >> shift & 255
            spare[counts[digit]] = values[at]
            counts[digit] += 1
        values, spare = spare, values


@kernel
def score_texts(
    codes: np.ndarray,
    lengths: np.ndarray,
    kinds: np.ndarray,
    is_words: bool,
    directory: np.ndarray,
    shift: int,
    keys: np.ndarray,
    idf: np.ndarray,
    weights: np.ndarray,
    frequencies: np.ndarray,
    scores: np.ndarray,
) -> bool:
    """Adds to `scores`. Returns False, having done nothing, if a character's kind is unknown.

    The keys whose high bits are b start at `directory[b]`. `frequencies` is for counts from 1.
    """
    for code in codes:
        if kinds[code] == UNKNOWN:
            return False
    size, start = 3, 0
    for length in lengths:
        size = max(size, 3 * length + 3)
    hashes, slots, counts = (
        np.empty(size, word),
        np.empty((2, size), np.int64),
        np.empty(257, np.int64),
    )
    found = slots[0]
    for text in range(len(lengths)):
        own, start = codes[start : start + lengths[text]], start + lengths[text]
        count = (
            _hash_words(own, kinds, hashes) if is_words else _hash_characters(own, kinds, hashes)
        )
        n_found, squares = 0, 0.0
        for at in range(count):
            key = np.int64(_mix(hashes[at]) >> word(33))
            for slot in range(directory[key >> shift], directory[(key >> shift) + 1]):
                found[n_found] = slot
                n_found += keys[slot] == key
        _sort(found, slots[1], n_found, counts)
        first = 0
        for at in range(n_found):
            slot = found[at]
            if at + 1 == n_found or found[at + 1] != slot:
                value = _product(frequencies[min(at - first, len(frequencies) - 1)], idf[slot])
                squares, first = squares + _product(value, value), at + 1
                for j in range(weights.shape[1]):
                    scores[text, j] += _product(value, weights[slot, j])
        for j in range(weights.shape[1] if squares > 0 else 0):
            scores[text, j] /= np.sqrt(squares)
    return True
