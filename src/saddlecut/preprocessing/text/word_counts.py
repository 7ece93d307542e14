"""Count the words of texts, in blocks, so that only one block's tokens per thread are in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse as sp

from saddlecut.utils.arrays import Ints, SparseMatrix
from saddlecut.utils.threads import map_blocks

# Two or more characters. Combining marks, such as the vowel signs of Hindi, do not end a word.
_WORD_PATTERN = r"[\p{L}\p{N}_][\p{L}\p{M}\p{N}_]+"
_TEXTS_PER_BLOCK = 8192


class _Block(NamedTuple):
    words: pl.Series  # distinct
    counts: SparseMatrix  # (n_texts, n_words)


class WordCounts:
    """The number of occurrences of each lower-case word in each of `texts`."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.n_texts = len(texts)
        self._blocks = map_blocks(_count_block, len(texts), pl.Series(texts, dtype=pl.String), size=_TEXTS_PER_BLOCK)

    def count_texts_per_word(self) -> pl.DataFrame:
        """Return each `word` with its document frequency, `n_texts`, in no particular order."""
        frames = [
            pl.DataFrame({"word": words, "n_texts": np.bincount(counts.indices, minlength=len(words))})
            for words, counts in self._blocks
        ]
        return pl.concat(frames).group_by("word").sum()

    def build_matrix(self, vocabulary: list[str]) -> SparseMatrix:
        """Return the counts of the words in `vocabulary`, as a CSR array of shape (n_texts, len(vocabulary))."""
        vocabulary_dtype = pl.Enum(vocabulary)
        matrices = [sp.csr_array((0, len(vocabulary)))]
        for words, counts in self._blocks:
            known_words = words.cast(vocabulary_dtype, strict=False)
            word_indices = np.flatnonzero(known_words.is_not_null())
            coordinates = (word_indices.astype(np.int32), _get_codes(known_words.drop_nulls()))
            selection = sp.csr_array((np.ones(len(word_indices)), coordinates), shape=(len(words), len(vocabulary)))
            matrices.append(counts @ selection)
        matrix = sp.vstack(matrices, format="csr")
        matrix.sort_indices()
        return matrix


def _count_block(start: int, stop: int, texts: pl.Series) -> _Block:
    word_lists = texts[start:stop].str.to_lowercase().str.extract_all(_WORD_PATTERN)
    tokens = word_lists.explode().drop_nulls()
    words = tokens.unique()
    indptr = np.r_[0, word_lists.list.len().cum_sum()].astype(np.int32)
    indices = _get_codes(tokens.cast(pl.Enum(words)))
    counts = sp.csr_array((np.ones(len(tokens), np.float32), indices, indptr), shape=(stop - start, len(words)))
    counts.sum_duplicates()
    return _Block(words, counts)


def _get_codes(enum_values: pl.Series) -> Ints:
    return enum_values.to_physical().to_numpy().astype(np.int32)
