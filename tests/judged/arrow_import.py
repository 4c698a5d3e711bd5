"""Millrace reads what pyarrow and Polars write."""

import datetime
import struct
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest

from support import DAY, model, run_millrace, series, stored
from tables import START, ipc, load, post, table

LONG = "a text that is too long to lie in a view"
TEXTS = ["a", None, LONG, "", "é", LONG]
INTEGERS = [pa.type_for_alias(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)]


def dictionary(index_type, value_type):
    """Has a repeated value, a null value and a null index."""
    values = pa.array([LONG, None, "a", "é", LONG], value_type)
    return pa.DictionaryArray.from_arrays(pa.array([2, 1, 0, None, 3, 4], index_type), values)


LABEL_COLUMNS = [
    *((pa.array(TEXTS, kind), TEXTS) for kind in (pa.utf8(), pa.large_utf8(), pa.string_view())),
    *((dictionary(kind, pa.utf8()), TEXTS) for kind in INTEGERS),
    *((dictionary(pa.int32(), kind), TEXTS) for kind in (pa.large_utf8(), pa.string_view())),
    *((pa.array([7, None, 127], kind), ["7", None, "127"]) for kind in INTEGERS),
    *(
        (pa.array([0.5, None, -3], kind), ["0.5", None, "-3"])
        for kind in (pa.float16(), pa.float32(), pa.float64())
    ),
    *(
        (pa.array([Decimal("-1.50"), None, Decimal("0.07")], kind(9, 2)), ["-1.50", None, "0.07"])
        for kind in (pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256)
    ),
    (pa.array([True, None, False]), ["true", None, "false"]),
    (pa.array([404, None, 200]).dictionary_encode(), ["404", None, "200"]),
    (pa.nulls(3), [None] * 3),
]


def rows_as_series(metric, texts, first=0):
    return [
        series(metric, (START + i, float(i)), **({"x": text} if text else {}))
        for i, text in enumerate(texts)
        if i >= first
    ]


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_every_label_type_from_pyarrow_whole_and_sliced(server, new, compression):
    expected = []
    for number, (column, texts) in enumerate(LABEL_COLUMNS):
        for first in (0, 1):
            body = ipc(table(x=column).slice(first), new=new, compression=compression)
            load(server, body, {}, metric=f"m{number}_{first}")
            expected += rows_as_series(f"m{number}_{first}", texts, first)
    assert stored(server) == model(*expected)


@pytest.mark.parametrize("write", [pl.DataFrame.write_ipc_stream, pl.DataFrame.write_ipc])
@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_every_label_type_from_polars(server, write, compression):
    columns = [
        (pl.Series(TEXTS), TEXTS),
        (pl.Series(TEXTS, dtype=pl.Categorical), TEXTS),
        (pl.Series(TEXTS, dtype=pl.Enum(["", "a", "é", LONG])), TEXTS),
        (pl.Series([7, None], dtype=pl.UInt8), ["7", None]),
        (pl.Series([0.25, None]), ["0.25", None]),
        (pl.Series([Decimal("1.50"), None]), ["1.50", None]),
        (pl.Series([True, None]), ["true", None]),
        (pl.Series([None, None]), [None, None]),
    ]
    expected = []
    for number, (column, texts) in enumerate(columns):
        for name, level in {"old": pl.CompatLevel.oldest(), "new": pl.CompatLevel.newest()}.items():
            frame = pl.from_arrow(table(x=pa.nulls(len(texts)))).with_columns(x=column)
            body = write(frame, None, compression=compression, compat_level=level).getvalue()
            load(server, body, metric=f"{name}{number}")
            expected += rows_as_series(f"{name}{number}", texts)
    assert stored(server) == model(*expected)


@pytest.mark.parametrize("deltas", [False, True])
def test_dictionaries_may_grow_and_be_replaced(server, deltas):
    def part(values, indices):
        return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), pa.array(values))

    parts = [part(["a"], [0]), part(["a", "b"], [1, 0]), part(["c", "a"], [0, 1])]
    load(server, ipc(table(x=pa.chunked_array(parts)), emit_dictionary_deltas=deltas), metric="m")
    assert stored(server) == model(*rows_as_series("m", "abaca"))


def test_times_and_values_of_every_type(server):
    midnight = START // DAY * DAY
    day = datetime.datetime.fromtimestamp(midnight // 1000, datetime.UTC).date()
    columns = [
        (pa.array([midnight // 1000], pa.timestamp("s")), pa.array([2], pa.int8())),
        (pa.array([midnight], pa.timestamp("ms", "Asia/Tokyo")), pa.array([2], pa.uint64())),
        (pa.array([midnight * 1000 + 999], pa.timestamp("us")), pa.array([2], pa.float32())),
        (pa.array([midnight * 10**6], pa.timestamp("ns")), pa.array([Decimal("2.00")])),
        (pa.array([day], pa.date32()), pa.array([2], pa.float16())),
        (pa.array([day], pa.date64()), pa.array([2.0])),
        (pa.array([midnight]), pa.array([2])),
    ]
    for number, (times, values) in enumerate(columns):
        load(server, ipc(pa.table({"Timestamp": times, "VALUE": values})), metric=f"m{number}")
    named = ipc(pa.table({"at": [midnight // 1000], "n": [2]}), use_legacy_format=True)
    load(server, named, metric="m7", time_column="at", value_column="n", time_unit="s")
    greptime = {"__name__": ["m8"], "greptime_timestamp": [midnight], "greptime_value": [2.0]}
    load(server, ipc(pa.table(greptime)))
    assert stored(server) == model(*(series(f"m{i}", (midnight, 2.0)) for i in range(9)))


def test_the_unit_of_integer_times_is_told_by_their_size(server):
    def numbered(*times):
        return pa.table({"timestamp": times, "value": [2.0] * len(times)})

    for unit in (1, 10**3, 10**6, 10**9):
        load(server, ipc(numbered(None, START // 1000 * unit)), metric=f"m{unit}")
    load(server, ipc(numbered(5)), metric="early")
    assert stored(server) == model(
        series("early", (5, 2.0)), *(series(f"m{10**n}", (START, 2.0)) for n in (0, 3, 6, 9))
    )
    mixed = ipc(numbered(START), numbered(START // 1000))
    status, answer = post(server, mixed, metric="m")
    assert status == 400 and "set time_unit" in answer["error"]
    assert load(server, mixed, metric="m", time_unit="ms")["stored"] == 2


def test_the_reply_counts_skipped_rows_and_names_refused_ones(server):
    times = [START, None, START + 1, START + 400 * DAY, START + 2]
    rows = pa.table({"timestamp": times, "value": [1.0, 2.0, None, 4.0, 5.0]})
    status, answer = post(server, ipc(*rows.to_batches(2)), metric="m")
    data = answer["data"]
    assert (status, data["stored"], data["skipped"], data["refused"]) == (400, 2, 2, 1)
    assert data["refusals"][0]["row"] == 4


def test_a_batch_that_is_too_large_to_hold_is_read_from_disk(server, tmp_path):
    count = 1_100_000
    frame = pl.select(
        timestamp=START + pl.int_range(count) // 10,
        value=pl.int_range(count).cast(pl.Float64),
        x=pl.int_range(count) % 10,
    )
    (tmp_path / "m.arrows").write_bytes(ipc(frame.to_arrow()))
    done = run_millrace("import", f"--url=http://{server.address}", "--metric=m", tmp_path)
    assert f"{count} stored, 0 refused" in done.stdout, done.stderr
    last = START + count // 10 - 1
    found = stored(server, [("x", "=", "9")], (last, last))
    assert found == model(series("m", (last, count - 1.0), x="9"))


def test_a_pandas_index_is_a_label_unless_it_numbers_the_rows(server):
    frame = table(__index_level_0__=[7, 8], __index_level_1__=["a", "b"])
    assert post(server, ipc(frame), metric="m")[0] == 200
    assert stored(server) == model(
        series("m", (START, 0.0), __index_level_1__="a"),
        series("m", (START + 1, 1.0), __index_level_1__="b"),
    )


def test_bad_input_is_named_and_stores_nothing(server):
    def patched(column, old, new):
        body = ipc(table(x=column))
        assert body.count(old) == 1
        return body.replace(old, new)

    def numbers(*values):
        return struct.pack(f"<{len(values)}i", *values)

    texts = pa.array(["abc", "defgh"])
    indices = pa.array([77, 78], pa.int32())
    coded = pa.DictionaryArray.from_arrays(
        indices, pa.array(map(str, range(80))).cast(pa.large_utf8())
    )
    view = numbers(len(LONG)) + LONG[:4].encode()
    packed = ipc(table(x=texts), compression="zstd")
    cases = [
        (ipc(table(x=pa.array([b"a"]))), 'column "x" has the type binary'),
        (ipc(table(x=pa.array([[1]]))), 'column "x" has the type list'),
        (ipc(table(x=pa.array([1], pa.duration("s")))), 'column "x" has the type duration'),
        (ipc(table(histogram=pa.array([{"a": 1}]))), 'needs a member "schema"'),
        (ipc(pa.table({"value": [1.0]})), "time_column"),
        (patched(texts, numbers(0, 3, 8), numbers(0, 3, 800)), "outside their buffer"),
        (patched(texts, numbers(0, 3, 8), numbers(0, 9, 8)), "offsets decrease"),
        (patched(coded, numbers(77, 78), numbers(77, 80)), "has the index 80"),
        (
            patched(
                pa.array([LONG], pa.string_view()), view + numbers(0, 0), view + numbers(0, 99)
            ),
            "a view lies outside",
        ),
        (packed.replace(b"\x28\xb5\x2f\xfd", b"\x28\xb5\x2f\x00"), "buffer is damaged"),
        (ipc(table(x=texts))[:-20], "ends inside a message"),
        (ipc(table(x=texts), new=pa.ipc.new_file)[:-1], "cut short"),
        (b"timestamp,value\n1,2\n", "not valid Arrow"),
        (b"", "does not start with a schema"),
    ]
    for body, cause in cases:
        status, answer = post(server, body, metric="m")
        assert status == 400 and cause in answer["error"], (cause, answer)
    assert "set metric" in post(server, ipc(table(x=texts)))[1]["error"]
    assert stored(server) == {}
