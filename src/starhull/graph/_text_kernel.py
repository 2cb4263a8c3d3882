"""`TextScores` for one text after another. It gives the same bits as `_ngrams` does in NumPy."""

import numpy as np

from starhull._runtime import inlined, kernel
from starhull.graph._ngrams import BASE, LETTER, SINGLE, SPACE, UNKNOWN

word = np.uint64
_BASE = word(BASE)
_FEW = 48  # Up to this many values, sorting by insertion is quicker.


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
    for i in range(len(codes) - 1):
        kind = kinds[codes[i]]
        if kind == SPACE:
            continue
        current, power = current + word(codes[i]) * power, power * _BASE
        if kind == SINGLE or kinds[codes[i + 1]] != LETTER:
            hashes[count], hashes[count + 1] = current, _mix(previous) + current
            count += 2 if count else 1
            previous, current, power = current, word(0), word(1)
    return count


@kernel(internal=True)
def _hash_characters(codes: np.ndarray, kinds: np.ndarray, hashes: np.ndarray) -> int:
    """`one` to `four` are the hashes of the runs of those lengths that ended just before."""
    count, n_seen, was_space = 0, 0, False
    one = two = three = four = word(0)
    for i in range(len(codes)):
        is_space = kinds[codes[i]] == SPACE
        if is_space and was_space:
            continue
        code, was_space = word(32) if is_space else word(codes[i]), is_space
        five, four, three = four * _BASE + code, three * _BASE + code, two * _BASE + code
        two, one, n_seen = one * _BASE + code, code, n_seen + 1
        hashes[count], hashes[count + 1], hashes[count + 2] = three, four, five
        count += min(max(n_seen - 2, 0), 3)
    return count


@kernel(internal=True)
def _sort(values: np.ndarray, spare: np.ndarray, count: int, counts: np.ndarray) -> None:
    """By insertion, or else by radix, whose even number of passes ends in `values`."""
    for i in range(1, count if count <= _FEW else 0):
        value, place = values[i], i
        while place and values[place - 1] > value:
            values[place], place = values[place - 1], place - 1
        values[place] = value
    for shift in range(0, 32 * (count > _FEW), 8):
        for digit in range(257):
            counts[digit] = 0
        for i in range(count):
            counts[(values[i] >> shift & 255) + 1] += 1
        for digit in range(256):
            counts[digit + 1] += counts[digit]
        for i in range(count):
            digit = values[i] >> shift & 255
            spare[counts[digit]] = values[i]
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
    hashes, counts = np.empty(size, word), np.empty(257, np.int64)
    slots, spare = np.empty(size, np.int64), np.empty(size, np.int64)
    for text in range(len(lengths)):
        characters, start = codes[start : start + lengths[text]], start + lengths[text]
        if is_words:
            count = _hash_words(characters, kinds, hashes)
        else:
            count = _hash_characters(characters, kinds, hashes)
        n_slots, squares = 0, 0.0
        for i in range(count):
            key = np.int64(_mix(hashes[i]) >> word(33))
            for slot in range(directory[key >> shift], directory[(key >> shift) + 1]):
                slots[n_slots] = slot
                n_slots += keys[slot] == key
        _sort(slots, spare, n_slots, counts)
        first = 0
        for i in range(n_slots):
            slot = slots[i]
            if i + 1 == n_slots or slots[i + 1] != slot:
                value = _product(frequencies[min(i - first, len(frequencies) - 1)], idf[slot])
                squares, first = squares + _product(value, value), i + 1
                for j in range(weights.shape[1]):
                    scores[text, j] += _product(value, weights[slot, j])
        for j in range(weights.shape[1] if squares > 0 else 0):
            scores[text, j] /= np.sqrt(squares)
    return True
