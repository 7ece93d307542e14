"""Find the files of a sentence model, in a directory or on the Hugging Face Hub."""

import json
import sys
from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from saddlecut.utils.progress import start_stage

SAFETENSORS_FILE = "model.safetensors"
_ONNX_FILES = ("onnx/model.onnx", "model.onnx")
_CONFIG_PATTERNS = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "*_Pooling/config.json",
)
_HUB_TIMEOUT_SECONDS = 10


class ModelLocation(NamedTuple):
    """The canonical name of a model, and the local directory that holds its files."""

    name: str
    revision: str | None
    directory: Path


def locate_model(name: str, revision: str | None) -> ModelLocation:
    """Return the directory `name`, or the cached copy of the Hub repository `name`, downloading it if necessary.

    `revision` is a commit hash, or None for the latest one.
    """
    path = Path(name).expanduser()
    if path.is_dir():
        return ModelLocation(str(path.resolve()), None, path.resolve())
    if path.is_absolute() or name.startswith(".") or path.exists():
        raise ValueError(f"The embedding model {name} is not a directory. Pass its directory with --embedding-model.")
    repository = name if "/" in name else f"sentence-transformers/{name}"
    directory = _find_cached_snapshot(repository, revision) if revision else None
    if directory is None:
        try:
            directory = _download_snapshot(repository, revision)
        except _UnsupportedModelError:
            raise
        except Exception as error:  # the HTTP client's exception types differ between versions of huggingface_hub
            directory = _find_cached_snapshot(repository, revision)
            if directory is None:
                reason = str(error).strip().partition("\n")[0]
                raise ValueError(
                    f"Could not download the embedding model {repository} from Hugging Face ({reason}). Check the name "
                    "and the connection, or pass --embedding-model with a local directory or tfidf."
                ) from None
    return ModelLocation(repository, directory.name, directory)


def find_weights_file(directory: Path) -> Path:
    """Return the weights file of the model in `directory`."""
    candidates = [name for name in (*_ONNX_FILES, SAFETENSORS_FILE) if (directory / name).is_file()]
    return directory / _select_weights_file(str(directory), read_config(directory / "config.json"), candidates)


def read_config(path: Path) -> Any:
    """Return the contents of a JSON file, or an empty dictionary if it does not exist."""
    if not path.is_file():
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON ({error}). Save or download the model again.") from None


class _UnsupportedModelError(ValueError):
    """A model has no weights in a format that can be run."""


def _select_weights_file(model_name: str, config: dict[str, Any], file_names: Collection[str]) -> str:
    """Prefer an ONNX file. Without one, `bert_graph` can convert the safetensors of a standard BERT encoder."""
    is_standard_bert = (
        config.get("model_type") == "bert"
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )
    candidates = (*_ONNX_FILES, SAFETENSORS_FILE) if is_standard_bert else _ONNX_FILES
    for file_name in candidates:
        if file_name in file_names:
            return file_name
    raise _UnsupportedModelError(
        f"The embedding model {model_name} has neither {_ONNX_FILES[0]} nor the {SAFETENSORS_FILE} of a BERT encoder. "
        "Export it to ONNX, or choose another model."
    )


def _find_cached_snapshot(repository: str, revision: str | None) -> Path | None:
    """Return the cached directory if it has the weights, which `_download_snapshot` fetches last."""
    from huggingface_hub import try_to_load_from_cache

    try:
        tokenizer_path = try_to_load_from_cache(repository, "tokenizer.json", revision=revision)
        if not isinstance(tokenizer_path, str):
            return None
        find_weights_file(Path(tokenizer_path).parent)
    except ValueError:  # an invalid name, or no weights
        return None
    return Path(tokenizer_path).parent


def _download_snapshot(repository: str, revision: str | None) -> Path:
    """Download the files of the model that are not yet cached, and return their directory."""
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import disable_progress_bars

    metadata = model_info(repository, revision=revision, timeout=_HUB_TIMEOUT_SECONDS, files_metadata=True)
    file_sizes = {file.rfilename: file.size or 0 for file in metadata.siblings or ()}
    # Fetching one file by the caller's revision records which commit "main" is, for later runs without a connection.
    with disable_progress_bars():
        config_path = Path(hf_hub_download(repository, "config.json", revision=revision))
        commit_hash = config_path.parent.name
        weights_file = _select_weights_file(repository, read_config(config_path), file_sizes)
        patterns = (*_CONFIG_PATTERNS, f"{weights_file}?data", weights_file)  # a large ONNX model has a second file
        file_names = [name for pattern in patterns for name in file_sizes if fnmatch(name, pattern)]
        absent_names = [
            name
            for name in file_names
            if not isinstance(try_to_load_from_cache(repository, name, revision=commit_hash), str)
        ]
        if absent_names:
            megabytes = sum(file_sizes[name] for name in absent_names) / 1e6
            print(f"Downloading {repository} ({megabytes:,.0f} MB) from Hugging Face, once.", file=sys.stderr)
            start_stage("Downloading the model")
        for name in absent_names:
            hf_hub_download(repository, name, revision=commit_hash)
    return config_path.parent
