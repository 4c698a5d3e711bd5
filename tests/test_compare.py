"""`millrace compare`, between real stores."""

import datetime
import json
import math
import re

from harness import wire
from harness.servers import ROOT, free_port, version_of
from support import DAY, HOUR, MINUTE, NOW, run_millrace, series, store, victoria_with

START = NOW // (2 * HOUR) * (2 * HOUR) - 8 * HOUR
TIMES = range(START, START + 6 * HOUR, MINUTE)
SINCE = f"--start={(START - DAY) // 1000}"
LOAD = [
    series("load", *((t, i * n / 7) for i, t in enumerate(TIMES)), n=str(n), host="a.b")
    for n in range(1, 4)
]
SAMPLES = len(LOAD) * len(TIMES)


def compare(first, second, *arguments, code=0):
    done = run_millrace("compare", first.address, second.address, *arguments)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def filled(start, *sent):
    server = start()
    store(server, *sent)
    return server


def when(ms):
    return f"{datetime.datetime.fromtimestamp(ms / 1000, datetime.UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def test_two_millraces_agree_only_on_the_same_bits_and_each_difference_is_named(start):
    far = series("far", (-5, 1.0), (NOW - 999 * DAY, wire.STALE_BITS))
    first, second = filled(start, *LOAD, far), filled(start, *LOAD, far)
    assert f"The stores agree on {SAMPLES + 2} samples" in compare(first, second)

    store(first, series("extra", (START, 1.0), (START + MINUTE, 2.0), text="\x1b[2J"))
    store(
        second, wire.Series(LOAD[0].labels, [(TIMES[7], math.nextafter(1, 2)), (START - DAY, 0.0)])
    )
    said = compare(first, second, SINCE, code=3)
    load = 'load{host="a.b", n="1"}: 1 sample'
    assert set(said.splitlines()) == {
        f"{load} only in the second at {when(START - DAY)}",
        f"{load} unequal at {when(TIMES[7])}: 1 in the first, 1.0000000000000002 in the second",
        rf'extra{{text="\u001b[2J"}}: 2 samples only in the first from {when(START)}'
        f" to {when(START + MINUTE)}",
        f"The stores differ: {SAMPLES - 1} samples agree, 1 are unequal, 2 are only in the first,"
        " and 1 only in the second.",
    }
    assert "not shown" in compare(first, second, SINCE, "--max-differences=1", code=3)
    twice = ['--match={n=~"2|3"}', '--match={n="2"}']
    assert f"agree on {2 * len(TIMES)} samples" in compare(first, second, SINCE, *twice)
    assert "agree on 3 samples" in compare(first, second, f"--start={TIMES[-1] // 1000}")
    assert "neither store" in compare(first, second, SINCE, "--match=typo", code=1)


def test_a_difference_in_the_newest_samples_counts_and_is_explained(start):
    first, second = filled(start, *LOAD), filled(start, *LOAD, series("up", (NOW + MINUTE, 1.0)))
    assert "--end=5m" in compare(first, second, SINCE, code=3)
    compare(first, second, SINCE, "--end=5m")


def test_prometheus_agrees_on_histograms_and_with_its_external_label_dropped(start):
    def latency(*last_buckets):
        grown = [wire.histogram(t, [1, i][: i + 1], 1.5) for i, t in enumerate(TIMES[:9])]
        last = wire.histogram(TIMES[9], last_buckets, 1.5)
        return wire.Series({"__name__": "latency"}, histograms=[*grown, last])

    flags = ["--enable-feature=native-histograms"] if version_of("prometheus") < (3, 9) else []
    prometheus = start(*flags, kind="prometheus", config="global: {external_labels: {site: eu}}")
    store(prometheus, *LOAD, latency(10, 20))
    server = filled(start, *LOAD, latency(10, 20, 0))
    assert f"agree on {SAMPLES + 10}" in compare(prometheus, server, SINCE, "--drop-label=site")
    store(server, latency(11, 19))
    said = compare(prometheus, server, SINCE, "--drop-label=site", code=3)
    assert f"latency: 1 sample unequal at {when(TIMES[9])}: a histogram of count 30" in said


def test_the_rounding_of_victoriametrics_is_allowed_and_reported_and_no_more(start):
    sent = [
        *LOAD,
        series("wide", (START, 1e15), (START + 1, 0.123456789), (START + 2, -0.0)),
        series("quantile", (START, float("nan")), (START + 1, wire.STALE_BITS)),
        series("bytes", (START, 1e13)),
    ]
    victoria, server = victoria_with(start, *sent), filled(start, *sent)
    said = compare(victoria, server, SINCE)
    assert int(re.search(r"(\d+) samples agree only as VictoriaMetrics rounds", said)[1]) > 100
    assert "1 samples are NaN" in said and f"agree on {SAMPLES + 5} samples" in said

    store(
        server,
        wire.Series(LOAD[0].labels, [(TIMES[1], 1 / 7 * (1 + 1e-10))]),
        series("bytes", (START, 1e13 + 1)),
        series("quantile", (START + 1, float("nan"))),
    )
    assert "3 are unequal" in compare(server, victoria, SINCE, code=3)


DASHBOARD = {
    "templating": {
        "list": [
            {"name": "n", "multi": True, "current": {"value": ["1", "2"]}},
            {"name": "host", "type": "query", "current": {}},
        ]
    },
    "panels": [
        {"title": "Peak", "targets": [{"expr": 'sum(max_over_time(load{n=~"$n"}[$__interval]))'}]},
        {"title": "Host", "targets": [{"refId": "B", "expr": 'sum(load{host="$host"})'}]},
        {"title": "Logs", "datasource": {"type": "loki"}, "targets": [{"expr": '{a="b"} |= "c"'}]},
    ],
}
RULES = """
groups:
  - name: load
    rules:
      - {record: "load:rate", expr: "sum(rate(load[5m]))"}
      - {alert: Implicit, expr: "rate(load)"}
      - {alert: Quiet, expr: "load < 0"}
"""


def verdicts(said):
    rows = re.findall(r"^(\w+(?: PromQL)?) +((?:[\d.]+ ms +){2})?\S+\.\w+: (.*)$", said, re.M)
    return {name: (verdict, bool(times)) for verdict, times, name in rows}


def test_the_queries_of_dashboards_and_rules_get_a_verdict_and_two_times(start, tmp_path):
    # From its first sample, where VictoriaMetrics's rate() is not that of PromQL.
    hour = [f"--start={TIMES[0] // 1000}", f"--end={TIMES[60] // 1000}"]
    victoria, server = victoria_with(start, *LOAD), filled(start, *LOAD)
    dashboard, rules = tmp_path / "load.json", tmp_path / "rules.yml"
    dashboard.write_text(json.dumps(DASHBOARD))
    rules.write_text(RULES)

    said = compare(victoria, server, dashboard, rules, *hour, code=1)
    assert verdicts(said) == {
        "Peak": ("agrees", True),
        "Host, B": ("failed", False),
        "load:rate": ("differs", True),
        "Implicit": ("not PromQL", False),
        "Quiet": ("empty", True),
    }
    assert "--var=host=VALUE" in said and "points unequal by up to" in said
    assert "2 agree" in compare(victoria, server, dashboard, "--var=host=a.b", *hour)
    assert "1 differ, 1 are not PromQL" in compare(victoria, server, rules, *hour, code=3)
    assert "0 differ" in compare(server, server, rules, *hour, code=3)
    assert "every answer is empty" in compare(server, server, dashboard, "--var=host=a.b", code=1)

    store(server, wire.Series(LOAD[0].labels, [(TIMES[30], 30 / 7 * 1.01)]))
    arguments = [dashboard, "--var=host=a.b", *hour]
    assert f"at {when(TIMES[30])}" in compare(victoria, server, *arguments, code=3)
    compare(victoria, server, *arguments, "--tolerance=0.01")


def test_a_wrong_store_file_or_flag_is_named(server, tmp_path):
    done = run_millrace("compare", server.address, f"127.0.0.1:{free_port()}")
    assert done.returncode == 1 and "the second store: cannot connect" in done.stderr
    for text, cause in [("a: [", "neither JSON nor YAML"), ("a: b", "has no query")]:
        (tmp_path / "file").write_text(text)
        assert cause in compare(server, server, tmp_path / "file", code=1)
    assert "absent" in compare(server, server, tmp_path / "absent", code=1)
    for arguments in (["--match=a{"], ["--start=soon"], ["--step=1m"], ["f", "--match=a"]):
        assert arguments[-1].partition("=")[0] in compare(server, server, *arguments, code=2)


def test_the_manual_s_promql_answers_as_its_metricsql_does(start, server):
    page = (ROOT / "docs/migrating.md").read_text().partition("| MetricsQL | PromQL |")[2]
    forms = re.findall(r"^\| `(.*?)` \| `(.*?)`", page.partition("\n\n")[0], re.M)
    sent = [
        series(name, *((t, float(i * n)) for i, t in enumerate(TIMES)), **labels)
        for name, n, labels in [
            ("a", 1, {"job": "x", "service.name": "x"}),
            ("a", 2, {"job": "z", "env": "y", "zone": "1"}),
            ("b", 3, {"job": "x", "service.name": "x"}),
        ]
    ]
    victoria = victoria_with(start, *sent)
    store(server, *sent)

    def answer(store, query):
        times = {"start": TIMES[100] // 1000, "end": TIMES[110] // 1000, "step": 60}
        result = store.api("query_range", query=query, **times).get("data", {}).get("result", [])
        return sorted(
            (
                sorted(label for label in one["metric"].items() if label[0] != "__name__"),
                [f"{float(value):.9g}" for _, value in one["values"]],
            )
            for one in result
        )

    answered = [(old, new, answer(victoria, old)) for old, new in forms]
    # Debian's VictoriaMetrics is too old for `or` in a selector.
    assert len(forms) > 15 and {old for old, _, got in answered if not got} <= {forms[-2][0]}
    for old, new, expected in answered:
        assert answer(server, new) == expected or not expected, old
