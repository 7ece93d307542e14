"""Parquet input is written back with its types and its pandas metadata."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from samples import generate_three_blobs

from saddlecut import load
from saddlecut.cli.features import LoadOptions
from saddlecut.cli.outputs import OutputOptions

X, Y = generate_three_blobs()
RESULT_COLUMNS = ["cluster", "probability", "outlier_score"]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 910, 2, name="position"),
        pd.Index(np.arange(450)[::-1] * 7, name="customer"),
        pd.MultiIndex.from_product([list("abc"), range(150)]),
    ],
    ids=["range", "integers", "multiindex"],
)
def test_pandas_frame_round_trips_exactly(index, get_summary):
    frame = pd.DataFrame(X, columns=["x", "y"])
    frame["size"] = pd.Categorical(["small", "large"] * 225, ["small", "medium", "large"], ordered=True)
    frame["account_id"] = pd.array([2**53 + 1, None] * 225, "Int64")
    frame["note"] = pd.array(["a", None] * 225, "string")
    frame["month"] = pd.period_range("2020-01", periods=450, freq="M")
    frame["band"] = pd.interval_range(0, 450)
    frame["seen"] = pd.date_range("2024-01-01", periods=450, tz="+05:30")
    frame.index = index
    frame.attrs = {"source": "survey"}
    frame.to_parquet("in.parquet")
    assert get_summary("in.parquet", "-o", "out.parquet", "--numeric-only")["columns"] == ["x", "y"]
    output = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(output.drop(columns=RESULT_COLUMNS), pd.read_parquet("in.parquet"), check_exact=True)
    assert output.attrs == frame.attrs
    assert output["cluster"].tolist() == Y.tolist()

    get_summary("in.parquet", "-o", "out.csv")
    first_row = pl.read_csv("out.csv", infer_schema=False).row(0, named=True)
    assert (first_row["month"], first_row["band"], first_row["account_id"]) == ("2020-01", "(0, 1]", str(2**53 + 1))
    assert pd.Timestamp(first_row["seen"]).isoformat() == "2024-01-01T00:00:00+05:30"


def test_pandas_categories_are_clustered_as_in_python(run_command, get_summary):
    frame = pd.DataFrame({"income": X[:, 0] * 1000, "age": X[:, 1]})
    frame["plan"] = pd.Categorical(np.array(["basic", "family", "premium"])[np.roll(Y, 20)])
    frame["size"] = pd.Categorical.from_codes(np.roll(Y, -20), ["small", "medium", "large"], ordered=True)
    frame["shop"] = pd.Categorical(np.array([30, 10, 20])[np.roll(Y, 40)])
    frame.to_parquet("in.parquet", row_group_size=100)
    summary = get_summary("in.parquet", "-o", "out.csv", "--save-model", "model")
    assert (summary["columns"], summary["left_out"]) == (list(frame), {})
    kinds = [column.kind.name for column in load("model").columns_.schema_.columns[2:]]
    assert kinds == ["CATEGORY", "ORDERED", "CATEGORY"]
    assert load("model").predict(frame).tolist() == read_labels()
    assert run_command("predict", "model", "in.parquet", "-o", "again.csv")[0] == 0
    assert read_labels("again.csv") == read_labels()
    left_out = get_summary("in.parquet", "--numeric-only")["left_out"]
    assert left_out == dict.fromkeys(["plan", "size", "shop"], "group codes")


@pytest.mark.parametrize(("last_levels", "kind"), [("sml", "ORDERED"), ("lms", "CATEGORY")])
def test_several_files_keep_an_order_of_categories_that_they_share(last_levels, kind, tmp_path):
    pytest.importorskip("distributed")
    from saddlecut.backends.dask.tables import infer_chunked_schema
    from saddlecut.cli.file_dataset import FileDataset

    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path, levels in zip(paths, ["sml", last_levels], strict=True):
        sizes = pd.Categorical(np.array(list("sml"))[Y], list(levels), ordered=True)
        pd.DataFrame({"age": X[:, 0], "size": sizes}).to_parquet(path)
    dataset = FileDataset(paths, LoadOptions(), "mixed", OutputOptions())
    schema = infer_chunked_schema(dataset.to_dask_collection().chunks, selects_columns=False)
    assert schema.columns[1].kind.name == kind


def test_arrow_types_round_trip_exactly(get_summary):
    wide_decimal = pa.decimal256(50, 2)
    columns = {
        "x": X[:, 0],
        "y": X[:, 1],
        "payload": pa.array(['{"a": 1}'] * 450, pa.json_()),
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((450, 2, 3), np.float32)),
        "key": pa.array([uuid.UUID(int=index).bytes for index in range(450)], pa.uuid()),
        "balance": pa.array([Decimal("1" * 45 + ".25")] * 450, wide_decimal),
        "history": pa.array([[Decimal(1)]] * 450, pa.list_(wide_decimal)),
        "events": pa.array([[0]] * 450, pa.list_(pa.timestamp("ms", "+05:30"))),
        "tags": pa.array([[("a", 1)]] * 450, pa.map_(pa.string(), pa.int8())),
    }
    pq.write_table(pa.table(columns, metadata={"owner": "sales"}), "in.parquet")
    get_summary("in.parquet", "-o", "out.parquet")
    output = pq.read_table("out.parquet")
    assert output.drop_columns(RESULT_COLUMNS).equals(pq.read_table("in.parquet"))
    assert output.schema.metadata[b"owner"] == b"sales"
    assert output["cluster"].to_pylist() == Y.tolist()


def test_tensor_column_is_clustered_as_vectors(get_summary):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.tile(X, 8).reshape(450, 4, 4))
    pq.write_table(pa.table({"embedding": tensors}), "in.parquet")
    get_summary("in.parquet", "-o", "out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), Y)


@pytest.mark.parametrize("columns", [pd.RangeIndex(2), pd.MultiIndex.from_product([["position"], ["x", "y"]])])
def test_pandas_reads_the_output_of_non_string_column_names(columns, get_summary):
    pd.DataFrame(X, columns=columns).to_parquet("in.parquet")
    get_summary("in.parquet", "-o", "out.parquet")
    output = pd.read_parquet("out.parquet")
    np.testing.assert_array_equal(output.iloc[:, :2], X)
    assert output["cluster"].tolist() == Y.tolist()


def test_overwritten_column_loses_its_pandas_type(get_summary):
    pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "cluster": pd.array(["a"] * 450, "string")}).to_parquet("in.parquet")
    get_summary("in.parquet", "-o", "out.parquet", "--overwrite")
    assert pd.read_parquet("out.parquet")["cluster"].tolist() == Y.tolist()
