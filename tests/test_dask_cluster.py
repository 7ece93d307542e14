"""Fits on worker processes, which listen on loopback."""

import json
import os
import pickle
import signal
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import polars as pl
import pytest
from commands import emulate_windows_renames, read_labels
from commands import run_command as run_command
from samples import generate_blobs, generate_customers

import saddlecut
from saddlecut import SaddleCut

distributed = pytest.importorskip("distributed")

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import psutil  # noqa: E402
from distributed.comm.core import FatalCommClosedError  # noqa: E402

from saddlecut.backends.dask.cluster import connect_client, start_local_cluster  # noqa: E402
from saddlecut.backends.dask.neighbor_lists import ShardedNeighborLists  # noqa: E402

MEMORY_LIMIT = 700_000_000


@pytest.fixture(scope="module")
def cluster():
    with start_local_cluster(2, memory_limit=MEMORY_LIMIT) as cluster:
        yield cluster


@pytest.fixture
def scheduler_address(cluster):
    """The address of `cluster`, with its credentials in Dask's configuration."""
    tls = cluster.security.get_tls_config_for_role("client")
    credentials = {"ca-file": tls["ca_file"], "client": {"cert": tls["cert"], "key": tls["key"]}}
    with dask.config.set({f"distributed.comm.tls.{name}": value for name, value in credentials.items()}):
        yield cluster.scheduler_address


def generate_wide_chunk(seed):
    """Generate rows without a matrix product, whose last bits would depend on the number of threads."""
    rng, shared_rng = np.random.default_rng(seed), np.random.default_rng(0)
    latent = shared_rng.normal(0, 1.5, (6, 8))[rng.integers(6, size=2000)] + rng.normal(size=(2000, 8))
    return np.tile(latent, 150) * shared_rng.normal(size=1200)


def test_cluster_listens_only_on_loopback(cluster):
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize("protocol", ["tcp", "tls"])
def test_cluster_rejects_client_without_its_key(cluster, protocol):
    address = f"{protocol}://127.0.0.1:{cluster.scheduler.port}"
    other_key = distributed.Security.temporary() if protocol == "tls" else None
    with pytest.raises((OSError, FatalCommClosedError)):
        distributed.Client(address, security=other_key, timeout="1s")


def test_cluster_serves_no_task_data_over_http(cluster):
    connection = HTTPConnection("127.0.0.1", cluster.scheduler.http_server.port)
    with closing(connection):
        connection.request("GET", "/json/identity.json")
        assert connection.getresponse().status == 404


def test_client_waits_for_slow_replacement_of_killed_worker():
    config = {
        "distributed.deploy.lost-worker-timeout": "100ms",
        "distributed.worker.preload": ["import time\ntime.sleep(1)"],
    }
    with dask.config.set(config), connect_client(None, 1):
        client = distributed.get_client()
        (pid,) = client.run(os.getpid).values()
        os.kill(pid, signal.SIGKILL)
        assert client.submit(os.getpid).result(timeout=30) != pid
        assert client.submit(time.sleep, 1).result(timeout=30) is None  # the replacement keeps running


def test_client_reports_that_no_worker_is_running(monkeypatch):
    def remove_workers_and_compute():
        distributed.get_client().cluster.scale(0)
        while distributed.get_client().nthreads():
            time.sleep(0.05)
        distributed.get_client().submit(os.getpid).result(timeout=60)

    monkeypatch.setattr("saddlecut.backends.dask.cluster._NO_WORKERS_TIMEOUT", 0.5)
    with pytest.raises(ValueError, match=r"No Dask worker was running for 0\.5 seconds"), connect_client(None, 1):
        remove_workers_and_compute()


def test_fit_exceeding_worker_memory_survives_worker_loss(cluster, monkeypatch):
    X = da.concatenate([da.from_delayed(dask.delayed(generate_wide_chunk)(i), (2000, 1200), float) for i in range(38)])
    assert X.nbytes > MEMORY_LIMIT
    expected = SaddleCut().fit(X.compute(scheduler="synchronous"))
    build_graph = ShardedNeighborLists.build_graph
    lost_keys = []

    def kill_worker_and_compute(neighbor_lists, *args):
        address, keys = max(client.has_what().items(), key=lambda item: len(item[1]))
        lost_keys.extend(keys)
        os.kill(client.run(os.getpid)[address], signal.SIGKILL)
        return build_graph(neighbor_lists, *args)

    monkeypatch.setattr(ShardedNeighborLists, "build_graph", kill_worker_and_compute)
    with distributed.Client(cluster) as client:
        model = SaddleCut().fit(X)
        assert lost_keys
        np.testing.assert_array_equal(model.labels_, expected.labels_)
        Z, pickled_model = generate_wide_chunk(99)[:100], pickle.dumps(model)
        np.testing.assert_array_equal(model.predict(Z), expected.predict(Z))
    for operation in model.predict, lambda _: pickle.dumps(model):
        with pytest.raises(RuntimeError, match="closed or restarted"):
            operation(Z)
    np.testing.assert_array_equal(pickle.loads(pickled_model).predict(Z), expected.predict(Z))


@pytest.fixture
def table(tmp_path):
    """A table with an identifier, a constant, mixed units and nulls, as one file and as four, of which one is empty."""
    X = np.random.default_rng(0).permutation(generate_blobs([[0, 0, 0], [4, 0, 1], [0, 5, 0]], 6000)[0]) * [
        1,
        1000,
        0.01,
    ]
    table = (
        pl.DataFrame(X, ["age", "income", "rate"]).with_row_index("serial").with_columns(tax=7.5, town=pl.lit("007"))
    )
    table = table.with_columns(pl.when(pl.col.serial % 1000 > 0).then(pl.col.age).alias("age"))
    table.write_parquet(tmp_path / "whole.parquet")
    (tmp_path / "data").mkdir()
    for name, (start, length) in zip("abcd", [(0, 5), (5, 9000), (0, 0), (9005, None)], strict=True):
        table.slice(start, length).write_parquet(tmp_path / "data" / f"{name}.parquet")
    return table


@pytest.mark.parametrize("options", [[], ["--metric", "euclidean"]])
def test_partitioned_files_give_the_single_file_result(options, scheduler_address, table, run_command, tmp_path):
    _, stdout = run_command("cluster", "whole.parquet", "-o", "expected.parquet", "--json", *options)
    expected_summary = json.loads(stdout)
    scheduler_option = "--scheduler", scheduler_address
    status, stdout = run_command(
        "cluster", "data/*.parquet", "-o", "out", "--json", "--save-model", "model", *scheduler_option, *options
    )
    assert not status
    expected, summary = pl.read_parquet("expected.parquet"), json.loads(stdout)
    assert sorted(os.listdir("out")) == sorted(os.listdir("data"))
    assert pl.read_parquet("out/*.parquet").equals(expected)
    for key in "rows", "incomplete_rows", "missing_values", "columns", "left_out", "standardised":
        assert summary[key] == expected_summary[key]
    for cluster, expected_cluster in zip(summary["clusters"], expected_summary["clusters"], strict=True):
        assert cluster.items() <= expected_cluster.items()  # workers add no names and no stability
    predicted = saddlecut.load("model").predict(table.drop_nulls())
    np.testing.assert_array_equal(predicted, expected.drop_nulls("age")["cluster"])


def generate_customer_table():
    """A table with a column that is empty in most rows, and one whose first rows look like numbers."""
    table = pl.from_pandas(generate_customers(600, seed=1)[0])
    row = pl.int_range(600)
    return table.with_columns(
        rating=pl.when(row >= 400).then(pl.col.age / 10),
        rooms=pl.when(row < 150).then((row % 2 + 1).cast(pl.String)).otherwise(pl.lit("3+")),
    )


def generate_coordinate_table(names):
    return pl.DataFrame(generate_blobs([[10, 40], [30, 45]], 300)[0], names)


@pytest.mark.parametrize(
    ("generate_table", "options", "metric"),
    [
        (generate_customer_table, [], "mixed"),
        (
            lambda: generate_customer_table().drop("rooms").with_columns(batch=pl.int_range(600) // 300 * 2.5),
            ["--numeric-only"],
            "mixed",
        ),
        (lambda: generate_coordinate_table(["longitude", "latitude"]), [], "haversine"),
        (lambda: generate_coordinate_table(["x", "y"]), [], "euclidean"),
    ],
)
def test_delimited_files_get_the_metric_and_labels_of_one_file(
    generate_table, options, metric, scheduler_address, run_command
):
    table = generate_table()
    table.write_csv("whole.csv")
    for index, (start, length) in enumerate([(0, 150), (150, 150), (300, 100), (400, 200)]):
        table.slice(start, length).write_csv(f"part{index}.csv")
    expected = json.loads(run_command("cluster", "whole.csv", "-o", "expected.csv", "--json", *options)[1])
    _, stdout = run_command("cluster", "part*.csv", "-o", "out", "--json", "--scheduler", scheduler_address, *options)
    summary = json.loads(stdout)
    assert summary["metric"] == metric
    for key in "metric", "columns", "left_out", "missing_values":
        assert summary[key] == expected[key]
    for cluster, expected_cluster in zip(summary["clusters"], expected["clusters"], strict=True):
        assert cluster.items() <= expected_cluster.items()  # workers add no names and no stability
    labels = [label for index in range(4) for label in read_labels(f"out/part{index}.csv")]
    assert labels == read_labels("expected.csv")


def test_error_in_one_file_is_named_and_nothing_is_written(scheduler_address, table, run_command):
    table.head(9).with_columns(rate=np.inf).write_parquet("data/e.parquet")
    status, _ = run_command("cluster", "data", "-o", "out", "--scheduler", scheduler_address)
    assert "row 1, column 'rate' of e.parquet" in status
    assert os.path.abspath("data") in status
    assert sorted(os.listdir()) == ["data", "whole.parquet"]


def test_workers_option_starts_and_stops_the_workers(cluster, table, run_command):
    before = psutil.Process().children(recursive=True)
    table.head(300).write_csv("small.csv")
    status, stdout = run_command("cluster", "small.csv", "-o", "out", "-k", "3", "--workers", "1")
    assert (status or 0, pl.read_csv("out/small.csv")["cluster"].max()) == (0, 2)
    assert "Found 3 clusters in 300 rows" in stdout
    assert [child for child in psutil.Process().children(recursive=True) if child not in before] == []


def test_repeated_worker_deaths_give_an_error_with_a_hint(cluster, scheduler_address, monkeypatch):
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    with pytest.raises(ValueError, match="lack of memory"), connect_client(scheduler_address, None):
        dask.delayed(os._exit)(1).compute()


@pytest.mark.parametrize("source", ["data", "data/*.parquet"])
def test_multiple_files_require_workers(source, table, run_command):
    assert run_command("cluster", source, "-o", "out.parquet")[0] == 2  # a usage error, not a missing file


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["none/*.parquet", "-o", "out"], "Found no file"),
        (["data", "-o", "data"], "new or empty directory"),
        (["data", "-o", "out.csv"], "names a directory"),
        (["data", "-o", "out", "--metric", "precomputed"], "cannot be distributed"),
    ],
)
def test_invalid_arguments_are_rejected_before_workers_start(arguments, message, table, run_command):
    assert message in run_command("cluster", *arguments, "--workers", "1")[0]


def test_existing_empty_directory_is_filled_on_windows(scheduler_address, table, run_command, monkeypatch):
    os.mkdir("out", 0o700)
    emulate_windows_renames(monkeypatch)
    assert run_command("cluster", "data/a.parquet", "-o", "out", "--scheduler", scheduler_address)[0] == 0
    assert (os.listdir("out"), os.stat("out").st_mode & 0o777) == (["a.parquet"], 0o700)
    assert sorted(os.listdir()) == ["data", "out", "whole.parquet"]


def test_ambiguous_file_takes_the_decimal_mark_of_the_others(scheduler_address, run_command, tmp_path):
    rows = [f"{income}.{index:03};{index % 7},5" for income in (20, 80) for index in range(0, 900, 9)]
    (tmp_path / "a.csv").write_text("\n".join(["income;score", *rows]))
    (tmp_path / "b.csv").write_text("income;score\n80.450;3\n")
    options = "-k", "2", "--no-scale", "--scheduler", scheduler_address
    assert "--decimal" in run_command("cluster", "b.csv", *options)[0]
    assert run_command("cluster", "a.csv", "b.csv", "-o", "out", *options)[0] == 0
    assert read_labels("out/b.csv", separator=";") == read_labels("out/a.csv", separator=";")[-1:]
