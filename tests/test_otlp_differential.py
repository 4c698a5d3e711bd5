"""Generated OTLP requests give the series that they give in Prometheus 3."""

import itertools
import json

import pytest

import otlp_generator
from harness import otlp

SETTINGS = {
    "default": {},
    "no-suffixes": {
        "translation_strategy": "UnderscoreEscapingWithoutSuffixes",
        "promote_resource_attributes": ["host.name", "http.method", "9th"],
        "keep_identifying_resource_attributes": True,
    },
    "no-escaping": {
        "translation_strategy": "NoUTF8EscapingWithSuffixes",
        "promote_all_resource_attributes": True,
        "ignore_resource_attributes": ["host.name"],
    },
    "no-translation": {"translation_strategy": "NoTranslation", "convert_histograms_to_nhcb": True},
    "scopes": {
        "promote_scope_metadata": True,
        "label_name_underscore_sanitization": False,
        "label_name_preserve_multiple_underscores": False,
    },
}
FLAGS = "--web.enable-otlp-receiver", "--enable-feature=exemplar-storage"
EVERY_SERIES = '{__name__=~".+"}'
END_S = (otlp_generator.START + otlp_generator.SPAN_MS) / 1000


def outcome(server, requests, forms):
    for request, form in zip(requests, itertools.cycle(forms)):
        reply = otlp.send(server, request, form)
        assert reply.status == 200 and reply.body in (b"", b"{}"), reply.body

    def by_labels(entries, key):
        return {json.dumps(entry.pop(key), sort_keys=True): entry for entry in entries}

    def result(query):
        return by_labels(server.api("query", query=query, time=END_S)["data"]["result"], "metric")

    exemplars = server.api("query_exemplars", query=EVERY_SERIES, start=END_S - 3600, end=END_S)
    return {
        "samples": result(EVERY_SERIES + "[1h]"),
        "not stale": result(EVERY_SERIES),
        "exemplars": by_labels(exemplars["data"], "seriesLabels"),
    }


@pytest.mark.recorded
@pytest.mark.parametrize("name", SETTINGS)
def test_the_series_are_those_of_prometheus(start, from_prometheus, tmp_path, name):
    config = f"otlp: {json.dumps(SETTINGS[name])}\n"
    requests = list(otlp_generator.requests(name, 24))
    expected = from_prometheus(
        f"otlp-{name}",
        json.dumps([FLAGS, config, requests]).encode(),
        lambda: outcome(start(*FLAGS, kind="prometheus", config=config), requests, ["protobuf"]),
    )
    (tmp_path / "config.yml").write_text(config)
    server = start(f"--config.file={tmp_path}/config.yml")
    # Each request goes twice, in different forms.
    twice = [request for request in requests for _ in range(2)]
    got = outcome(server, twice, ["protobuf", "json", "protobuf+gzip", "json+gzip"])
    for part, series in expected.items():
        assert len(series) > 50
        assert sorted(got[part].keys() - series.keys()) == sorted(series.keys() - got[part].keys())
        for labels in series:
            assert got[part][labels] == series[labels], (part, labels)
