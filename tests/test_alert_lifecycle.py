"""The four cases of the alert_generator suite of prometheus/compliance, at an interval of a second.

Each state is checked in both routes, in ALERTS and in what is sent. The times that are compared are
all the server's own, so a slow machine changes no result. That a resolved alert is repeated for
just 15 minutes is tested on a simulated clock, in src/rules.
"""

import datetime
import pathlib
import time
from collections.abc import Callable

import pytest

from alerted import Hook, Json, Start, at, start_ruler
from harness.wire import STALE_BITS
from support import series, store, wait_until

pytestmark = pytest.mark.slow

RESEND_MS = 1100  # No multiple of the interval, so a resolution differs from any other news.
HOLD_MS = 4 * RESEND_MS


def ms(text: str) -> int:
    return round(datetime.datetime.fromisoformat(text).timestamp() * 1000)


def rule(name: str, expr: str, wait: str = "0s", **annotations: str) -> Json:
    labels = {"foo": "bar"}
    return {"alert": name, "expr": expr, "for": wait, "labels": labels, "annotations": annotations}


class Run:
    def __init__(self, start: Start, folder: pathlib.Path, hook: Hook, *rules: Json) -> None:
        alerting, resend = {"alertmanagers": [at(hook.address)]}, f"{RESEND_MS}ms"
        flag = f"--rules.alert.resend-delay={resend}"
        self.server, self.hook = start_ruler(start, folder, alerting, flag, rules=rules), hook

    def write(self, value: float, **labels: str) -> None:
        store(self.server, series("m", (int(time.time() * 1000), float(value)), **labels))

    def reach(self, **states: list[str]) -> dict[str, Json]:
        """Waits until each view shows these states for each rule. Returns the rules by name."""
        expected = sorted((name, state) for name, each in states.items() for state in each)

        def agreed() -> dict[str, Json] | None:
            [group] = self.server.api("rules")["data"]["groups"]
            alerts = self.server.api("alerts")["data"]["alerts"]
            stored = [
                one["metric"] for one in self.server.api("query", query="ALERTS")["data"]["result"]
            ]
            views = [
                [(r["name"], alert["state"]) for r in group["rules"] for alert in r["alerts"]],
                [(alert["labels"]["alertname"], alert["state"]) for alert in alerts],
                [(labels["alertname"], labels["alertstate"]) for labels in stored],
            ]
            is_evaluated = all(r["health"] == "ok" for r in group["rules"])
            is_reached = is_evaluated and all(sorted(view) == expected for view in views)
            return {r["name"]: r for r in group["rules"]} if is_reached else None

        rules: dict[str, Json] = wait_until(agreed, 0.05)
        for name, shown in rules.items():
            assert shown["state"] == min(states.get(name, []), default="inactive")
        return rules

    def history(self, name: str, state: str, **labels: str) -> list[int]:
        """The times of the evaluations that found the alert in that state."""
        more = "".join(f',{key}="{value}"' for key, value in labels.items())
        query = f'ALERTS{{alertname="{name}",alertstate="{state}"{more}}}[1h]'
        result = self.server.api("query", query=query)["data"]["result"]
        assert all(value == "1" for one in result for _, value in one["values"])
        return [round(t * 1000) for one in result for t, _ in one["values"]]

    def sent(self, name: str, **labels: str) -> list[Json]:
        wanted = {"alertname": name, **labels}.items()
        return [alert for alert in self.hook.alerts() if wanted <= alert["labels"].items()]

    def resolution(self, name: str, repeats: int = 1) -> Json:
        """Call it once the alert has ended. A firing alert holds for four resend delays."""
        firing = set(self.history(name, "firing"))

        def found() -> list[Json] | None:
            ended = [a for a in self.sent(name) if ms(a["endsAt"]) - HOLD_MS not in firing]
            return ended if len(ended) >= repeats else None

        first, *others = wait_until(found)[:repeats]
        assert all(other == first for other in others)
        return first


@pytest.fixture
def run_of(start: Start, tmp_path: pathlib.Path, hook: Hook) -> Callable[..., Run]:
    return lambda *rules: Run(start, tmp_path, hook, *rules)


def test_pending_then_firing_then_resolved(run_of: Callable[..., Run]) -> None:
    run = run_of(rule("A", "m > 10", "2s", say="The value is {{$value}} {{.Value}}"))
    run.write(9)
    run.reach()
    run.write(11)
    [alert] = run.reach(A=["firing"])["A"]["alerts"]
    assert (alert["labels"], alert["value"]) == ({"alertname": "A", "foo": "bar"}, "1.1e+01")
    pending, fired_at = run.history("A", "pending"), run.history("A", "firing")[0]
    assert ms(alert["activeAt"]) == pending[0] and pending[-1] < pending[0] + 2000 <= fired_at

    run.write(15)
    wait_until(lambda: "The value is 15 15" in [a["annotations"]["say"] for a in run.sent("A")])
    firing = run.sent("A")
    assert firing[0]["annotations"] == {"say": "The value is 11 11"}
    assert {ms(one["startsAt"]) for one in firing} == {fired_at}
    sent_at = [ms(one["endsAt"]) - HOLD_MS for one in firing]
    assert sent_at[0] == fired_at and all(b - a > RESEND_MS for a, b in zip(sent_at, sent_at[1:]))

    run.write(9)
    run.reach()
    resolved = run.resolution("A", repeats=2)
    assert ms(resolved["startsAt"]) == fired_at
    assert run.history("A", "firing")[-1] < ms(resolved["endsAt"]) <= time.time() * 1000


def test_pending_then_gone_and_always_inactive_send_nothing(run_of: Callable[..., Run]) -> None:
    run = run_of(rule("Pending", "m > 10", "1h"), rule("Never", "m > 99"), rule("Last", "m < 10"))
    run.write(11)
    run.reach(Pending=["pending"])
    run.write(9)
    run.reach(Last=["firing"])
    wait_until(run.hook.alerts)  # Alerts keep their order, so an earlier one would have come.
    assert {alert["labels"]["alertname"] for alert in run.hook.alerts()} == {"Last"}


def test_a_zero_for_fires_at_once_and_a_small_one_at_the_next_evaluation(
    run_of: Callable[..., Run],
) -> None:
    listed = (
        '{{ range query "m < 5" | sortByLabel "id" }}{{ label "id" . }}:{{ value . }},{{ end }}'
    )
    run = run_of(rule("Zero", "m > 10", list=listed), rule("Small", "m > 13", "500ms"))
    run.write(2, id="b")
    run.write(1, id="a")
    run.write(15)
    [zero] = run.reach(Zero=["firing"], Small=["firing"])["Zero"]["alerts"]
    assert zero["annotations"] == {"list": "a:1,b:2,"}
    first, second, *_ = run.history("Zero", "firing")
    assert run.history("Zero", "pending") == [] and run.history("Small", "pending") == [first]
    assert run.history("Small", "firing")[0] == second

    store(run.server, series("m", (int(time.time() * 1000), STALE_BITS)))
    run.reach()
    resolved = run.resolution("Zero")
    run.write(11)
    [again] = run.reach(Zero=["firing"])["Zero"]["alerts"]
    assert ms(again["activeAt"]) > ms(resolved["endsAt"]) > ms(resolved["startsAt"]) == first
    wait_until(lambda: ms(run.sent("Zero")[-1]["startsAt"]) == ms(again["activeAt"]))


def test_a_rule_gains_alerts_and_the_next_sees_them_in_the_same_evaluation(
    run_of: Callable[..., Run],
) -> None:
    one, two = (f'ALERTS{{alertstate="firing",alertname="First",variant="{v}"}}' for v in "12")
    both = rule("Both", f"{one} + ignoring (variant) {two} == 2", was="{{$labels.alertname}}")
    run = run_of(rule("First", "m > 10", "1s"), both)
    run.write(11, variant="1")
    run.reach(First=["firing"])
    run.write(11, variant="2")
    [alert] = run.reach(First=["firing"] * 2, Both=["firing"])["Both"]["alerts"]
    assert alert["labels"] == {"alertname": "Both", "alertstate": "firing", "foo": "bar"}
    assert alert["annotations"] == {"was": "First"}
    fired_at = run.history("First", "firing", variant="2")[0]
    assert run.history("Both", "firing")[0] == fired_at
    [sent, *_] = wait_until(lambda: run.sent("First", variant="2"))
    assert ms(sent["startsAt"]) == fired_at > ms(run.sent("First", variant="1")[0]["startsAt"])

    run.write(9, variant="2")
    run.reach(First=["firing"])
    assert run.history("Both", "firing") == run.history("First", "firing", variant="2")
    run.resolution("Both")
