"""Prometheus pairs: the join in queries and exports, and the notice of one that is not joined."""

import time

import pytest

from support import admin
from support import HOUR, MINUTE, NOW, flush, key, model, run_millrace, series, store, stored
from support import wait_until

START = NOW - 2 * HOUR
SCRAPE = 15_000


def answer(server, query, at=NOW, **parameters):
    return server.api("query", query=query, time=at / 1000, **parameters)


def value(server, query, at=NOW, **parameters):
    [found] = answer(server, query, at, **parameters)["data"]["result"]
    return float(found["value"][1])


def pair(name, label, number=1.0, at=NOW, **labels):
    return [series(name, (at, number), **{label: replica}, **labels) for replica in "ab"]


def counter(replica, first, last):
    """Counts one a second."""
    samples = ((t, 1e6 + (t - START) / 1000) for t in range(first, last + 1, SCRAPE))
    return series("c_total", *samples, prometheus_replica=replica)


@pytest.mark.parametrize(
    "flags, joined",
    [
        ([], {"prometheus_replica", "__replica__"}),
        (["--query.replica-label=replica"], {"prometheus_replica", "__replica__", "replica"}),
        (["--query.replica-label="], set()),
        (["--query.replica-label", ""], set()),
        (["--query.replica-label=", "--query.replica-label=x,replica"], {"replica"}),
    ],
)
def test_the_flag_adds_to_the_default_labels_and_an_empty_value_turns_them_off(
    start, flags, joined
):
    server = start(*flags)
    labels = ("prometheus_replica", "__replica__", "replica")
    store(server, *(one for label in labels for one in pair(f"by_{label}", label)))
    for label in labels:
        assert value(server, f"sum(by_{label})") == (1 if label in joined else 2), label


def test_queries_and_federation_join_and_remote_read_and_export_do_not(server):
    sent = pair("jobs", "prometheus_replica", 111.0, at=int(time.time()) * 1000)
    at = sent[0].samples[0][0]
    store(server, series("plain", (at, 1.0)), *sent)
    for _ in ("from the head", "from a block"):
        assert value(server, "sum(jobs)", at) == 111
        assert value(server, "sum(jobs)", at, dedup="false") == 222
        assert value(server, 'sum(jobs{prometheus_replica=~".+"})', at) == 111
        assert value(server, 'sum(jobs{prometheus_replica="b"})', at) == 111
        assert server.api("labels")["data"] == ["__name__"]
        assert server.request("GET", "/federate?match[]=jobs").body.count(b" 111 ") == 1
        assert stored(server, [("__name__", "=", "jobs")]) == model(*sent)
        exported = server.request("GET", "/api/v1/export?match[]=jobs&format=csv").body
        assert exported.count(b",111") == 2
        flush(server)


def shards():
    """What each pod of two shards records as its part of a sum."""
    parts = {"prometheus-k8s": 100.0, "prometheus-k8s-shard-1": 11.0}
    return [
        series("job:jobs:sum", (NOW - n, part), prometheus_replica=f"{shard}-{n}")
        for shard, part in parts.items()
        for n in (0, 1)
    ]


def test_the_operators_shards_add_up(server):
    store(server, *shards())
    assert value(server, "sum(job:jobs:sum)") == 111
    assert server.api("label/prometheus_replica/values")["data"] == ["prometheus-k8s-shard-1"]
    assert value(server, 'job:jobs:sum{prometheus_replica="prometheus-k8s-shard-1"}') == 11


def test_a_delete_spares_the_shard_that_a_query_with_its_selector_leaves_out(server):
    store(server, *shards())
    selector = 'job:jobs:sum{prometheus_replica!="prometheus-k8s-shard-1"}'
    assert value(server, selector) == 100
    assert admin(server, "POST", "delete_series", **{"match[]": selector})[0] == 204
    assert value(server, "sum(job:jobs:sum)") == 11


def unjoined(server):
    return server.api("status/store")["data"]["unjoinedReplicaLabels"]


def test_a_pair_with_another_label_is_reported_and_not_joined(server):
    flag = "--query.replica-label=replica"
    store(
        server, *pair("up", "replica", job="a"), *pair("jobs", "replica"), series("x", (NOW, 1.0))
    )
    wait_until(lambda: unjoined(server) == ["replica"])
    assert value(server, "sum(jobs)") == 2
    [info] = answer(server, "sum(jobs) + sum(up)")["infos"]
    assert flag in info and server.log().count(flag) == 1
    assert "infos" not in answer(server, "x")
    assert "infos" not in answer(server, "sum(jobs)", dedup="false")


def test_a_pair_in_history_is_reported_by_the_query_that_meets_it(server):
    store(server, *pair("up", "replica", at=START))
    assert "--query.replica-label=replica" in answer(server, "sum(up)", START)["infos"][0]
    assert unjoined(server) == ["replica"]


def test_replica_as_an_ordinary_label_is_not_reported(server):
    targets = [series("up", (NOW, 1.0), instance=f"db{n}", replica=n) for n in "01"]
    store(server, *targets, *pair("lag", "replica"))
    assert "infos" not in answer(server, "sum(up) + sum(lag)")
    assert unjoined(server) == [] and "replica-label" not in server.log()


def test_a_restarted_replica_does_not_show_its_half_empty_windows(server):
    times = range(START, NOW, SCRAPE)
    back = START + HOUR
    warming = [(t, 102 * min(1.0, (t - back + SCRAPE) / (5 * MINUTE))) for t in times if t >= back]
    before = [(t, 102.0) for t in times if t < back - 2 * MINUTE]
    store(
        server,
        series("job:rate5m", *before, *warming, prometheus_replica="a"),
        series("job:rate5m", *((t + 7000, 102.0) for t in times), prometheus_replica="b"),
    )
    assert value(server, "min_over_time(job:rate5m[2h])") == 102
    for at in range(back, back + 7 * MINUTE, 20_000):
        assert value(server, "job:rate5m", at) == 102


@pytest.mark.parametrize("phase", [0, 1000, 7000, 8000, 14_000])
def test_a_rate_is_right_at_each_moment_after_one_replica_goes_silent(server, phase):
    silent = START + HOUR
    store(server, counter("a", START, silent))
    for now in range(silent, silent + 100_000, 3100):
        store(server, counter("b", START + phase, now))
        for query in (
            "rate(c_total[1m])",
            "increase(c_total[5m]) / 300",
            "delta(c_total[45s]) / 45",
            "min_over_time(rate(c_total[1m])[2m:1s])",
            "max_over_time(rate(c_total[1m])[2m:1s])",
        ):
            assert value(server, query, now) == pytest.approx(1), (query, now - silent)


def test_a_rate_still_falls_when_both_replicas_stop(server):
    store(server, counter("a", START, START + HOUR), counter("b", START + 3000, START + HOUR))
    assert value(server, "rate(c_total[1m])", START + HOUR + 20_000) == pytest.approx(47.5 / 60)


def test_series_without_a_replica_label_get_the_answers_that_they_get_without_the_join(server):
    # One step is 1.4 intervals long, which a pair's rate would bridge if it were a switch.
    times = [START + i * SCRAPE + (6000 if i > 20 else 0) for i in range(40)]
    plain = series("c_total", *((t, float(i * i)) for i, t in enumerate(times)), job="plain")
    store(server, plain, counter("a", START, NOW), counter("b", START + 3000, NOW))
    steps = {"start": START / 1000, "end": START / 1000 + 900, "step": 1}
    for query in ('rate(c_total{job="plain"}[1m])', 'rate(c_total[1m]) and {job="plain"}'):
        joined = server.api("query_range", query=query, **steps)
        assert joined["data"]["result"]
        assert joined == server.api("query_range", query=query, dedup="false", **steps)


def export_blocks(server, folder, *flags):
    url = f"--url=http://{server.address}"
    return run_millrace("export", url, "--format=blocks", f"--output={folder}", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["--dedup", "--drop-label=cluster=eu"],
        ["--drop-label=prometheus_replica", "--drop-label=cluster"],
        ["--dedup", "--drop-label=cluster"]
        + [f'--match={{prometheus_replica="{replica}"}}' for replica in "ab"],
    ],
)
def test_history_goes_back_to_prometheus_as_one_series_without_external_labels(
    start, server, tmp_path, flags
):
    first = [(START + i * SCRAPE, 1.0) for i in range(10)]
    second = [(START + 3000 + i * SCRAPE, 2.0) for i in range(20)]
    for replica, samples in (("a", first), ("b", second)):
        store(server, series("jobs", *samples, cluster="eu", prometheus_replica=replica, zone="z"))
    done = export_blocks(server, tmp_path / "out", *flags)
    assert done.returncode == 0, done.stderr
    prometheus = start(kind="prometheus", data=tmp_path / "out")
    assert stored(prometheus) == model(series("jobs", *first, *second[10:], zone="z"))


def test_an_export_never_merges_series_that_are_not_replicas(start, server, tmp_path):
    docs = [series("docs", (NOW, 1.0), cluster=name) for name in ("logs", "search")]
    store(server, *docs, *shards(), *pair("lag", "replica"))
    for label, named in (
        ("cluster", 'docs{cluster="logs"} and docs{cluster="search"}'),
        ("prometheus_replica", 'job:jobs:sum{prometheus_replica="prometheus-k8s-shard-1"}'),
        ("replica", "--query.replica-label"),
    ):
        done = export_blocks(server, tmp_path / "out", f"--drop-label={label}")
        assert done.returncode == 1 and named in done.stderr, done.stderr
        assert not list(tmp_path.glob("out/*"))
    for label in ("__name__", "=eu", "cluster="):
        assert export_blocks(server, tmp_path / "out", f"--drop-label={label}").returncode == 2

    flags = ["--match=docs", "--drop-label=cluster=logs"]
    assert export_blocks(server, tmp_path / "out", *flags).returncode == 0
    prometheus = start(kind="prometheus", data=tmp_path / "out")
    assert set(stored(prometheus)) == {key("docs"), key("docs", cluster="search")}


def test_an_increase_after_a_switch_does_not_depend_on_where_the_query_starts(server):
    """b counts from another base: it stays at zero for an hour after it has taken over."""
    rises = START + 90 * MINUTE
    a = ((t, 500.0) for t in range(START, START + 30 * MINUTE, SCRAPE))
    b = ((t, max(0.0, (t - rises) / 1000)) for t in range(START + 5000, NOW, SCRAPE))
    store(
        server,
        series("c_total", *a, prometheus_replica="a"),
        series("c_total", *b, prometheus_replica="b"),
    )
    query, at = "increase(c_total[5m])", rises + 2 * MINUTE
    alone = value(server, 'increase(c_total{prometheus_replica="b"}[5m])', at)
    assert value(server, query, at) == pytest.approx(alone)
    long = server.api("query_range", query=query, start=START / 1000, end=at / 1000, step=60)
    assert float(long["data"]["result"][0]["values"][-1][1]) == pytest.approx(alone)


def counts(replica, first, values):
    """A scrape every 15 seconds, from scrape number `first` on."""
    phase = 0 if replica == "a" else 3000
    samples = ((START + (first + i) * SCRAPE + phase, float(v)) for i, v in enumerate(values))
    return series("c_total", *samples, prometheus_replica=replica)


@pytest.mark.parametrize("reset_at", [40, 60], ids=["at the switch", "after it"])
def test_a_reset_counts_though_the_new_value_is_above_the_other_replicas(server, reset_at):
    before = [10_000] * reset_at
    store(server, counts("a", 0, [20] * 40), counts("b", 0, before + [50] * (80 - reset_at)))
    at = START + 79 * SCRAPE + 3000
    assert value(server, "resets(c_total[15m])", at) == 1
    assert value(server, "resets(c_total[15m:1m])", at) == 1
    assert value(server, "increase(c_total[15m])", at) == pytest.approx(50, rel=0.03)


def test_a_reset_that_both_replicas_saw_counts_once(server):
    sent = [900] * 39 + list(range(1, 42))
    store(server, counts("a", 0, sent[:40]), counts("b", 0, sent))
    assert value(server, "resets(c_total[15m])", START + 79 * SCRAPE + 3000) == 1


@pytest.mark.parametrize("nocache", ["true", "false"])
def test_a_rate_over_a_subquery_does_not_depend_on_the_querys_start(server, nocache):
    store(server, counts("a", 0, range(9000, 9040)), counts("b", 0, range(300)))
    first, last = START + 5 * MINUTE, START + 65 * MINUTE
    span = {"start": first / 1000, "end": last / 1000, "step": 300, "nocache": nocache}
    for query in ("rate((c_total * c_total)[4m:15s])", "increase(sqrt(c_total)[4m:15s])"):
        [line] = server.api("query_range", query=query, **span)["data"]["result"]
        instants = [value(server, query, at) for at in range(first, last + 1, 5 * MINUTE)]
        assert [float(number) for _, number in line["values"]] == instants, query
