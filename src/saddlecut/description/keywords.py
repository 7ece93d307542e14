"""Find the words and two-word terms that are more frequent in a cluster's texts than in the other rows."""

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.description.columns import Column
from saddlecut.description.effect_sizes import MAX_THRESHOLD, Groups, ScoreMatrix, compute_overlap, select_top_columns
from saddlecut.description.features import Candidate, Feature
from saddlecut.preprocessing.text.stop_words import STOP_WORDS
from saddlecut.utils.arrays import Floats, Ints, Matrix

_MAX_TERMS = 20_000
_MAX_TEXT_LENGTH = 1000
_MIN_EFFECT_SIZE = 0.03
_BIGRAM_SCORE_FACTOR = 1.4  # "exchange rate" outranks "rate" if it accounts for about 70% of its occurrences
# Punctuation is a token, so that no bigram spans it.
_TOKEN = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:'\p{L}+)*|[.,;:!?()]"
_CLITIC = r"'(?:s|d|m|ll|re|ve)$"


class KeywordFinder:
    """Ranks terms by the fraction of a cluster's texts that contain them, discounted by their use elsewhere.

    Parameters
    ----------
    column : Column
        A column of free text.
    weights : ndarray of shape (n_rows,)
        Sums to 1.
    """

    def __init__(self, column: Column, weights: Floats) -> None:
        self._column_name = column.name
        occurrences, self._terms = build_term_matrix(column.values)
        self._occurrences = ScoreMatrix(occurrences, weights)
        self._score_factors = np.array([_BIGRAM_SCORE_FACTOR if " " in term else 1 for term in self._terms])

    def find_candidates(self, groups: Groups) -> list[list[Candidate]]:
        """Return the candidates of each group, best first. No two share a word stem."""
        inside, outside = self._occurrences.compute_group_means(groups)
        differences = inside - outside
        thresholds = self._occurrences.compute_chance_thresholds(groups).clip(_MIN_EFFECT_SIZE, MAX_THRESHOLD)
        specificities = differences / np.maximum(inside, 1e-12)
        scores = np.where(differences >= thresholds, differences * specificities * self._score_factors, 0)

        def build_candidate(group: int, index: int) -> Candidate:
            term = self._terms[index]
            effect_size = float(differences[group, index])
            fractions = float(inside[group, index]), float(self._occurrences.means[index])
            feature = Feature("keyword", self._column_name, term, "frequent", effect_size, term, "fraction", *fractions)
            overlap = compute_overlap(inside[:, index], group, effect_size)
            return Candidate(feature, min(float(scores[group, index]), 1), overlap)

        return [
            [build_candidate(group, index) for index in self._drop_repeated_stems(select_top_columns(group_scores))]
            for group, group_scores in enumerate(scores)
        ]

    def _drop_repeated_stems(self, indices: list[int]) -> list[int]:
        used_stems: set[str] = set()
        kept_indices = []
        for index in indices:
            stems = {_get_stem(word) for word in self._terms[index].split()}
            if used_stems.isdisjoint(stems):
                used_stems |= stems
                kept_indices.append(index)
        return kept_indices


def build_term_matrix(texts: pl.Series) -> tuple[Matrix, list[str]]:
    """Return a binary CSR matrix of shape (n_texts, n_terms), and its terms: those that occur in two or more texts."""
    normalized = texts.str.slice(0, _MAX_TEXT_LENGTH).str.to_lowercase().str.replace_all("’", "'", literal=True)
    tokens = pl.DataFrame({"token": normalized.str.extract_all(_TOKEN)}).with_row_index("row").explode("token")
    distinct_tokens = tokens["token"].drop_nulls().unique()
    word_of_token = _convert_to_words(distinct_tokens)
    words = word_of_token.drop_nulls().unique()
    token_codes = tokens["token"].cast(pl.Enum(distinct_tokens)).to_physical()
    word_codes = word_of_token.cast(pl.Enum(words)).to_physical().cast(pl.Int64).gather(token_codes)
    rows, term_codes = _find_term_occurrences(tokens["row"].to_numpy(), word_codes.fill_null(-1).to_numpy(), len(words))

    distinct_codes, text_counts = np.unique(term_codes, return_counts=True)
    is_repeated = text_counts > 1
    first_codes, second_codes = np.divmod(distinct_codes[is_repeated], len(words) + 1)
    padded_words = words.extend_constant(None, 1)
    vocabulary = (
        pl.DataFrame({"first": padded_words.gather(first_codes), "second": padded_words.gather(second_codes)})
        .select(term=pl.concat_str(pl.all(), separator=" ", ignore_nulls=True))
        .with_columns(n_texts=text_counts[is_repeated], index=np.flatnonzero(is_repeated))
        .sort("n_texts", "term", descending=[True, False])
        .head(_MAX_TERMS)
    )
    indptr = np.r_[0, np.cumsum(text_counts)]
    matrix = sp.csc_array((np.ones(len(rows)), rows, indptr), shape=(len(texts), len(distinct_codes)))
    return matrix[:, vocabulary["index"].to_numpy()].tocsr(), vocabulary["term"].to_list()


def _find_term_occurrences(rows: Ints, word_codes: Ints, n_words: int) -> tuple[Ints, Ints]:
    """Return the distinct pairs of a row and a term code, sorted by code, from the row and the word of each token.

    The code of a term is first * (n_words + 1) + second; a single word has `n_words` as its second.
    """
    is_word = word_codes >= 0
    starts = np.flatnonzero(is_word[:-1] & is_word[1:] & (rows[:-1] == rows[1:]))
    first_codes = np.r_[word_codes[is_word], word_codes[starts]]
    second_codes = np.r_[np.full(np.count_nonzero(is_word), n_words), word_codes[starts + 1]]
    n_rows = int(rows.max(initial=0)) + 1
    keys = np.sort((first_codes * (n_words + 1) + second_codes) * n_rows + np.r_[rows[is_word], rows[starts]])
    term_codes, term_rows = np.divmod(keys[np.diff(keys, prepend=-1) > 0], n_rows)
    return term_rows, term_codes


def _convert_to_words(tokens: pl.Series) -> pl.Series:
    """Return each token without its clitic, or null if it is punctuation, a number or a function word."""
    words = tokens.str.replace(_CLITIC, "")
    is_word = words.str.contains(r"\p{L}") & (words.str.len_chars() > 1)
    return words.set(~is_word | words.is_in(STOP_WORDS) | words.str.ends_with("n't"), None)


def _get_stem(word: str) -> str:
    """Strip one English inflection, so that "charge", "charges" and "charged" coincide."""
    if word.endswith("ies"):
        return word.removesuffix("ies") + "y"
    for suffix in ("ing", "ed", "es", "s", "e"):
        if word.endswith(suffix) and len(word) - len(suffix) >= 3:
            return word.removesuffix(suffix)
    return word
