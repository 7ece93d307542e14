"""Run a sentence-transformers model on ONNX Runtime."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation

from saddlecut.preprocessing.text.model_files import SAFETENSORS_FILE, find_weights_file, read_config
from saddlecut.utils.arrays import Floats, Ints
from saddlecut.utils.threads import map_blocks

_TOKENS_PER_BATCH = 1024
_TEXTS_PER_TOKENIZER_CALL = 4096
_DEFAULT_MAX_TOKENS = 512
_FATAL_LOG_SEVERITY = 4

# Each maps (n_texts, n_tokens, n_dimensions) to (n_texts, n_dimensions), up to a factor that normalization removes.
_POOLING_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda tokens: tokens[:, 0],
    "lasttoken": lambda tokens: tokens[:, -1],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len": lambda tokens: tokens.mean(axis=1),
    "weightedmean": lambda tokens: np.average(tokens, axis=1, weights=np.arange(1, tokens.shape[1] + 1)),
}


class SentenceModel:
    """The tokenizer, encoder and pooling of the model in `directory`."""

    def __init__(self, directory: Path) -> None:
        config = read_config(directory / "config.json")
        sentence_config = read_config(directory / "sentence_bert_config.json")
        prompt_config = read_config(directory / "config_sentence_transformers.json")
        weights_path = find_weights_file(directory)
        self._pool = _POOLING_FUNCTIONS[_read_pooling_mode(directory)]
        self._prompt = prompt_config.get("prompts", {}).get(prompt_config.get("default_prompt_name"), "")
        self._lowercase = sentence_config.get("do_lower_case", False)
        max_tokens = sentence_config.get("max_seq_length") or min(
            read_config(directory / "tokenizer_config.json").get("model_max_length", _DEFAULT_MAX_TOKENS),
            config.get("max_position_embeddings", _DEFAULT_MAX_TOKENS),
        )
        try:
            tokenizer = Tokenizer.from_file(directory / "tokenizer.json")
            tokenizer.padding = None
            tokenizer.truncation = Truncation(int(max_tokens))
            self._tokenizer = tokenizer.compile()
            self._session = _create_session(weights_path, config)
        except MemoryError:
            raise
        except Exception as error:  # the errors of ONNX Runtime and safetensors have no more specific base class
            raise ValueError(
                f"Cannot load the embedding model in {directory} ({type(error).__name__}: {error}). "
                "It needs an intact tokenizer.json and intact weights."
            ) from None

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return float32 unit vectors of shape (n_texts, n_dimensions), for at least one text.

        Each batch holds texts of one token count, so there is no padding, and a vector depends only on its text.
        """
        unique_indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        token_ids = self._tokenize(list(unique_indices))
        batches = _group_by_length(np.array([len(ids) for ids in token_ids]))

        def embed_batch(batch_index: int, _: int) -> Floats:
            return self._embed_tokens(np.array([token_ids[index] for index in batches[batch_index]], np.int64))

        vectors = np.concatenate(map_blocks(embed_batch, len(batches), size=1))
        positions = np.argsort(np.concatenate(batches))
        return vectors[positions[[unique_indices[text] for text in texts]]]

    def _tokenize(self, texts: list[str]) -> list[Ints]:
        token_ids = []
        for start in range(0, len(texts), _TEXTS_PER_TOKENIZER_CALL):
            batch = [self._prompt + text.strip() for text in texts[start : start + _TEXTS_PER_TOKENIZER_CALL]]
            encodings = self._tokenizer.encode_batch([text.lower() for text in batch] if self._lowercase else batch)
            token_ids += [np.array(encoding.ids, np.int32) for encoding in encodings]
        return token_ids

    def _embed_tokens(self, input_ids: Ints) -> Floats:
        ones = np.ones_like(input_ids)
        inputs = {
            "input_ids": input_ids,
            "attention_mask": ones,
            "token_type_ids": np.zeros_like(input_ids),
            "position_ids": ones.cumsum(axis=1) - 1,
        }
        feed = {node.name: inputs[node.name] for node in self._session.get_inputs() if node.name in inputs}
        output = self._session.run(None, feed)[0]
        vectors = np.asarray(self._pool(output) if output.ndim == 3 else output, np.float32)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.finfo(np.float32).tiny)


@lru_cache(maxsize=1)
def load_sentence_model(directory: Path) -> SentenceModel:
    """Return the model in `directory`. The latest one is cached, because loading takes longer than a small input."""
    return SentenceModel(directory)


def _read_pooling_mode(directory: Path) -> str:
    """Return a key of `_POOLING_FUNCTIONS`; "mean" for a bare encoder, as in sentence-transformers."""
    modes = ["mean"]
    for module in read_config(directory / "modules.json"):
        module_type = module["type"].rpartition(".")[2]
        if module_type == "Pooling":
            config = read_config(directory / module["path"] / "config.json")
            # Older files have one Boolean per mode, such as "pooling_mode_cls_token".
            flags = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
            names = np.ravel(config.get("pooling_mode", flags)).tolist()
            modes = [re.sub("^pooling_mode_|_tokens?$", "", name) for name in names]
        elif module_type not in ("Transformer", "Normalize"):
            raise ValueError(
                f"The embedding model in {directory} has a {module_type} module, which is not supported. "
                "Choose a model that consists of an encoder and pooling."
            )
    if len(modes) != 1 or modes[0] not in _POOLING_FUNCTIONS:
        raise ValueError(
            f"The embedding model in {directory} has the pooling modes {modes}. "
            f"It must have exactly one of {', '.join(_POOLING_FUNCTIONS)}."
        )
    return modes[0]


def _create_session(weights_path: Path, config: dict[str, Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # `map_blocks` runs the batches in parallel
    options.log_severity_level = _FATAL_LOG_SEVERITY
    graph: bytes | Path = weights_path
    if weights_path.name == SAFETENSORS_FILE:
        from saddlecut.preprocessing.text.bert_graph import build_bert_graph

        graph = build_bert_graph(weights_path, config)
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def _group_by_length(lengths: Ints) -> list[Ints]:
    """Split the indices of `lengths` into batches of equal length, with about `_TOKENS_PER_BATCH` tokens each."""
    order = np.argsort(lengths, kind="stable")
    batches = []
    for group in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
        batch_size = max(_TOKENS_PER_BATCH // max(int(lengths[group[0]]), 1), 1)
        batches += [group[start : start + batch_size] for start in range(0, len(group), batch_size)]
    return batches
