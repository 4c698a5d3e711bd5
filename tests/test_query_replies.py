"""The query API's replies and errors have the very bytes of those of Prometheus 3."""

import urllib.parse

import pytest

from recorded import replies
from support import MINUTE
from test_query_api import example_series

pytestmark = pytest.mark.recorded

NOW = 1_709_294_400_000  # 2024-03-01 12:00 UTC
START = NOW - 10 * MINUTE
AT = {"time": NOW // 1000}
SPAN = {"start": START // 1000, "end": NOW // 1000}
SELECTORS = [
    "# Why.\nrequests_total{ # Which.\n job='db', } # End.",
    r'{"requests_total", "k8s.pod"=~`<a>.*\n`}',
    r'{job="\x61\160\u0069"}',
    'latency{__name__=~"l.*"}',
    *"sum offset{a='b'} start without fill on bool atan2 inf NaN {} (latency) sum(a) a[1m]".split(),
    *r"""a{ a{b} a{b=c} a{,} a{b="\?"} a{b="\'"} a{b="\0"} a{b="\X41"}""".split(),
    'a{b="\n"}',
    "a offset 1m",
    "",
]
COMPARED = [
    ("query", {"query": "1+1", "time": 1.5}),
    ("query", {"query": "1e21", **AT}),
    ("query", {"query": '"<a>"', **AT}),
    ("query", {"query": "requests_total", **AT}),
    ("query", {"query": "requests_total", "limit": 1, **AT}),
    ("query", {"query": "numbers[1m]", **AT}),
    ("query", {"query": "latency", **AT}),
    ("query", {"query": "sizes[1m]", **AT}),
    ("query", {"query": "rate(numbers[1m]) > bool 0", **AT}),
    ("query", {"query": "absent_metric", **AT}),
    ("query", {"query": "requests_total", "time": NOW / 1000 + 9, "lookback_delta": "5s"}),
    ("query", {"query": "sum("}),
    ("query", {"query": ""}),
    ("query", {"query": "1", "time": "soon"}),
    ("query", {"query": "1", "timeout": "x"}),
    ("query", {"query": "1", "limit": "x"}),
    ("query", {"query": "1", "limit": -1}),
    ("query", {"query": "1", "lookback_delta": "x"}),
    ("query", {"query": 'label_replace(latency, "a", "b", "c", "(")', **AT}),
    ("query_range", {"query": "rate(requests_total[1m])", "step": 37.5, **SPAN}),
    ("query_range", {"query": "latency or time() * vector(1)", "step": "5m", **SPAN}),
    ("query_range", {"query": "1", "step": 0, **SPAN}),
    ("query_range", {"query": "1", "step": 0.01, **SPAN}),
    ("query_range", {"query": "1", "step": 1, "start": 2, "end": 1}),
    ("query_range", {"query": "1"}),
    ("query_range", {"query": "a[1m]", "step": 60, **SPAN}),
    ("series", {"match[]": ["numbers", '{job=~".+"}']}),
    ("series", {"match[]": "requests_total", "limit": 1}),
    ("series", {"match[]": "requests_total", "start": START / 1000 + 1, "end": START / 1000 + 2}),
    ("series", {}),
    ("series", {"match[]": '{job=""}'}),
    ("labels", {}),
    ("labels", {"match[]": '{job="api"}', "limit": 1}),
    ("labels", {"start": "x"}),
    ("label/__name__/values", {}),
    ("label/U__k8s_2e_pod/values", {}),
    ("label/job/values", {"match[]": "latency"}),
    ("query_exemplars", {"query": "rate(requests_total[1m])", **SPAN}),
    ("query_exemplars", {"query": "1"}),
    ("format_query", {"query": "sum(a>1)by(b)"}),
    (
        "parse_query",
        {"query": "topk by (a) (1, -round((time())*vector(1)) > bool on (a) absent(vector(1)))"},
    ),
    ("metadata", {"limit": "x"}),
    ("status/tsdb", {"limit": 0}),
    ("rules", {}),
    ("alerts", {}),
    *(("series", {"match[]": selector}) for selector in SELECTORS),
    *(("labels", {"match[]": selector}) for selector in SELECTORS),
]


def test_replies_have_the_bytes_of_prometheus_3(server, prometheus_replies):
    sent = example_series(NOW)
    paths = [f"/api/v1/{path}?{urllib.parse.urlencode(form, True)}" for path, form in COMPARED]
    expected = prometheus_replies("api-replies", ["--enable-feature=exemplar-storage"], sent, paths)
    differences = [
        f"{request}\n  {ours}\n  {theirs}"
        for request, ours, theirs in zip(COMPARED, replies(server, sent, paths), expected)
        if ours != theirs
    ]
    assert not differences, "\n".join(differences)
