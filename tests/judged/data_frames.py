"""The files of pandas and Polars import with no flags, to the values that they were made from."""

import datetime
import io
import re
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from support import MINUTE, model, run_millrace, series, stored
from tables import START, ipc, load, post

TIMES = [START + i * MINUTE + 250 for i in range(12)]
A = [0.1 + 0.2, -1e-300, 1234.567, 1e21, None, float("inf"), *(i / 7 for i in range(6))]
B = [i * i for i in range(12)]
SITE = 'Zürich, "old"\ntown'


def made_from(name, values):
    return series(name, *((t, float(v)) for t, v in zip(TIMES, values) if v is not None), site=SITE)


MADE_FROM = model(made_from("a", A), made_from("b", B))


def pandas_frame():
    return pd.DataFrame({"time": pd.to_datetime(TIMES, unit="ms"), "site": SITE, "a": A, "b": B})


def polars_frame():
    return pl.DataFrame(
        {"time": pl.Series(TIMES).cast(pl.Datetime("ms")), "site": SITE, "a": A, "b": B}
    )


def bring(server, path, *flags, code=0):
    done = run_millrace("import", f"--url={server.address}", *flags, path)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stderr


WIDE = {
    "pandas": lambda path: pandas_frame().to_csv(path),
    "shuffled": lambda path: pandas_frame().sample(frac=1, random_state=1).to_csv(path),
    "reset-index": lambda path: pandas_frame().reset_index().to_csv(path),
    "nameless-times": lambda path: pandas_frame().set_index("time").rename_axis(None).to_csv(path),
    "zoned": lambda path: (
        pandas_frame().set_index("time").tz_localize("UTC").tz_convert("Asia/Kolkata").to_csv(path)
    ),
    "european": lambda path: pandas_frame().to_csv(path, sep=";", decimal=",", index=False),
    "feather": lambda path: pandas_frame().reset_index().to_feather(path),
    "indexed-feather": lambda path: pandas_frame()
    .set_index("time")
    .rename_axis(None)
    .to_feather(path),
    "polars": lambda path: polars_frame().write_csv(path),
    "polars-numbered": lambda path: polars_frame().with_row_index().write_csv(path),
    "polars-ipc": lambda path: polars_frame().with_row_index().write_ipc(path),
}


@pytest.mark.parametrize("name", WIDE)
def test_a_column_for_each_series(server, tmp_path, name):
    WIDE[name](tmp_path / "frame")
    bring(server, tmp_path / "frame")
    assert stored(server) == MADE_FROM


@pytest.mark.parametrize("write", ["to_csv", "to_feather"])
def test_a_column_of_values(server, tmp_path, write):
    frame = pandas_frame().melt(["time", "site"], var_name="__name__").reset_index()
    getattr(frame, write)(tmp_path / "frame")
    bring(server, tmp_path / "frame")
    assert stored(server) == MADE_FROM


def test_parquet_is_refused_with_a_line_that_converts_it(server, tmp_path):
    polars_frame().write_parquet(tmp_path / "in.parquet")
    said = bring(server, tmp_path / "in.parquet", code=1)
    program = re.search("Parquet.* python3 -c '(.*)'", said)[1]
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    bring(server, tmp_path / "out.arrow")
    assert stored(server) == MADE_FROM


def test_a_doubtful_arrow_column_names_the_parameter_that_decides(server):
    frame = pa.table({"time": [START], "sensor_id": [7], "a": [1.5], "b": [2.5]})
    assert "label_column" in post(server, ipc(frame))[1]["error"]
    load(server, ipc(frame), metric="m", label_column="sensor_id", skip_column="b")
    assert stored(server) == model(series("m", (START, 1.5), sensor_id="7", series="a"))


def test_rows_within_one_millisecond_are_no_success(server):
    times = pa.array([START * 1000 + i * 100 for i in range(10_000)], pa.timestamp("us"))
    frame = pa.table({"timestamp": times, "value": range(10_000)})
    status, answer = post(server, ipc(frame), metric="m")
    assert (status, answer["data"]["stored"], answer["data"]["overwritten"]) == (400, 1000, 9000)
    assert [len(samples) for samples in stored(server).values()] == [1000]


def test_an_integer_that_reads_as_a_date_is_one(server):
    def numbered(*times):
        return ipc(pa.table({"date": times, "value": [2.0] * len(times)}))

    load(server, numbered(20251001, 20251001100000), metric="m")
    assert stored(server) == model(series("m", (1759276800000, 2.0), (1759312800000, 2.0)))
    for times in ((20251001, 20250231), (20250231, 20251001), (202510011000,)):
        assert "time_unit" in post(server, numbered(*times), metric="n")[1]["error"]


def test_a_zone_applies_only_to_times_that_have_none(server):
    first = 1761438600000  # 02:30 in Berlin, as is the next hour.
    utc = pl.Series([first, first + 60 * MINUTE]).cast(pl.Datetime("ms", "UTC"))
    local = pl.Series([datetime.datetime(2025, 10, 26, 2, 30)] * 2)
    columns = {"utc": utc, "local": local, "epoch": utc.cast(pl.Int64)}
    for name, times in columns.items():
        out = io.BytesIO()
        pl.DataFrame({"time": times, "value": [1.0, 2.0]}).write_ipc_stream(out)
        load(server, out.getvalue(), metric=name, time_zone="Europe/Berlin")
    samples = (first, 1.0), (first + 60 * MINUTE, 2.0)
    assert stored(server) == model(*(series(name, *samples) for name in columns))
