"""Every target of file that the command reads and writes."""

import csv
import gzip
import io
import json
import sys
from datetime import date, datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import xlsxwriter
from commands import get_summary as get_summary
from commands import read_labels
from commands import run_command as run_command
from hypothesis import given
from hypothesis import strategies as st
from samples import generate_three_blobs
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import adjusted_rand_score as ari

from saddlecut.cli.column_selection import select_numeric_columns
from saddlecut.io import workbook, writing
from saddlecut.io.delimited import read_delimited
from saddlecut.io.table import ParseOptions

X, Y = generate_three_blobs()
X = X.round(4)
FRAME = pl.DataFrame(X, ["x", "y"])


def select_columns(table, missing_markers=()):
    return select_numeric_columns(table, {}, missing_markers, drop_constant=False)


def save_workbook(name, **sheets):
    excel_file = openpyxl.Workbook()
    excel_file.remove(excel_file.active)
    for title, rows in sheets.items():
        sheet = excel_file.create_sheet(title)
        for row in rows:
            sheet.append(row)
    excel_file.save(name)


def test_german_csv_gives_the_same_labels_as_plain_csv(get_summary):
    wine = load_wine()
    pl.DataFrame(wine.data, wine.feature_names).write_csv("clean.csv")
    lines = ["Weinanalyse Piemont" + ";" * 14, ";".join(["Nr", "Sorte", *wine.feature_names])]
    for number, (row, target) in enumerate(zip(wine.data, wine.target, strict=True), 1):
        cells = (f"{value:,.10g}".translate(str.maketrans(",.", ".,")) for value in row)  # 1.065 and 14,23
        lines.append(";".join([str(number), ["Barolo", "Grignolino", "Barbera é"][target], *cells]))
    Path("wein.csv").write_bytes("\r\n".join([*lines, ""]).encode("utf-8-sig"))
    get_summary("clean.csv", "-k", "3", "-o", "clean_out.csv")
    summary = get_summary("wein.csv", "-k", "3", "-o", "out.csv", "--numeric-only")
    assert summary["left_out"] == {"Nr": "identifier", "Sorte": "text"}
    assert read_labels(separator=";") == read_labels("clean_out.csv")
    assert ari(wine.target, read_labels(separator=";")) >= 0.8
    output = Path("out.csv").read_bytes().decode().split("\r\n")
    assert [line.rsplit(";", 3)[0] for line in output] == ["\ufeff" + lines[1], *lines[2:], ""]


SEPARATOR_PAIRS = [(",", "."), (".", ","), (" ", ","), ("\xa0", ","), ("'", "."), ("", ","), ("", ".")]


@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=9),
    st.sampled_from(SEPARATOR_PAIRS),
    st.sampled_from(["{}", "${}", "{} €"]),
    st.sampled_from(["-{}", "−{}", "({})"]),
)
def test_formatted_numbers_round_trip(cents, marks, symbol, negative):
    def format_amount(value):
        text = symbol.format(f"{abs(value):,.2f}".translate({44: marks[0], 46: marks[1]}))
        return negative.format(text) if value < 0 else text

    values = [amount / 100 for amount in cents]
    content = "item;price\n" + "".join(f"a;{format_amount(value)}\n" for value in values)
    assert (
        select_columns(read_delimited(Path("f"), content.encode(), ParseOptions())).frame["price"].to_list() == values
    )


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["12.5%", "3 %", ""], ParseOptions(), [0.125, 0.03, None]),
        (["1,200", "35"], ParseOptions(decimal_mark="."), [1200, 35]),
        (["1,200", "35"], ParseOptions(decimal_mark=","), [1.2, 35]),
        (["1.200.000", "35.000"], ParseOptions(), [1200000, 35000]),
        (["1,23,456", "7"], ParseOptions(), [123456, 7]),
        (["1.234", "2.345"], ParseOptions(decimal_mark="."), [1.234, 2.345]),
        (["1.5", "2", "3", "NA", "#DIV/0!", "?"], ParseOptions(), [1.5, 2, 3, None, None, None]),
        (["1.5", "2", "-999.0", "k.A."], ParseOptions(missing_markers=("-999", "k.A.")), [1.5, 2, None, None]),
    ],
)
def test_cell_parsing(cells, options, expected):
    table = read_delimited(Path("f"), "".join(f"a;{cell}\n" for cell in ["b", *cells]).encode(), options)
    np.testing.assert_array_equal(select_columns(table, options.missing_markers).frame["b"], np.array(expected, float))


def test_non_measurement_columns_are_excluded(get_summary, rng):
    columns = {
        "visit": (np.cumsum(rng.integers(1, 9, 450)), "row number"),
        "Kundennummer": (rng.permutation(9000)[:450], "identifier"),
        "branch": ([f"{number:03}" for number in rng.integers(200, size=450)], "identifier"),
        "zip": (rng.integers(10000, 10020, 450), "identifier"),
        "joined": ([f"{day:02}.03.2024" for day in rng.integers(1, 28, 450)], "dates"),
        "order_date": (20240301 + rng.integers(28, size=450), "dates"),
        "signup": (44927 + rng.integers(600, size=450), "dates"),
        "LastOrderAt": (44927 + 600 * rng.random(450), "dates"),
        "ts": (1.7e9 + 3e7 * rng.random(450), "dates"),
        "Year": (rng.integers(2019, 2023, 450), "dates"),
        "InvoiceNo": (rng.integers(500, 700, 450), "identifier"),
        "Patient": (rng.permutation(9000)[:450], "identifier"),
        "is_member": (rng.integers(2, size=450), "yes or no"),
        "customerid": (rng.integers(90, size=450), "identifier"),
        "user": (rng.integers(10**17, 10**18, 450), "identifier"),
        "target": (rng.integers(2, size=450), "group codes"),
        "version": ([2.5] * 450, "constant"),
        "refund": ([None] * 440 + list(rng.random(10)), "mostly empty"),
        "old_cluster": (rng.integers(3, size=450), "earlier result"),
    }
    pl.DataFrame({name: values for name, (values, _) in columns.items()}).hstack(FRAME).write_csv("in.csv")
    reasons = {name: reason for name, (_, reason) in columns.items()}
    assert get_summary("in.csv", "--numeric-only")["left_out"] == reasons
    del reasons["is_member"], reasons["refund"]
    assert get_summary("in.csv", "-o", "out.csv")["left_out"] == reasons
    assert read_labels() == Y.tolist()


def test_measurements_resembling_codes_are_selected(rng):
    cells = {"income": np.sort(rng.choice(90_000, 99, replace=False)), "paid": rng.permutation(999)[:99]}
    cells |= {"revenue": (1e9 * np.exp(rng.uniform(0, 6, 99))).astype(int), "x": np.arange(99), "NO": np.arange(99) % 7}
    cells |= {"sales_to_date": rng.integers(90_000, size=99), "salary": rng.integers(40_000, 48_000, 99)}
    assert not select_columns(
        read_delimited(Path("f"), pl.DataFrame(cells).write_csv().encode(), ParseOptions())
    ).left_out


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_sampled_pandas_index_is_excluded(suffix, get_summary, rng):
    frame = pd.DataFrame(X, rng.permutation(9000)[:450], ["x", "y"])
    (frame.to_csv if suffix == "csv" else frame.to_excel)(f"in.{suffix}")
    assert get_summary(f"in.{suffix}")["left_out"] == {"unnamed 1": "identifier"}


def test_pandas_index_and_categoricals_in_parquet_are_not_numbers(get_summary, rng):
    notes = {"index_columns": ["kunde"], "columns": [{"field_name": "shop", "pandas_type": "categorical"}]}
    cells = FRAME.with_columns(shop=rng.integers(5, size=450), kunde=rng.permutation(9000)[:450])
    cells.write_parquet("in.parquet", metadata={"pandas": json.dumps(notes)})
    assert get_summary("in.parquet", "--numeric-only")["left_out"] == {"shop": "group codes", "kunde": "identifier"}
    assert get_summary("in.parquet", "--columns", "x,shop")["columns"] == ["x", "shop"]


def test_binary_tables_and_constant_pixels_are_selected(get_summary, rng):
    answers = pl.DataFrame(rng.integers(2, size=(99, 3)), ["hair", "eggs", "milk"])
    answers.with_columns(legs=rng.integers(9, size=99)).write_csv("answers.csv")
    assert get_summary("answers.csv")["n_columns"] == 4
    pl.DataFrame(load_digits().data[:200]).write_csv("digits.csv")
    assert get_summary("digits.csv", "--report", "digits.html")["n_columns"] == 64
    assert '"thumbnails":{' in Path("digits.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("first_lines", "row_prefix", "names"),
    [
        ("land,2020,2021", "a,", ["land", "2020", "2021"]),
        ("Exports\nland,2021,2020", "a,", ["land", "2021", "2020"]),
        ("sample,400.5,402.5", "a,", ["sample", "400.5", "402.5"]),
        ("1,2,3,4", "7,1,", ["1", "2", "3", "4"]),
        ('"x","y"', '"a",', ["", "x", "y"]),
        ("*,x,y", '5" nail,', ["*", "x", "y"]),
        ("tags,x,y", "a;b|c,", ["tags", "x", "y"]),
        ("900,1000", "", None),
        ("a,1,2", "a,", None),
    ],
)
def test_header_detection(first_lines, row_prefix, names):
    content = first_lines + "\n" + "".join(f"{row_prefix}{x},{y}\n" for x, y in X)
    table = read_delimited(Path("f"), content.encode(), ParseOptions())
    assert (table.header_names, table.n_rows) == (names, 450) if names else table.n_rows == 451
    assert select_columns(table).frame[-1, -1] == X[-1, 1]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "npy", "npz"])
def test_incomplete_rows_are_written_without_a_cluster(suffix, run_command):
    cells = FRAME.cast(pl.String).with_columns(note=pl.lit("a"))
    cells[0, "x"], cells[7, "y"], cells[7, "x"], cells[449, "x"] = None, "NA", "nan", "-"
    cells.write_csv("in.csv")
    status, stdout = run_command("cluster", "in.csv", "-o", f"out.{suffix}", "--metric", "euclidean")
    assert status == 0
    assert "Gave no cluster to 3 rows with missing values in 2 columns: x (3), y (1)." in stdout
    labels = {
        "csv": read_labels,
        "parquet": lambda: pl.read_parquet("out.parquet")["cluster"].to_list(),
        "xlsx": lambda: [cell.value for cell in openpyxl.load_workbook("out.xlsx").active["D"][1:]],
        "npy": lambda: np.load("out.npy").tolist(),
        "npz": lambda: np.load("out.npz")["cluster"].tolist(),
    }[suffix]()
    assert labels == [(-1 if "np" in suffix else None) if row in (0, 7, 449) else Y[row] for row in range(450)]


def test_existing_cluster_column_requires_overwrite(run_command):
    FRAME.select(pl.Series("cluster", np.arange(450) % 2 * 1000), pl.all()).write_csv("in.csv")
    assert "--overwrite" in run_command("cluster", "in.csv", "-o", "out.csv")[0]
    assert run_command("cluster", "in.csv", "-o", "out.csv", "--overwrite")[0] == 0
    assert pl.read_csv("out.csv").columns == ["cluster", "x", "y", "probability", "outlier_score"]
    assert read_labels() == Y.tolist()


def test_gzip_standard_streams_spaces_and_encodings(run_command, get_summary, monkeypatch):
    Path("in.CSV.gz").write_bytes(gzip.compress(FRAME.write_csv().encode()))
    get_summary("in.CSV.gz", "-o", "out.tsv.gz")
    assert read_labels(gzip.decompress(Path("out.tsv.gz").read_bytes()), separator="\t") == Y.tolist()

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(FRAME.write_csv().encode())))
    assert read_labels(run_command("cluster", "-", "-o", "-")[1].encode()) == Y.tolist()

    for options in {}, {"fmt": "%9.4f", "header": "x y"}:
        np.savetxt("in.txt", X, **options)
        assert get_summary("in.txt", "-o", "out.csv")["n_columns"] == 2
        assert read_labels() == Y.tolist()

    Path("in.csv").write_text(FRAME.with_columns(ort=pl.lit("Köln")).write_csv(), encoding="cp1252")
    assert "--encoding cp1252" in run_command("cluster", "in.csv", "-o", "out.csv")[0]
    get_summary("in.csv", "-o", "out.csv", "--encoding", "cp1252")
    assert pl.read_csv("out.csv")["ort"][0] == "Köln"


def test_workbook_round_trip_preserves_values_and_types(get_summary):
    mixed_cells = ["007", 7, True, date(2024, 3, 1), datetime(2024, 3, 1, 9, 30), 1e-20, None, " a ", "#N/A"]
    rows = [[None, mixed_cells[row % 9], x * 1e-12, y * 1e-12] for row, (x, y) in enumerate(X)]
    rows[5][2] = repr(float(rows[5][2]))  # a number stored as text
    title = [[], [None, "Survey"], [], [None, "note", "x", "y"]]
    save_workbook("in.xlsx", About=[["Made in", 2024]], Data=[*title, *rows[:9], [], *rows[9:]])
    assert get_summary("in.xlsx", "-o", "out.xlsx")["notes"] == [
        "Read the sheet 'Data'; --sheet selects another.",
        "Skipped the title above row 4.",
        "Skipped 1 empty row between the others.",
    ]
    before = [row[1:] for row in openpyxl.load_workbook("in.xlsx")["Data"].values if row[2] is not None]
    after = list(openpyxl.load_workbook("out.xlsx").active.values)
    assert [row[:3] for row in after] == before
    assert [row[3] for row in after] == ["cluster", *Y]


def test_workbook_errors_name_the_sheet_or_cell(run_command, get_summary):
    table = [["x", "y"], *X.tolist()]
    save_workbook("in.xlsx", Spring=table, Autumn=[[], *table[:300], [1, "many"]], Empty=[])
    assert "--sheet with one of 'Spring', 'Autumn', 'Empty'" in run_command("cluster", "in.xlsx", "--json")[0]
    assert "no sheet 'Winter'" in run_command("cluster", "in.xlsx", "--json", "--sheet", "Winter")[0]
    assert "has no rows" in run_command("cluster", "in.xlsx", "--json", "--sheet", "Empty")[0]
    assert "'many' at row 302, column 'y'" in run_command("cluster", "in.xlsx", "--json", "--sheet", "Autumn")[0]
    assert get_summary("in.xlsx", "--sheet", "spring")["n_clusters"] == 3


def test_workbook_mixes_formatted_text_and_numbers(tmp_path):
    for cells in ["23,958", "-1,628.84", 0.125], ["23.958", "-1.628,84", 0.125]:
        save_workbook(path := tmp_path / "in.xlsx", Data=[["a"], *([cell] for cell in cells)])
        assert select_columns(workbook.read_workbook(path, ParseOptions())).frame["a"].to_list() == [
            23958,
            -1628.84,
            0.125,
        ]


def test_workbook_formulas_use_cached_values(get_summary):
    with xlsxwriter.Workbook("in.xlsx") as excel_file:
        sheet = excel_file.add_worksheet()
        for row, (x, y) in enumerate(X):
            sheet.write_number(row, 0, x)
            sheet.write_formula(row, 1, "=A1", None, y if row else "#DIV/0!")
    assert get_summary("in.xlsx", "-o", "out.csv")["missing_values"] == {"column 2": 1}
    assert read_labels()[1:] == Y[1:].tolist()


def test_workbook_output_keeps_strings_as_strings(get_summary):
    texts = ["=1+1", "+1", "@SUM(A1)", "{=A1}", "007", "1e5", "1.50", "1" * 19, "mailto:a", "<r><t>&</t></r>", "1-2"]
    with open("in.csv", "w", newline="") as file:
        rows = ([texts[row % 11], row + 1, x, y] for row, (x, y) in enumerate(X))
        csv.writer(file).writerows([["=name", "id", "x", "y"], *rows])
    get_summary("in.csv", "-o", "out.xlsx", "--columns", "x,y")
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet["A"][:12]] == [(text, "s") for text in ["=name", *texts]]
    assert [cell.value for cell in sheet[2][1:5]] == [1, *X[0], 0]


def test_workbook_output_rejects_tables_over_excel_limits(run_command, monkeypatch):
    FRAME.with_columns(note=pl.lit("a" * 40_000)).head(20).write_csv("in.csv")
    assert "more than Excel allows" in run_command("cluster", "in.csv", "-o", "out.xlsx")[0]
    monkeypatch.setattr(writing, "MAX_WORKBOOK_ROWS", 19)
    assert "more rows or columns than Excel allows" in run_command("cluster", "in.csv", "-o", "out.xlsx")[0]
    assert not Path("out.xlsx").exists()


def test_integer_distance_table_keeps_all_columns(get_summary):
    distances = np.abs(np.arange(12)[:, None] - np.arange(12))
    pl.DataFrame(distances).insert_column(0, pl.Series("town", [*"abcdefghijkl"])).write_csv("in.csv")
    assert get_summary("in.csv", "--metric", "precomputed")["n_columns"] == 12


def test_npz_input(run_command, get_summary):
    X_with_nan = X.copy()
    X_with_nan[3, 1] = np.nan
    np.savez("one.npz", points=X, kind=Y, objects=np.array([{}]), day=np.arange(450).astype("M8[s]"))
    np.savez_compressed("two.npz", a=X[:9], b=X_with_nan)
    sp.save_npz("sparse.npz", sp.coo_matrix(X_with_nan))
    get_summary("one.npz", "-o", "out.csv")
    assert pl.read_csv("out.csv")["kind"].to_list() == read_labels() == Y.tolist()
    assert "--array with one of a, b" in run_command("cluster", "two.npz", "--json")[0]
    for source in ["two.npz", "--array", "b"], ["sparse.npz"], ["sparse.npz", "--scale"]:
        assert get_summary(*source, "-o", "out.csv")["missing_values"] == {"column 2": 1}
        assert read_labels() == [*Y[:3], None, *Y[4:]]


def test_parquet_vector_column_is_clustered(get_summary, rng):
    vectors = [None, *np.tile(X, 8).tolist()[1:]]
    pl.DataFrame({"words": rng.integers(900, size=450), "embedding": vectors}).write_parquet("in.parquet")
    get_summary("in.parquet", "-o", "out.parquet")
    output = pl.read_parquet("out.parquet")
    assert (output["embedding"].to_list(), output["cluster"].to_list()) == (vectors, [None, *Y[1:]])
    assert get_summary("in.parquet", "--columns", "words")["columns"] == ["words"]


def test_h5ad_input_and_output(run_command, get_summary, rng):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"kind": pd.Categorical(Y.astype(str)), "depth": rng.random(450)}, [f"c{i}" for i in range(450)])
    cells = anndata.AnnData(sp.csr_matrix(rng.poisson(2.0, (450, 5))), obs, obsm={"X_pca": X}, uns={"by": "me"})
    cells.write_h5ad("in.h5ad", compression="gzip")
    get_summary("in.h5ad", "-o", "out.h5ad")
    output = anndata.read_h5ad("out.h5ad")
    assert output.obs["cluster"].cat.codes.tolist() == Y.tolist()
    assert output.obs[["kind", "depth"]].equals(obs)
    assert (output.X != cells.X).nnz == 0
    assert output.uns["by"] == "me"
    assert "--overwrite" in run_command("cluster", "out.h5ad", "-o", "again.h5ad")[0]

    summary = get_summary("in.h5ad", "-o", "out.csv", "--array", "X", "--ignore", "0")
    assert (summary["columns"], "raw counts" in summary["notes"][1]) == (["1", "2", "3", "4"], True)
    assert pl.read_csv("out.csv").columns[:4] == ["obs_names", "kind", "depth", "cluster"]
    assert "--array with one of X, X_pca" in run_command("cluster", "in.h5ad", "--json", "--array", "X_umap")[0]
    assert "Only an .h5ad input" in run_command("cluster", "out.csv", "-o", "again.h5ad")[0]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_typed_strings_do_not_become_formulas_in_csv(suffix, get_summary):
    strings = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "-5", "-", "a=b", "-1.5"]
    table = FRAME.with_columns(pl.Series("=note", strings * 50))
    if suffix == "parquet":
        table.write_parquet("in.parquet")
    else:
        with xlsxwriter.Workbook("in.xlsx", {"strings_to_formulas": False}) as excel_file:
            sheet = excel_file.add_worksheet()
            for row_index, row in enumerate([table.columns, *table.rows()]):
                sheet.write_row(row_index, 0, row)
    get_summary(f"in.{suffix}", "-o", "out.csv", "--columns", "x,y")
    output = pl.read_csv("out.csv")
    assert output["'=note"][:9].to_list() == ["'" + string for string in strings[:5]] + strings[5:]
    assert output["x"].equals(FRAME["x"])


def test_csv_cells_are_copied_verbatim_but_cluster_names_are_escaped(get_summary):
    FRAME.with_columns(pl.Series("=team", ["=1+1", *[None] * 449])).write_csv("in.csv")
    get_summary("in.csv", "-o", "out.csv", "--known", "=team")
    assert pl.read_csv("out.csv").select("=team", "cluster_name").row(0) == ("=1+1", "'=1+1")


def test_workbook_output_keeps_every_digit_of_a_float(get_summary, rng):
    values = rng.normal(size=(100, 2)) * [1, 1e-9]
    pl.DataFrame(values, ["a", "b"]).write_parquet("in.parquet")
    get_summary("in.parquet", "-o", "out.xlsx")
    rows = openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2, max_col=2, values_only=True)
    np.testing.assert_array_equal(list(rows), values)


def test_title_above_headerless_integers_is_not_a_column_of_decimals(run_command, get_summary, rng):
    lines = [f"{age},{income}" for age, income in rng.integers([20, 20_000], [70, 90_000], (300, 2))]
    for title in "Survey export", "Survey export,\n,", "sep=,":
        Path("in.csv").write_text("\n".join([title, *lines]))
        summary = get_summary("in.csv")
        assert (summary["rows"], summary["n_columns"]) == (300, 2)
    Path("in.csv").write_text("\n".join(["Survey export", *lines[:9]]))
    assert "could be one number below a column name, or two cells" in run_command("cluster", "in.csv")[0]
    assert get_summary("in.csv", "--no-header")["n_columns"] == 2
    for options in ["--header"], ["--decimal", ","]:
        assert get_summary("in.csv", *options)["columns"] == ["Survey export"]


def test_quoted_empty_cell_of_a_single_column_is_a_row(get_summary):
    pd.DataFrame({"x": [1.5, None, 2.5]}).to_csv("in.csv", index=False)
    get_summary("in.csv", "-o", "out.csv")
    assert read_labels() == [0, None, 0]


def test_summary_lists_every_column_that_is_left_out(run_command):
    FRAME.with_columns(pl.lit("a").alias(f"note_{index}") for index in range(30)).write_csv("in.csv")
    stdout = run_command("cluster", "in.csv")[1]
    assert all(f"note_{index} (constant)" in stdout for index in range(30))


def test_unquoted_documents_are_one_column():
    documents = ["It was late, and nobody called", "Fine", "Good food, friendly staff, low prices", "No, thank you"] * 5
    table = read_delimited(Path("f"), "\n".join(["# Exported today", "review", *documents]).encode(), ParseOptions())
    assert table.cells.to_dict(as_series=False) == {"review": documents}
