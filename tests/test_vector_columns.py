"""Vectors that are stored as text, one per cell."""

import json

import numpy as np
import pandas as pd
import pytest
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from samples import generate_blobs

X, Y = generate_blobs(10 * np.eye(32)[:3], [60, 50, 40])
X = X.astype(np.float32)


def format_json(vector):
    return json.dumps(vector.tolist())


def make_table(format_vector=format_json, vectors=X):
    token_counts = np.random.default_rng(0).integers(20, 400, len(Y))
    return pd.DataFrame({"n_tokens": token_counts, "embedding": list(map(format_vector, vectors))})


@pytest.mark.parametrize(
    "format_vector",
    [format_json, str, repr, lambda vector: str(list(vector)), lambda vector: str(vector[None] * 1e-6)],
    ids=["json", "str", "repr", "list of scalars", "nested with exponents"],
)
def test_vectors_are_clustered_instead_of_the_numeric_columns(format_vector, get_summary):
    table = make_table(format_vector)
    table.loc[149, "embedding"] = None
    table.to_csv("in.csv", index=False)
    summary = get_summary("in.csv", "-o", "out.csv")
    assert read_labels() == [*Y[:-1], None]
    assert (summary["n_columns"], summary["missing_values"]) == (32, {"embedding": 1})
    assert summary["left_out"] == {"n_tokens": "not embedded"}
    assert pd.read_csv("out.csv")["embedding"].equals(pd.read_csv("in.csv")["embedding"])


def test_vectors_are_read_from_each_table_format(get_summary):
    table = make_table().assign(n_tokens="few")
    table.to_csv("in.tsv", sep="\t", index=False)  # the commas are not quoted
    table.to_excel("in.xlsx", index=False)
    table.to_parquet("in.parquet")
    for name in "in.tsv", "in.xlsx", "in.parquet":
        get_summary(name, "-o", "out.npy")
        np.testing.assert_array_equal(np.load("out.npy"), Y)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("[0.1 0.2 ... 0.3]", "vector at row 122, column 'embedding' of in.csv is truncated"),
        (format_json(X[0])[:100], "is truncated"),
        ("[0.1, 0.2]", "has 2 values, but most have 32"),
        ("rate limit exceeded", "'rate limit exceeded' at row 122"),
    ],
)
def test_invalid_vector_is_an_error(cell, message, run_command):
    table = make_table()
    table.loc[120, "embedding"] = cell
    table.to_csv("in.csv", index=False)
    assert message in run_command("cluster", "in.csv")[0]


def test_column_of_truncated_vectors_is_an_error_unless_it_is_ignored(run_command, get_summary):
    make_table(str, np.tile(X, 48)).to_csv("in.csv", index=False)
    assert "is truncated" in run_command("cluster", "in.csv")[0]
    for options in ["--ignore", "embedding"], ["--columns", "n_tokens"]:
        assert get_summary("in.csv", *options)["columns"] == ["n_tokens"]


def test_short_vectors_and_integer_lists_have_no_priority(get_summary):
    table = make_table(vectors=X[:, :3]).assign(token_ids=str(list(range(40))), title="[1.5] Introduction")
    table.to_csv("in.csv", index=False)
    assert get_summary("in.csv")["columns"] == ["n_tokens"]
    for options in ["--ignore", "n_tokens"], ["--array", "embedding"], ["--columns", "embedding"]:
        assert get_summary("in.csv", *options)["n_columns"] == 3


def test_predict_uses_the_vector_column_of_the_fit(run_command, get_summary):
    make_table().assign(other=list(map(format_json, X[::-1]))).to_csv("in.csv", index=False)
    assert "--array with one of ['embedding', 'other']" in run_command("cluster", "in.csv")[0]
    get_summary("in.csv", "--array", "other", "--save-model", "model")
    assert run_command("predict", "model", "in.csv", "-o", "out.csv")[0] == 0
    assert read_labels() == Y[::-1].tolist()
