"""The server answers from a folder of files that pyarrow and Polars wrote."""

import random
import struct

import pandas as pd
import polars as pl
import pyarrow as pa

from harness import wire
from support import ALL_TIME, model, run_millrace, series, store, stored
from tables import START, export, ipc, table


def test_files_are_read_in_any_row_order_beside_stored_data_which_wins(start, tmp_path):
    rows = [
        (START + time, float(time * 3 + host), f"h{host}")
        for time in range(2000)
        for host in range(3)
    ]
    orders = {
        "interleaved": rows,
        "adjacent": sorted(rows, key=lambda row: row[2]),
        "shuffled": [
            (START, -1.0, "h0"),
            (None, 1.0, "h9"),
            *random.Random(1).sample(rows, len(rows)),
        ],
    }
    frames = {
        name: pl.DataFrame(ordered, ["timestamp", "value", "host"], orient="row")
        for name, ordered in orders.items()
    }
    frames["interleaved"].cast({"host": pl.Categorical}).write_ipc(tmp_path / "interleaved.arrow")
    frames["adjacent"].write_ipc(tmp_path / "adjacent.feather", compression="lz4")
    (tmp_path / "shuffled.arrows").write_bytes(ipc(*frames["shuffled"].to_arrow().to_batches(500)))

    server = start(f"--arrow.path={tmp_path}")
    written = [
        series("adjacent", (START + 1, 0.5), (START - 1, 7.0), host="h1"),
        series("up", (START, 1.0)),
    ]
    store(server, *written)
    in_files = [series(name, (t, v), host=host) for name in orders for t, v, host in rows]
    expected = model(*in_files, *written)
    assert stored(server) == expected
    assert server.api("label/__name__/values")["data"] == [*sorted(orders), "up"]
    counted = server.api("query", query='count({host="h0"})', time=START / 1000 + 1)
    assert counted["data"]["result"][0]["value"][1] == "3"

    span = (START + 700, START + 1800)
    assert stored(server, [("host", "=~", "h[02]")], span) == {
        labels: [sample for sample in samples if span[0] <= sample[0] <= span[1]]
        for labels, samples in expected.items()
        if dict(labels).get("host") in ("h0", "h2")
    }
    streamed = server.read([(*ALL_TIME, [("__name__", "=", "shuffled")])], streamed=True)
    assert len(wire.parse_streamed_response(streamed)) == 3
    assert pa.ipc.open_stream(export(server, "interleaved")).read_all().num_rows == len(rows)


def test_subfolders_and_any_letter_case_are_served_and_other_files_are_named(start, tmp_path):
    (tmp_path / "2025").mkdir()
    in_seconds = pa.table({"timestamp": [START // 1000], "value": [2.0]})
    (tmp_path / "2025/m.ARROW").write_bytes(ipc(in_seconds, new=pa.ipc.new_file))
    (tmp_path / "m.parquet").write_bytes(b"")
    server = start(f"--arrow.path={tmp_path}")
    assert stored(server) == model(series("m", (START, 2.0)))
    assert "m.parquet" in server.log()


def test_a_file_that_is_rewritten_in_place_fails_reads_by_name(start, tmp_path):
    (tmp_path / "m.arrow").write_bytes(ipc(table(x=["a"] * 5000), new=pa.ipc.new_file))
    server = start(f"--arrow.path={tmp_path}")
    assert len(stored(server)) == 1
    (tmp_path / "m.arrow").write_bytes(ipc(table(x=["a"]), new=pa.ipc.new_file))
    reply = server.try_read([(*ALL_TIME, [("x", "=", "a")])])
    assert reply.status == 500 and b"m.arrow has been rewritten" in reply.body


def test_a_file_that_cannot_be_served_stops_the_start_by_name(tmp_path):
    (tmp_path / "m.arrow").write_bytes(ipc(table(x=pa.array([b"a"])), new=pa.ipc.new_file))
    flags = ["--web.listen-address=127.0.0.1:0", f"--storage.tsdb.path={tmp_path}/data"]
    done = run_millrace("serve", *flags, f"--arrow.path={tmp_path}")
    assert done.returncode == 1 and "m.arrow" in done.stderr and "type binary" in done.stderr


def test_a_damaged_file_fails_only_the_reads_that_need_it(start, tmp_path):
    body = ipc(table(x=["abc", "defgh"]), new=pa.ipc.new_file)
    (tmp_path / "good.arrow").write_bytes(body)
    offsets = struct.pack("<3i", 0, 3, 8)
    (tmp_path / "bad.arrow").write_bytes(body.replace(offsets, struct.pack("<3i", 0, 3, 800)))
    server = start(f"--arrow.path={tmp_path}")
    assert len(stored(server, [("__name__", "=", "good")])) == 2
    reply = server.try_read([(*ALL_TIME, [("x", "=", "abc")])])
    assert reply.status == 500 and b"bad.arrow" in reply.body


def test_row_numbers_are_no_label_but_an_index_that_tells_series_apart_is(start, tmp_path):
    times = [START, START + 1, START + 2]
    frame = pd.DataFrame({"timestamp": times, "id": [1, 2, 3], "value": 1.5})
    frame.reset_index().to_feather(tmp_path / "pandas.feather")
    pl.DataFrame({"timestamp": times, "value": 1.5}).with_row_index().write_ipc(
        tmp_path / "polars.arrow"
    )
    pl.DataFrame({"index": [0, 1], "timestamp": START, "value": 1.5}).write_ipc(
        tmp_path / "disks.arrow"
    )
    assert stored(start(f"--arrow.path={tmp_path}")) == model(
        *(series("pandas", (t, 1.5), id=str(i + 1)) for i, t in enumerate(times)),
        series("polars", *((t, 1.5) for t in times)),
        *(series("disks", (START, 1.5), index=index) for index in "01"),
    )
