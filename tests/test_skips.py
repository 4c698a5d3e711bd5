"""Under CI, a skip that tests/skips.py does not list is a failure."""

import os
import subprocess
import sys

import pytest

import skips


def run(folder, ci, *command):
    environment = {**os.environ, "CI": ci, "PYTHONPATH": os.path.dirname(skips.__file__)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "source",
    [
        "def test_a(): pytest.skip()",
        "@pytest.mark.skipif(True, reason='')\ndef test_a(): pass",
        "@pytest.mark.xfail\ndef test_a(): assert False",
        "pytest.importorskip('no_such_module')",
    ],
)
def test_pytest_fails_on_an_unlisted_skip(tmp_path, source):
    (tmp_path / "test_new.py").write_text(f"import pytest\n{source}")
    (tmp_path / "test_other.py").write_text("def test_b(): pass")
    command = [sys.executable, "-m", "pytest", "-p", "skips"]
    assert run(tmp_path, "", *command).returncode == 0
    done = run(tmp_path, "true", *command)
    assert done.returncode != 0 and skips.COMPLAINT in done.stdout


@pytest.mark.parametrize(
    "name, setting, passes",
    [
        ("db.New.Test", "SKIP_REGULAR_EXPRESSION SKIPPED", False),
        ("db.New.Test", "DISABLED TRUE", False),
        ("db.New.Test", "TIMEOUT 60", True),
        ("promql.PrometheusScripts.PassFromTheHead", "SKIP_REGULAR_EXPRESSION SKIPPED", True),
    ],
)
def test_an_unlisted_skip_is_found_in_the_report_of_ctest(tmp_path, name, setting, passes):
    (tmp_path / "CTestTestfile.cmake").write_text(
        f"add_test(other echo)\nadd_test({name} echo SKIPPED)\n"
        f"set_tests_properties({name} PROPERTIES {setting})\n"
    )
    assert run(tmp_path, "true", "ctest", "--output-junit", "report.xml").returncode == 0
    done = run(tmp_path, "true", sys.executable, skips.__file__, "report.xml")
    assert (done.returncode, name in done.stderr) == ((0, False) if passes else (1, True))
