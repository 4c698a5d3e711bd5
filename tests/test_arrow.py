"""Runs tests/judged, in which pyarrow, Polars and pandas judge Millrace, in their own Python."""

import subprocess

import pytest

from harness.servers import ROOT

UNAVAILABLE = 77


@pytest.mark.parametrize("name", ["arrow_import", "arrow_export", "arrow_folder", "data_frames"])
def test_pyarrow_and_polars_agree(name):
    command = [ROOT / "scripts/arrow-python", "-m", "pytest", "-q", f"tests/judged/{name}.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"no pyarrow and Polars: {done.stderr.strip()[-300:]}")
    assert done.returncode == 0, done.stdout + done.stderr
