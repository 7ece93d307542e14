"""Clustering a column of text. The tests of all-MiniLM-L6-v2 download it once, and skip without a connection."""

import itertools
import json
import shutil
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import polars as pl
import pytest
import torch
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from safetensors.numpy import save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score as ari

from saddlecut.preprocessing.text.embedders import DEFAULT_EMBEDDING_MODEL, SentenceEmbedder, embed_texts
from saddlecut.preprocessing.text.model_files import locate_model
from saddlecut.preprocessing.text.stop_words import STOP_WORDS

TASKS = ["bake sourdough bread", "cancel my credit card", "debug a Python program"]
PREFIXES = ["How do I", "What is the best way to", "Help me", "I would like to", "Is it hard to"]
SUFFIXES = ["", " today", " quickly", ", please", " tomorrow", " this weekend"]
TEXTS = [f"{prefix} {task}{suffix}" for task, prefix, suffix in itertools.product(TASKS, PREFIXES, SUFFIXES)]
Y = np.repeat(np.arange(3), 30)
WORDS = ["[UNK]", "red", "green", "blue"]
HIDDEN_SIZE = 8


@pytest.fixture(scope="module")
def minilm_directory():
    try:
        return locate_model(DEFAULT_EMBEDDING_MODEL, None).directory
    except ValueError as error:
        pytest.skip(str(error))


def save_tiny_model(directory, pooling_config, seed=0):
    """Save a one-layer BERT with random weights; return its reference implementation, from token ids to vectors."""
    torch.manual_seed(seed)
    layer = torch.nn.TransformerEncoderLayer(HIDDEN_SIZE, 2, 16, 0, "gelu", 1e-12)
    norm = torch.nn.LayerNorm(HIDDEN_SIZE, 1e-12)
    tables = {"word": torch.randn(4, HIDDEN_SIZE), "position": torch.randn(6, HIDDEN_SIZE)}
    tables["token_type"] = torch.randn(2, HIDDEN_SIZE)
    for parameter in [*layer.parameters(), *norm.parameters()]:
        torch.nn.init.normal_(parameter, std=0.5)
    weights = {f"embeddings.{name}_embeddings.weight": table for name, table in tables.items()}
    modules = {
        "attention.output.dense": layer.self_attn.out_proj,
        "attention.output.LayerNorm": layer.norm1,
        "intermediate.dense": layer.linear1,
        "output.dense": layer.linear2,
        "output.LayerNorm": layer.norm2,
    }
    for kind in "weight", "bias":
        weights[f"embeddings.LayerNorm.{kind}"] = getattr(norm, kind)
        weights |= {f"encoder.layer.0.{name}.{kind}": getattr(module, kind) for name, module in modules.items()}
        projections = getattr(layer.self_attn, f"in_proj_{kind}").chunk(3)
        for name, projection in zip(["query", "key", "value"], projections, strict=True):
            weights[f"encoder.layer.0.attention.self.{name}.{kind}"] = projection
    (directory / "1_Pooling").mkdir(parents=True)
    save_file({name: tensor.detach().numpy() for name, tensor in weights.items()}, directory / "model.safetensors")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    configs = {
        "config.json": {
            "model_type": "bert",
            "hidden_act": "gelu",
            "hidden_size": HIDDEN_SIZE,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
        },
        "tokenizer.json": {
            "version": "1.0",
            "added_tokens": [],
            "pre_tokenizer": {"type": "Whitespace"},
            "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
        },
        "sentence_bert_config.json": {"max_seq_length": 5, "do_lower_case": True},
        "modules.json": [{"type": "sentence_transformers.models.Pooling", "path": "1_Pooling"}],
        "1_Pooling/config.json": pooling_config,
    }
    for name, config in configs.items():
        (directory / name).write_text(json.dumps(config))

    def encode_reference(token_ids):
        inputs = tables["word"][token_ids] + tables["position"][: len(token_ids)] + tables["token_type"][0]
        return layer(norm(inputs)).detach().numpy()

    return encode_reference


@pytest.mark.parametrize(
    ("pooling_config", "pool"),
    [
        ({"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}, lambda tokens: tokens.mean(axis=0)),
        ({"pooling_mode_cls_token": True}, lambda tokens: tokens[0]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.max(axis=0)),
        ({"pooling_mode": "lasttoken"}, lambda tokens: tokens[-1]),
    ],
)
def test_sentence_model_matches_the_reference_with_its_pooling(pooling_config, pool, tmp_path, rng):
    encode_reference = save_tiny_model(tmp_path, pooling_config)
    token_ids = [rng.integers(1, 4, length).tolist() for length in rng.integers(1, 9, 40)]
    texts = [" ".join(WORDS[index] for index in ids).upper() for ids in token_ids]
    expected = np.array([pool(encode_reference(ids[:5])) for ids in token_ids])
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(SentenceEmbedder.from_name(str(tmp_path)).transform(texts), expected, atol=1e-5)


def test_tfidf_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr("saddlecut.preprocessing.text.word_counts._TEXTS_PER_BLOCK", 7)
    texts = [*TEXTS, *["?"] * 14, "Bread bread BREAD and a card", "Café à 10_km", "café, 10_km"]
    vectorizer = TfidfVectorizer(stop_words=list(STOP_WORDS), min_df=2, sublinear_tf=True).fit(texts)
    embedder, X = embed_texts("tfidf", texts)
    np.testing.assert_allclose(X.toarray(), vectorizer.transform(texts).toarray())
    new_texts = ["unknown words", "sourdough and rye bread"]
    np.testing.assert_allclose(embedder.transform(new_texts).toarray(), vectorizer.transform(new_texts).toarray())


def test_tfidf_keeps_words_with_combining_marks():
    embedder, _ = embed_texts("tfidf", ["किताब खरीदी", "किताब पढ़ी"])
    assert embedder.vocabulary == ["किताब"]


@pytest.mark.usefixtures("minilm_directory")
def test_vectors_do_not_depend_on_the_other_texts():
    embedder = SentenceEmbedder.from_name(DEFAULT_EMBEDDING_MODEL)
    np.testing.assert_array_equal(embedder.transform(TEXTS[::-7]), embedder.transform(TEXTS)[::-7])


def test_onnx_export_gives_the_vectors_of_the_safetensors(minilm_directory):
    expected = SentenceEmbedder.from_name(str(minilm_directory)).transform(TEXTS[::9])
    np.testing.assert_allclose(
        SentenceEmbedder.from_name("Xenova/all-MiniLM-L6-v2").transform(TEXTS[::9]), expected, atol=1e-4
    )


@pytest.mark.parametrize("embedding_model", [None, "tfidf"])
def test_text_is_clustered_and_predicted(embedding_model, run_command, get_summary, request):
    if embedding_model is None:
        request.getfixturevalue("minilm_directory")
    pl.DataFrame({"id": range(92), "message": [*TEXTS, None, " "], "urgent": [0, 1] * 46}).write_csv("in.csv")
    options = ["--embedding-model", embedding_model] if embedding_model else []
    summary = get_summary("in.csv", "-k", "3", "-o", "out.csv", "--save-model", "model", "--report", "r.html", *options)
    labels = read_labels()
    assert (ari(Y, labels[:90]), labels[90:]) == (1, [None, None])
    assert (summary["columns"], summary["missing_values"]) == (["message"], {"message": 2})
    assert summary["embedding_model"] == (embedding_model or DEFAULT_EMBEDDING_MODEL)
    assert "sourdough" in Path("r.html").read_text(encoding="utf-8")

    assert run_command("predict", "model", "in.csv", "-o", "again.csv")[0] == 0
    assert Path("again.csv").read_bytes() == Path("out.csv").read_bytes()
    pl.DataFrame({"body": ["My card was stolen", "", "A recipe for bread"]}).write_csv("new.csv")
    assert run_command("predict", "model", "new.csv", "--text", "body", "-o", "out.csv")[0] == 0
    assert read_labels() == [labels[30], None, labels[0]]


def test_text_beside_numbers_or_other_text_needs_the_option(run_command, get_summary, rng):
    table = pl.DataFrame({"message": [*TEXTS, "the of and"], "price": rng.random(91)})
    table.write_csv("in.csv")
    assert "--text clusters that instead" in get_summary("in.csv")["notes"][0]
    summary = get_summary("in.csv", "--text", "Message", "--embedding-model", "tfidf", "-o", "out.csv")
    assert (summary["left_out"], read_labels()[-1]) == ({"price": "not embedded"}, None)
    table.select("message", reply=pl.col.message.reverse()).write_csv("in.csv")
    assert "--text with one of ['message', 'reply']" in run_command("cluster", "in.csv")[0]


def test_predict_requires_the_same_weights_and_follows_a_moved_directory(run_command, get_summary, tmp_path):
    save_tiny_model(tmp_path / "first", {"pooling_mode": "mean"})
    save_tiny_model(tmp_path / "second", {"pooling_mode": "mean"}, seed=1)
    pl.DataFrame({"text": map(" ".join, itertools.product(WORDS[1:], repeat=3))}).write_csv("in.csv")
    get_summary("in.csv", "--embedding-model", "first", "--save-model", "model", "-o", "fit.csv")
    shutil.move("first", "moved")
    assert "first is not a directory" in run_command("predict", "model", "in.csv")[0]
    assert "is not the one" in run_command("predict", "model", "in.csv", "--embedding-model", "second")[0]
    assert run_command("predict", "model", "in.csv", "--embedding-model", "moved")[1] == Path("fit.csv").read_text()


@pytest.mark.parametrize(
    ("file_name", "content", "message"),
    [
        ("config.json", '{"model_type": "mpnet"}', "Export it to ONNX"),
        ("config.json", "{", "not valid JSON"),
        ("model.safetensors", "", "Cannot load the embedding model"),
        ("1_Pooling/config.json", "{}", "must have exactly one of"),
        ("modules.json", '[{"type": "sentence_transformers.models.Dense"}]', "has a Dense module"),
    ],
)
def test_unusable_model_gives_one_error_line(file_name, content, message, run_command, tmp_path):
    save_tiny_model(tmp_path / "encoder", {"pooling_mode": "mean"})
    (tmp_path / "encoder" / file_name).write_text(content)
    pl.DataFrame({"text": TEXTS}).write_csv("in.csv")
    assert message in run_command("cluster", "in.csv", "--embedding-model", "encoder")[0]


def test_download_is_announced_once_and_the_cache_works_offline(minilm_directory, tmp_path, monkeypatch, capsys):
    cache_directory = tmp_path / minilm_directory.parents[1].name
    shutil.copytree(minilm_directory.parents[1], cache_directory, symlinks=True)
    (cache_directory / "snapshots" / minilm_directory.name / "modules.json").unlink()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    location = locate_model(DEFAULT_EMBEDDING_MODEL, None)
    assert f"Downloading {DEFAULT_EMBEDDING_MODEL}" in capsys.readouterr().err
    assert locate_model("all-MiniLM-L6-v2", None) == location
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert locate_model(DEFAULT_EMBEDDING_MODEL, None) == location
    assert "Downloading" not in capsys.readouterr().err


def test_failed_download_and_missing_extra_suggest_tfidf(run_command, tmp_path, monkeypatch):
    pl.DataFrame({"text": TEXTS}).write_csv("in.csv")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    message = run_command("cluster", "in.csv")[0]
    assert "Could not download" in message
    assert "tfidf" in message
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "tfidf, needs the extra saddlecut[text]" in run_command("cluster", "in.csv")[0]
    assert run_command("cluster", "in.csv", "--embedding-model", "tfidf")[0] == 0
