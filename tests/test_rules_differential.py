"""Runs generated rules and templates, and compares their series and alerts with Prometheus 3's.

The rules read fixed samples by `@`, and a series `phase` that the test steps up. So what they give
depends on the phase, and not on the time. With --prometheus=live, DIFFERENTIAL_SEED chooses others.
"""

import json
import math
import os
import pathlib
import random
import signal
import subprocess
import time
from collections.abc import Callable
from typing import Any

import pytest

from harness import wire
from harness.servers import Server, binary
from support import run_millrace, series, store, wait_until
from template_generator import TEXTS, TemplateGenerator

pytestmark = pytest.mark.recorded

Json = Any
SEED = int(os.environ.get("DIFFERENTIAL_SEED", 1))
AT = 1_709_290_800  # 2024-03-01 11:00 UTC
FLAGS = ["--web.external-url=http://example.org/under", "--web.route-prefix=/"]
GLOBAL = {"evaluation_interval": "1s", "rule_query_offset": "0s", "external_labels": {"zone": "eu"}}
FAILED = "<error expanding template"


def dataset() -> list[wire.Series]:
    shown = zip([1234567.891, -0.25, math.nan], [TEXTS[2], TEXTS[4], TEXTS[6]])
    return [
        *(series("shown", (AT * 1000, v), id=str(i), text=t) for i, (v, t) in enumerate(shown)),
        *(
            series("g", (AT * 1000, float(i)), job="ab"[i % 2], instance=str(i // 2))
            for i in range(6)
        ),
        wire.Series({"__name__": "h"}, [], [wire.histogram(AT * 1000, [1, 0, 2], 4.5)]),
    ]


def phased(name: str, rules: list[Json], **more: Json) -> Json:
    """Its first rule fixes the phase for one evaluation, and its last shows that this has ended."""
    first = {"record": f"{name}:phase", "expr": "max(phase)"}
    last = {"record": "ended", "expr": f"{name}:phase", "labels": {"group": name}}
    return {"name": name, "rules": [first, *rules, last], **more}


def random_expression(rng: random.Random, group: str, inputs: list[str]) -> str:
    phase, source = f"scalar({group}:phase)", rng.choice(inputs)
    inner = rng.choice(
        [
            source,
            f"{source} {rng.choice(['>', '<', '!=', '*', '> bool'])} {phase}",
            f"{source} % 3 == {phase} % 3",
            f"{rng.choice(['sum', 'max', 'count'])} by (job) ({source} >= {phase})",
            f"{source} unless on (instance) (g @ {AT} == {phase})",
            f"absent({source} > 2 * {phase})",
        ]
    )
    # Before the first phase, nothing may be written: a rule that fails later would leave it there.
    return f"({inner}) and on () {group}:phase"


def random_group(rng: random.Random, name: str) -> Json:
    limit = rng.choice([0, 0, 0, 3])
    inputs, rules = [f"g @ {AT}"] * 2, []
    for number in range(8):
        labels = rng.choice(
            [{}, {}, {"team": "x"}, {"job": "z"}, {"instance": ""}, {"tier": "own"}]
        )
        rule = {"expr": random_expression(rng, name, inputs), "labels": dict(labels)}
        if rng.random() < 0.5:
            rule["record"] = f"{name}:r{number}"
            inputs.append(rule["record"])
        else:
            rule["alert"] = f"{name}_a{number}"
            rule["for"] = rng.choice(["0s", "0s", "1h"])
            rule["keep_firing_for"] = "0s" if limit else rng.choice(["0s", "1h"])
            rule["annotations"] = {"is": "{{ $labels }} {{ $value }}", "empty": "{{ $labels.no }}"}
            # If a label expands to nothing, Prometheus's ALERTS shows the template itself.
            rule["labels"] |= rng.choice([{}, {"v": "{{ $value }}"}, {"job": "j{{ $labels.no }}"}])
            inputs.append(f'ALERTS{{alertname="{rule["alert"]}"}}')
        rules.append(rule)
    return phased(name, rules, limit=limit, labels=rng.choice([{}, {"tier": "group"}]))


def outcome(server: Server) -> dict[str, Json]:
    """By a description of each series, rule, alert and annotation."""
    found = {}
    query = '{__name__=~".+:.+|ALERTS"}'
    for one in server.api("query", query=query)["data"]["result"]:
        name = json.dumps(one["metric"], sort_keys=True)
        found[f"series {name}"] = one.get("value", one.get("histogram"))[1]
    for group in server.api("rules")["data"]["groups"]:
        for rule in group["rules"]:
            shown = [rule.get(key) for key in ("health", "state", "labels", "query", "duration")]
            found[f"rule {rule['name']} of {group['name']}"] = shown
            for alert in rule.get("alerts", []):
                name = json.dumps(alert["labels"], sort_keys=True)
                found[f"alert {name}"] = alert["state"], alert["value"], "keepFiringSince" in alert
                for key, text in alert["annotations"].items():
                    template = rule["annotations"][key]
                    found[f"{template} of {name}"] = FAILED if text.startswith(FAILED) else text
    return dict(json.loads(json.dumps(found)))


def run(
    start: Callable[..., Server], kind: str, file: pathlib.Path, groups: Json, phases: int
) -> Json:
    """The outcome of each phase."""
    file.write_text("groups: []")
    config = f"global: {json.dumps(GLOBAL)}\nrule_files: ['{file}']\n"
    file.with_name("millrace.yml").write_text(config)
    own = [f"--config.file={file.with_name('millrace.yml')}"] if kind == "millrace" else []
    server = start(*FLAGS, *own, kind=kind, config=config)
    store(server, *dataset())  # Prometheus takes old samples only while it has no new ones.
    file.write_text(json.dumps({"groups": groups}, ensure_ascii=False))
    server.process.send_signal(signal.SIGHUP)
    outcomes = []
    for phase in range(1, phases + 1):
        store(server, series("phase", (int(time.time() * 1000), float(phase))))
        query = f"count(ended == {phase}) == {len(groups)}"
        wait_until(lambda: server.api("query", query=query)["data"]["result"], 0.1)
        outcomes.append(outcome(server))
    assert server.stop() == 0
    return outcomes


@pytest.fixture
def compare(start: Any, from_prometheus: Any, tmp_path: pathlib.Path) -> Callable[..., Json]:
    def both(name: str, groups: Json, phases: int) -> Json:
        inputs = wire.write_v1(dataset()) + json.dumps([FLAGS, GLOBAL, groups, phases]).encode()
        file = tmp_path / "rules.yml"
        theirs = from_prometheus(
            name, inputs, lambda: run(start, "prometheus", file, groups, phases)
        )
        ours = run(start, "millrace", file, groups, phases)
        differences = [
            f"phase {phase}: {key}\n  ours:   {a.get(key)!r}\n  theirs: {b.get(key)!r}"
            for phase, (a, b) in enumerate(zip(ours, theirs), 1)
            for key in sorted(a.keys() | b.keys())
            if a.get(key) != b.get(key)
        ]
        assert not differences, f"{len(differences)} differ:\n" + "\n".join(differences[:40])
        return theirs

    return both


def test_rules_give_the_series_and_alerts_of_prometheus(compare: Callable[..., Json]) -> None:
    rng = random.Random(SEED)
    special = [
        {"record": "other:scalar", "expr": "scalar(other:phase)"},
        {"record": "other:histogram", "expr": f"h @ {AT} * on () other:phase"},
        {"alert": "Histogram", "expr": "other:histogram", "annotations": {"is": "{{ $value }}"}},
    ]
    groups = [phased("other", special), *(random_group(rng, f"g{i}") for i in range(20))]
    first, _, last = compare("rules", groups, phases=3)
    assert first.keys() - last.keys(), "no series or alert went away"
    for word in ('"err"', '"pending"', '"firing"', ", true]"):
        assert word in json.dumps(list(last.values()))


def test_templates_expand_as_in_prometheus(compare: Callable[..., Json]) -> None:
    generator = TemplateGenerator(random.Random(SEED), f"shown @ {AT}")
    rules = [
        {
            "alert": f"T{number}",
            "expr": f"shown @ {AT}",
            "labels": {"from": "{{ $labels.text | title }}"},
            "annotations": {f"a{i}": generator.template() for i in range(50)},
        }
        for number in range(20)
    ]
    [texts] = compare("templates", [phased("templates", rules, interval="2s")], phases=1)
    assert len(texts) > 2000 and 0 < list(texts.values()).count(FAILED) < len(texts) / 4


SYNTAX = r"""
    {{1|}} {{|1}} {{print␣1|print}} {{1|2}} {{.|.}} {{print"a"}} {{print(1)}} {{(1)(2)}} {{()}}
    {{"a".b}} {{1.x}} {{true.x}} {{..x}} {{now.x}} {{$.a.b}} {{.a$}} {{$y}} {{$y:=1}} {{$y:=$value}}
    {{$a,$b:=1}} {{range␣$a,$b,$c:=.}}{{end}} {{range␣$a,1}}{{end}} {{if}}{{end}} {{if␣1}} {{else}}
    {{if␣1}}{{else}}{{else}}{{end}} {{range␣1}}{{else␣if␣1}}{{end}} {{if␣1}}{{else␣with␣1}}{{end}}
    {{if␣1}}{{end␣1}} {{break}} {{range␣1}}{{else}}{{break}}{{end}} {{range␣1}}{{break␣1}}{{end}}
    {{if␣1}}{{define␣"a"}}{{end}}{{end}} {{define␣"a"}}{{end}}{{define␣"a"}}x{{end}} {{template␣a}}
    {{template␣"no"}} {{block␣"a"}}{{end}} {{/*a*/␣}} {{␣/*a*/}} {{-␣/*a*/␣-}} {{-1}} {{1-}} {{-}}
    {{08}} {{0x}} {{1e}} {{1.}} {{+1}} {{1e999}} {{''}} {{'\''}} {{"\'"}} {{"\400"}} {{"\ud800"}}
    {{`a}} {{nil}} {{nil|print}} {{1␣2}} {{é}} {{.é}} {{1;}} {{{1}}} {{1}}}
""".split()


def test_the_same_templates_are_syntax_errors(from_prometheus: Any, tmp_path: pathlib.Path) -> None:
    texts = [text.replace("␣", " ") for text in SYNTAX]
    files = [tmp_path / f"{number}.yml" for number in range(len(texts))]
    for file, text in zip(files, texts):
        rule = {"alert": "A", "expr": "up", "annotations": {"a": text}}
        file.write_text(json.dumps({"groups": [{"name": "g", "rules": [rule]}]}))

    def ask() -> list[bool]:
        command = [pathlib.Path(binary("prometheus")).with_name("promtool"), "check", "rules"]
        return [not subprocess.run([*command, f], capture_output=True).returncode for f in files]

    theirs = from_prometheus("template-syntax", json.dumps(texts).encode(), ask)
    refusals = run_millrace("rules", "check", *files).stderr
    assert dict(zip(texts, theirs)) == {t: str(f) not in refusals for t, f in zip(texts, files)}
