"""N-grams and their scores, against plain Python and scikit-learn."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

import starhull
from starhull.graph import InvalidModel, _ngrams, apply_part, with_texts
from starhull.graph._ngrams import count_ngrams
from starhull.graph._text import TextScores

TEXTS = [
    "The cat, the CAT and the hat!",
    "",
    "  ...  ",
    "Stra\u00dfe STRASSE \uff21\uff22 ab cafe\u0301 caf\u00e9",
    "\u6771\u4eac\u30bf\u30ef\u30fc 3 ab\u6771",
    "\u0939\u093f\u0928\u094d\u0926\u0940 \u092d\u093e\u0937\u093e",
    "a|b $5 \U0001f600\U0001f600 \ud800 \x00x",
    "hat",
]


def plain(text):
    return unicodedata.normalize("NFKC", text).casefold()


def words(text):
    kinds = {_ngrams.SPACE: " ", _ngrams.LETTER: "{}", _ngrams.SINGLE: " {} "}
    tokens = "".join(kinds[_ngrams._kind(ord(c))].format(c) for c in plain(text)).split()
    return tokens + [" ".join(tokens[i : i + 2]) for i in range(len(tokens) - 1)]


def characters(text):
    spaced = "".join(" " if _ngrams._kind(ord(c)) == _ngrams.SPACE else c for c in plain(text))
    spaced = re.sub(" +", " ", f" {spaced} ")
    return [spaced[i : i + n] for n in (3, 4, 5) for i in range(len(spaced) - n + 1)]


def as_matrix(counted, n_texts):
    matrix = np.zeros((len(counted.keys), n_texts))
    matrix[np.repeat(np.arange(len(matrix)), np.diff(counted.starts)), counted.texts] = (
        counted.frequencies
    )
    return matrix


@pytest.mark.parametrize("batch", [7, 2**17])
@pytest.mark.parametrize("analyzer", [words, characters])
def test_the_hashes_count_what_plain_python_does(analyzer, batch, monkeypatch):
    monkeypatch.setattr(_ngrams, "_CHARACTERS_AT_ONCE", batch)
    counts = [Counter(analyzer(text)) for text in TEXTS]
    expected = [[c[gram] and 1 + np.log(c[gram]) for c in counts] for gram in set().union(*counts)]
    matrix = as_matrix(count_ngrams(TEXTS, analyzer.__name__, 100), len(TEXTS))
    np.testing.assert_allclose(sorted(matrix.tolist()), sorted(expected))


def test_words_are_found_in_any_script():
    assert words(TEXTS[3])[:6] == ["strasse", "strasse", "ab", "ab", "caf\u00e9", "caf\u00e9"]
    assert words(TEXTS[4])[:8] == [*"\u6771\u4eac\u30bf\u30ef\u30fc3", "ab", "\u6771"]
    assert words(TEXTS[5])[:2] == TEXTS[5].split()


def test_the_hashes_are_those_that_model_files_hold():
    assert count_ngrams(["Hello, world"], "words", 100).keys.tolist() == [
        483691060,
        1380000892,
        1569573730,
    ]
    assert count_ngrams(["hi"], "characters", 100).keys.tolist() == [
        211585156,
        241512346,
        1017487619,
    ]


def test_only_the_start_of_a_text_is_read():
    start, whole = (count_ngrams([text], "words", 7) for text in ("one two", "one two three"))
    assert start.keys.tolist() == whole.keys.tolist()


def test_scores_are_those_of_scikit_learns_tfidf():
    known, new = ["red apple pie", "green apple", "red red wine"], ["red wine red new", "unseen"]
    oracle = TfidfVectorizer(analyzer=words, sublinear_tf=True).fit(known)
    keys = []
    for gram in oracle.get_feature_names_out():
        parts = [count_ngrams([text], "words", 99).keys for text in (gram, *gram.split())]
        keys += (np.setdiff1d(parts[0], np.hstack(parts[1:])) if " " in gram else parts[0]).tolist()
    order, weights = np.argsort(keys), np.random.default_rng(0).normal(size=(len(keys), 2))
    part = TextScores("words", 99, np.sort(keys), oracle.idf_[order], weights[order])
    positions = np.array([[3.0], [0], [4], [np.nan], [3], [99]])
    scores = apply_part(part, with_texts(positions, known + new))
    expected = oracle.transform([new[0], known[0], new[1], "", new[0], ""]) @ weights
    np.testing.assert_allclose(scores, expected)


@pytest.mark.parametrize(
    ("keys", "idf"), [([2, 1], [1.0, 1.0]), ([1, 2], [1.0]), ([1, 2], [0.0, 1.0])]
)
def test_a_damaged_part_is_refused(keys, idf):
    with pytest.raises(InvalidModel):
        TextScores("words", 9, np.array(keys), np.array(idf), np.ones((2, 1))).output_width(1)


SIGNS = [
    ":)",
    ":(",
    ":-D",
    ":/",
    ":|",
    ";)",
    "<3",
    "</3",
    "?",
    "!",
    "*",
    "\U0001f44d",
    "\U0001fa77",
]


@pytest.mark.parametrize("analyzer", ["words and signs", "characters and signs"])
def test_emoticons_and_emoji_have_their_own_ngrams(analyzer):
    texts = [f"it came {sign}" for sign in ["", *SIGNS]]
    keys = count_ngrams(texts, analyzer, 99).keys
    weights = np.random.default_rng(0).normal(size=(len(keys), 1))
    part = TextScores(analyzer, 99, keys, np.ones(len(keys)), weights)
    assert len(np.unique(part.scores_in_numpy(texts))) == len(texts)
    np.testing.assert_array_equal(part.scores_in_kernel(texts), part.scores_in_numpy(texts))


def test_the_hashes_of_signs_are_those_that_model_files_hold():
    assert count_ngrams(["so, :-)"], "words and signs", 99).keys.tolist() == [
        633880570,
        728354889,
        1103379542,
        1110477584,
        1127056998,
    ]


def test_a_fit_tells_a_smile_from_a_frown():
    rng = np.random.default_rng(0)
    nouns = ["".join(letters) for letters in rng.choice(list("abcdefgh"), (40, 5))]
    y = rng.integers(2, size=200)
    texts = [f"{' '.join(rng.choice(nouns, 4))} {SIGNS[sad]}" for sad in y]
    table = {"text": texts, "y": 9.0 * y + rng.normal(size=200)}
    model = starhull.fit_table(table, "y", estimators=[("ridge", Ridge())])
    smile, frown = (model.predict_one({"text": f"{nouns[0]} {sign}"}) for sign in SIGNS[:2])
    assert frown["prediction"] - smile["prediction"] > 6
