"""Parquet files as pyarrow writes them."""

import contextlib
import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from converted import convert, nanoseconds, refusal

import tensorcell

ENDS = {"src": [0, 1, 2], "dst": [2, 0, 1]}
DATES = np.array(["1960-03-01", "2020-02-29", "2200-01-01"], "datetime64[D]")


def parquet(tc, columns, name="g.parquet", **options):
    pq.write_table(pa.table(columns), tc.folder / name, **options)
    return name


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": codec} for codec in ("none", "snappy", "zstd", "gzip", "lz4")),
        {"data_page_version": "2.0", "use_dictionary": False, "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"dst": "DELTA_BINARY_PACKED", "w": "BYTE_STREAM_SPLIT"}},
    ],
    ids=str,
)
def test_codecs_and_encodings(tc, options):
    rng = np.random.default_rng(0)
    columns = {
        "w": rng.random(40_000, "f4"),
        "dst": rng.integers(0, 999, 40_000),
        "src": rng.integers(0, 999, 40_000, "i4"),
    }
    graph = convert(tc, parquet(tc, columns, row_group_size=25_000, data_page_size=9000, **options))
    graph.check(columns["src"], columns["dst"], w=columns["w"])
    assert graph.notes == []


def test_numbers(tc):
    columns = {
        "flag": ([True, False, True], np.array([True, False, True])),
        "small": (np.int8([-1, 0, 1]), np.int32([-1, 0, 1])),
        "u32": (np.uint32([0, 1, 2**32 - 1]),) * 2,
        "u64": (np.uint64([0, 1, 2**64 - 1]),) * 2,
        "half": (np.float16([0.5, 1, 2]),) * 2,
        "gap": ([1, None, 3], [1, np.nan, 3]),
        "gap32": (pa.array([0.5, None, 3], pa.float32()), np.float32([0.5, np.nan, 3])),
        "price": ([Decimal("-1.25"), Decimal("0.50"), Decimal("300.00")], [-1.25, 0.5, 300]),
        "count": (pa.array([-1, 2, 2**60 + 1], pa.decimal128(38, 0)), [-1, 2, 2**60 + 1]),
    }
    graph = convert(tc, parquet(tc, ENDS | {name: given for name, (given, _) in columns.items()}, row_group_size=1))
    graph.check(**ENDS, **{name: expected for name, (_, expected) in columns.items()})


@pytest.mark.parametrize("options", [{}, {"use_deprecated_int96_timestamps": True}], ids=["int64", "int96"])
def test_dates(tc, options):
    exact = DATES.astype("M8[ns]") + np.timedelta64(123_456_789, "ns")
    times = {unit: exact.astype(f"M8[{unit}]") for unit in ("D", "s", "ms", "us", "ns")}
    others = {"zoned": pa.array(exact).cast(pa.timestamp("ns", "Asia/Tokyo")), "text": exact.astype(str)}
    graph = convert(tc, parquet(tc, ENDS | times | others, **options))
    expected = times | dict.fromkeys(others, exact)
    graph.check(**ENDS, **{name: nanoseconds(*dates) for name, dates in expected.items()})
    assert graph.kinds == dict.fromkeys(expected, "datetime64")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["a", "b", None], "it holds text"),
        ([[1.0], [2.0], []], "it holds neither numbers nor dates"),
        ([{"a": 1, "b": 2}] * 3, "it holds neither numbers nor dates"),
        ([datetime.time(1)] * 3, "it holds neither numbers nor dates"),
        ([datetime.date(2020, 1, 1), None, None], "at index 1, a date is missing"),
        ([datetime.date(2020, 1, 1), datetime.date(2020, 1, 1), datetime.date.max], "at index 2, a date is outside"),
        (["01/02/2020"] * 3, '"01/02/2020" may have its day or its month first'),
    ],
)
def test_columns_that_are_left_out(tc, values, cause):
    graph = convert(tc, parquet(tc, {"odd": values, **ENDS, "w": [1, 2, 3]}, row_group_size=1))
    graph.check(**ENDS, w=[1, 2, 3])
    assert len(graph.notes) == 1 and f'column "odd" was left out, since {cause}' in graph.notes[0]


def test_the_source_and_the_target(tc):
    users, items = pa.array(["ann", "björn", "ann"]).dictionary_encode(), [7, 8, 8]
    name = parquet(tc, {"id": [0, 1, 2], "user": users, "item": items, "__index_level_0__": [5, 6, 9]})
    graph = convert(tc, name)
    graph.check(users.to_pylist(), list("788"), id=[0, 1, 2])
    assert 'from "user" to "item"' in graph.notes[0] and "index of a pandas table" in graph.notes[1]
    convert(tc, name, "--source", "item", "--target", "user").check(list("788"), users.to_pylist(), id=[0, 1, 2])
    assert 'among the columns ["id", "user",' in refusal(tc, name, "--source", "a", "--target", "b")


def test_a_dataset_in_a_folder(tc):
    table = pa.table({"user": [10**9, 5, 7], "item": [5, 7, 10**9], "w": [1, 2, 3], "year": [2021, 2020, 2021]})
    pq.write_to_dataset(table, tc.folder / "edges", partition_cols=["year"])
    pq.write_table(table.slice(0, 0).drop_columns("year"), tc.folder / "edges/empty.parquet")
    parquet(tc, {"w": pa.nulls(1), "item": np.int32([7]), "user": np.int32([5])}, "edges/z.parquet")
    convert(tc, "edges").check([5, 10**9, 7, 5], [7, 5, 10**9, 7], w=[2, 1, 3, np.nan])
    graph = tensorcell.Graph.load(tc.folder / "edges", ends=["user", "item"])
    assert graph.node_labels()[graph.edges()].tolist() == [[5, 10**9, 7, 5], [7, 5, 10**9, 7]]


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"src": [0, None], "dst": [1, 2]}, {}, "the source at index 1 is missing"),
        ({"src": [0, 1], "dst": [1, -2]}, {}, "id -2, at index 1, is negative; if it is meant to be, use --ids labels"),
        ({"src": [0, 1.5], "dst": [1, 2]}, {}, "id 1.5, at index 1, is not an exact whole number"),
        ({"src": DATES, "dst": [1, 2, 3]}, {}, 'the ids in column "src" are neither integers nor text'),
        ({"src": [0], "weight": [1]}, {}, "name the source and the target with --source and --target"),
        (ENDS, {"compression": "brotli"}, "save it with snappy, zstd, gzip or lz4"),
    ],
)
def test_refusals(tc, columns, options, cause):
    assert cause in refusal(tc, parquet(tc, columns, **options))


def test_a_file_that_inflates(tc):
    zeros = pa.chunked_array([np.zeros(2**20, np.int32)] * 20)
    name = parquet(
        tc, {"src": zeros, "dst": zeros}, row_group_size=2**30, max_rows_per_page=2**30, write_statistics=False
    )
    assert "inflate" in refusal(tc, name)


@pytest.mark.filterwarnings("ignore")
def test_damage_is_an_error_and_never_a_panic(tc, capfd):
    whole = (tc.folder / parquet(tc, ENDS | {"t": DATES, "note": list("abc")}, store_schema=False)).read_bytes()
    assert "damaged or cut short" in refusal(tc, tc.write("cut.parquet", whole[:-9]))
    rng = np.random.default_rng(0)
    for position in range(0, len(whole), 5):
        tc.write("g.parquet", whole[:position] + bytes([rng.integers(256)]) + whole[position + 1 :])
        with contextlib.suppress(tensorcell.Error):
            tensorcell.Graph.load(tc.folder / "g.parquet")
    assert "panicked" not in capfd.readouterr().err


def test_text_that_starts_like_parquet(tc):
    convert(tc, tc.write("genes.tsv", "PAR1\tF2\nF2\tPAR1")).check(["PAR1", "F2"], ["F2", "PAR1"])
