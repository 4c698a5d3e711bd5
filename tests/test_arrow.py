"""Runs tests/judged, in which pyarrow and Polars judge Millrace, with a Python that has them."""

import subprocess

import pytest

from harness.servers import ROOT

UNAVAILABLE = 77


@pytest.mark.parametrize("name", ["arrow_import", "arrow_export", "arrow_folder"])
def test_pyarrow_and_polars_agree(name):
    command = [ROOT / "scripts/arrow-python", "-m", "pytest", "-q", f"tests/judged/{name}.py"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode == UNAVAILABLE:
        pytest.skip(f"no pyarrow and Polars: {done.stderr.strip()[-300:]}")
    assert done.returncode == 0, done.stdout + done.stderr
