"""Under CI, only the tests that are listed here may be skipped.

conftest.py loads this as a pytest plugin. As a program, it checks a JUnit report of CTest.
"""

import fnmatch
import os
import sys
from xml.etree import ElementTree

import pytest

# Why a test cannot run, and the names of such tests. * stands for any text.
ALLOWED = {
    "Neither Debian nor conda-forge has Thanos. test_grpc.py tests the node with another client.": [
        "tests/test_thanos.py::*",
        "tests/test_helm.py::test_thanos_writes_to_all_three_and_reads_one_copy",
    ],
    "Only Prometheus 3.11 and later know XOR2 chunks, and neither Debian nor conda-forge has it.": [
        "tests/test_blocks.py::test_prometheus_3_reads_xor2_from_the_wire_and_from_blocks",
        "tests/test_blocks.py::test_histograms_and_xor2_come_from_prometheus_3_and_go_back",
    ],
    "A head's arrays end at 4 GiB on a small machine, and under ThreadSanitizer.": [
        "head.Head.ReadsStreamsPastFourGiB",
    ],
    "They measure the allocator, which a sanitizer replaces. The release build runs them.": [
        "server.MemoryWatch.ReturnsFreeMemoryAlthoughItIsNotTight",
        "peers.Pair.TheSenderOfAPageDoesNotHoldItsSamplesDecoded",
    ],
    "The cases belong to other projects, and are read from ../shared, which a clone may lack.": [
        "promql.PrometheusScripts.*",
        "formats.ExpositionImport.StrictModeJudgesTheOpenMetricsSuiteAsItSays",
    ],
}
COMPLAINT = "was skipped under CI, and tests/skips.py does not list it"


def may_skip(test):
    listed = (pattern for patterns in ALLOWED.values() for pattern in patterns)
    return os.environ.get("CI") != "true" or any(fnmatch.fnmatchcase(test, p) for p in listed)


def fail_if_unlisted(report):
    if report.skipped and not may_skip(report.nodeid):
        report.outcome = "failed"
        report.longrepr = f"{report.nodeid} {COMPLAINT}: {report.longrepr}"
        vars(report).pop("wasxfail", None)  # With it, pytest would not count the failure.


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    fail_if_unlisted((yield).get_result())


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_make_collect_report():
    fail_if_unlisted((yield).get_result())


if __name__ == "__main__":
    cases = ElementTree.parse(sys.argv[1]).iter("testcase")
    skipped = [case.get("name") for case in cases if case.get("status") in ("notrun", "disabled")]
    sys.exit("\n".join(f"{name} {COMPLAINT}" for name in skipped if not may_skip(name)) or None)
