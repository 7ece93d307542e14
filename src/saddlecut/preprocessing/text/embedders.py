"""Text embedders as plain data, so that a saved model can hold them."""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import polars as pl

from saddlecut.preprocessing.text.stop_words import STOP_WORDS
from saddlecut.preprocessing.text.word_counts import WordCounts
from saddlecut.utils.arrays import Floats, Matrix, SparseMatrix
from saddlecut.utils.extras import require_extra
from saddlecut.utils.progress import start_stage

DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TFIDF = "tfidf"
_MAX_VOCABULARY_SIZE = 50_000
_PROBE_TEXT = "A saved model records the vector of this sentence."
# Above the difference between two runtimes or processors, and below that between two trained models.
_MAX_PROBE_DISTANCE = 0.01


class TfidfEmbedder(NamedTuple):
    """Weighted word counts: (1 + log count) times the inverse document frequency."""

    vocabulary: list[str]
    idf: Floats  # (n_words,)

    @classmethod
    def from_counts(cls, counts: WordCounts) -> Self:
        """Learn the words that occur in at least two texts, except English stop words."""
        frequencies = counts.count_texts_per_word().filter(pl.col("n_texts") > 1, ~pl.col("word").is_in(STOP_WORDS))
        if frequencies.is_empty():
            raise ValueError(
                "No word occurs in two of the texts, so TF-IDF cannot compare them. Use a sentence model instead."
            )
        frequencies = frequencies.sort("n_texts", "word", descending=[True, False]).head(_MAX_VOCABULARY_SIZE)
        frequencies = frequencies.sort("word")
        idf = 1 + np.log((1 + counts.n_texts) / (1 + frequencies["n_texts"].to_numpy()))
        return cls(frequencies["word"].to_list(), idf)

    @property
    def name(self) -> str:
        """The value of --embedding-model that selects this embedder."""
        return TFIDF

    def transform(self, texts: Sequence[str]) -> Matrix:
        """Return sparse unit vectors of shape (n_texts, n_words). A text with no known word is all zeros."""
        return self.weight_counts(WordCounts(texts))

    def weight_counts(self, counts: WordCounts) -> SparseMatrix:
        """Return the result of `transform` for texts that are already counted."""
        weights = counts.build_matrix(self.vocabulary)
        weights.data = (1 + np.log(weights.data)) * self.idf[weights.indices]
        norms = np.sqrt(weights.power(2).sum(axis=1))
        weights.data /= np.repeat(norms, np.diff(weights.indptr))
        return weights


class SentenceEmbedder(NamedTuple):
    """A reference to a pretrained sentence model. The weights stay in their directory or in the Hugging Face cache."""

    name: str  # a Hugging Face name, or an absolute directory
    revision: str | None  # the commit on Hugging Face; None for a directory
    probe_vector: Floats  # (n_dimensions,): the embedding of a fixed text, which identifies the weights

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Locate the model `name`, and download it if necessary."""
        _require_text_extra()
        from saddlecut.preprocessing.text.model_files import locate_model
        from saddlecut.preprocessing.text.sentence_model import load_sentence_model

        location = locate_model(name, None)
        probe_vector = load_sentence_model(location.directory).embed([_PROBE_TEXT])[0]
        return cls(location.name, location.revision, probe_vector)

    def transform(self, texts: Sequence[str]) -> Matrix:
        """Return float32 unit vectors of shape (n_texts, n_dimensions)."""
        _require_text_extra()
        from saddlecut.preprocessing.text.model_files import locate_model
        from saddlecut.preprocessing.text.sentence_model import load_sentence_model

        model = load_sentence_model(locate_model(self.name, self.revision).directory)
        probe_vector = model.embed([_PROBE_TEXT])[0]
        has_same_shape = probe_vector.shape == self.probe_vector.shape
        if not has_same_shape or np.linalg.norm(probe_vector - self.probe_vector) > _MAX_PROBE_DISTANCE:
            raise ValueError(
                f"The embedding model {self.name} is not the one that the clusters were fitted with. "
                "Pass the original with --embedding-model, or fit again."
            )
        return model.embed(texts)


Embedder: TypeAlias = TfidfEmbedder | SentenceEmbedder


def embed_texts(embedder: Embedder | str, texts: Sequence[str]) -> tuple[Embedder, Matrix]:
    """Return the embedder and the vectors of `texts`.

    A string selects a new embedder: "tfidf", which is fitted to `texts`, a Hugging Face name or a directory.
    """
    if isinstance(embedder, str) and embedder.lower() != TFIDF:
        embedder = SentenceEmbedder.from_name(embedder)
    start_stage("Embedding the texts")
    if not isinstance(embedder, str):
        return embedder, embedder.transform(texts)
    counts = WordCounts(texts)
    tfidf_embedder = TfidfEmbedder.from_counts(counts)
    return tfidf_embedder, tfidf_embedder.weight_counts(counts)


def _require_text_extra() -> None:
    require_extra("text", "A sentence model, unlike --embedding-model tfidf,")
