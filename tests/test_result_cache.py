"""The result cache of range queries, through the API."""

from support import HOUR, MINUTE, NOW, admin, flush, own_metrics, series, store

START = NOW - 3 * HOUR
QUERY = "sum by (i) (sum_over_time(m[2m]))"


def fill(server, first, last):
    samples = [(START + minute * MINUTE, float(minute)) for minute in range(first, last + 1)]
    store(server, *(series("m", *samples, i=i) for i in "ab"))
    return server


def ask(server, first=10, last=109, **parameters):
    span = {"start": (START + first * MINUTE) / 1000, "end": (START + last * MINUTE) / 1000}
    return server.api("query_range", query=QUERY, step=60, **span, **parameters)


def evaluated(server, first=10, last=109, **parameters):
    """The number of steps that were evaluated, of an answer that must be right."""
    answer = ask(server, first, last, stats="true", **parameters)
    steps = answer["data"].pop("stats")["cache"]
    assert answer == ask(server, first, last, **{**parameters, "nocache": 1})
    assert steps["stepsFromCache"] + steps["stepsEvaluated"] == last - first + 1
    return steps["stepsEvaluated"]


def test_only_new_and_changed_steps_are_evaluated(start):
    server = fill(start("--web.enable-admin-api"), 0, 109)
    assert [evaluated(server), evaluated(server)] == [100, 0]
    fill(server, 110, 112)
    assert evaluated(server, 13, 112) == 3
    store(server, series("m", (START + 50 * MINUTE, -1.0), i="late"))
    flush(server)
    assert evaluated(server, 13, 112) == 2
    gone = {"match[]": "m", "start": START / 1000, "end": (START + 20 * MINUTE) / 1000}
    assert admin(server, "POST", "delete_series", **gone)[0] == 204
    assert evaluated(server, 13, 112) == 9

    metrics = own_metrics(server)
    outcomes = ("hit", "partial", "miss", "uncacheable")
    counts = [metrics[f'millrace_query_cache_requests_total{{outcome="{o}"}}'] for o in outcomes]
    assert counts == [1, 3, 1, 0] and metrics["millrace_query_cache_bytes"] > 3200
    assert metrics['millrace_query_cache_steps_total{from="evaluation"}'] == 114


def test_statistics_count_the_samples_of_the_evaluated_steps(start):
    server = fill(start("--enable-feature=promql-per-step-stats"), 0, 109)
    ask(server, 10, 12)
    samples = ask(server, 11, 14, stats="all")["data"]["stats"]["samples"]
    assert samples["totalQueryableSamples"] == 8
    assert [count for _, count in samples["totalQueryableSamplesPerStep"]] == [0, 0, 4, 4]


def test_a_limit_cuts_the_reply_and_not_the_cached_answer(server):
    fill(server, 0, 109)
    assert evaluated(server, limit=1) == 100
    assert [evaluated(server), evaluated(server, limit=1)] == [0, 0]


def test_nocache_neither_reads_nor_fills_the_cache(server):
    fill(server, 0, 109)
    assert [evaluated(server, nocache=n) for n in (1, 0, 1, 0)] == [100, 100, 100, 0]
    assert 'invalid parameter "nocache"' in ask(server, nocache="maybe")["error"]


def test_a_size_of_zero_or_arrow_files_turn_the_cache_off(start, tmp_path):
    for flag in ("--query.cache-bytes=0", f"--arrow.path={tmp_path}"):
        server = fill(start(flag), 0, 109)
        assert [evaluated(server), evaluated(server)] == [100, 100]
