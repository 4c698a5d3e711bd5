"""pyarrow and Polars read what Millrace writes."""

import io
import json
import re
import subprocess
import sys

import polars as pl
import pyarrow as pa
import pytest

from harness import wire
from harness.servers import ROOT
from support import model, run_millrace, series, store, stored
from tables import START, export, from_bits, ipc, load

AWKWARD = [from_bits(b) for b in (wire.STALE_BITS, 0x7FF8000000000123, 1 << 63, 1, 0x7FF << 52)]
FLOATS = [
    series("odd", *((START + i, value) for i, value in enumerate(AWKWARD)), value="v", Zone="é"),
    series("long", *((START + i, i / 7) for i in range(70_000)), timestamp="t"),
    *(series("wide", (START, float(i)), i=str(i)) for i in range(200)),
]
HISTOGRAM = wire.Series(
    {"__name__": "h"}, histograms=[wire.histogram(START, [1, 0, 3], 2.5, 1, -2)]
)


def read_with_pyarrow(body, format):
    read = (pa.ipc.open_stream if format == "arrow" else pa.ipc.open_file)(body).read_all()
    read.validate(full=True)
    return read


def read_with_polars(body, format):
    return (pl.read_ipc_stream if format == "arrow" else pl.read_ipc)(io.BytesIO(body)).to_arrow()


def as_model(read):
    """In the form of stored()."""
    times = read["timestamp"].cast(pa.int64()).to_pylist()
    bits = read["value"].combine_chunks().view(pa.uint64()).to_pylist()
    labels = read.drop_columns(["timestamp", "value"]).to_pylist()
    held = {}
    for time, value, cells in zip(times, bits, labels):
        pairs = ((name.removeprefix("label:"), cell) for name, cell in cells.items() if cell)
        held.setdefault(tuple(sorted(pairs)), []).append((time, value))
    return held


@pytest.mark.parametrize("format", ["arrow", "arrow-file"])
@pytest.mark.parametrize("read", [read_with_pyarrow, read_with_polars])
def test_an_export_has_every_bit_and_every_label(server, read, format):
    assert read(export(server, format=format), format).num_rows == 0
    store(server, *FLOATS)
    assert as_model(read(export(server, format=format), format)) == model(*FLOATS)

    store(server, HISTOGRAM)
    found = read(export(server, format=format), format)
    (histogram,) = found["histogram"].drop_null().to_pylist()
    assert found["value"].null_count == 1
    assert {name: cell for name, cell in histogram.items() if cell} == {
        "schema": 1,
        "sum": 2.5,
        "count": 4,
        "positive_span_offsets": [-2],
        "positive_span_lengths": [3],
        "positive_counts": [1, 0, 3],
    }


def test_the_schema_has_narrow_dictionaries_and_only_the_columns_in_use(server):
    store(server, *FLOATS)
    assert read_with_pyarrow(export(server, "wide"), "arrow").schema == pa.schema(
        {
            "timestamp": pa.timestamp("ms", "UTC"),
            "value": pa.float64(),
            "__name__": pa.dictionary(pa.int8(), pa.utf8()),
            "i": pa.dictionary(pa.int16(), pa.utf8()),
        }
    )


@pytest.mark.parametrize("way", ["direct", "pyarrow", "polars"])
def test_export_then_import_gives_the_same_bits(start, way):
    first, second = start(), start()
    store(first, *FLOATS, HISTOGRAM)
    starts = pa.array([START - 5, None], pa.timestamp("ms"))
    started = pa.table(
        {"timestamp": [START, START + 1], "value": [1, 2], "start_timestamp": starts}
    )
    load(first, ipc(started), metric="started")
    body = export(first)
    found = read_with_pyarrow(body, "arrow")
    assert found["start_timestamp"].drop_null().cast(pa.int64()).to_pylist() == [START - 5]
    sent = {
        "direct": lambda: body,
        "pyarrow": lambda: ipc(found, compression="zstd"),
        "polars": lambda: pl.read_ipc_stream(io.BytesIO(body)).write_ipc(None).getvalue(),
    }
    load(second, sent[way]())
    assert export(second) == body


def test_the_command_writes_a_folder_that_can_be_served_or_imported(start, tmp_path):
    first, second = start(), start()
    sent = [*FLOATS, series("../a/b", (START, 1.0)), series("odd", (START, 2.0))]
    sent += [series("n" * 300 + end, (START, 3.0)) for end in "ab"]
    store(first, *sent)
    folder = tmp_path / "out"
    done = run_millrace("export", f"--url=http://{first.address}", f"--output={folder}/")
    assert done.returncode == 0, done.stderr

    names = {path.name for path in folder.iterdir()}
    assert len(names) == 6 and names > {"odd.arrow", "long.arrow", "%2e.%2fa%2fb.arrow"}
    assert pl.read_ipc(folder / "wide.arrow").columns == ["timestamp", "value", "__name__", "i"]
    assert stored(start(f"--arrow.path={folder}")) == model(*sent)
    assert run_millrace("import", f"--url=http://{second.address}", folder).returncode == 0
    assert stored(second) == model(*sent)


def test_the_manual_reaches_a_polars_frame_in_five_lines(server):
    store(
        server,
        series("up", (START, 1.0), (START + 1, 0.0), job="api"),
        series("up", (START, 1.0), job="db"),
    )
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/arrow.md").read_text(), re.S)[1]
    assert len(code.splitlines()) <= 5
    command = [sys.executable, "-c", code.replace("127.0.0.1:9201", server.address)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.search(r"api\W+0\.5", done.stdout) and re.search(r"db\W+1\.0", done.stdout), done


def test_a_query_answers_in_arrow(server):
    store(server, series("m", (START, 1.5), (START + 1000, 2.5), job="a"), HISTOGRAM)

    def answer(path):
        reply = server.request("GET", f"/api/v1/{path}&format=arrow")
        assert reply.headers["Content-Type"] == "application/vnd.apache.arrow.stream", reply.body
        return read_with_pyarrow(reply.body, "arrow")

    at = START / 1000
    doubled = answer(f"query_range?query=m*2&start={at}&end={at + 1}&step=1")
    assert (doubled["value"].to_pylist(), doubled["job"].to_pylist()) == ([3, 5], ["a", "a"])
    assert answer(f"query?query=1&time={at}")["value"].to_pylist() == [1]
    assert answer(f"query?query=h&time={at}")["histogram"].null_count == 0
    assert answer(f"query?query=none&time={at}").num_rows == 0

    assert not doubled.schema.metadata
    doubtful = f"query?query=quantile(2,rate(m[1m]))&time={at + 1}"
    as_json = json.loads(server.request("GET", f"/api/v1/{doubtful}").body)
    notes = {
        key.decode(): json.loads(text) for key, text in answer(doubtful).schema.metadata.items()
    }
    assert notes == {"warnings": as_json["warnings"], "infos": as_json["infos"]}


def test_a_reset_that_only_its_hint_shows_survives_export_and_import(start):
    def hints(server):
        read = pa.ipc.open_stream(export(server)).read_all()
        return [histogram["reset_hint"] for histogram in read["histogram"].to_pylist()]

    first, second = start(), start()
    rising = [wire.histogram(START + i, [i + 1], 1.0) for i in range(3)]
    rising[1] += wire.integer(14, 1)
    store(first, wire.Series({"__name__": "h"}, histograms=rising))
    load(second, export(first))
    assert hints(first) == hints(second) == [0, 1, 2]
